"""What the intake hands to the pipeline: an image, with the scans that belong to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..frame.complete import prepare_alone
from ..frame.memory import Memory
from ..frame.picture import Picture
from ..frame.reading import Reading
from ..frame.scans import PlacedScan
from ..geometry.projection import Pinhole
from ..rig.rig import Lidar
from ..rig.settings import PipelineSettings
from ..sensors.camera import CameraView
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
    camera_from_base: np.ndarray | None = None  # TF's base_footprint or base_link.
    health: Health | None = field(default=None, repr=False)  # Is told what the frame finds.
    memory: Memory | None = field(default=None, repr=False)  # The camera's.

    def reading(self, camera: Pinhole, shots: np.ndarray | None = None) -> Reading:
        """As a frame of `camera`'s size takes it, with all scans or only the `shots` of the first."""
        return Reading(
            self.view,
            camera,
            self.scans if shots is None else self.scans[:1],
            self.settings,
            self.time_ns / 1e9,
            self.timeline,
            self.world_from_camera,
            self.camera_from_base,
            self.settings.lidar.weather_range_m,
            self.settings.sync.rate == "camera",
            shots,
        )

    def sparse_m(self, camera: Pinhole, shots: np.ndarray | None = None) -> np.ndarray:
        """The scans alone as `camera` sees them, or only the `shots` of the first."""
        blank = Picture(np.zeros((camera.height, camera.width, 3), np.uint8))
        return prepare_alone(blank, self.reading(camera, shots)).network_input.sparse_m
