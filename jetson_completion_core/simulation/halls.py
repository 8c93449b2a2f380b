"""Random halls and yards as low robots and drones see them, and heaps of things from close by."""

from __future__ import annotations

import numpy as np

from .hazards import posters, scatter_hazards, scatter_marks
from .people import Walker
from .raycast import Solid
from .scenery import Scenery


def hall(rng: np.random.Generator) -> list[Solid]:
    """Anything from an aisle to a hangar, with or without a roof. The origin is clear."""
    scene = Scenery(rng)
    ahead_m, half_m, height_m = scene.spread(6, 30), scene.spread(1.6, 12), scene.spread(2.6, 9)
    scene.add("box", (0, 0, -0.2), (120, 120, 0.2), contrast=scene.between(0, 0.6) ** 2)
    if scene.chance(0.85):
        scene.add("box", (0, 0, height_m), (120, 120, 0.2), contrast=0.04)
        for x_m in np.arange(3, ahead_m, scene.between(3, 7))[: 6 * scene.chance(0.4)]:
            scene.add("box", (x_m, 0, height_m - 0.3), (0.2, 60, 0.3))
    walls = [(scene.at(ahead_m, 0, 0, np.pi), half_m)]
    for side in (-1, 1):
        walls.append((scene.at(ahead_m / 2, side * half_m, 0, -side * np.pi / 2), ahead_m / 2))
    for wall, reach_m in walls:
        paint = scene.paint() * 0.6 + 0.3
        wall.add("box", (-0.1, 0, 0), (0.2, 90, height_m), colour=paint, contrast=0.05)
        posters(wall, int(rng.integers(5)), reach_m, height_m)
        for _ in range(rng.integers(5)):
            (_rack if scene.chance(0.25) else _crates)(wall.at(0.6, reach_m * rng.uniform(-1, 1)))
    if scene.chance(0.15):
        slope_rad, start_m = scene.between(0.04, 0.2), scene.between(2, ahead_m)
        size_m = (8, scene.between(1.5, 6), 0.2)
        scene.add("box", (start_m + 4, 0, 4 * slope_rad - 0.2), size_m, (0, -slope_rad, 0))
    for _ in range(rng.integers(5)):
        x_m = scene.spread(1.5, ahead_m)
        place = scene.at(x_m, min(half_m, x_m) * rng.uniform(-0.8, 0.8), 0, scene.between(0, 6.3))
        if scene.chance(0.7):
            Walker(scene).add_to(place, scene.between(0, 2))
        else:
            _crates(place)
    span_m = (1.3, min(ahead_m, 14))
    scatter_hazards(scene, int(rng.integers(2, 11)), span_m, half_m)
    scatter_marks(scene, int(rng.integers(9)), span_m, half_m)
    return scene.solids


def _crates(place: Scenery) -> None:
    z_m = 0.0
    for _ in range(place.rng.integers(1, 3)):
        size_m = place.rng.uniform(0.4, (1.2, 1.6, 1.5)).tolist()
        place.add("box", (0, place.rng.normal(0, 0.1), z_m), size_m)
        z_m += size_m[2]


def _rack(place: Scenery) -> None:
    half_m, height_m, colour = place.between(0.8, 2), place.between(1.8, 5), place.vivid()
    for y_m in (-half_m, half_m):
        place.add("box", (0.5, y_m, 0), (0.08, 0.08, height_m), colour=colour)
    for z_m in np.arange(height_m, 0.3, -place.between(0.8, 1.6)):
        place.add("box", (0, 0, z_m), (1.05, 2 * half_m, place.between(0.04, 0.12)), colour=colour)
        if place.chance(0.6):
            base_m = (0, half_m * place.between(-0.6, 0.6), z_m + 0.04)
            place.add("box", base_m, place.rng.uniform(0.3, 0.8, 3).tolist())


def heap(rng: np.random.Generator) -> list[Solid]:
    """Things of every shape, size and pattern before a backdrop, with no order to learn by heart."""
    scene = Scenery(rng)
    ahead_m = scene.spread(3, 9)
    scene.add("box", (0, 0, -0.2), (60, 60, 0.2))
    backdrop = scene.at(ahead_m, 0, 0, np.pi + rng.normal(0, 0.3))
    backdrop.add("box", (-0.1, 0, 0), (0.2, 60, 30))
    posters(backdrop, int(rng.integers(14)), ahead_m / 2, 3)
    scatter_marks(scene, int(rng.integers(6)), (1.5, ahead_m), ahead_m / 2)
    for _ in range(rng.integers(8, 30)):
        x_m = ahead_m * scene.between(0.35, 1)
        z_m = x_m * scene.between(0, 0.5) * scene.chance(0.5)
        place = scene.at(x_m, x_m * scene.between(-0.6, 0.6), z_m, scene.between(0, 6.3))
        colour, kind, size_m = scene.vivid(), rng.random(), x_m * scene.spread(0.03, 0.25)
        if kind < 0.25:  # A bundle of sticks, or a bent wire.
            start_m, width_m = np.zeros(3), x_m * scene.spread(0.004, 0.025)
            for _ in range(rng.integers(1, 5)):
                end_m = start_m + rng.normal(0, 0.1 * x_m, 3)
                place.add_rod(start_m, end_m, width_m, colour=colour)
                start_m = end_m if kind < 0.12 else start_m
        elif kind < 0.3:
            place.add_foliage("ellipsoid", (0, 0, 0), [size_m * 1.5] * 3)
        else:  # One thing of several parts.
            for _ in range(rng.integers(1, 4)):
                shape = ("box", "cylinder", "ellipsoid")[rng.integers(3)]
                sizes_m = (size_m * np.exp(rng.normal(0, 0.5, 3))).tolist()
                tilt_rad = (rng.normal(0, 0.6, 3) * scene.chance(0.5)).tolist()
                base_m = (rng.normal(0, size_m / 2, 3) * (1, 1, 0.5)).tolist()
                colour = colour if scene.chance(0.6) else scene.paint()
                place.add(shape, base_m, sizes_m, tilt_rad, colour=colour)
    return scene.solids
