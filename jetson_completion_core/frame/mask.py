"""From the network's maps to a `Completion`, and from that to the depth that is published."""

from __future__ import annotations

import functools

import numpy as np

from ..errors import FrameError
from ..lazy import Later
from . import _native
from .completion import Completion, masked
from .flying_pixels import on_surface
from .network import NetworkInput, NetworkRun
from .tuning import CELL_PX, CLOUD_CONFIDENCE, SAME_SURFACE, SURFACE_CONFIDENCE


class Masking:
    """What the LiDAR has just measured is never lost. Any other pixel needs support and confidence.

    The work comes in two bands of rows, so that a second thread can take one.
    """

    def __init__(self, frame: NetworkInput, run: NetworkRun, off_scene: np.ndarray) -> None:
        """`off_scene` is HxW bool: the pixels that do not show the scene, none of which is valid."""
        self.network_ms = run.network_ms
        self._frame, self._run = frame, run
        shape = frame.sparse_m.shape
        # Separate maps fit into the heap's gaps, where one large block would make it grow.
        self._outputs = (*(np.empty(shape, np.float32) for _ in range(3)), np.empty(shape, bool))
        middle = (run.top + len(run.maps[0]) // 2) // CELL_PX * CELL_PX if run.maps else 0
        bands = [(0, middle), (middle, shape[0])] if middle > run.top else [(0, shape[0])]
        masking = functools.partial(_mask_band, frame, run, off_scene, self._outputs)
        self._bands = [Later(functools.partial(masking, *rows)) for rows in bands if run.maps]

    def take_a_share(self) -> None:
        """Do the last band now, while another thread is asking for `completion`."""
        for band in self._bands[1:]:
            band()

    def completion(self) -> Completion:
        """Raises a `FrameError` if the network's maps hold impossible values."""
        run, sparse_m = self._run, self._frame.sparse_m
        if not run.maps:
            return Completion.without_returns(sparse_m.shape)
        if not all(band() for band in self._bands):
            raise FrameError("bad_output", "the backend gave NaN or no depth")
        depth_m, confidence, surface_m, valid = self._outputs
        if len(run.maps) > 2:
            return Completion(depth_m, confidence, valid, surface_m, CLOUD_CONFIDENCE)
        # A model that gives only one depth per pixel blends objects' edges into their background.
        rows = slice(run.top, run.top + len(run.maps[0]))
        confidence[rows] = run.maps[1] * valid[rows]
        firm = on_surface(masked(depth_m[rows], valid[rows]), confidence[rows], sparse_m[rows])
        surface_m[rows] = masked(surface_m[rows], firm | (sparse_m[rows] > 0))
        return Completion(depth_m, confidence, valid, surface_m)


def _mask_band(
    frame: NetworkInput,
    run: NetworkRun,
    off_scene: np.ndarray,
    outputs: tuple[np.ndarray, ...],
    first: int,
    end: int,
) -> bool:
    """Write these rows of the `outputs`. `first` begins a cell. Returns whether the maps are sound."""
    least = frame.least_confidence()[first // CELL_PX : -(-end // CELL_PX)]
    maps = [each[max(first - run.top, 0) : end - run.top] for each in run.maps]
    if len(maps) > 2:
        # In a hole, the network may guess at a distance that the LiDAR has not shown.
        surface_m, limits = maps[2], (SAME_SURFACE, SURFACE_CONFIDENCE, frame.farthest_m)
    else:
        surface_m, limits = maps[0], (0.0, 1.0, np.inf)
        least = np.where(least < np.inf, np.float32(0), np.float32(np.inf))
    inputs = maps[0], maps[1], surface_m, frame.sparse_m[first:end], off_scene[first:end]
    mean_m, confidence, published, valid = (each[first:end] for each in outputs)
    top = max(run.top - first, 0)
    return _native.mask(*inputs, top, least, CELL_PX, *limits, mean_m, confidence, published, valid)


def published_m(
    completion: Completion,
    mean: bool = False,
    min_confidence: float = 0.0,
    range_m: tuple[float, float] = (0.0, 0.0),
) -> np.ndarray:
    """The surface or the mean, within the user's limits, of which 0 means none."""
    depth_m, (near_m, far_m) = completion.masked_m if mean else completion.surface_m, range_m
    if min_confidence:
        depth_m = masked(depth_m, completion.confidence >= min_confidence)
    if near_m or far_m:
        with np.errstate(invalid="ignore"):
            depth_m = masked(depth_m, (depth_m >= near_m) & (depth_m <= (far_m or np.inf)))
    return depth_m
