"""What a frame is made from, apart from its image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Hashable, NamedTuple

import numpy as np

from ..geometry.projection import Pinhole
from ..inference.backends import BackendSettings
from ..sensors.camera import CameraView
from ..settings import Settings, setting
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
