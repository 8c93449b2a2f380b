"""The small interface behind which ROS's own decoders can replace ours."""

from __future__ import annotations

from typing import Any

import numpy as np

from .clouds import Scan, read_records, stamp_ns
from .images import decode_image


class Decoder:
    """The core's decoders. A message that cannot be read raises `FrameError`."""

    def image(self, message: Any) -> np.ndarray:
        """HxWx3 uint8 RGB, from an Image or a CompressedImage."""
        return decode_image(message)

    def records(self, message: Any) -> np.ndarray:
        """A PointCloud2 as a flat structured array."""
        return read_records(message)

    def scan(self, message: Any) -> Scan:
        """A PointCloud2 as a `Scan`."""
        return Scan(self.records(message), stamp_ns(message), message.header.frame_id)


class SharedScans(Decoder):
    """Gives every camera that is shown one cloud message the same `Scan`, so it is decoded once."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._last: tuple[Any, Scan] | None = None

    def image(self, message: Any) -> np.ndarray:
        return self._decoder.image(message)

    def scan(self, message: Any) -> Scan:
        if self._last is None or self._last[0] is not message:
            self._last = message, self._decoder.scan(message)
        return self._last[1]
