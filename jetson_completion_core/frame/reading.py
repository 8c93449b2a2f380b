"""What a frame is made from, apart from its image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Hashable, NamedTuple

import numpy as np

from ..geometry.projection import Pinhole
from ..geometry.transforms import inverse
from ..inference.backends import BackendSettings
from ..sensors.camera import CameraView
from ..settings import Settings, setting
from .scan_fit import ScanPair
from .scans import PlacedScan
from .tuning import WEATHER_RANGE_M


@dataclass(frozen=True)
class MemorySettings(Settings):
    """Returns of earlier scans."""

    seconds: float = setting(
        4.0,
        "How long a return may be remembered; 0 completes each scan alone",
        within=(0, 60),
        live=True,
    )


@dataclass(frozen=True)
class CompleterSettings(BackendSettings):
    """Each is also a keyword of `DepthCompleter`, a flag and a node parameter."""

    pixel_budget: int = setting(
        1216 * 352, "Larger images are scaled down to this many pixels", within=(1024, 2**24)
    )
    support_radius_px: float = setting(
        0.0,
        "A gap in the returns with more than this radius, at the network's resolution, is "
        "unknown; 0 follows the beam spacing",
        within=(0, 10_000),
        live=True,
    )
    memory: MemorySettings = MemorySettings()


class Reading(NamedTuple):
    """The scans and the poses that belong to one image."""

    view: CameraView
    camera: Pinhole  # The view at the network's size.
    scans: tuple[PlacedScan, ...]
    settings: CompleterSettings
    time_s: float = 0.0
    timeline: Hashable = None  # Nothing is carried from one timeline to the next.
    world_from_camera: np.ndarray | None = None  # By the odometry.
    camera_from_base: np.ndarray | None = None  # TF's base_footprint or base_link.
    weather_range_m: float = WEATHER_RANGE_M
    reuses_scans: bool = False  # Later images will be given these scans too.
    shots: np.ndarray | None = None  # Bool: which shots of a single scan count.

    def steps_since(self, before: Reading) -> tuple[np.ndarray | None, np.ndarray]:
        """The view's step by the odometry, and its step if the LiDAR has stood still."""
        into_view, odometry, rest = self.view.view_from_camera, None, np.eye(4)
        from_view, then, now = inverse(into_view), before.world_from_camera, self.world_from_camera
        if then is not None and now is not None:
            odometry = into_view @ inverse(now) @ then @ from_view
        placed = self.scans[0]
        for earlier in before.scans:
            if earlier.source == placed.source:
                turned = placed.camera_from_lidar @ inverse(earlier.camera_from_lidar)
                rest = into_view @ turned @ from_view
        return odometry, rest

    def scans_since(self, before: Reading, elapsed_s: float) -> ScanPair | None:
        """The first LiDAR's scans of both readings, unless they are one and the same."""
        placed = self.scans[0]
        for earlier in before.scans:
            apart_s = elapsed_s + earlier.age_s - placed.age_s
            if earlier.source == placed.source and apart_s > 0.001:
                view_from_lidar = self.view.view_from_camera @ placed.camera_from_lidar
                times_s = (elapsed_s, 0.0) if placed.at_image_time else (apart_s, placed.age_s)
                return ScanPair(earlier.scan, placed.scan, *times_s, view_from_lidar)
        return None
