"""The running node's watch on the calibration: the coarse search alone, a frame at a time."""

from __future__ import annotations

from collections import deque

import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole
from ..pipeline.findings import BLOCKER, OK, WARNING, Finding
from .evidence import FrameEdges
from .frames import Frame, same_scene
from .peak import RIGHT_DEG, coarse_scorer, find_peaks, grid_scores

_FRAMES = 16  # Older ones are forgotten, so that a camera that is knocked later on shows too.
_EDGES_PER_FRAME = 600
_PATIENCE = 10
# This has neither the network nor the time offset to go by, so a blocker takes more than in `check`.
_WRONG_FRAMES, _WRONG_PROMINENCE, _WRONG_DEG, _WRONG_GIVEN = 6, 6.0, 1.5, 0.6
_HINT = "record a bag while the rig moves, and run `jetson-completion calibrate` on it"


class Alignment:
    """Scores the transform against every rotation of it by up to 5 degrees, over recent frames."""

    def __init__(self) -> None:
        self._scores: deque[np.ndarray] = deque(maxlen=_FRAMES)
        self._last_thumbnail: np.ndarray | None = None
        self._added = 0

    def add(self, rgb: np.ndarray, sparse_m: np.ndarray, camera: Pinhole) -> None:
        """Take in a rectified image and its projected scan. `add_frame` is more exact."""
        view_from_lidar, seen = transforms.OPTICAL_FROM_BODY, sparse_m > 0
        points_m = transforms.apply(view_from_lidar.T, camera.rays()[seen] * sparse_m[seen, None])
        if len(points_m):
            self.add_frame(Frame(rgb, camera, view_from_lidar, points_m, points_m))

    def add_frame(self, frame: Frame) -> None:
        """Take in a frame. One that shows the same scene as the last adds no evidence."""
        self._added += 1
        if self._last_thumbnail is None or not same_scene(frame.thumbnail, self._last_thumbnail):
            self._last_thumbnail = frame.thumbnail
            self._scores.append(grid_scores([coarse_scorer(FrameEdges(frame), _EDGES_PER_FRAME)]))

    @property
    def verified(self) -> bool:
        """Whether the edges clearly meet with the transform as it is."""
        if not self._scores:
            return False
        peak = find_peaks(np.sum(self._scores, axis=0))[0]
        return peak.clear and (peak.angle_deg <= RIGHT_DEG or peak.given > 0.9)

    def finding(self) -> Finding:
        """A blocker only if another rotation is clearly better."""
        if self.verified:
            return Finding(OK, "alignment", "the scan's depth edges meet the image's edges")
        if len(self._scores) >= _WRONG_FRAMES:
            peak = find_peaks(np.sum(self._scores, axis=0))[0]
            strong = peak.clear and peak.prominence >= _WRONG_PROMINENCE
            if strong and peak.angle_deg >= _WRONG_DEG and peak.given < _WRONG_GIVEN:
                return Finding(
                    BLOCKER,
                    "alignment",
                    "depth edges miss the image's edges: they meet with the points rotated by "
                    f"{peak.angle_deg:.1f} degrees. The extrinsic calibration or the time offset "
                    f"is wrong; {_HINT}",
                )
        if self._added < _PATIENCE:
            return Finding(OK, "alignment", "too few frames so far to judge the calibration")
        return Finding(
            WARNING,
            "alignment",
            "the calibration is not verified: it may be far off, or the scene too dark, plain or "
            f"still to tell; {_HINT}",
        )
