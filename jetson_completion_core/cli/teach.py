"""`teach`: the teachers' maps for a dataset."""

from __future__ import annotations

import argparse

from ..bags.layout import Selection
from ..datasets import open_dataset
from ..datasets.teacher_maps import KINDS, TeacherMaps
from ..errors import SettingsError
from ..tools.teach import teach_all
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
