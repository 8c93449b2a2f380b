"""Random furnished rooms, with a clear spot at the origin."""

from __future__ import annotations

import numpy as np

from .raycast import Solid
from .scenery import Scenery


def room(rng: np.random.Generator) -> list[Solid]:
    """Anything from a bedroom to a hall."""
    scene = Scenery(rng)
    ahead_m, half_m = float(np.exp(scene.between(1.0, 2.5))), float(np.exp(scene.between(0.3, 1.7)))
    height_m, wall = scene.between(2.4, 4), {"colour": scene.paint() * 0.5 + 0.4, "contrast": 0.04}
    scene.add("box", (0, 0, -0.2), (60, 60, 0.2))
    scene.add("box", (0, 0, height_m), (60, 60, 0.2), **wall)
    scene.add("box", (ahead_m + scene.between(1.5, 5), 0, 0), (0.2, 60, height_m))
    door_m, opening_m = scene.between(-half_m, half_m), 0.45 if scene.chance(0.6) else 0
    scene.add("box", (ahead_m + 0.1, 0, 2.05), (0.2, 60, height_m), **wall)
    for side in (-1, 1):
        scene.add(
            "box", (ahead_m + 0.1, door_m + side * (15 + opening_m), 0), (0.2, 30, 2.05), **wall
        )
        scene.add("box", (0, side * (half_m + 0.1), 0), (60, 0.2, height_m), **wall)

    for _ in range(int(scene.between(1.0, 2.2) * (ahead_m + half_m))):
        if scene.chance(0.35):
            place = scene.at(ahead_m, scene.between(-half_m, half_m), 0, np.pi)
        else:
            side = rng.choice((-1, 1))
            place = scene.at(scene.between(1.5, ahead_m), side * half_m, 0, -side * np.pi / 2)
        (_shelves, _cabinet, _cabinet, _picture)[rng.integers(4)](place)
    for _ in range(int(scene.between(0.15, 0.6) * ahead_m * half_m) + 2):
        x_m, y_m = scene.between(2, ahead_m), scene.between(-half_m, half_m)
        place = scene.at(x_m, y_m, 0, scene.between(0, 6.3) if scene.chance(0.5) else 0)
        (_table, _table, _seat, _seat, _seat, _standing)[rng.integers(6)](place)
    return scene.solids


def _things(place: Scenery, depth_m: float, width_m: float, largest_m: float) -> None:
    for _ in range(place.rng.integers(0, 5)):
        base_m = (place.between(-0.4, 0.4) * depth_m, place.between(-0.45, 0.45) * width_m, 0)
        shape = ("box", "box", "cylinder", "ellipsoid")[place.rng.integers(4)]
        size_m = place.rng.uniform(0.05, largest_m, 3).tolist()
        place.add(shape, base_m, size_m, (0, 0, place.between(0, 3)))


def _shelves(place: Scenery) -> None:
    width_m, height_m, colour = place.between(0.6, 2), place.between(1, 2.2), place.paint()
    for y_m in (-width_m / 2, width_m / 2):
        place.add("box", (0.2, y_m, 0), (0.4, 0.03, height_m), colour=colour)
    for z_m in np.arange(height_m, 0, -place.between(0.35, 0.6)):
        place.add("box", (0.2, 0, z_m), (0.4, width_m, 0.03), colour=colour)
        _things(place.at(0.2, 0, z_m), 0.3, width_m, 0.32)


def _cabinet(place: Scenery) -> None:
    depth_m, width_m, height_m = (
        place.between(0.3, 0.7),
        place.between(0.4, 2),
        place.between(0.5, 1.6),
    )
    lift_m = 1.4 if place.chance(0.2) else 0
    place.add("box", (depth_m / 2, 0, lift_m), (depth_m, width_m, height_m))
    _things(place.at(depth_m / 2, 0, height_m + lift_m), depth_m, width_m, 0.45)


def _picture(place: Scenery) -> None:
    size_m = (0.02, place.between(0.3, 1.5), place.between(0.3, 1.2))
    place.add("box", (0, 0, place.between(0.8, 1.6)), size_m, contrast=0.9)


def _legged(place: Scenery, depth_m: float, width_m: float, height_m: float) -> np.ndarray:
    colour, leg_m = place.paint(), place.between(0.025, 0.08)
    place.add("box", (0, 0, height_m - 0.05), (depth_m, width_m, 0.05), colour=colour)
    for x_m in (-0.45 * depth_m, 0.45 * depth_m):
        for y_m in (-0.45 * width_m, 0.45 * width_m):
            place.add("cylinder", (x_m, y_m, 0), (leg_m, leg_m, height_m - 0.05), colour=colour)
    return colour


def _table(place: Scenery) -> None:
    depth_m, width_m, height_m = (
        place.between(0.5, 1.1),
        place.between(0.6, 2),
        place.between(0.4, 0.9),
    )
    _legged(place, depth_m, width_m, height_m)
    _things(place.at(0, 0, height_m), depth_m, width_m, 0.45)


def _seat(place: Scenery) -> None:
    if place.chance(0.6):
        colour, back_m = _legged(place, 0.45, 0.45, 0.47), place.between(0.15, 0.5)
        place.add(
            "box", (0.22, 0, 0.95 - back_m), (0.04, 0.45, back_m), (0, 0.12, 0), colour=colour
        )
        return
    depth_m, width_m, colour = place.between(0.8, 1.8), place.between(0.8, 2.2), place.paint()
    place.add("box", (0, 0, 0.05), (depth_m, width_m, 0.4), colour=colour)
    place.add("ellipsoid", (0, 0, 0.3), (depth_m, width_m, 0.32), colour=colour)
    place.add("box", (depth_m / 2, 0, 0.05), (0.22, width_m, 0.85), (0, 0.15, 0), colour=colour)


def _standing(place: Scenery) -> None:
    kind, height_m = place.rng.random(), place.between(0.4, 1.6)
    if kind < 0.3:
        place.add_person()
    elif kind < 0.5:
        place.add("cylinder", (0, 0, 0), (height_m / 3, height_m / 3, 4))
    else:
        place.add("cylinder", (0, 0, 0), (0.04, 0.04, height_m))
        top = place.add_foliage if kind < 0.75 else place.add
        top("ellipsoid", (0, 0, height_m - 0.1), place.rng.uniform(0.3, 0.8, 3).tolist())
