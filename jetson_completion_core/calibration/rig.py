"""What a few captures say about the rig: its transform, its LiDAR, and how they cover the image."""

from __future__ import annotations

import numpy as np

from ..inference.validity import Coverage
from ..pipeline.findings import BLOCKER, OK, WARNING, Finding
from ..pipeline.intake import Capture
from ..sensors import transforms
from ..sensors.beams import scan_beams
from ..sensors.projection import Pinhole
from .alignment import Alignment

_UPRIGHT = 0.7  # The cosine between the LiDAR's up and the camera's.
_FEW_RETURNS = 200
_FIRST_CAPTURES = 10
_BLIND_CAPTURES = 3


class RigAssessor:
    """Starts afresh whenever the transform or the camera changes."""

    def __init__(self, first_gap_s: float = 0.0, gap_s: float = 5.0) -> None:
        self._first_gap_s, self._gap_s = first_gap_s, gap_s
        self.findings: list[Finding] = []
        self.captures = self._blind = 0
        self._alignment = Alignment()
        self._last: Capture | None = None

    def wants(self, capture: Capture) -> bool:
        """Whether this capture is worth its cost: many at first, then one now and then."""
        if self._last is None:
            return True
        gap_s = 2.0 if any(finding.level == BLOCKER for finding in self.findings) else self._gap_s
        if self.captures < _FIRST_CAPTURES or not self._knows(capture):
            gap_s = self._first_gap_s
        return abs(capture.arrival_ns - self._last.arrival_ns) >= gap_s * 1e9

    def add(self, capture: Capture, rgb: np.ndarray, sparse_m: np.ndarray) -> None:
        """Take in a capture with the network's input for it."""
        if not self._knows(capture):
            self._alignment, self.captures = Alignment(), 0
        self._last, self.captures = capture, self.captures + 1
        scan, camera = capture.scan, capture.view.pinhole.resized(*sparse_m.shape[::-1])
        points_m = scan.points_m[scan.returned]
        self._blind = 0 if sparse_m.any() else self._blind + 1
        if (
            0 < self._blind < min(self.captures, _BLIND_CAPTURES)
        ):  # One empty scan is not the rig's fault.
            return
        if not len(points_m):
            self.findings = [
                Finding(BLOCKER, "view", "the scan has no points, so no depth is valid")
            ]
            return
        beams = scan_beams(scan)
        pattern = "no beams (a non-repetitive pattern)"
        if beams.method != "time":
            pattern = f"{beams.total} beams (found by {beams.method})"
        times = "no point times" if scan.offsets_s is None else "a time for each"
        findings = [
            Finding(OK, "lidar", f"a scan has {len(points_m)} points in {pattern}, with {times}")
        ]
        misplaced = _misplaced(points_m, capture.camera_from_lidar, camera)
        if misplaced:
            findings.append(Finding(BLOCKER, "transform", misplaced))
        else:
            self._alignment.add(rgb, sparse_m, camera)
            findings.append(self._alignment.finding())
        in_view = len(camera.locate(transforms.apply(capture.view_from_lidar, points_m))[0])
        self.findings = [*findings, _view(in_view, len(points_m), sparse_m)]

    def _knows(self, capture: Capture) -> bool:
        last = self._last
        if last is None or last.view is not capture.view:
            return False
        return np.allclose(last.camera_from_lidar, capture.camera_from_lidar, atol=0.003)


def _covered(sparse_m: np.ndarray) -> float:
    return float(Coverage(sparse_m).supported().mean()) if sparse_m.any() else 0.0


def _view(in_view: int, total: int, sparse_m: np.ndarray) -> Finding:
    if not in_view:
        message = "no point of the scan is in the camera's view, so no depth is valid"
        return Finding(BLOCKER, "view", f"{message}; check camera_from_lidar")
    covered = _covered(sparse_m)
    message = f"{in_view / total:.1%} of the points are in view, and they cover {covered:.0%} of the image"
    if in_view < _FEW_RETURNS or covered < 0.15:
        return Finding(WARNING, "view", f"only {message}; the rest will be NaN")
    return Finding(OK, "view", message)


def _misplaced(points_m: np.ndarray, camera_from_lidar: np.ndarray, camera: Pinhole) -> str:
    """The usual mistake that explains a transform in which the LiDAR lies on its side."""
    if abs(camera_from_lidar[1, 2]) > _UPRIGHT:
        return ""
    mistakes = {
        "ends in the camera's body frame (x forward), not in its optical frame (z forward, x right)": (
            transforms.OPTICAL_FROM_BODY @ camera_from_lidar
        ),
        "is inverted: it must take LiDAR points into the camera's frame": np.linalg.inv(
            camera_from_lidar
        ),
    }
    given, *others = (
        _covered(camera.project(transforms.apply(matrix, points_m)))
        for matrix in (camera_from_lidar, *mistakes.values())
    )
    for (mistake, mended), covered in zip(mistakes.items(), others):
        if abs(mended[1, 2]) > _UPRIGHT and covered > 1.3 * given + 0.02:
            pose = ", ".join(f"{value:.6f}" for value in transforms.to_pose(mended))
            return f"the transform probably {mistake}. Try camera_from_lidar: [{pose}]"
    return ""
