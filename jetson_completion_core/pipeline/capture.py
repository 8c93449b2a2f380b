"""What the intake hands to the pipeline: an image, with the scans that belong to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..sensors import transforms
from ..sensors.camera import CameraView
from ..sensors.clouds import Scan
from ..sensors.motion import Sweep
from .health import Health
from .settings import PipelineSettings


class PlacedScan(NamedTuple):
    """One LiDAR's scan, with its extrinsic calibration and its motion up to the image's time."""

    scan: Scan
    camera_from_lidar: np.ndarray
    sweep: Sweep | None = None

    def points_in_view_m(self, view: CameraView) -> np.ndarray:
        """Every shot, in the rectified view's frame at the image's time."""
        view_from_lidar = view.view_from_camera @ self.camera_from_lidar
        if self.sweep is None:
            return transforms.apply(view_from_lidar, self.scan.points_m)
        return self.sweep.moved(view_from_lidar, self.scan.points_m, self.scan.offsets_s)

    def viewpoint_m(self, view: CameraView) -> np.ndarray:
        """Where the LiDAR was when its sweep began, in the same frame."""
        now_from_start = np.eye(4) if self.sweep is None else self.sweep.now_from_start
        return (view.view_from_camera @ self.camera_from_lidar @ now_from_start)[:3, 3]


@dataclass(frozen=True)
class Capture:
    """An image with its scan, and everything else that the pipeline needs for them."""

    image: Any  # The message, not yet decoded.
    scan: Scan  # Of several LiDARs, the one with the most points in view.
    view: CameraView
    camera_from_lidar: np.ndarray
    settings: PipelineSettings
    sweep: Sweep | None = None
    stamp_ns: int = 0  # The image's.
    offset_s: float = 0.0  # From when the beam crossed the view to the image.
    arrival_ns: int = 0  # Of the image, or of the scan if that waited for it.
    others: tuple[PlacedScan, ...] = ()  # The other LiDARs' scans.
    health: Health | None = field(default=None, repr=False)  # Counts the rejected returns.

    @property
    def scans(self) -> tuple[PlacedScan, ...]:
        """Every LiDAR's scan, with `scan` first."""
        return (PlacedScan(self.scan, self.camera_from_lidar, self.sweep), *self.others)

    @property
    def view_from_lidar(self) -> np.ndarray:
        """Takes the points of `scan` to the rectified view."""
        return self.view.view_from_camera @ self.camera_from_lidar

    def points_in_view_m(self) -> np.ndarray:
        """Every shot of `scan`, in the rectified view's frame at the image's time."""
        return self.scans[0].points_in_view_m(self.view)
