"""What the intake hands to the pipeline: an image, with the scans that belong to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..geometry.motion import Sweep
from ..geometry.projection import Pinhole
from ..rig.settings import PipelineSettings
from ..sensors.camera import CameraView
from ..sensors.clouds import Scan
from ..sensors.sparse_depth import PlacedScan, sparse_depth
from .health import Health


@dataclass(frozen=True)
class Capture:
    """An image with its scan, and everything else that the pipeline needs for them."""

    image: Any  # The message, not yet decoded.
    scan: Scan  # Of several LiDARs, the main one, unless the camera sees little of it.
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

    def sparse_m(self, camera: Pinhole, shots: np.ndarray | None = None) -> np.ndarray:
        """The scans as `camera` sees them, or only the `shots` of the first."""
        scans = self.scans if shots is None else self.scans[:1]
        rejected = self.health.rejected if self.health and shots is None else None
        weather_range_m = self.settings.lidar.weather_range_m
        return sparse_depth(scans, self.view, camera, weather_range_m, shots, rejected)

    def points_in_view_m(self) -> np.ndarray:
        """Every shot of `scan`, in the rectified view's frame at the image's time."""
        return self.scans[0].points_in_view_m(self.view)
