"""What the intake hands to the pipeline: an image, with the scans that belong to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..geometry.projection import Pinhole
from ..rig.rig import Lidar
from ..rig.settings import PipelineSettings
from ..sensors.camera import CameraView
from ..sensors.sparse_depth import PlacedScan, sparse_depth
from .health import Health


@dataclass(frozen=True)
class Capture:
    """An image with its scans, and everything else that the pipeline needs for them."""

    image: Any  # The message, not yet decoded.
    scans: tuple[PlacedScan, ...]  # The one that chose the image is first.
    lidars: tuple[Lidar, ...]  # Of each scan.
    view: CameraView
    settings: PipelineSettings
    stamp_ns: int = 0  # The image's.
    time_ns: int = 0  # The image's on the clock that pairs it: its stamp, or its arrival.
    offset_s: float = 0.0  # From when the first scan's beam crossed the view to the image.
    arrival_ns: int = 0  # Of the image, or of the scan if that waited for it.
    world_from_camera: np.ndarray | None = None  # At `time_ns`, if the rig's motion is known.
    timeline: int = 0  # Changes at a jump in time or in the poses, and with the calibration.
    health: Health | None = field(default=None, repr=False)  # Counts the rejected returns.

    def sparse_m(self, camera: Pinhole, shots: np.ndarray | None = None) -> np.ndarray:
        """The scans as `camera` sees them, or only the `shots` of the first."""
        scans = self.scans if shots is None else self.scans[:1]
        rejected = self.health.rejected if self.health and shots is None else None
        weather_range_m = self.settings.lidar.weather_range_m
        return sparse_depth(scans, self.view, camera, weather_range_m, shots, rejected)
