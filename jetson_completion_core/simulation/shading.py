"""Training images: cast shadows, irregular textures, reflections, and a real camera's faults.

A network that has seen only clean renders takes every edge in a real image for an edge in depth.
These images have strong edges where the depth has none, and hide some edges that the depth has.
"""

from __future__ import annotations

from typing import Sequence

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from ..geometry.transforms import rotation_about
from .camera import SUN_DISTANCE_M, Trace, lit_share, trace
from .raycast import Solid, noise


def realistic_render(
    solids: Sequence[Solid],
    camera: Pinhole,
    world_from_camera: np.ndarray,
    rng: np.random.Generator,
    indoors: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """As `camera.render`, under a random light and through a random camera."""
    seen = trace(solids, camera, world_from_camera)
    hits, shape = seen.hits, seen.depth_m.shape
    elevation_rad, azimuth_rad = rng.uniform(0.3, 1.1), rng.uniform(0, 2 * np.pi)
    sun: np.ndarray = np.array(
        [np.cos(azimuth_rad), np.sin(azimuth_rad), np.tan(elevation_rad)], np.float32
    )
    sun /= np.linalg.norm(sun)

    lit: np.ndarray | float = 1.0
    direct, kind = rng.uniform(0.2, 1), rng.random()
    if not indoors and kind < 0.75:
        lit, direct = lit_share(solids, seen, sun * SUN_DISTANCE_M, 0.25), rng.uniform(1.5, 6)
    elif indoors and kind < 0.15:  # Patches of daylight.
        lit = (noise(_warped(seen.points_m / 2)) > 0.25).astype(np.float32)
    elif indoors and kind < 0.6:
        lamp_m = rng.uniform((-1, -1.2, 1.5), (2, 1.2, 2.3)).astype(np.float32)
        sun = (lamp_m - (4, 0, 0)) / np.linalg.norm(lamp_m - (4, 0, 0))
        lit, direct = lit_share(solids, seen, lamp_m, 0.04), rng.uniform(0.5, 2.5)
        lit = cv2.GaussianBlur(lit.reshape(shape), (0, 0), rng.uniform(0.5, 4)).ravel()
    light = 0.8 + 0.25 * hits.normal[2] + direct * lit * np.maximum(sun @ hits.normal, 0)
    radiance = _albedo(solids, seen, camera.fx, rng, indoors) * light.astype(np.float32)

    sky = (rng.uniform(0.8, 3) * rng.uniform((0.6, 0.8, 1), 1)).astype(np.float32)[:, None]
    radiance += sky * _reflections(solids, seen)
    haze = np.where(hits.solid >= 0, seen.range_m / np.exp(rng.uniform(6.5, 9.5)), 1)
    radiance += (sky - radiance) * haze.astype(np.float32)
    image = np.ascontiguousarray(radiance.T.reshape(*shape, 3), np.float32)
    return _developed(image, rng), seen.depth_m


def _warped(points: np.ndarray) -> np.ndarray:
    """3xN points, bent so that voxel noise shows no straight borders."""
    return points + 0.6 * np.sin(points[[1, 2, 0]] * 2.3)


def _albedo(
    solids: Sequence[Solid], seen: Trace, focal_px: float, rng: np.random.Generator, indoors: bool
) -> np.ndarray:
    """3xN. Each solid has noise at three scales, and some have windows, stripes or a print."""
    table = np.array([(*s.colour, s.grain_m, s.contrast) for s in solids], np.float32)
    grey = table[:, :3].mean(1, keepdims=True)
    table[:, :3] = (grey + rng.uniform(0.15, 1 if indoors else 0.8) * (table[:, :3] - grey)) ** 2
    upright = np.array([s.half_size_m[2] > 0.3 and not s.leaf_m for s in solids])
    busy = rng.random() if indoors else 1  # Some places are bare, and some are full of patterns.
    patterned = upright & (rng.random(len(solids)) < 0.5 * busy)
    printed = rng.random(len(solids)) < (0.5 * busy**2 if indoors else 0.05)
    patterns = [
        rng.uniform(-0.9, 1, len(solids)) * patterned,
        *rng.uniform(0.1, 0.9, (2, len(solids))),
        rng.uniform(0.1, 0.5, len(solids)) * printed,
    ]
    looks = np.vstack([table.T, *patterns]).astype(np.float32).take(seen.hits.solid, 1)
    colour, (grain_m, contrast, strength, across, up, ink) = looks[:3], looks[3:]

    points_m = rotation_about(rng.normal(0, 1, 3)).astype(np.float32) @ seen.points_m
    grains = _warped(points_m / grain_m)
    blotches, speckles = noise(grains / 2.7) - 0.5, noise(grains * 2.9) - 0.5
    # Detail smaller than a pixel averages out in a camera.
    resolved = np.minimum(grain_m * focal_px / (seen.range_m + 1) / 2, 1)
    texture = blotches + (noise(grains) - 0.5 + speckles) * resolved
    x_m, y_m, z_m = seen.points_m / (grain_m * 2.5)
    panels = ((x_m + y_m) % 1 < across) & (z_m % 1 < up) & (np.abs(seen.hits.normal[2]) < 0.5)
    tint = rng.normal(1, 0.2, (3, 1)).astype(np.float32)
    inked = np.flatnonzero(ink)
    blots = noise(_warped(grains[:, inked] * 1.3 + 5))
    inked, blots = inked[blots < ink[inked]], blots[blots < ink[inked]]
    inks = rng.random((3, 16), np.float32) ** 2 * rng.random(16, np.float32)
    colour[:, inked] = inks[:, (seen.hits.solid[inked] + (blots * 8).astype(int)) % 16]
    return colour * np.exp(tint * (texture * (1.6 * contrast + 0.1))) * (1 + strength * panels)


def _reflections(solids: Sequence[Solid], seen: Trace) -> np.ndarray:
    """How much sky each pixel mirrors. What returns few LiDAR shots is glossy."""
    gloss = np.array([0 if s.leaf_m else 0.25 * (s.reflectance < 1) for s in solids], np.float32)
    mirrored = seen.hits.normal * 4 + seen.points_m * 1.5
    return gloss[seen.hits.solid] * noise(_warped(mirrored)) ** 4


def _developed(radiance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """HxWx3 uint8: exposure, blur, glare, colour fringes, a tone curve and noise."""
    height, width = radiance.shape[:2]
    level = np.percentile(radiance[::8, ::8], 70) + 1e-4
    image = radiance * np.float32(np.exp(rng.normal(-1.15, 0.45)) / level)
    image = cv2.GaussianBlur(np.minimum(image, 3), (5, 5), rng.uniform(0.45, 1))
    image = cv2.addWeighted(image, 1, cv2.blur(image, (25, 25)), rng.uniform(0, 0.08), 0)
    for channel in (0, 2):
        shift = np.column_stack([np.eye(2), rng.normal(0, 0.3, 2)])
        image[..., channel] = cv2.warpAffine(
            image[..., channel], shift, (width, height), borderMode=cv2.BORDER_REPLICATE
        )
    image = np.clip(image, 0, 1) ** np.float32(rng.uniform(0.42, 0.8))
    image += rng.standard_normal(image.shape, np.float32) * np.float32(rng.uniform(0.002, 0.02))
    return np.clip(image * 255, 0, 255).astype(np.uint8)
