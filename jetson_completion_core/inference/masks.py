"""From the network's maps to a `Completion`. Every reason for a pixel to be NaN is applied here."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import cv2
import numpy as np

from ..errors import FrameError
from ..geometry.visibility import Parallax
from ..memory.memory import Recall
from .completion import Completion, masked
from .dark_objects import maybe_covered
from .far_obstacles import fill_far_obstacles
from .flying_pixels import on_surface
from .validity import Coverage

# The least confidence for the depth map and for the cloud. docs/accuracy.md gives their origin.
SURFACE_CONFIDENCE = 0.016
CLOUD_CONFIDENCE = 0.05
# Near remembered returns. The network has learned on far staler ones than the image lets through.
CONFIRMED_CONFIDENCE = 0.006
_MEMORY_STEP_PX = 6
_SAME_SURFACE = 1.1  # A return no farther than this behind the network's surface lies on it.


class NetworkRun(NamedTuple):
    """A frame's returns, and the backend's maps for the rows that they reach, if there are any."""

    sparse_m: np.ndarray
    returned: np.ndarray  # bool: where `sparse_m` has a return.
    recall: Recall | None = None
    top: int = 0  # The maps' first row.
    maps: tuple[np.ndarray, ...] = ()  # In the order of the model file.
    network_ms: float = 0.0


def completion_of(
    run: NetworkRun, support_radius_px: float = 0.0, parallaxes: Sequence[Parallax] = ()
) -> Completion:
    """A backend that gives no surface gets its depth, less the flying pixels."""
    if not run.maps:
        return Completion.without_returns(run.sparse_m.shape)
    depth_m, confidence, surface_m = (*run.maps, run.maps[0])[:3]
    has_surface, rows = len(run.maps) > 2, slice(run.top, run.top + len(depth_m))
    if not (
        all(m.min() > 0 and m.max() < np.inf for m in (depth_m, surface_m))
        and confidence.min() >= 0
    ):
        raise FrameError("bad_output", "the backend gave NaN or no depth")
    coverage = Coverage(run.returned[rows])
    valid = _supported(run, coverage, rows, surface_m, support_radius_px, parallaxes)
    result = Completion(
        cv2.copyMakeBorder(depth_m, rows.start, len(valid) - rows.stop, 0, 0, cv2.BORDER_REPLICATE),
        np.zeros(valid.shape, np.float32),
        valid,
        np.full(valid.shape, np.nan, np.float32),
        CLOUD_CONFIDENCE if has_surface else 0.0,
    )
    confidence = cv2.copyTo(confidence, valid[rows].view(np.uint8), result.confidence[rows])
    if has_surface:
        known = confidence >= SURFACE_CONFIDENCE
        if run.recall:
            known |= (confidence >= CONFIRMED_CONFIDENCE) & run.recall.confirmed[rows]
    else:
        known = on_surface(masked(depth_m, valid[rows]), confidence, run.sparse_m[rows])
    cv2.copyTo(surface_m, known.view(np.uint8), result.surface_m[rows])

    returns = np.flatnonzero(run.returned[rows])
    return_m = run.sparse_m[rows].ravel()[returns]
    if has_surface:
        doubtful, half_gap_px = valid[rows] & ~known, coverage.local_half_gaps_px[1]
        if run.recall:  # Where remembered returns lie between the beams, there are no holes.
            doubtful &= ~run.recall.confirmed[rows]
        fill_far_obstacles(
            result.surface_m[rows], surface_m, doubtful, (returns, return_m), half_gap_px
        )

    # What the LiDAR has just measured is never lost.
    result.surface_m[rows].ravel()[returns] = return_m
    if has_surface:
        in_view = return_m < _SAME_SURFACE * surface_m.ravel()[returns]
        at_returns = np.where(in_view, np.float32(1), np.float32(SURFACE_CONFIDENCE))
        confidence.ravel()[returns] = at_returns * valid[rows].ravel()[returns]
        # In a hole the network may guess at a distance that the LiDAR has not shown.
        remembered_m = (
            run.recall.remembered_m.ravel()[run.recall.pixels] if run.recall else return_m
        )
        farthest_m = remembered_m.max(initial=return_m.max())
        cv2.threshold(result.depth_m, float(farthest_m), 0, cv2.THRESH_TRUNC, result.depth_m)
        result.depth_m[rows].ravel()[returns[in_view]] = return_m[in_view]
    return result


def _supported(
    run: NetworkRun,
    coverage: Coverage,
    rows: slice,
    surface_m: np.ndarray,
    radius_px: float,
    parallaxes: Sequence[Parallax],
) -> np.ndarray:
    """HxW bool: where returns lie on or around what the pixel shows."""
    valid = np.zeros(run.returned.shape, bool)
    band, returned = valid[rows], run.returned[rows]
    band |= coverage.supported(radius_px)
    if run.recall:
        either = run.returned.copy()
        either.ravel()[run.recall.pixels] = True
        remembered = Coverage(either[rows], _MEMORY_STEP_PX).supported(radius_px)
        band |= remembered & run.recall.covered[rows]
    covered = maybe_covered(band, surface_m, rows.start, parallaxes) if parallaxes else None
    if covered is not None:
        band &= returned | ~covered
    return valid


def published_m(
    completion: Completion,
    mean: bool = False,
    min_confidence: float = 0.0,
    range_m: tuple[float, float] = (0.0, 0.0),
    unseen: Sequence[np.ndarray | None] = (),
) -> np.ndarray:
    """The surface or the mean, within the user's limits, of which 0 means none.

    `unseen` are masks of the pixels that do not show the scene.
    """
    depth_m, (near_m, far_m) = completion.masked_m if mean else completion.surface_m, range_m
    if min_confidence:
        depth_m = masked(depth_m, completion.confidence >= min_confidence)
    if near_m or far_m:
        with np.errstate(invalid="ignore"):
            depth_m = masked(depth_m, (depth_m >= near_m) & (depth_m <= (far_m or np.inf)))
    for mask in unseen:
        if mask is not None:
            depth_m = masked(depth_m, ~mask)
    return depth_m
