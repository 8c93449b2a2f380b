"""Writing files safely: no reader sees half of one, and no file of the user's is replaced."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Callable, Iterable

from .errors import DataError

_FINGERPRINT_BYTES = 1 << 24  # The size and this much content identify a file, even a long bag.


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content` in one step, creating its folder if necessary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_json(path: Path, content: object) -> None:
    """Write a JSON file, atomically."""
    write_atomically(path, json.dumps(content, indent=2).encode() + b"\n")


def check_json_replaceable(path: Path, command: str, keys: set[str]) -> None:
    """Raise unless `path` is new, empty, or an earlier result of `command`, which has these keys."""

    def is_own(file: Path) -> bool:
        with contextlib.suppress(ValueError, TypeError):
            return not file.stat().st_size or keys <= set(dict(json.loads(file.read_bytes())))
        return False

    check_replaceable(path, command, True, is_own)


def check_replaceable(
    path: Path,
    command: str,
    overwrite: bool,
    is_own: Callable[[Path], bool],
    inputs: Iterable[Path] = (),
) -> None:
    """Raise unless `command` may write the one file `path`.

    It may if the file is new, or if `overwrite` is set and `is_own` recognises the file as an
    earlier result of that command. It may never replace one of its `inputs`.
    """
    if not os.path.lexists(path):
        return
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise DataError(f"{path} is the input of `{command}`; choose another --out")
    if not (path.is_file() and is_own(path)):
        raise DataError(
            f"{path} exists and was not written by `{command}`, or has been changed since; "
            "move it away, or choose another place"
        )
    if not overwrite:
        raise DataError(f"{path} exists; choose another place, or add --overwrite")


class Results:
    """The files that one run of a command puts into a folder. Use it in a `with` block.

    They are written into a hidden folder inside it, and move into place when the block ends
    without an error. A hidden record lists them, so that the next run replaces only those.

    `unrecorded` names the command's own earlier files where there is no record yet. With `merge`,
    earlier results under other names stay. With `keep_interrupted`, Ctrl-C keeps the files written
    so far, unless they would replace earlier results. Results that carry their own mark need no
    record: set `keep_record` to False.
    """

    def __init__(
        self,
        folder: Path,
        command: str,
        overwrite: bool,
        unrecorded: Callable[[Path], Iterable[Path]] = lambda folder: (),
        merge: bool = False,
        keep_interrupted: bool = False,
        keep_record: bool = True,
    ) -> None:
        self.folder, self._command, self._overwrite = folder, command, overwrite
        self._merge, self.keep_interrupted = merge, keep_interrupted
        self._keep_record = keep_record
        self._record = folder / f".jetson-completion-{command}.json"
        self._scratch = folder / f".{command}-{uuid.uuid4().hex[:8]}.partial"
        self.staging = self._scratch / "new"
        self._created = [path for path in (folder, *folder.parents) if not path.exists()]
        if self._record.is_file():
            self._recorded = self._read_record()
        else:
            self._recorded = _fingerprints(folder, filter(Path.is_file, unrecorded(folder)))
        if not (merge or overwrite):
            self.check(self.earlier())

    def check(self, names: Iterable[str]) -> None:
        """Raise now if any of these files, named relative to the folder, may not be written."""
        for name in names:
            check_replaceable(self.folder / name, self._command, self._overwrite, self._is_own)

    def path(self, name: str) -> Path:
        """Where to write the file that will become `folder / name`."""
        self.check([name])
        (self.staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staging / name

    def earlier(self) -> list[str]:
        """The names of the command's own earlier files that are still as it wrote them."""
        return [name for name in self._recorded if self._is_own(self.folder / name)]

    def __enter__(self) -> Results:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.staging.mkdir(parents=True)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None or (failure is KeyboardInterrupt and self.keep_interrupted):
                new = _fingerprints(self.staging, filter(Path.is_file, self.staging.rglob("*")))
                replaced = [name for name in self.earlier() if name in new or not self._merge]
                if new and (failure is None or not replaced):
                    self._swap_in(new, replaced)
        finally:
            shutil.rmtree(self.staging, ignore_errors=True)
            # Only empty folders go here, so a swap that could not be undone loses nothing.
            leftovers = sorted(self._scratch.rglob("*"), reverse=True)
            _remove_empty([*leftovers, self._scratch, *self._created])

    def _swap_in(self, new: dict[str, str], replaced: list[str]) -> None:
        self.check(new)
        incoming, outgoing = list(new), list(replaced)
        if self._keep_record:
            kept = self._recorded if self._merge else {}
            write_json(self.staging / self._record.name, {**kept, **new})
            incoming.insert(0, self._record.name)
        if self._record.exists():
            outgoing.append(self._record.name)
        old = self._scratch / "old"
        moves = [(self.folder / name, old / name) for name in outgoing]
        moves += [(self.staging / name, self.folder / name) for name in incoming]
        done = []
        try:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(str(source), str(target))
                done.append((source, target))
        except BaseException:
            for source, target in reversed(done):
                shutil.move(str(target), str(source))
            raise
        shutil.rmtree(old, ignore_errors=True)
        _remove_empty({(self.folder / name).parent for name in replaced})

    def _is_own(self, path: Path) -> bool:
        recorded = self._recorded.get(path.relative_to(self.folder).as_posix())
        return recorded is not None and path.is_file() and recorded == fingerprint(path)

    def _read_record(self) -> dict[str, str]:
        try:
            recorded = dict(json.loads(self._record.read_bytes()))
        except (TypeError, ValueError):
            return {}  # With a damaged record, no file counts as ours.
        return {
            name: mark
            for name, mark in recorded.items()
            if not Path(name).is_absolute() and ".." not in Path(name).parts
        }


def fingerprint(path: Path) -> str:
    """A short text that changes when the file does."""
    with path.open("rb") as stream:
        digest = hashlib.sha256(stream.read(_FINGERPRINT_BYTES)).hexdigest()
    return f"{path.stat().st_size}:{digest[:16]}"


def _fingerprints(folder: Path, paths: Iterable[Path]) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): fingerprint(path) for path in sorted(paths)}


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()


def make_way(paths: Iterable[Path], overwrite: bool) -> None:
    """Remove these files, or refuse to without `overwrite`. Commands use `Results` instead."""
    for path in filter(Path.exists, paths):
        if not overwrite:
            raise DataError(f"{path} exists; choose another place, or add --overwrite")
        path.unlink()


def cache_folder(name: str) -> Path:
    """The folder for things that can be made again, following the XDG convention."""
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root) / "jetson_completion" / name
