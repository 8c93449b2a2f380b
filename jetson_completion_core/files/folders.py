"""Holding a folder for one run: locking it, making it, and leaving nothing behind."""

from __future__ import annotations

import contextlib
import fcntl
import os
from pathlib import Path
from typing import Iterable, Iterator

from ..errors import DataError


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps other runs out of a folder. The claim ends with the process, however that ends."""
    with made(folder), contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / ".jetson-completion.lock", fcntl.LOCK_NB))
        except BlockingIOError:
            raise DataError(
                f"another run is writing into {folder}; wait for it, or choose another --out"
            ) from None
        yield


@contextlib.contextmanager
def locked(path: Path, flags: int = 0) -> Iterator[None]:
    """Holds a lock file, and removes it afterwards. `flags` are those of `flock`."""
    while True:
        with path.open("ab") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | flags)
            except BlockingIOError:
                raise
            except OSError:
                pass  # Some network file systems have no locks, and must still be usable.
            try:
                if not os.path.samestat(os.fstat(stream.fileno()), path.stat()):
                    continue
            except FileNotFoundError:  # Its last holder has removed it meanwhile.
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


@contextlib.contextmanager
def made(folder: Path) -> Iterator[None]:
    """Makes the folder, and takes it away again if nothing is left in it."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        remove_empty(created)


def remove_empty(folders: Iterable[Path]) -> None:
    """Remove those of the folders that are empty."""
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()
