"""Training scenes: a random scene, a random camera, and several random LiDARs beside it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole
from ..geometry.transforms import OPTICAL_FROM_BODY, rigid, rotation_about, rotation_from_angles
from .halls import hall, heap
from .hazards import scatter_hazards
from .lidar import Lidar, Shots, rosette, spinning, weave
from .raycast import Solid
from .roadside import roadside_details
from .rooms import room
from .scenery import Scenery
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
    """The same view for the same one of `KINDS` and the same seed."""
    rng, indoors = np.random.default_rng([seed, KINDS.index(kind)]), kind != "streets"
    solids, camera, height_m, angles = _STAGES[kind](rng)
    world_from_body = rigid(rotation_from_angles(*angles), (0, 0, height_m))
    world_from_camera = world_from_body @ OPTICAL_FROM_BODY.T
    rgb, depth_m = realistic_render(solids, camera, world_from_camera, rng, indoors)
    scans = [_scan(rng, solids, camera, world_from_body, indoors) for _ in range(SCANS_PER_VIEW)]
    return View(rgb, depth_m * (depth_m < _MAX_DEPTH_M), scans, camera)


class _Stage(NamedTuple):
    """A scene, and a camera at its origin with a height, and a roll, pitch and yaw."""

    solids: list[Solid]
    camera: Pinhole
    height_m: float
    angles_rad: np.ndarray


def _centred(width: int, height: int, focal_px: float) -> Pinhole:
    return Pinhole(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)


def _street(rng: np.random.Generator) -> _Stage:
    extras = Scenery(rng)
    if extras.chance(0.35):
        scatter_hazards(extras, int(rng.integers(1, 7)), (4, 25), 6)
    solids, focal_px = street(rng) + roadside_details(rng) + extras.solids, rng.uniform(400, 900)
    camera = Pinhole(704, 224, focal_px, focal_px, 351.5, rng.uniform(30, 90))
    height_m = rng.uniform(1, 2.1) if extras.chance(0.85) else rng.uniform(0.4, 1)
    return _Stage(solids, camera, height_m, rng.normal(0, (0.015, 0.015, 0.35)))


def _room(rng: np.random.Generator) -> _Stage:
    solids, camera = room(rng), _centred(384, 256, rng.uniform(230, 480))
    angles_rad = rng.normal((0, 0.12, 0), (0.03, 0.12, 0.35))
    return _Stage(solids, camera, rng.uniform(0.4, 1.7), angles_rad)


def _hall(rng: np.random.Generator) -> _Stage:
    solids, camera = hall(rng), _centred(512, 256, rng.uniform(280, 620))
    if rng.random() < 0.3:  # A drone.
        return _Stage(solids, camera, rng.uniform(1, 2.4), rng.normal(0, (0.12, 0.12, 0.3)))
    return _Stage(solids, camera, rng.uniform(0.2, 1), rng.normal(0, (0.015, 0.05, 0.25)))


def _heap(rng: np.random.Generator) -> _Stage:
    solids, camera = heap(rng), _centred(384, 256, rng.uniform(350, 600))
    angles_rad = rng.normal((0, 0.1, 0), (0.05, 0.1, 0.15))
    return _Stage(solids, camera, rng.uniform(0.6, 1.8), angles_rad)


_STAGES = {"streets": _street, "rooms": _room, "halls": _hall, "heaps": _heap}
KINDS = tuple(_STAGES)


def _scan(
    rng: np.random.Generator,
    solids: list[Solid],
    camera: Pinhole,
    world_from_body: np.ndarray,
    indoors: bool,
) -> tuple[np.ndarray, np.ndarray]:
    offset_m = rng.normal((-0.05, 0, 0.11), (0.25, 0.22, 0.11)) * (0.35 if indoors else 1)
    roll_rad, pitch_rad = rng.normal(0, 0.2 if rng.random() < 0.15 else 0.017, 2)
    if rng.random() < 0.04:
        roll_rad = rng.uniform(-1.6, 1.6)
    body_from_lidar = rigid(rotation_from_angles(roll_rad, pitch_rad, 0), offset_m)
    camera_from_lidar = OPTICAL_FROM_BODY @ body_from_lidar
    shots = _pattern(rng, camera, indoors)
    aim = shots.directions @ camera_from_lidar[:3, :3].T
    near_view = np.abs(aim[:, :2]).max(1) < aim[:, 2] * (camera.width / 2 / camera.fx + 0.15)
    shots = shots.only(near_view)

    lidar = Lidar(
        rng.uniform(70, 130),
        rng.uniform(0.002, 0.02 if indoors else 0.025),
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
    kind = rng.random() / (0.3 if indoors else 0.14)
    if kind < 0.5:
        count, field_deg = int(rng.integers(5000, 30000)), rng.uniform(38, 90)
        return rosette(count, field_deg, rng.uniform(12, 110), rng.uniform(0, 6))
    if kind < 1:
        count, low_deg = int(rng.integers(16000, 50000)), -rng.uniform(5, 30)
        turns, waves = rng.uniform(8, 25), np.exp(rng.uniform(0, 3.5))
        return weave(count, (low_deg, low_deg + 59), turns, waves, rng.uniform(0, 99))
    degrees_per_px = np.degrees(1 / camera.fx)
    gap_deg = degrees_per_px * np.exp(rng.uniform(*np.log((5, 15) if indoors else (3, 8))))
    top_deg, bottom_deg = (
        rng.uniform(10, 35, 2) * (1, -1)
        if indoors
        else (rng.uniform(1.5, 12), -rng.uniform(14, 28))
    )
    elevations_deg = np.arange(top_deg, bottom_deg, -gap_deg)
    elevations_deg += rng.normal(0, gap_deg * 0.08, len(elevations_deg))
    if rng.random() < 0.25:  # Beams crowded at the horizon.
        elevations_deg *= 1 + (elevations_deg / 14) ** 2
        elevations_deg = elevations_deg[np.abs(elevations_deg) < 60]
    columns = int(360 / (degrees_per_px * rng.uniform(1.2, 4)))
    return spinning(elevations_deg, columns, rng.random(len(elevations_deg)) * (rng.random() < 0.7))
