"""A command's results: they appear together, and replace no file of the user's."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Iterable, Iterator

from ..errors import DataError
from .folders import claimed, locked, made, remove_empty
from .writing import write_json

_FINGERPRINT_BYTES = 1 << 24  # The size and this much content identify a file, even a long bag.


class Manifest:
    """The hidden list of the files that a command wrote into a folder, with their fingerprints.

    What it does not list, or what has changed since, is the user's.
    """

    def __init__(self, folder: Path, command: str) -> None:
        self.folder, self.path = folder, folder / f".jetson-completion-{command}.json"
        try:
            listed = dict(json.loads(self.path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError, TypeError, ValueError):
            listed = {}
        self.files: dict[str, str] = {
            name: mark
            for name, mark in listed.items()
            if not Path(name).is_absolute() and ".." not in Path(name).parts
        }

    def owns(self, name: str) -> bool:
        """Whether a file, named relative to the folder, is still as the command wrote it."""
        path = self.folder / name
        return name in self.files and path.is_file() and self.files[name] == fingerprint(path)

    def is_free(self, name: str) -> bool:
        """Whether there is nothing to lose under this name. `mktemp` leaves an empty file."""
        path = self.folder / name
        return not os.path.lexists(path) or (path.is_file() and not path.stat().st_size)

    def add(self, path: Path) -> None:
        """List a file that the command has just written."""
        self.files[path.relative_to(self.folder).as_posix()] = fingerprint(path)

    def save(self) -> None:
        """Write the list."""
        write_json(self.path, self.files)


class Results:
    """The files that one run of a command puts into a folder. Use it in a `with` block.

    They are written into a hidden folder inside it, and move into place when the block ends
    without an error. If the process is killed during that move, the next run finishes it.

    With `merge`, earlier results under other names stay. With `keep_interrupted`, Ctrl-C keeps the
    files written so far, unless they would replace earlier results. Unless the folder is `shared`,
    a second run into it is refused.
    """

    def __init__(
        self,
        folder: Path,
        command: str,
        overwrite: bool,
        *,
        merge: bool = False,
        keep_interrupted: bool = False,
        shared: bool = False,
    ) -> None:
        self.folder, self._command, self._overwrite = folder, command, overwrite
        self._merge, self.keep_interrupted, self._shared = merge, keep_interrupted, shared
        self.staging = folder / f".{command}{f'-{uuid.uuid4().hex[:8]}' if shared else ''}.partial"
        self._manifest = Manifest(folder, command)
        self._finished = self._manifest.path.with_suffix(".finished")
        if self._finished.exists():
            with self._swapping():
                pass
        if not (merge or overwrite):
            self.check(self.earlier())

    def check(self, names: Iterable[str]) -> None:
        """Raise now if any of these files, named relative to the folder, may not be written."""
        for name in names:
            if self._manifest.is_free(name):
                continue
            if not self._manifest.owns(name):
                raise DataError(
                    f"{self.folder / name} exists and was not written by `{self._command}`, or "
                    "has been changed since; move it away, or choose another place"
                )
            if not self._overwrite:
                raise DataError(
                    f"{self.folder / name} exists; choose another place, or add --overwrite"
                )

    def path(self, name: str) -> Path:
        """Where to write the file that will become `folder / name`."""
        self.check([name])
        (self.staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staging / name

    def earlier(self) -> list[str]:
        """The names of the command's own earlier files that are still as it wrote them."""
        return list(filter(self._manifest.owns, self._manifest.files))

    def __enter__(self) -> Results:
        with contextlib.ExitStack() as stack:
            stack.enter_context(made(self.folder) if self._shared else claimed(self.folder))
            shutil.rmtree(self.staging, ignore_errors=True)  # What a killed run left unfinished.
            self.staging.mkdir()
            stack.callback(shutil.rmtree, self.staging, ignore_errors=True)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            if failure is None or (failure is KeyboardInterrupt and self.keep_interrupted):
                with self._swapping():
                    self._finish(interrupted=failure is not None)

    def _finish(self, interrupted: bool) -> None:
        old, new = self._manifest, Manifest(self.staging, self._command)
        for path in sorted(filter(Path.is_file, self.staging.rglob("*"))):
            if path != new.path:
                new.add(path)
        if not new.files:
            return
        if interrupted and any(name in new.files or not self._merge for name in self.earlier()):
            return
        self.check(new.files)
        if self._merge:
            kept = {name: mark for name, mark in old.files.items() if not old.is_free(name)}
            new.files = {**kept, **new.files}
        new.save()
        self.staging.rename(self._finished)

    @contextlib.contextmanager
    def _swapping(self) -> Iterator[None]:
        """One run at a time sees the manifest, with no finished results waiting before or after."""
        with locked(self._manifest.path.with_suffix(".lock")):
            self._move_in()
            yield
            try:
                self._move_in()
            except KeyboardInterrupt:
                self._move_in()
                raise

    def _move_in(self) -> None:
        """Can be repeated from any point, and each name holds a whole file throughout."""
        old, new = Manifest(self.folder, self._command), Manifest(self._finished, self._command)
        if new.path.exists():
            for name in new.files:
                if (self._finished / name).exists() and (old.is_free(name) or old.owns(name)):
                    (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(str(self._finished / name), str(self.folder / name))
            outdated = [self.folder / n for n in old.files if n not in new.files and old.owns(n)]
            for path in outdated:
                path.unlink()
            remove_empty({path.parent for path in outdated})
            new.path.replace(old.path)
        shutil.rmtree(self._finished, ignore_errors=True)
        self._manifest = Manifest(self.folder, self._command)


class ResultFile:
    """One file that a command will write, checked at once. A `with` block gives where to write it.

    It never replaces one of the command's `inputs`.
    """

    def __init__(
        self, path: Path, command: str, overwrite: bool = True, inputs: Iterable[Path] = ()
    ) -> None:
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise DataError(f"{path} is the input of `{command}`; choose another --out")
        self._results = Results(path.parent, command, overwrite, merge=True, shared=True)
        self._results.check([path.name])
        self._name = path.name

    def __enter__(self) -> Path:
        return self._results.__enter__().staging / self._name

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._results.__exit__(failure)


def fingerprint(path: Path) -> str:
    """A short text that changes when the file does."""
    with path.open("rb") as stream:
        digest = hashlib.sha256(stream.read(_FINGERPRINT_BYTES)).hexdigest()
    return f"{path.stat().st_size}:{digest[:16]}"
