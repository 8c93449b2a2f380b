"""Engines on disk. An engine fits only one model, shape, precision, TensorRT version and GPU."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import logging
import re
from pathlib import Path
from typing import Iterator

from ...files import cache_folder, write_atomically
from .base import BackendSettings

log = logging.getLogger(__name__)

_DIGEST_BYTES = 32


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
        """Where this engine belongs."""
        digest = hashlib.sha256(model).hexdigest()[:16]
        return self.folder / f"{digest}-{width}x{height}-{precision}-{self._platform}.engine"

    def quantised_path(self, model: bytes) -> Path:
        """Where this model's INT8 graph for the CPU belongs. It fits every shape."""
        return self.folder / f"{hashlib.sha256(model).hexdigest()[:16]}-ort{self._version}.int8"

    def failure(self, engine: Path) -> str:
        """Why this engine could not be had at an earlier start, if that was noted."""
        return self.read(engine.with_suffix(".failed")).decode()

    def note_failure(self, engine: Path, cause: str) -> None:
        """Spare later starts the minutes that it took to fail."""
        self.write(engine.with_suffix(".failed"), cause.encode())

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
