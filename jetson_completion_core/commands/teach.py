"""`teach`: the teachers' maps for a dataset."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path
from typing import Mapping

from ..bags.layout import Selection
from ..datasets import Dataset, open_dataset
from ..datasets.teacher_maps import KINDS, TeacherMaps
from ..errors import SettingsError
from ..files import Results, claimed
from ..learning.data.teachers import teach
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_dataset(parser)
    parser.add_argument(
        "--completion", metavar="TEACHER", help="A folder of maps, an ONNX file or a checkpoint"
    )
    parser.add_argument(
        "--monocular",
        metavar="TEACHER",
        help="A hub name such as depth-anything/Depth-Anything-V2-Small-hf, a model's "
        "folder, or a folder of maps",
    )
    parser.add_argument(
        "--out",
        type=options.path,
        metavar="DIR",
        help="Gets teacher_completion/ and teacher_monocular/ (default: DATA)",
    )
    parser.add_argument("--overwrite", action="store_true", help="Write all maps again")


def run(arguments: argparse.Namespace) -> None:
    sources = {kind: getattr(arguments, kind) for kind in KINDS if getattr(arguments, kind)}
    if not sources:
        raise SettingsError("name a teacher with --completion, --monocular or both")
    dataset = open_dataset(arguments.data, options.chosen(arguments, Selection()))
    root = arguments.out or dataset.root
    for kind, written in teach_all(dataset, root, sources, arguments.overwrite).items():
        print(f"{len(dataset)} maps in {TeacherMaps(root, kind).folder}, {written} of them new")


def teach_all(
    dataset: Dataset, root: Path, sources: Mapping[str, str], overwrite: bool
) -> dict[str, int]:
    """Write the maps of each kind of teacher, and return how many of each are new."""
    written = {}
    with contextlib.ExitStack() as stack:
        for kind, source in sources.items():
            maps = TeacherMaps(root, kind)
            stack.enter_context(claimed(maps.folder))
            present = [name for name in dataset.names if maps.path(name).exists()]
            in_place = Path(source).expanduser().resolve() == maps.folder.resolve()
            if overwrite and present and not in_place:
                results = Results(maps.folder, "teach", True, shared=True)
                results.check(f"{name}.png" for name in present)
                maps = TeacherMaps(root, kind, stack.enter_context(results).staging)
            # Missing maps are added in place, so that an interrupted run goes on where it stopped.
            written[kind] = teach(dataset, maps, source)
    return written
