"""What a few captures say about the rig: its transform, its LiDAR, and how they cover the image."""

from __future__ import annotations

import numpy as np

from ..geometry import transforms
from ..pipeline.findings import BLOCKER, OK, WARNING, Finding
from ..pipeline.intake import Capture
from ..sensors.beams import scan_beams
from ..sensors.clouds import Scan
from .alignment import Alignment
from .frames import Frame
from .mistakes import MISTAKES, covered_share, evident_mistake, mistake_message

_FEW_RETURNS = 200
_FIRST_CAPTURES = 10
_BLIND_CAPTURES = 3
_RECHECK_S = 2.0  # While something is wrong, so that its finding goes soon after the cause.
_UNVERIFIED_RECHECK_S = 5.0
_MISTAKE_CAPTURES = range(6, 22)
_IMPOSSIBLE_RANGE, _UNLIKELY_RANGE, _TINY_RANGE = 400.0, 120.0, 0.05
_CENTIMETRES_UP_TO = 2000.0  # A median range of 20 m, or of 2 m if the unit is millimetres.


class RigAssessor:
    """Starts afresh whenever the transform or the camera changes.

    Without `watch_alignment` it leaves the images alone, for a caller who judges them itself.
    """

    def __init__(
        self, first_gap_s: float = 0.0, gap_s: float = 5.0, watch_alignment: bool = True
    ) -> None:
        self._first_gap_s, self._gap_s = first_gap_s, gap_s
        self._watch_alignment = watch_alignment
        self.findings: list[Finding] = []
        self._blind = 0
        self._last: Capture | None = None
        self._restart()

    def _restart(self) -> None:
        self.captures = 0
        self._alignment = Alignment()
        self._without_mistake = {mistake: Alignment() for mistake in MISTAKES}

    def wants(self, capture: Capture) -> bool:
        """Whether this capture is worth its cost: many at first, then one now and then."""
        if self._last is None:
            return True
        gap_s = self._gap_s
        for level, subject, _ in self.findings:
            if level != OK:
                unverified = (level, subject) == (WARNING, "alignment")
                gap_s = min(gap_s, _UNVERIFIED_RECHECK_S if unverified else _RECHECK_S)
        if self.captures < _FIRST_CAPTURES or not self._knows(capture):
            gap_s = self._first_gap_s
        return abs(capture.arrival_ns - self._last.arrival_ns) >= gap_s * 1e9

    def add(self, capture: Capture, rgb: np.ndarray, sparse_m: np.ndarray) -> None:
        """Take in a capture with the network's input for it."""
        if not self._knows(capture):
            self._restart()
        self._last, self.captures = capture, self.captures + 1
        scan, camera = capture.scan, capture.view.pinhole.resized(*sparse_m.shape[::-1])
        points_m = scan.points_m[scan.returned]
        self._blind = 0 if sparse_m.any() else self._blind + 1
        if 0 < self._blind < min(self.captures, _BLIND_CAPTURES):
            return  # One empty scan is not the rig's fault.
        if not len(points_m):
            self.findings = [
                Finding(BLOCKER, "view", "the scan has no points, so no depth is valid")
            ]
            return
        findings = [_lidar(scan, points_m), *unit_findings(points_m)]
        for other in (placed.scan for placed in capture.others if placed.scan.returned.any()):
            of_other = unit_findings(other.points_m[other.returned])
            findings += [of_lidar(other.frame_id, finding) for finding in of_other]
        if any(finding.level == BLOCKER for finding in findings):
            self.findings = findings
            return
        alignment = []
        if self._watch_alignment:
            alignment = [self._judge(Frame.from_capture(capture, rgb))]
        mistake = evident_mistake(points_m, capture.camera_from_lidar, camera)
        if mistake and not self._alignment.verified:
            alignment = [_mistake_finding(mistake, sparse_m, alignment)]
        in_view = len(camera.locate(transforms.apply(capture.view_from_lidar, points_m))[0])
        self.findings = [*findings, *alignment, _view(in_view, len(points_m), sparse_m)]

    def _judge(self, frame: Frame) -> Finding:
        """The transform's finding. If it does not fit, each usual mistake is undone and tried."""
        self._alignment.add_frame(frame)
        if not self._alignment.verified:
            for mistake, alignment in self._without_mistake.items():
                fixed = MISTAKES[mistake](frame.camera_from_lidar)
                if self.captures in _MISTAKE_CAPTURES:
                    alignment.add_frame(frame.mounted(fixed))
                if alignment.verified and not np.allclose(
                    fixed[:3, :3], frame.camera_from_lidar[:3, :3], atol=0.1
                ):
                    return Finding(BLOCKER, "transform", mistake_message(mistake, fixed))
        return self._alignment.finding()

    def _knows(self, capture: Capture) -> bool:
        last = self._last
        if last is None or last.view is not capture.view:
            return False
        return np.allclose(last.camera_from_lidar, capture.camera_from_lidar, atol=0.003)


