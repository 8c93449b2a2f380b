"""Repairing a damaged file of a bag. A repair overwrites nothing."""

from __future__ import annotations

import contextlib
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


def repair_advice(path: Path) -> str:
    """A sentence that ends in the shell command which repairs this file."""
    program, suffix = "jetson-completion", storage_kind(path)
    if not shutil.which(program):
        program = f"{shlex.quote(sys.executable)} -m jetson_completion_core"
    numbered = (f"repaired_{number}{suffix}" for number in itertools.count(2))
    names = itertools.chain([f"repaired{suffix}"], numbered)
    out = next(name for name in names if not Path(name).exists())
    command = f"{program} repair {shlex.quote(str(path.absolute()))} --out {out}"
    return f"You do not need {_KINDS[suffix][1]}. To repair it: {command}"


def repair(path: Path, out: Path) -> salvage.Salvaged:
    """Copy a file's readable messages into a new file of its kind."""
    suffix = storage_kind(path)
    if suffix not in _KINDS or not path.is_file():
        raise DataError(f"{path} is not a .mcap, .db3 or .bag file")
    if out.suffix.lower() != suffix:
        raise DataError(f"--out must name a {suffix} file, not {out}")
    if os.path.lexists(out):
        raise DataError(f"{out} exists; choose another --out")
    # What is unpacked on the way goes beside the result: the temporary disk is often small.
    with ResultFile(out, "repair", False) as target, contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent)))
        plain, copy = path, scratch / f"copy{suffix}"
        if path.suffix.lower() == ".zstd":
            plain = scratch / "unpacked"
            unpack_file(path, plain)
        try:
            salvaged = _KINDS[suffix][0](plain, copy)
        except (sqlite3.Error, rosbag1.WriterError, KeyError, ValueError) as error:
            raise DataError(f"{path} cannot be repaired into {out}: {error}") from error
        if not salvaged.messages:
            raise DataError(f"{path} holds no readable message")
        copy.rename(target)
    return salvaged
