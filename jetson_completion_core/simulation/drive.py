"""A generated drive, with a camera and a LiDAR that moves while it sweeps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.projection import Pinhole
from ..geometry.transforms import OPTICAL_FROM_BODY, apply, rigid, rotation_from_angles
from ..settings import Settings, setting
from .aisle import Aisle
from .camera import render, trace
from .lidar import Lidar, Shots, spinning, weave
from .raycast import Solid
from .streets import street

_SECTORS = 12  # Each is cast from the pose of its own moment.
_SUN = (-0.35, 0.45, 0.82)
_SIGHT_M = 160.0
_STREAM = 7  # Keeps these streets apart from those that the weights were trained on.


@dataclass(frozen=True)
class DriveSettings(Settings):
    """The scene, the rig and its speed."""

    seed: int = setting(0, "Decides the scene", within=(0, 2**31))
    seconds: float = setting(3.0, "Length of the drive", within=(0.1, 600))
    speed_m_s: float = setting(8.0, "Speed of the rig", within=(0, 40))
    width: int = setting(768, "Of the image", within=(64, 4096))
    height: int = setting(256, "Of the image", within=(64, 4096))
    camera_hz: float = setting(10.0, "Images a second; the LiDAR sweeps ten times", within=(1, 120))
    beams: int = setting(32, "Over 30 degrees", within=(4, 256))
    lidar_above_m: float = setting(0.15, "The LiDAR's height above the camera", within=(-1, 3))
    scene: str = setting(
        "street",
        "A car's, or a low robot's in a warehouse aisle, which has its own defaults for the above",
        choices=("street", "aisle"),
    )
    lidar: str = setting(
        "spinning", "livox is like a Mid-360, and has no beams", choices=("spinning", "livox")
    )


SCENES = {
    "street": DriveSettings(),
    "aisle": DriveSettings(0, 4.5, 1.0, 512, 352, beams=16, lidar_above_m=0.08, scene="aisle"),
}


class Drive:
    """The same frames for the same settings. Only the LiDAR's front third is cast."""

    sweep_s = 0.1

    def __init__(self, settings: DriveSettings) -> None:
        self.settings = settings
        clear_m = settings.speed_m_s * settings.seconds + 8
        rng, width, height = (
            np.random.default_rng([settings.seed, _STREAM]),
            settings.width,
            settings.height,
        )
        self._aisle = Aisle(rng, clear_m - 8) if settings.scene == "aisle" else None
        self._street = [] if self._aisle else street(rng, clear_m, clear_m + 85)
        height_m, horizon = (0.45, 0.5) if self._aisle else (1.6, 0.4)
        self.camera = Pinhole(
            width, height, width * 0.65, width * 0.65, (width - 1) / 2, height * horizon
        )
        self.body_from_lidar = rigid(None, (-0.1, 0.05, height_m + settings.lidar_above_m))
        self.body_from_camera = rigid(None, (0, 0, height_m)) @ OPTICAL_FROM_BODY.T
        self.camera_from_lidar = np.linalg.inv(self.body_from_camera) @ self.body_from_lidar
        self.sweep_times_s = np.arange(round(settings.seconds / self.sweep_s)) * self.sweep_s
        self.image_times_s = np.arange(self.sweep_s / 2, settings.seconds, 1 / settings.camera_hz)

    def pose(self, time_s: float) -> np.ndarray:
        """world_from_body. The rig weaves a little within its lane."""
        x_m = self.settings.speed_m_s * time_s
        if self._aisle:  # It also rocks on its wheels.
            angles_rad = (
                0.004 * np.sin(2.7 * x_m),
                0.006 * np.sin(3.7 * x_m),
                0.04 * np.cos(x_m / 2),
            )
            return rigid(rotation_from_angles(*angles_rad), (x_m, 0.08 * np.sin(x_m / 2), 0))
        return rigid(
            rotation_from_angles(0, 0, 0.05 * np.cos(x_m / 8)), (x_m, 0.4 * np.sin(x_m / 8), 0)
        )

    def render(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The image, and its exact depth with 0 for the sky."""
        pose, walker = (
            self.pose(time_s) @ self.body_from_camera,
            self._aisle and self._aisle.walker(time_s),
        )
        return render(self._around(time_s), self.camera, pose, _SUN, walker or ())

    def thin_obstacles(self, time_s: float) -> np.ndarray:
        """HxW bool: the pixels of the aisle's barrier, table, fork and parcel."""
        seen = trace(self._around(time_s), self.camera, self.pose(time_s) @ self.body_from_camera)
        thin = (seen.hits.solid >= 0) & (
            seen.hits.solid < (self._aisle.thin_count if self._aisle else 0)
        )
        return thin.reshape(seen.depth_m.shape)

    def sweep(self, start_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nx3 points, NaN without a return, with each one's seconds since `start_s` and its ring."""
        rng = np.random.default_rng([self.settings.seed, round(start_s * 1000)])
        solids, shots = self._around(start_s), self._shots(start_s)
        points_m = np.empty(shots.directions.shape, np.float32)
        offsets_s = np.empty(len(points_m), np.float32)
        for sector in np.array_split(np.arange(len(points_m)), _SECTORS):
            offsets_s[sector] = offset_s = shots.phases[sector].mean() * self.sweep_s
            world_from_lidar = self.pose(start_s + offset_s) @ self.body_from_lidar
            solids = self._around(start_s + offset_s) if self._aisle else solids
            points_m[sector] = Lidar().measure(
                solids, world_from_lidar, shots.directions[sector], rng
            )
        return points_m, offsets_s, shots.beams.astype(np.uint16)

    def deskewed(self, start_s: float, points_m: np.ndarray, offsets_s: np.ndarray) -> np.ndarray:
        """A `sweep`'s returns in the world, each by the exact pose of its own moment."""
        returned, parts = np.isfinite(points_m[:, 0]), []
        for offset_s in np.unique(offsets_s):
            world_from_lidar = self.pose(start_s + float(offset_s)) @ self.body_from_lidar
            parts.append(apply(world_from_lidar, points_m[returned & (offsets_s == offset_s)]))
        return np.vstack(parts)

    def _shots(self, start_s: float) -> Shots:
        if self.settings.lidar == "livox":
            shots = weave(20_000, (-7, 52), 17.37, 1.31, start_s / self.sweep_s)
            return shots.only(shots.directions[:, 0] > np.abs(shots.directions[:, 1]) / np.sqrt(3))
        top_deg = 15 if self._aisle else 10
        shots = spinning(np.linspace(top_deg, top_deg - 30, self.settings.beams), 1500)
        return shots.only(np.abs(shots.phases - 0.5) < 1 / 6)

    def _around(self, time_s: float) -> list[Solid]:
        if self._aisle:
            return self._aisle.solids(time_s)
        x_m = self.settings.speed_m_s * time_s
        return [
            s
            for s in self._street
            if -max(s.half_size_m) - 2 < s.centre_m[0] - x_m < _SIGHT_M + max(s.half_size_m)
        ]
