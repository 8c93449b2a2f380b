"""Writing files so that a reader, or a power cut, never meets half of one."""

from __future__ import annotations

import json
import os
import uuid
from pathlib import Path
from typing import Iterable

from .errors import DataError


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content` in one step, creating its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    """Write a JSON file, atomically."""
    write_atomically(path, json.dumps(content, indent=2).encode() + b"\n")


def make_way(paths: Iterable[Path], overwrite: bool) -> None:
    """Remove earlier results, which are files, or refuse to if `overwrite` was not asked for."""
    for path in filter(Path.exists, paths):
        if not overwrite:
            raise DataError(f"{path} exists; choose another place, or add --overwrite")
        path.unlink()


def cache_folder(name: str) -> Path:
    """Where things that can be made again are kept, following the XDG convention."""
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root) / "jetson_completion" / name
