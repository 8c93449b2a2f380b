"""Paths for other libraries, and for what can be made again."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from pathlib import Path
from typing import Iterator


@contextlib.contextmanager
def plain_name(path: Path) -> Iterator[Path]:
    """The path or a link to it, for libraries that take only UTF-8 or give #, ? and % a meaning."""
    if not re.search("[#?%\udc80-\udcff]", str(path.absolute())):
        yield path.absolute()
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, f"link{path.suffix if path.suffix[1:].isalnum() else ''}")
        link.symlink_to(path.resolve())
        yield link


def cache_folder(name: str) -> Path:
    """The folder for things that can be made again, following the XDG convention."""
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root) / "jetson_completion" / name
