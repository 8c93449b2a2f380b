"""Random streets along x, whose middle lane is clear to drive on."""

from __future__ import annotations

from typing import Any

import numpy as np

from .raycast import Solid
from .scenery import Scenery


def street(rng: np.random.Generator, clear_m: float = 7.0, length_m: float = 90.0) -> list[Solid]:
    """A street with no traffic in the lane y = 0 for the first `clear_m`."""
    scene = Scenery(rng)
    grey = np.full(3, scene.between(0.25, 0.55))
    scene.add(
        "box",
        (0, 0, -1),
        (720 + 2 * length_m, 900, 1),
        colour=grey,
        grain_m=scene.between(0.3, 3),
        contrast=0.25,
    )
    for x_m in np.arange(0, length_m, scene.between(5, 12)):
        scene.add("box", (x_m, 1.8, 0), (2.5, 0.15, 0.004), colour=(0.9, 0.9, 0.85))
    if scene.chance(0.4):  # The road climbs from here.
        climb_rad, start_m = scene.between(0.005, 0.06), clear_m + scene.between(3, 40)
        base_m = (start_m + 50, 0, 50 * climb_rad - 1)
        scene.add("box", base_m, (110, 200, 1), (0, -climb_rad, 0), colour=grey, contrast=0.2)
    for side in (-1, 1):
        _roadside(scene, side, scene.between(3, 9), length_m)
    for _ in range(rng.integers(0, 6)):
        lane_m = 3.2 * rng.integers(-1, 2)
        x_m = scene.between(4 if lane_m else clear_m + 2, clear_m + 55)
        _vehicle(scene.at(x_m, lane_m, 0, rng.normal(0, 0.1)))
    for y_m in np.arange(-60, 60, 15.0):  # What closes the view.
        if scene.chance(0.7):
            place = scene.at(length_m * scene.between(0.6, 1.1), y_m, 0, scene.between(0, 3))
            (_building if scene.chance(0.5) else _tree)(place)
    return scene.solids


def _roadside(scene: Scenery, side: int, kerb_m: float, length_m: float) -> None:
    rng = scene.rng
    step_m, pavement_m = scene.between(0.03, 0.18), scene.between(1.5, 8)
    scene.add("box", (40, side * (kerb_m + 30), 0), (60 + 2 * length_m, 60, step_m), contrast=0.2)
    if scene.chance(0.35):  # A bank, or a grass verge.
        size_m = (scene.between(40, 160), scene.between(6, 20), scene.between(1, 7))
        base_m = (scene.between(10, 50), side * (kerb_m + size_m[1] / 2), -size_m[2] * 0.55)
        scene.add("ellipsoid", base_m, size_m, colour=(0.3, 0.42, 0.18), contrast=0.5)
    if scene.chance(0.4):
        width_m = scene.between(1, 6)
        base_m = (30, side * (kerb_m + 0.5 + width_m / 2), step_m)
        scene.add_foliage("box", base_m, (scene.between(20, 80), width_m, scene.between(0.05, 0.5)))
    rows = [  # What stands in a row, how likely that is, how far back, and how far apart.
        (_building, 0.7, (pavement_m + 7, pavement_m + 12), (9, 22)),
        (_building, 0.6, (25, 45), (14, 30)),
        (_tree, 0.65, (1, pavement_m + 6), (4, 22)),
        (_tree, 0.5, (10, 30), (6, 16)),
        (_vehicle, 0.6, (-0.2, 1.2), (5, 14)),
        (_pole, 0.9, (0.2, 2.5), (4, 25)),
        (_boundary, 0.6, (pavement_m, pavement_m + 0.4), (6, 16)),
        (_clutter, 0.8, (0, pavement_m + 3), (2, 14)),
    ]
    for build, probability, back_m, apart_m in rows:
        x_m = scene.between(-8, 8) if scene.chance(probability) else length_m
        yaw_rad = np.pi / 2 if build is _vehicle and scene.chance(0.25) else 0
        while x_m < length_m:
            y_m = side * (kerb_m + scene.between(*back_m) + yaw_rad)
            build(scene.at(x_m, y_m, step_m, yaw_rad + rng.normal(0, 0.05)))
            x_m += scene.between(*apart_m)


def _building(place: Scenery) -> None:
    length_m, width_m, height_m = place.between(8, 20), place.between(8, 13), place.between(3, 15)
    place.add("box", (0, 0, 0), (length_m, width_m, height_m), grain_m=place.between(0.6, 2))
    roof_m = width_m * 0.7
    if place.chance(0.5) and height_m > roof_m * 0.7:
        place.add(
            "box", (0, 0, height_m - roof_m / 2), (length_m - 0.1, roof_m, roof_m), (0.785, 0, 0)
        )
    for _ in range(place.rng.integers(0, 4)):  # Bays, porches and balconies.
        base_m = (place.between(-0.5, 0.5) * length_m, 0, place.between(0, 3))
        place.add(
            "box",
            base_m,
            (place.between(0.4, 3), width_m + place.between(0.2, 2), place.between(0.2, 3)),
        )