def of_lidar(frame_id: str, finding: Finding) -> Finding:
    """The finding, said of one among several LiDARs."""
    return finding._replace(message=f"the LiDAR '{frame_id}': {finding.message}")


def _mistake_finding(mistake: str, sparse_m: np.ndarray, alignment: list[Finding]) -> Finding:
    """Geometry alone cannot tell a mistake from a camera that is mounted on its side."""
    if not sparse_m.any() or any(finding.level == BLOCKER for finding in alignment):
        return Finding(BLOCKER, "transform", mistake)
    hint = "If the camera or the LiDAR really is mounted on its side, keep the transform"
    return Finding(WARNING, "transform", f"{mistake}. {hint}")


def _lidar(scan: Scan, points_m: np.ndarray) -> Finding:
    beams = scan_beams(scan)
    pattern = f"{beams.total} beams (found by {beams.method})"
    if beams.method == "time":
        # Deskewing, or a frame that is not the LiDAR's own, hides a spinning LiDAR's beams too.
        pattern = "no beams that can be told apart (if the LiDAR has beams, publish `ring`)"
    times = "no point times" if scan.offsets_s is None else "a time for each"
    return Finding(OK, "lidar", f"a scan has {len(points_m)} points in {pattern}, with {times}")


def unit_findings(points_m: np.ndarray) -> list[Finding]:
    """A finding if the ranges make no sense as metres."""
    sample = points_m[:: len(points_m) // 2000 | 1].astype(float)
    median, farthest = np.percentile(np.linalg.norm(sample, axis=1), (50, 99))
    hint = "the driver must publish metres, in the LiDAR's own frame"
    if median > _UNLIKELY_RANGE:
        units = "millimetres", "centimetres"
        likely, other = units if median > _CENTIMETRES_UP_TO else units[::-1]
        message = (
            f"the cloud's unit seems to be {likely} (or {other}), since its median range is "
            f"{median:.0f}; {hint}"
        )
        if median > _IMPOSSIBLE_RANGE or farthest > 1.5 * _IMPOSSIBLE_RANGE:
            return [Finding(BLOCKER, "unit", message)]
        return [Finding(WARNING, "unit", f"{message}. From an aircraft, this range can be right")]
    if median < _TINY_RANGE and farthest < 6 * _TINY_RANGE:
        message = f"the cloud's unit seems to be kilometres, since its median range is {median:.3f}"
        return [Finding(BLOCKER, "unit", f"{message}; {hint}")]
    return []


def _view(in_view: int, total: int, sparse_m: np.ndarray) -> Finding:
    if not in_view:
        message = "no point of the scan is in the camera's view, so no depth is valid"
        return Finding(BLOCKER, "view", f"{message}; check camera_from_lidar")
    covered = covered_share(sparse_m)
    message = f"{in_view / total:.1%} of the points are in view, and they cover {covered:.0%} of the image"
    if in_view < _FEW_RETURNS or covered < 0.15:
        return Finding(WARNING, "view", f"only {message}; the rest will be NaN")
    return Finding(OK, "view", message)
