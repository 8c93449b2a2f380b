"""The network's maps, masked where the LiDAR or the network gives no support."""

from __future__ import annotations

import cv2
import numpy as np

from .completion import Completion, masked
from .flying_pixels import on_surface

# The least confidence for the depth map and for the cloud. docs/accuracy.md gives their origin.
SURFACE_CONFIDENCE = 0.016
CLOUD_CONFIDENCE = 0.05
_IN_VIEW_RATIO = 1.1  # A return no farther than this behind the surface is not a hidden one.


class MaskedMaps:
    """A frame's `surface_m`, which is all that most robots read, and its other maps on request.

    The backend's maps cover the rows from `top` on, which hold all returns. `returned` is True at
    those. A backend without `surface_m` gets its depth, less the flying pixels.
    """

    def __init__(
        self,
        sparse_m: np.ndarray,
        returned: np.ndarray,
        valid: np.ndarray,
        top: int,
        depth_m: np.ndarray,
        confidence: np.ndarray,
        surface_m: np.ndarray | None = None,
    ) -> None:
        self._rows = rows = slice(top, top + len(depth_m))
        self._valid, self._sparse_m = valid, sparse_m[rows]
        self._depth_m, self._confidence, self._surface_m = depth_m, confidence, surface_m
        self._returns = np.flatnonzero(returned[rows])
        self._return_m = self._sparse_m.ravel()[self._returns]
        self.surface_m = self._masked_surface()

    def _masked_surface(self) -> np.ndarray:
        whole_m = np.empty(self._valid.shape, np.float32)
        whole_m[: self._rows.start] = whole_m[self._rows.stop :] = np.nan
        band_m, valid = whole_m[self._rows], self._valid[self._rows]
        if self._surface_m is None:
            band_m[:] = masked(self._depth_m, valid)
            known = on_surface(band_m, self._confidence * valid, self._sparse_m)
        else:
            band_m[:] = self._surface_m
            known = (self._confidence >= SURFACE_CONFIDENCE) & valid
        np.copyto(band_m, np.nan, where=~known)
        band_m.ravel()[self._returns] = self._return_m
        return whole_m

    def completion(self) -> Completion:
        """All the maps."""
        rows, returns, return_m = self._rows, self._returns, self._return_m
        valid, confidence = self._valid[rows], np.zeros(self._valid.shape, np.float32)
        np.multiply(self._confidence, valid, out=confidence[rows])
        skipped = (rows.start, len(confidence) - rows.stop, 0, 0)
        depth_m = cv2.copyMakeBorder(self._depth_m, *skipped, cv2.BORDER_REPLICATE)
        if self._surface_m is None:
            return Completion(depth_m, confidence, self._valid, self.surface_m)
        in_view = return_m < _IN_VIEW_RATIO * self._surface_m.ravel()[returns]
        at_returns = np.where(in_view, 1, SURFACE_CONFIDENCE) * valid.ravel()[returns]
        confidence[rows].ravel()[returns] = at_returns
        # In a hole the network may guess at a distance that the LiDAR has not shown.
        cv2.threshold(depth_m, float(return_m.max()), 0, cv2.THRESH_TRUNC, depth_m)
        depth_m[rows].ravel()[returns[in_view]] = return_m[in_view]
        return Completion(depth_m, confidence, self._valid, self.surface_m, CLOUD_CONFIDENCE)
