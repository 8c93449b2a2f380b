"""Training scenes: a random scene, a random camera, and several random LiDARs beside it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole
from ..geometry.transforms import OPTICAL_FROM_BODY, rigid, rotation_about, rotation_from_angles
from .lidar import Lidar, Shots, rosette, spinning
from .raycast import Solid
from .roadside import roadside_details
from .rooms import room
from .shading import realistic_render
from .streets import street

SCANS_PER_VIEW = 4
_MAX_DEPTH_M = 90.0


class View(NamedTuple):
    """An image with exact depth, and each scan's sparse depth and beam map."""

    rgb: np.ndarray
    depth_m: np.ndarray
    scans: list[tuple[np.ndarray, np.ndarray]]
    camera: Pinhole | None = None


def random_view(kind: str, seed: int) -> View:
    """The same view for the same kind ("streets" or "rooms") and seed."""
    indoors = kind == "rooms"
    rng = np.random.default_rng([seed, indoors])
    if indoors:
        solids, focal_px = room(rng), rng.uniform(230, 480)
        camera = Pinhole(384, 256, focal_px, focal_px, 191.5, 127.5)
        height_m, angles = rng.uniform(0.4, 1.7), rng.normal((0, 0.12, 0), (0.03, 0.12, 0.35))
    else:
        solids, focal_px = street(rng) + roadside_details(rng), rng.uniform(400, 900)
        camera = Pinhole(704, 224, focal_px, focal_px, 351.5, rng.uniform(30, 90))
        height_m, angles = rng.uniform(1, 2.1), rng.normal(0, (0.015, 0.015, 0.35))
    world_from_body = rigid(rotation_from_angles(*angles), (0, 0, height_m))
    world_from_camera = world_from_body @ OPTICAL_FROM_BODY.T
    rgb, depth_m = realistic_render(solids, camera, world_from_camera, rng, indoors)
    scans = [_scan(rng, solids, camera, world_from_body, indoors) for _ in range(SCANS_PER_VIEW)]
    return View(rgb, depth_m * (depth_m < _MAX_DEPTH_M), scans, camera)


def _scan(
    rng: np.random.Generator,
    solids: list[Solid],
    camera: Pinhole,
    world_from_body: np.ndarray,
    indoors: bool,
) -> tuple[np.ndarray, np.ndarray]:
    offset_m = rng.normal((-0.05, 0, 0.11), (0.25, 0.22, 0.11)) * (0.35 if indoors else 1)
    roll_rad = rng.uniform(-1.6, 1.6) if rng.random() < 0.05 else rng.normal(0, 0.015)
    body_from_lidar = rigid(rotation_from_angles(roll_rad, rng.normal(0, 0.02), 0), offset_m)
    camera_from_lidar = OPTICAL_FROM_BODY @ body_from_lidar
    shots = _pattern(rng, camera, indoors)
    aim = shots.directions @ camera_from_lidar[:3, :3].T
    near_view = np.abs(aim[:, :2]).max(1) < aim[:, 2] * (camera.width / 2 / camera.fx + 0.15)
    shots = shots.only(near_view)

    lidar = Lidar(
        rng.uniform(70, 130),
        rng.uniform(0.002, 0.012 if indoors else 0.025),
        rng.random() ** 3 * 0.3,
        rng.uniform(0, 0.0008),
    )
    points_m = lidar.measure(solids, world_from_body @ body_from_lidar, shots.directions, rng)
    # Each laser of a real LiDAR has its own range error, and the rig's calibration is never exact.
    bias_m = rng.normal(0, lidar.noise_m * rng.random(), shots.beams.max(initial=0) + 1)
    points_m = points_m + shots.directions * bias_m[shots.beams, None]
    rotation = rotation_about(rng.normal(0, rng.uniform(0, 1.2) / camera.fx, 3))
    miscalibration = rigid(rotation, rng.normal(0, lidar.noise_m, 3) * (1, 0.3, 1))
    points_m = transforms.apply(miscalibration @ camera_from_lidar, points_m)
    return camera.project_beams(points_m, shots.beams)


def _pattern(rng: np.random.Generator, camera: Pinhole, indoors: bool) -> Shots:
    if rng.random() < 0.12:
        return rosette(
            int(rng.integers(6000, 30000)),
            rng.uniform(50, 90),
            rng.uniform(25, 110),
            rng.uniform(0, 6),
        )
    degrees_per_px = np.degrees(1 / camera.fx)
    gap_deg = degrees_per_px * np.exp(rng.uniform(np.log(3), np.log(14 if indoors else 8)))
    top_deg, bottom_deg = (
        (rng.uniform(12, 35), -35) if indoors else (rng.uniform(1.5, 12), -rng.uniform(14, 28))
    )
    elevations_deg = np.arange(top_deg, bottom_deg, -gap_deg)
    elevations_deg += rng.normal(0, gap_deg * 0.08, len(elevations_deg))
    if rng.random() < 0.25:  # Beams crowded at the horizon.
        elevations_deg *= 1 + (elevations_deg / 14) ** 2
        elevations_deg = elevations_deg[np.abs(elevations_deg) < 60]
    columns = int(360 / (degrees_per_px * rng.uniform(1.3, 4)))
    return spinning(elevations_deg, columns, rng.random(len(elevations_deg)) * (rng.random() < 0.7))
