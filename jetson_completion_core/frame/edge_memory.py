"""The edges of drops that have come too near for the LiDAR to see."""

from __future__ import annotations

import numpy as np

from ..geometry import transforms


class EdgeMemory:
    """An edge does not age, so a robot may wait in front of stairs for as long as it likes.

    Points are Nx3, in a level frame under the camera, which `start_from_level` fixes in space.
    """

    def __init__(self) -> None:
        self._kept_m = self._found_m = np.zeros((0, 3), np.float32)
        self._start_from_level = np.eye(4)

    def __bool__(self) -> bool:
        return bool(len(self._kept_m) or len(self._found_m))

    def recall(self, start_from_level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those that were kept, and those that the last frame found."""
        step = transforms.inverse(start_from_level) @ self._start_from_level
        return transforms.apply(step, self._kept_m), transforms.apply(step, self._found_m)

    def store(self, kept_m: np.ndarray, found_m: np.ndarray, start_from_level: np.ndarray) -> None:
        """Replace both."""
        self._kept_m, self._found_m, self._start_from_level = kept_m, found_m, start_from_level
