"""`Completion`: one frame's dense depth, with its confidence and validity."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.resizing import enlarged, resized_nearest
from . import _native
from .returns import Returns
from .tuning import SMOOTH_SHARE


def masked(depth_m: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A copy of the depth, with NaN where `known` is False."""
    return cv2.copyTo(depth_m, known.view(np.uint8), np.full(depth_m.shape, np.nan, np.float32))


def enlarge_surface(surface_m: np.ndarray, returns: Returns, large_m: np.ndarray) -> np.ndarray:
    """Interpolated on smooth surfaces, but no pixel gets a depth between the sides of an edge.

    A return's pixel in the small map does not always cover its pixel in the large one. So those of
    the `returns` that the small map shows are drawn again. Returns `large_m`.
    """
    _native.enlarge(surface_m, SMOOTH_SHARE, returns.table, large_m)
    return large_m


@dataclass(frozen=True)
class Completion:
    """HxW maps of the input's size."""

    # float32, finite and positive everywhere: the mean of the surfaces, or a return that is in view.
    depth_m: np.ndarray
    confidence: np.ndarray  # float32 from 0 to 1; 0 where not valid.
    valid: np.ndarray  # bool: False where the LiDAR gives no support.
    # float32: the most likely surface, NaN where in doubt, and each return's own depth at its pixel.
    surface_m: np.ndarray
    cloud_confidence: float = 0.0  # What a pixel of `surface_m` needs to be a point of a cloud.

    @classmethod
    def without_returns(cls, shape: tuple[int, ...]) -> Completion:
        """Nothing is valid."""
        ones = np.ones(shape, np.float32)
        return cls(ones, 0 * ones, ones == 0, ones * np.float32(np.nan))

    @property
    def masked_m(self) -> np.ndarray:
        """`depth_m`, with NaN where it is not valid."""
        return masked(self.depth_m, self.valid)

    def enlarged(self, sparse_m: np.ndarray) -> Completion:
        """At the size of `sparse_m`, the input from before it was scaled down."""
        size = sparse_m.shape[::-1]
        valid, returns = resized_nearest(self.valid, *size), sparse_m > 0
        # Interpolated, a doubtful pixel at an edge would borrow its neighbour's confidence.
        confidence = resized_nearest(self.confidence, *size)
        surface_m = enlarge_surface(self.surface_m, Returns.blank(), np.empty_like(sparse_m))
        np.copyto(surface_m, sparse_m, where=returns)
        return Completion(
            enlarged(self.depth_m, *size), confidence, valid, surface_m, self.cloud_confidence
        )
