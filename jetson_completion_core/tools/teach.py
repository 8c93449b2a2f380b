"""`teach`: the teachers' maps, written so that a failed run leaves the earlier ones whole."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Mapping, Sequence

from ..datasets import Dataset
from ..datasets.teacher_maps import TeacherMaps
from ..files import Results, fingerprint
from ..learning.data.teachers import teach


def teach_all(
    dataset: Dataset, root: Path, sources: Mapping[str, str], overwrite: bool
) -> dict[str, int]:
    """Write the maps of each kind of teacher, and return how many of each are new."""
    written = {}
    with contextlib.ExitStack() as stack:
        for kind, source in sources.items():
            maps = TeacherMaps(root, kind)
            present = [maps.path(name) for name in dataset.names if maps.path(name).exists()]
            in_place = Path(source).expanduser().resolve() == maps.folder.resolve()
            if overwrite and present and not in_place:
                own = functools.partial(_own_files, maps, dataset.names)
                results = Results(root, "teach", True, own, keep_record=False)
                results.check(path.relative_to(root).as_posix() for path in present)
                maps = TeacherMaps(stack.enter_context(results).staging, kind)
            # Missing maps are added in place, so that an interrupted run goes on where it stopped.
            written[kind] = teach(dataset, maps, source)
    return written


def _own_files(maps: TeacherMaps, names: Sequence[str], root: Path) -> list[Path]:
    """`teach` writes the note before the first map. A map that has changed since is the user's."""
    if not maps.note.exists():
        return []
    recorded = maps.origin().get("maps", {})
    unchanged = [
        path
        for name, path in zip(names, map(maps.path, names))
        if path.is_file() and recorded.get(name) in (None, fingerprint(path))
    ]
    return [maps.note, *unchanged]
