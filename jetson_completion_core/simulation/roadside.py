"""What makes real streets hard to complete: fences, rails, bicycles, bare branches, uneven ground."""

from __future__ import annotations

from typing import Any

import numpy as np

from .raycast import Solid
from .scenery import Scenery


def roadside_details(rng: np.random.Generator, length_m: float = 70.0) -> list[Solid]:
    """Solids to add to a `street`. They keep 1.5 m away from the line y = 0."""
    scene = Scenery(rng)
    for side in (-1, 1):
        for build, probability in ((_wire_fence, 0.35), (_guard_rail, 0.2), (_long_wall, 0.25)):
            if scene.chance(probability):
                y_m = side * scene.between(3, 14)
                build(scene.at(scene.between(2, 20), y_m, 0, side * scene.between(0, 0.1)))
        for build, most in ((_cyclist, 3), (_bare_shrub, 5), (_tall_grass, 7), (_mound, 6)):
            for _ in range(rng.integers(most)):
                x_m = 4 + length_m * rng.random() ** 2
                build(scene.at(x_m, side * scene.between(3, 14), 0, rng.normal(0, 0.4)))
    for _ in range(rng.integers(8)):  # Lines and patches on the road.
        size_m = (scene.between(3, 120), scene.between(0.08, 1.5) ** 2 + 0.06, 0.006)
        colour = np.full(3, scene.between(0.15, 1))
        place = scene.at(scene.between(5, 50), scene.between(-7, 7), 0, rng.normal(0, 0.1))
        place.add("box", (0, 0, 0), size_m, colour=colour)
    return scene.solids


def _wire_fence(place: Scenery) -> None:
    length_m, height_m = place.between(10, 60), place.between(1, 2.4)
    colour = place.paint() * 0.7
    mesh: dict[str, Any] = {
        "leaf_m": place.between(0.012, 0.04),
        "density": place.between(0.08, 0.5),
    }
    place.add("box", (length_m / 2, 0, 0), (length_m, 0.004, height_m), colour=colour, **mesh)
    for x_m in np.arange(0, length_m, place.between(2, 3.5)):
        place.add("cylinder", (x_m, 0, 0), (0.06, 0.06, height_m + 0.1), colour=colour)


def _guard_rail(place: Scenery) -> None:
    length_m, colour = place.between(15, 70), np.full(3, place.between(0.4, 0.8))
    size_m = (length_m, 0.08, place.between(0.08, 0.35))
    place.add("box", (length_m / 2, 0, place.between(0.4, 0.8)), size_m, colour=colour)
    for x_m in np.arange(0, length_m, 4):
        place.add("box", (x_m, 0, 0), (0.1, 0.07, 0.7), colour=colour)


def _long_wall(place: Scenery) -> None:
    length_m, height_m = place.between(20, 90), place.between(0.5, 3)
    place.add("box", (length_m / 2, 0, 0), (length_m, 0.4, height_m), contrast=0.6)
    for x_m in place.rng.uniform(0, length_m, place.rng.integers(6)):  # Ivy and hedges.
        size_m = (place.between(2, 9), place.between(0.6, 2), place.between(1, 3))
        place.add_foliage("ellipsoid", (x_m, 0, height_m - 1), size_m)


def _cyclist(place: Scenery) -> None:
    for x_m in (-0.55, 0.55):
        spokes: dict[str, Any] = {"leaf_m": 0.03, "density": 0.35, "colour": (0.1,) * 3}
        place.add("cylinder", (x_m, 0, 0.33), (0.68, 0.68, 0.02), (1.571, 0, 0), **spokes)
        place.add("cylinder", (x_m * 0.6, 0, 0.3), (0.05, 0.05, 0.8), (0, -x_m, 0))
    if place.chance(0.7):
        place.at(-0.1, 0, 0.15).add_person()


def _bare_shrub(place: Scenery) -> None:
    height_m, colour = place.between(1, 4), place.paint() * 0.5
    for _ in range(place.rng.integers(2, 7)):
        width_m, tilt_rad = place.between(0.015, 0.07), (*place.rng.normal(0, 0.3, 2), 0)
        base_m = (*place.rng.normal(0, 0.3, 2), 0)
        place.add("cylinder", base_m, (width_m, width_m, height_m), tilt_rad, colour=colour)


def _tall_grass(place: Scenery) -> None:
    size_m = (place.between(1, 12), place.between(0.5, 2.5), place.between(0.3, 1.4))
    looks: dict[str, Any] = {"leaf_m": place.between(0.02, 0.08), "grain_m": 0.06, "contrast": 0.6}
    colour = np.array([0.35, 0.42, 0.18]) * place.between(0.6, 1.5)
    density = place.between(0.1, 0.5)
    place.add("ellipsoid", (0, 0, -size_m[2] / 2), size_m, colour=colour, density=density, **looks)


def _mound(place: Scenery) -> None:
    size_m = (place.between(4, 30), place.between(2, 6), place.between(0.2, 1))
    place.add("ellipsoid", (0, 0, -size_m[2] * 0.6), size_m, contrast=0.5, grain_m=0.15)
