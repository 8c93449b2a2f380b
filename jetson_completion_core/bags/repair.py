"""The shell command that repairs a damaged file of a bag. It never overwrites anything."""

from __future__ import annotations

import itertools
import shlex
from pathlib import Path


def repair_command(path: Path) -> str:
    """For a .db3, .mcap or .bag file, compressed or not. The result is in the current folder."""
    source, compressed = shlex.quote(str(path.absolute())), path.suffix.lower() == ".zstd"
    suffix = (path.with_suffix("") if compressed else path).suffix.lower()
    if suffix not in (".db3", ".mcap"):
        return f"rosbag reindex {source}"  # It keeps the original beside the result.
    unpack, repaired = "", _unused("repaired", suffix)
    if compressed:  # zstd fails at the cut, but has written all that came before it.
        unpack, source = f"zstd -dc {source} > ", _unused("unpacked", suffix)
        unpack += f"{source}; "
    if suffix == ".mcap":
        return f"{unpack}mcap recover {source} -o {repaired}"
    return f"{unpack}sqlite3 {source} .recover | sqlite3 {repaired}"


def _unused(stem: str, suffix: str) -> str:
    numbered = (f"{stem}_{number}{suffix}" for number in itertools.count(2))
    names = itertools.chain([stem + suffix], numbered)
    return next(name for name in names if not Path(name).exists())
