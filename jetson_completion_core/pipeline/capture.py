"""What the intake hands to the pipeline: an image, with the scans that belong to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..geometry.projection import Pinhole
from ..geometry.transforms import inverse
from ..geometry.visibility import Parallax
from ..memory.memory import Memory, Recall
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
    widest_offset_s: float = 0.0  # The longest time between the image and any of the scans.
    health: Health | None = field(default=None, repr=False)  # Counts the rejected returns.
    memory: Memory | None = field(default=None, repr=False)  # The camera's.

    def sparse_m(self, camera: Pinhole, shots: np.ndarray | None = None) -> np.ndarray:
        """The scans as `camera` sees them, or only the `shots` of the first."""
        scans = self.scans if shots is None else self.scans[:1]
        rejected = self.health.rejected if self.health and shots is None else None
        weather_range_m = self.settings.lidar.weather_range_m
        return sparse_depth(scans, self.view, camera, weather_range_m, shots, rejected)

    def recall(self, rgb: np.ndarray, sparse_m: np.ndarray, parallax: Parallax) -> Recall | None:
        """What the camera's memory adds to this frame, which it then remembers."""
        memory, pose = self.memory, self.world_from_camera
        if memory is None:
            return None
        own_m = None
        if len(self.scans) > 1 and self.settings.memory.seconds:
            own_m = self.sparse_m(parallax.camera, np.ones(len(self.scans[0].scan.points_m), bool))
        memory.follow(self.timeline)
        recall = memory.recall(
            rgb,
            sparse_m,
            parallax,
            self.time_ns / 1e9,
            None if pose is None else pose @ inverse(self.view.view_from_camera),
            self.settings.memory.seconds,
            # In an older scan, what has moved would be remembered with the colour behind it.
            keep=self.widest_offset_s <= self.settings.sync.tolerance_s,
            own_m=own_m,
        )
        if memory.poses.keeps_failing and self.health:
            if pose is not None:
                said = "the odometry does not fit the frames, so each scan is completed alone"
                self.health.warn("poses_misfit", said)
            elif self.settings.motion.source != "none":
                said = "the rig moves and has no pose, so scans are not deskewed or remembered"
                self.health.warn("moving", said)
        return recall
