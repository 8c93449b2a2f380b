"""What a camera sees of a generated scene: colour, and exact depth."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from .raycast import Hits, Solid, cast, noise

SUN_DISTANCE_M = 400.0
_SKY = np.array([[0.72], [0.82], [0.95]], np.float32)


class Trace(NamedTuple):
    """What the ray of each of N pixels meets. Ranges and depths are 0 for the sky."""

    hits: Hits
    range_m: np.ndarray  # N.
    points_m: np.ndarray  # 3xN, in the world.
    depth_m: np.ndarray  # HxW, along optical Z.


def trace(solids: Sequence[Solid], camera: Pinhole, world_from_camera: np.ndarray) -> Trace:
    """Cast one ray through each pixel."""
    rays = camera.rays().reshape(-1, 3)
    stretch = np.linalg.norm(rays, axis=1)
    directions = (rays / stretch[:, None]) @ world_from_camera[:3, :3].T.astype(np.float32)
    origin_m = world_from_camera[:3, 3]
    hits = cast(solids, origin_m, directions)
    range_m = np.where(hits.solid >= 0, hits.range_m, 0)
    # The small offset keeps faces that lie on a voxel's border from flickering between voxels.
    points_m = (origin_m + 0.0137).astype(np.float32)[:, None] + directions.T * range_m
    return Trace(hits, range_m, points_m, (range_m / stretch).reshape(camera.height, camera.width))


def lit_share(
    solids: Sequence[Solid], seen: Trace, origin_m: np.ndarray, slack_m: float
) -> np.ndarray:
    """Per pixel, from 0 in shadow to 1. Rays are cast from the light to every second pixel."""
    height, width = seen.depth_m.shape
    points_m = seen.points_m.reshape(3, height, width)[:, ::2, ::2]
    rays = points_m.reshape(3, -1).T - origin_m
    range_m = np.linalg.norm(rays, axis=1)
    lit = cast(solids, origin_m, rays / range_m[:, None]).range_m > range_m - slack_m
    return cv2.resize(lit.reshape(points_m.shape[1:]).astype(np.float32), (width, height)).ravel()


def render(
    solids: Sequence[Solid],
    camera: Pinhole,
    world_from_camera: np.ndarray,
    sun: Sequence[float],
    casting: Sequence[Solid] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """HxWx3 uint8 colour, and HxW float32 depth along optical Z with 0 for the sky.

    Only the solids in `casting` throw shadows, so that a room with a ceiling is still lit.
    """
    hits, range_m, points_m, depth_m = seen = trace(solids, camera, world_from_camera)
    looks = np.array([(*s.colour, s.grain_m, s.contrast) for s in solids], np.float32)
    looks = looks.T.take(hits.solid, 1)
    grains = points_m / looks[3]
    texture = 1 + looks[4] * (noise(grains) + noise(grains * 3.1) / 2 - 0.75)
    # Patches of shade fall across objects: edges in the image that are none in depth.
    shade = noise((points_m + 0.6 * np.sin(points_m[[1, 2, 0]] * 1.9)) / 4) < 0.25
    sunlight = np.maximum(np.array(sun, np.float32) @ hits.normal, 0) * np.where(shade, 0.2, 0.65)
    if casting:
        sunlight *= lit_share(casting, seen, np.multiply(sun, SUN_DISTANCE_M), 0.25)
    light = 0.55 + 0.08 * hits.normal[1] + sunlight.astype(np.float32)
    haze = np.where(hits.solid >= 0, np.minimum(range_m / 500, 1), np.float32(1))
    colour = looks[:3] * (texture * light * (1 - haze)) + _SKY * haze

    rgb = np.clip(colour.T * 255, 0, 255).astype(np.uint8).reshape(*depth_m.shape, 3)
    return cv2.GaussianBlur(rgb, (3, 3), 0.6), depth_m