def _tree(place: Scenery) -> None:
    trunk_m, height_m, crown_m = place.between(0.12, 0.6), place.between(1, 4), place.between(2, 7)
    lean = (*place.rng.normal(0, 0.05, 2), 0)
    place.add(
        "cylinder", (0, 0, 0), (trunk_m, trunk_m, height_m + 2), lean, colour=(0.25, 0.2, 0.15)
    )
    for _ in range(place.rng.integers(1, 4)):
        x_m, y_m, z_m = place.rng.normal(0, crown_m / 6, 3)
        size_m = crown_m * place.rng.uniform(0.6, 1.1, 3)
        place.add_foliage("ellipsoid", (x_m, y_m, height_m + z_m), size_m.tolist())


def _vehicle(place: Scenery) -> None:
    lorry = place.chance(0.15)
    length_m = place.between(5, 9) if lorry else place.between(3.6, 4.8)
    width_m, waist_m = (2.2, place.between(1.7, 3)) if lorry else (1.75, place.between(0.55, 0.75))
    paint: dict[str, Any] = {
        "colour": place.paint(),
        "contrast": 0.1,
        "reflectance": min(1, place.between(0.2, 2.2)),
    }
    place.add("box", (0, 0, 0.25), (length_m * 0.92, width_m, waist_m), **paint)
    place.add("ellipsoid", (0, 0, 0.15), (length_m * 1.1, width_m * 1.08, waist_m + 0.35), **paint)
    for x_m in (-0.3 * length_m, 0.3 * length_m):
        for y_m in (-width_m / 2 + 0.08, width_m / 2 - 0.08):
            place.add(
                "cylinder", (x_m, y_m, 0.2), (0.64, 0.64, 0.24), (1.571, 0, 0), colour=(0.07,) * 3
            )
    if lorry:
        return
    cabin_m, rise_m = length_m * place.between(0.45, 0.62), place.between(0.45, 0.7)
    windows: dict[str, Any] = {
        "colour": np.full(3, place.between(0.05, 0.35)),
        "reflectance": place.between(0.05, 0.7),
    }
    cabin_size_m = (cabin_m, width_m * 0.88, rise_m)
    place.add("box", (0, 0, waist_m + 0.25), cabin_size_m, glass=place.chance(0.15), **windows)
    place.add(
        "ellipsoid", (0, 0, waist_m + rise_m + 0.13), (cabin_m * 1.15, width_m, 0.24), **paint
    )
    for x_m in (-cabin_m / 2, cabin_m / 2):
        for y_m in (-width_m * 0.42, width_m * 0.42):
            place.add("box", (x_m, y_m, waist_m + 0.2), (0.14, 0.12, rise_m), **paint)


def _pole(place: Scenery) -> None:
    width_m, height_m = place.between(0.05, 0.25), place.between(0.9, 7)
    place.add("cylinder", (0, 0, 0), (width_m, width_m, height_m))
    if place.chance(0.5):
        size_m = (0.04, place.between(0.3, 1.2), place.between(0.3, 1))
        place.add("box", (-width_m, 0, min(height_m, place.between(1.6, 3))), size_m)


def _boundary(place: Scenery) -> None:
    length_m, height_m, kind = place.between(4, 14), place.between(0.6, 2.2), place.rng.random()
    if kind < 0.4:
        place.add_foliage("box", (0, 0, 0), (length_m, place.between(0.6, 2), height_m))
    elif kind < 0.65:
        place.add("box", (0, 0, 0), (length_m, 0.25, height_m))
    else:
        colour = place.paint()
        for z_m in (height_m / 2, height_m):
            place.add("box", (0, 0, z_m), (length_m, 0.05, place.between(0.04, 0.3)), colour=colour)
        for x_m in np.arange(-length_m / 2, length_m / 2, place.between(0.5, 2.5)):
            place.add("box", (x_m, 0, 0), (0.07, 0.07, height_m), colour=colour)


def _clutter(place: Scenery) -> None:
    kind = place.rng.random()
    if kind < 0.3:
        place.add_person()
    elif kind < 0.7:
        place.add_foliage("ellipsoid", (0, 0, -0.3), place.rng.uniform(0.8, 3.2, 3).tolist())
    else:
        shape = "box" if place.chance(0.6) else "cylinder"
        place.add(shape, (0, 0, 0), place.rng.uniform(0.3, 1.5, 3).tolist())
