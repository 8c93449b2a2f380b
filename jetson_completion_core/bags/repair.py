"""Repairing a damaged file of a bag. A repair overwrites nothing."""

from __future__ import annotations

import itertools
import os
import re
import shlex
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from rosbags import rosbag1

from ..errors import DataError
from ..files import ResultFile
from . import salvage
from .layout import storage_files
from .unpacking import unpack_file

# Each kind of file: how it is copied, and the tool that users may know for it.
_KINDS = {
    ".db3": (salvage.copy_database, "sqlite3's .recover"),
    ".mcap": (salvage.copy_mcap, "`mcap recover`"),
    ".bag": (salvage.copy_ros1, "`rosbag reindex`"),
}


def storage_kind(path: Path) -> str:
    """The suffix that says how a file stores messages, whether or not it is compressed."""
    return Path(re.sub(r"\.(zstd|active)$", "", path.name.lower())).suffix


def is_part_of_split_bag(path: Path) -> bool:
    """Whether the file's folder holds several, all numbered as a recorder numbers them."""
    names = [re.fullmatch(r"(.*)_\d+\.[a-z3.]+", file.name) for file in storage_files(path.parent)]
    return len(names) > 1 and all(names) and len({name[1] for name in names if name}) == 1


def repair_advice(path: Path) -> str:
    """A sentence that ends in the shell command which repairs this file, or its whole split bag."""
    program, suffix = "jetson-completion", storage_kind(path)
    if not shutil.which(program):
        program = f"{shlex.quote(sys.executable)} -m jetson_completion_core"
    tool = _KINDS[suffix][1]
    if is_part_of_split_bag(path):
        path, suffix = path.parent, ""
    numbered = (f"repaired_{number}{suffix}" for number in itertools.count(2))
    names = itertools.chain([f"repaired{suffix}"], numbered)
    out = next(name for name in names if not Path(name).exists())
    command = f"{program} repair {shlex.quote(str(path.absolute()))} --out {out}"
    return f"You do not need {tool}. To repair it: {command}"


def repair(path: Path, out: Path) -> salvage.Salvaged:
    """Copy a file's readable messages into a new file of its kind."""
    suffix = storage_kind(path)
    if suffix not in _KINDS or not path.is_file():
        raise DataError(f"{path} is not a .mcap, .db3 or .bag file")
    if out.suffix.lower() != suffix:
        raise DataError(f"--out must name a {suffix} file, not {out}")
    if os.path.lexists(out):
        raise DataError(f"{out} exists; choose another --out")
    with ResultFile(out, "repair", False) as target:
        return copy_readable(path, target)


def copy_readable(path: Path, target: Path) -> salvage.Salvaged:
    """The work of `repair`. An error leaves no `target`."""
    suffix = storage_kind(path)
    # What is unpacked on the way goes beside the result: the temporary disk is often small.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        scratch = Path(folder)
        plain, copy = path, scratch / f"copy{suffix}"
        if path.suffix.lower() == ".zstd":
            plain = scratch / "unpacked"
            unpack_file(path, plain)
        try:
            salvaged = _KINDS[suffix][0](plain, copy)
        except (sqlite3.Error, rosbag1.WriterError, KeyError, ValueError) as error:
            raise DataError(f"{path} cannot be repaired into {target.name}: {error}") from error
        if not salvaged.messages:
            raise DataError(f"{path} holds no readable message")
        copy.rename(target)
    return salvaged
