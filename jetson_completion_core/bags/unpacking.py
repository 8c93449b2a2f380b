"""Decompressing within a limit, since a few kilobytes can unpack to gigabytes."""

from __future__ import annotations

import bz2
import io
from pathlib import Path
from typing import Any, Callable

import lz4.frame
import zstandard

from ..errors import DataError, FrameError
from ..files import naming

MAX_MESSAGE_BYTES = 2**28  # Of a message, or a chunk of messages, once it is decompressed.
_BLOCK_BYTES = 1 << 22
_KEPT_BYTES = 1 << 26  # A larger result is measured first, and only then kept.
_MAX_FILE_RATIO = 1000
_OPENERS: dict[str, Callable[[Any], Any]] = {
    "zstd": lambda stream: zstandard.ZstdDecompressor().stream_reader(stream),
    "lz4": lz4.frame.open,
    "bz2": bz2.open,
}


def unpacked(data: bytes, compression: str, what: str) -> bytes:
    """The content of a message or a chunk. `what` names it in the `too_large` error."""
    declared = zstandard.frame_content_size(data) if compression == "zstd" else 0
    blocks, size = [], 0
    with _OPENERS[compression](io.BytesIO(data)) as stream:
        while max(size, declared) <= MAX_MESSAGE_BYTES:
            block = stream.read(_BLOCK_BYTES)
            if not block:
                break
            size += len(block)
            if size <= _KEPT_BYTES:
                blocks.append(block)
        else:
            raise FrameError(
                "too_large",
                f"{what} is too large: it unpacks to more than {MAX_MESSAGE_BYTES >> 20} MiB",
            )
    if size <= _KEPT_BYTES:
        return b"".join(blocks)
    with _OPENERS[compression](io.BytesIO(data)) as stream:
        return stream.read(size)


def unpack_file(path: Path, target: Path) -> None:
    """Decompress a .zstd file, as far as it can be."""
    limit = MAX_MESSAGE_BYTES + _MAX_FILE_RATIO * path.stat().st_size
    with zstandard.open(path) as packed, naming(target), target.open("wb") as plain:
        try:
            for block in iter(lambda: packed.read(1 << 17), b""):
                if plain.tell() > limit:
                    raise DataError(
                        f"{path} is too large: it unpacks to more than {_MAX_FILE_RATIO} times its "
                        "size. If that is right, unpack it first with `zstd -d`"
                    )
                plain.write(block)
        except zstandard.ZstdError as error:
            if not plain.tell():
                raise DataError(
                    f"{path} is not zstd data, or none of it is left: {error}"
                ) from error
