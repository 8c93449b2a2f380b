"""A drive down a generated street, with a camera and a LiDAR that moves while it sweeps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.projection import Pinhole
from ..geometry.transforms import OPTICAL_FROM_BODY, rigid, rotation_from_angles
from ..settings import Settings, setting
from .camera import render
from .lidar import Lidar, spinning
from .raycast import Solid
from .streets import street

_SECTORS = 12  # Each is cast from the pose of its own moment.
_SUN = (-0.35, 0.45, 0.82)
_SIGHT_M = 160.0
_STREAM = 7  # Keeps these streets apart from those that the weights were trained on.


@dataclass(frozen=True)
class DriveSettings(Settings):
    """The street, the rig and its speed."""

    seed: int = setting(0, "Decides the street", within=(0, 2**31))
    seconds: float = setting(3.0, "Length of the drive", within=(0.1, 600))
    speed_m_s: float = setting(8.0, "Speed of the rig", within=(0, 40))
    width: int = setting(768, "Of the image", within=(64, 4096))
    height: int = setting(256, "Of the image", within=(64, 4096))
    camera_hz: float = setting(10.0, "Images a second; the LiDAR sweeps ten times", within=(1, 120))
    beams: int = setting(32, "From 10 degrees above the horizon to 20 below", within=(4, 256))
    lidar_above_m: float = setting(0.15, "The LiDAR's height above the camera", within=(-1, 3))


class Drive:
    """The same frames for the same settings. Only the LiDAR's front third is cast."""

    sweep_s = 0.1

    def __init__(self, settings: DriveSettings) -> None:
        self.settings = settings
        clear_m = settings.speed_m_s * settings.seconds + 8
        self._solids = street(
            np.random.default_rng([settings.seed, _STREAM]), clear_m, clear_m + 85
        )
        width, height = settings.width, settings.height
        self.camera = Pinhole(
            width, height, width * 0.65, width * 0.65, (width - 1) / 2, height * 0.4
        )
        self.body_from_lidar = rigid(None, (-0.1, 0.05, 1.6 + settings.lidar_above_m))
        self._body_from_camera = rigid(None, (0, 0, 1.6)) @ OPTICAL_FROM_BODY.T
        self.camera_from_lidar = np.linalg.inv(self._body_from_camera) @ self.body_from_lidar
        shots = spinning(np.linspace(10, -20, settings.beams), 1500)
        self._shots = shots.only(np.abs(shots.phases - 0.5) < 1 / 6)
        self.sweep_times_s = np.arange(round(settings.seconds / self.sweep_s)) * self.sweep_s
        self.image_times_s = np.arange(self.sweep_s / 2, settings.seconds, 1 / settings.camera_hz)

    def pose(self, time_s: float) -> np.ndarray:
        """world_from_body. The rig weaves a little within its lane."""
        x_m = self.settings.speed_m_s * time_s
        return rigid(
            rotation_from_angles(0, 0, 0.05 * np.cos(x_m / 8)), (x_m, 0.4 * np.sin(x_m / 8), 0)
        )

    def render(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The image, and its exact depth with 0 for the sky."""
        return render(
            self._around(time_s), self.camera, self.pose(time_s) @ self._body_from_camera, _SUN
        )

    def sweep(self, start_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nx3 points, NaN without a return, with each one's seconds since `start_s` and its ring."""
        rng = np.random.default_rng([self.settings.seed, round(start_s * 1000)])
        solids, shots = self._around(start_s), self._shots
        points_m = np.empty(shots.directions.shape, np.float32)
        offsets_s = np.empty(len(points_m), np.float32)
        for sector in np.array_split(np.arange(len(points_m)), _SECTORS):
            offsets_s[sector] = offset_s = shots.phases[sector].mean() * self.sweep_s
            world_from_lidar = self.pose(start_s + offset_s) @ self.body_from_lidar
            points_m[sector] = Lidar().measure(
                solids, world_from_lidar, shots.directions[sector], rng
            )
        return points_m, offsets_s, shots.beams.astype(np.uint16)

    def _around(self, time_s: float) -> list[Solid]:
        x_m = self.settings.speed_m_s * time_s
        return [
            s
            for s in self._solids
            if -max(s.half_size_m) - 2 < s.centre_m[0] - x_m < _SIGHT_M + max(s.half_size_m)
        ]
