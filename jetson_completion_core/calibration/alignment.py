"""Whether depth edges meet image edges. Held-out beams cannot reveal a bad calibration; this can."""

from __future__ import annotations

import cv2
import numpy as np

from ..inference.validity import Coverage
from ..pipeline.findings import BLOCKER, OK, WARNING, Finding
from ..sensors.projection import Pinhole

_ANGLES_DEG = np.arange(-6, 7) * 0.5
_TURNS_DEG = np.stack(np.meshgrid(*[_ANGLES_DEG] * 3, indexing="ij"), axis=-1).reshape(-1, 3)
_CLOSE = np.abs(_TURNS_DEG).max(axis=1) <= 0.5
_EDGES_PER_FRAME = 400
_STEP_RATIO = 1.25
_MIN_EDGES = 600
# In standard deviations of the scores of all the turns. By chance, the best is near 3.7.
_CLEAR_PEAK = 4.5
_CLEAR_LEAD = 1.5


class Alignment:
    """Scores the transform against every turn of it up to 3 degrees, over many frames."""

    def __init__(self) -> None:
        self._scores = np.zeros(len(_TURNS_DEG))
        self._edges = 0

    def add(self, rgb: np.ndarray, sparse_m: np.ndarray, camera: Pinhole) -> None:
        """Take in a rectified image and its projected scan."""
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        gap_px = 2 * Coverage(sparse_m).half_gap_px
        turns = np.radians(_TURNS_DEG).astype(np.float32)
        self._scores *= 0.97  # So that a camera that is knocked later on shows too.
        for vertical in (False, True):
            rows, columns = _depth_edges(sparse_m, vertical, gap_px)
            strength = _image_edges(grey, vertical, camera.fx / 400)
            x, y = (columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy
            across = turns @ np.stack([-x * y, 1 + x * x, -y]).astype(np.float32) * camera.fx
            down = turns @ np.stack([-1 - y * y, x * y, x]).astype(np.float32) * camera.fy
            if len(rows):
                places = (across + columns).astype(np.float32), (down + rows).astype(np.float32)
                self._scores += cv2.remap(strength, *places, cv2.INTER_NEAREST).sum(axis=1)
                self._edges += len(rows)

    def finding(self) -> Finding:
        """A blocker only if another turn is clearly better."""
        scores = _peaks(self._scores)
        best, given = scores.max(), scores[_CLOSE].max()
        figures = f"edge score {given:.1f}"
        if self._edges < _MIN_EDGES:
            return Finding(OK, "alignment", "too few depth edges so far to judge the calibration")
        if best > _CLEAR_PEAK and best - given > _CLEAR_LEAD:
            x_deg, y_deg, z_deg = _TURNS_DEG[scores.argmax()]
            return Finding(
                BLOCKER,
                "alignment",
                f"depth edges miss the image's edges ({figures}). They meet far better ({best:.1f}) "
                f"with the points turned by {x_deg:g}, {y_deg:g} and {z_deg:g} degrees about the "
                "camera's x, y and z: calibrate camera_from_lidar again, and check the clocks",
            )
        if given > _CLEAR_PEAK - 1:
            return Finding(OK, "alignment", f"depth edges meet the image's edges ({figures})")
        return Finding(
            WARNING,
            "alignment",
            f"depth edges do not clearly meet the image's edges ({figures}): the calibration may "
            "be off, or the images too dark or plain to tell. Look at the points on the image",
        )


def _peaks(scores: np.ndarray) -> np.ndarray:
    """How far each turn stands out from those around it: only true alignment is that sharp."""
    weights = np.exp(-0.5 * (_ANGLES_DEG[:, None] - _ANGLES_DEG) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    around = scores.reshape((len(_ANGLES_DEG),) * 3)
    for _ in range(3):
        around = np.tensordot(around, weights, (0, 1))
    peaks = scores - around.ravel()
    return peaks / (peaks.std() + 1e-9)


def _image_edges(grey: np.ndarray, vertical: bool, blur_px: float) -> np.ndarray:
    """The strength of edges crossed in one direction, against that of their surroundings."""
    slope = np.sqrt(np.abs(cv2.Sobel(grey, cv2.CV_32F, int(not vertical), int(vertical))))
    around = cv2.blur(slope, (int(12 * blur_px) | 1,) * 2)
    return (cv2.GaussianBlur(slope, (0, 0), blur_px) - around) / (around + 1)


def _depth_edges(
    sparse_m: np.ndarray, vertical: bool, gap_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns at which a smooth surface ends in front of something much farther."""
    reach, half_width = (int(1.5 * gap_px) + 2, 2) if vertical else (7, 1)
    kernel = np.ones((2 * reach + 1, 2 * half_width + 1), np.uint8)
    kernel[reach - vertical :] = 0
    before = kernel if vertical else kernel.T
    inverse = (sparse_m > 0) / np.maximum(sparse_m, np.float32(1e-3))
    rows, columns = np.nonzero(inverse)
    sides = [
        cv2.dilate(inverse, np.ascontiguousarray(side), borderValue=0)[rows, columns]
        for side in (before, before[::-1, ::-1])
    ]
    ratios = np.array(sides) * sparse_m[rows, columns]
    ends = (ratios > 0) & (ratios < 1 / _STEP_RATIO) & (np.abs(ratios[::-1] - 1) < 0.04)
    found = np.flatnonzero(ends.any(axis=0))
    found = found[:: len(found) // _EDGES_PER_FRAME + 1]
    outward = np.where(ends[0, found], -1.0, 1.0) * (gap_px / 2 if vertical else 1)
    return rows[found] + outward * vertical, columns[found] + outward * (not vertical)
