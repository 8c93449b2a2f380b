"""From the network's maps to a `Completion`, and from that to the depth that is published."""

from __future__ import annotations

import numpy as np

from ..errors import FrameError
from . import _native
from .completion import Completion, masked
from .flying_pixels import on_surface
from .network import NetworkInput, NetworkRun
from .tuning import CELL_PX, CLOUD_CONFIDENCE, SAME_SURFACE, SURFACE_CONFIDENCE


def completion_of(frame: NetworkInput, run: NetworkRun, off_scene: np.ndarray) -> Completion:
    """What the LiDAR has just measured is never lost. Any other pixel needs support and confidence.

    `off_scene` is HxW bool: the pixels that do not show the scene, none of which is valid.
    """
    sparse_m = frame.sparse_m
    if not run.maps:
        return Completion.without_returns(sparse_m.shape)
    depth_m, confidence, surface_m = np.empty((3, *sparse_m.shape), np.float32)
    valid = np.empty(sparse_m.shape, bool)
    has_surface = len(run.maps) > 2
    if has_surface:  # In a hole, the network may guess at a distance that the LiDAR has not shown.
        maps, least = (run.maps[0], run.maps[1], run.maps[2]), frame.least_confidence()
        limits = SAME_SURFACE, SURFACE_CONFIDENCE, frame.farthest_m
    else:
        maps, limits = (run.maps[0], run.maps[1], run.maps[0]), (0.0, 1.0, np.inf)
        least = np.where(frame.least_confidence() < np.inf, np.float32(0), np.float32(np.inf))
    outputs = depth_m, confidence, surface_m, valid
    if not _native.mask(*maps, sparse_m, off_scene, run.top, least, CELL_PX, *limits, *outputs):
        raise FrameError("bad_output", "the backend gave NaN or no depth")
    if has_surface:
        return Completion(depth_m, confidence, valid, surface_m, CLOUD_CONFIDENCE)
    # A model that gives only one depth per pixel blends objects' edges into their background.
    rows = slice(run.top, run.top + len(run.maps[0]))
    confidence[rows] = run.maps[1] * valid[rows]
    firm = on_surface(masked(depth_m[rows], valid[rows]), confidence[rows], sparse_m[rows])
    surface_m[rows] = masked(surface_m[rows], firm | (sparse_m[rows] > 0))
    return Completion(depth_m, confidence, valid, surface_m)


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
