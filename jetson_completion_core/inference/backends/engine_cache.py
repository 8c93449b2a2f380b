"""Engines on disk. An engine fits only one model, shape, precision, TensorRT version and GPU."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import io
import logging
import re
from pathlib import Path
from typing import Iterator, Sequence

from ...files import cache_folder, write_atomically
from .base import BackendSettings

log = logging.getLogger(__name__)

_DIGEST_BYTES, _LENGTH_BYTES = 32, 8
# Renumber when the same model gives other engines, so that older ones and their failures are not used.
_BUILD_VERSION = 2


def engine_folder(settings: BackendSettings) -> Path:
    """The folder that the settings name, or the user's cache."""
    if settings.engine_cache:
        return Path(settings.engine_cache).expanduser()
    return cache_folder("engines")


class EngineCache:
    """Each file ends in a checksum, because TensorRT may run a damaged engine without any error."""

    def __init__(self, folder: Path, tensorrt_version: str, gpu: str) -> None:
        self.folder = folder
        self._version = tensorrt_version
        self._platform = re.sub(r"[^\w.]+", "_", f"trt{tensorrt_version} {gpu}")
        self.timings_path = folder / f"{self._platform}.timings"

    def engine_path(self, model: bytes, height: int, width: int, precision: str) -> Path:
        """The one file that holds all the engines of this build."""
        digest = hashlib.sha256(model).hexdigest()[:16]
        name = f"{digest}-v{_BUILD_VERSION}-{width}x{height}-{precision}-{self._platform}"
        return self.folder / f"{name}.engine"

    def quantised_path(self, model: bytes) -> Path:
        """Where this model's INT8 graph for the CPU belongs. It fits every shape."""
        return self.folder / f"{hashlib.sha256(model).hexdigest()[:16]}-ort{self._version}.int8"

    def failure(self, engine: Path) -> str:
        """Why this engine could not be had at an earlier start, if that was noted."""
        return self.read(engine.with_suffix(".failed")).decode()

    def note_failure(self, engine: Path, cause: str) -> None:
        """Spare later starts the minutes that it took to fail."""
        self.write(engine.with_suffix(".failed"), cause.encode())

    def read_plans(self, path: Path) -> list[bytes]:
        """The serialised engines in a file, or none if it is missing or damaged."""
        stream, plans = io.BytesIO(self.read(path)), []
        while length := stream.read(_LENGTH_BYTES):
            plans.append(stream.read(int.from_bytes(length, "little")))
        return plans

    def write_plans(self, path: Path, plans: Sequence[bytes]) -> None:
        """Store serialised engines together, each after its length."""
        self.write(path, b"".join(len(p).to_bytes(_LENGTH_BYTES, "little") + p for p in plans))

    def read(self, path: Path) -> bytes:
        """What was stored, or nothing if it is missing or damaged."""
        stored = path.read_bytes() if path.is_file() else b""
        content, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else b""

    def write(self, path: Path, content: bytes) -> None:
        """Store it. If that fails, the only cost is another build at the next start."""
        try:
            write_atomically(path, content + hashlib.sha256(content).digest())
        except OSError as error:
            log.warning("cannot keep %s (%s); set engine_cache to a writable folder", path, error)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for other processes' builds: two at once spoil each other's timings."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # `write` reports a folder that cannot be written.
                self.folder.mkdir(parents=True, exist_ok=True)
                fcntl.flock(
                    stack.enter_context((self.folder / "build.lock").open("w")), fcntl.LOCK_EX
                )
            yield
