"""`Completion`: the network's maps, masked where the LiDAR or the network gives no support."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from .flying_pixels import on_surface
from .resizing import enlarged, enlarged_surface, resized_nearest

# The least confidence for the depth map and for the cloud. docs/accuracy.md gives their origin.
SURFACE_CONFIDENCE = 0.016
CLOUD_CONFIDENCE = 0.05
_IN_VIEW_RATIO = 1.1  # A return no farther than this behind the surface is not a hidden one.


def masked(depth_m: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A copy of the depth, with NaN where `known` is False."""
    return cv2.copyTo(depth_m, known.view(np.uint8), np.full(depth_m.shape, np.nan, np.float32))


@dataclass(frozen=True)
class Completion:
    """HxW maps of the input's size."""

    # float32, finite and positive everywhere: the mean of the surfaces, or a return that is in view.
    depth_m: np.ndarray
    confidence: np.ndarray  # float32 from 0 to 1; 0 where not valid.
    valid: np.ndarray  # bool: False where the LiDAR gives no support.
    # float32: the most likely surface, NaN where in doubt, and each return's own depth at its pixel.
    surface_m: np.ndarray = None  # type: ignore[assignment]
    cloud_confidence: float = 0.0  # What a pixel of `surface_m` needs to be a point of a cloud.

    def __post_init__(self) -> None:
        if self.surface_m is None:
            object.__setattr__(self, "surface_m", self.masked_m)

    @classmethod
    def without_returns(cls, shape: tuple[int, ...]) -> Completion:
        """Nothing is valid."""
        return cls(np.ones(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, bool))

    @classmethod
    def from_maps(
        cls,
        sparse_m: np.ndarray,
        valid: np.ndarray,
        top: int,
        depth_m: np.ndarray,
        confidence: np.ndarray,
        surface_m: np.ndarray | None = None,
    ) -> Completion:
        """From a backend's maps of the rows from `top` on, which hold all returns.

        A backend without `surface_m` gets its depth, less the flying pixels.
        """
        rows = slice(top, top + len(depth_m))
        band_m, returns = sparse_m[rows], np.flatnonzero(sparse_m[rows] > 0)
        return_m = band_m.ravel()[returns]
        whole_confidence = np.zeros(sparse_m.shape, np.float32)
        confidence = cv2.copyTo(confidence, valid[rows].view(np.uint8), whole_confidence[rows])
        skipped = (top, len(sparse_m) - rows.stop, 0, 0)
        whole_depth_m = cv2.copyMakeBorder(depth_m, *skipped, cv2.BORDER_REPLICATE)
        if surface_m is None:
            surface_m, cloud_confidence = depth_m, 0.0
            known = on_surface(masked(depth_m, valid[rows]), confidence, band_m)
        else:
            cloud_confidence, known = CLOUD_CONFIDENCE, confidence >= SURFACE_CONFIDENCE
            in_view = return_m < _IN_VIEW_RATIO * surface_m.ravel()[returns]
            at_returns = np.where(in_view, 1, SURFACE_CONFIDENCE) * valid[rows].ravel()[returns]
            confidence.ravel()[returns] = at_returns
            # In a hole the network may guess at a distance that the LiDAR has not shown.
            cv2.threshold(whole_depth_m, float(return_m.max()), 0, cv2.THRESH_TRUNC, whole_depth_m)
            whole_depth_m[rows].ravel()[returns[in_view]] = return_m[in_view]
        whole_surface_m = np.full(sparse_m.shape, np.nan, np.float32)
        cv2.copyTo(surface_m, known.view(np.uint8), whole_surface_m[rows]).ravel()[returns] = (
            return_m
        )
        return cls(whole_depth_m, whole_confidence, valid, whole_surface_m, cloud_confidence)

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
        surface_m = cv2.copyTo(
            sparse_m, returns.view(np.uint8), enlarged_surface(self.surface_m, *size)
        )
        return Completion(
            enlarged(self.depth_m, *size), confidence, valid, surface_m, self.cloud_confidence
        )
