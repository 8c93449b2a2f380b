"""Our depth beside what one scan gives, and what the last scans give if they are merely stacked."""

from __future__ import annotations

from typing import Mapping

import cv2
import numpy as np

from ...depth_images import colourise, depth_range, overlay
from ...evaluation.views import titled
from ...frame.completer import DepthCompleter
from ...geometry.transforms import apply
from ...simulation.drive import Drive

ONE, STACKED, OURS = "One scan", "Stacked scans", "JetsonCompletion"
_STACKED_S = 3.0
_RIGHT = 0.1
_COLUMNS = ("Thin obstacles seen through", "Thin obstacles shown", "Known", "Wrong")


class Comparison:
    """The other two get exact poses, and the same model as ours."""

    def __init__(self, drive: Drive, completer: DepthCompleter) -> None:
        self._drive, self._completer = drive, completer
        self._scans: list[tuple[float, np.ndarray]] = []
        self._counts: dict[str, np.ndarray] = {}

    def add_scan(self, start_s: float, points_m: np.ndarray, offsets_s: np.ndarray) -> None:
        """Take in a sweep. They come in their order."""
        self._scans.append((start_s, self._drive.deskewed(start_s, points_m, offsets_s)))

    def maps(self, time_s: float, rgb: np.ndarray, ours_m: np.ndarray) -> dict[str, np.ndarray]:
        """The three ways' depth for the image of this moment, and under "lidar" its one scan."""
        drive = self._drive
        scans_m = [scan for start_s, scan in self._scans if 0 <= time_s - start_s < _STACKED_S]
        camera_from_world = np.linalg.inv(drive.pose(time_s) @ drive.body_from_camera)
        one_m, stacked_m = (
            drive.camera.project(apply(camera_from_world, np.vstack(some)))
            for some in (scans_m[-1:], scans_m)
        )
        one, stacked = (self._completer.complete(rgb, each) for each in (one_m, stacked_m))
        return {"lidar": one_m, ONE: one.surface_m, STACKED: stacked.surface_m, OURS: ours_m}

    def score(self, time_s: float, maps_m: Mapping[str, np.ndarray], truth_m: np.ndarray) -> None:
        """Count one frame's pixels. A right one is within a tenth of its exact depth."""
        thin, scene = self._drive.thin_obstacles(time_s), truth_m > 0
        for name in (ONE, STACKED, OURS):
            ratio = np.nan_to_num(maps_m[name]) / np.maximum(truth_m, 1e-3)
            right, known = np.abs(ratio - 1) <= _RIGHT, ratio > 0
            shares = (
                (ratio > 1 + _RIGHT, thin),
                (right, thin),
                (known, scene),
                (known & ~right, scene),
            )
            counts = np.array([(hits[of].sum(), of.sum()) for hits, of in shares])
            self._counts[name] = self._counts.get(name, 0) + counts

    def table(self) -> str:
        """The shares of the pixels, as Markdown."""
        lines = [f"| | {' | '.join(_COLUMNS)} |", "|---" * (1 + len(_COLUMNS)) + "|"]
        for name, counts in self._counts.items():
            cells = [f"{100 * hits / total:.1f} %" if total else "" for hits, total in counts]
            lines.append(f"| {name} | {' | '.join(cells)} |")
        return "\n".join(lines)


def picture(rgb: np.ndarray, maps_m: Mapping[str, np.ndarray]) -> np.ndarray:
    """The scan on the image, then each way's depth over it. Unknown depth is dark."""
    range_m = depth_range(maps_m[OURS])
    panels = [titled(overlay(rgb, maps_m["lidar"], range_m), "Image and LiDAR")]
    for name in (ONE, STACKED, OURS):
        panels.append(
            titled(cv2.addWeighted(colourise(maps_m[name], range_m), 0.8, rgb, 0.2, 0), name)
        )
    return np.vstack([np.hstack(panels[:2]), np.hstack(panels[2:])])
