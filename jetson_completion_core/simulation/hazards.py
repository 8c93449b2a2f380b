"""Thin and low things that fit between a LiDAR's beams, and flat marks that only look like them."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np

from .scenery import Scenery


def scatter_hazards(scene: Scenery, count: int, ahead_m: Sequence[float], half_m: float) -> None:
    """Add hazards to a floor, between two distances ahead and more often near than far."""
    for _ in range(count):
        build = _HAZARDS[scene.rng.integers(len(_HAZARDS))]
        build(_somewhere(scene, ahead_m, half_m))


def scatter_marks(scene: Scenery, count: int, ahead_m: Sequence[float], half_m: float) -> None:
    """Add tape, mats and stains to a floor."""
    for layer in range(count):
        place, thickness_m = _somewhere(scene, ahead_m, half_m), 0.001 + 0.0001 * layer
        if place.chance(0.45):
            size_m = (place.spread(0.04, 0.3), place.spread(0.5, 8), thickness_m)
            place.add("box", (0, 0, 0), size_m, colour=place.vivid(), contrast=0.05)
        else:
            size_m = (place.spread(0.1, 1.5), place.spread(0.15, 2), thickness_m)
            place.add("box" if place.chance(0.5) else "cylinder", (0, 0, 0), size_m)


def posters(wall: Scenery, count: int, half_m: float, height_m: float) -> None:
    """Add signs and painted bands to a wall that runs along y through the origin."""
    for layer in range(count):
        width_m = wall.spread(0.15, 2) if wall.chance(0.8) else 2 * half_m
        size_m = (0.004 + 0.0004 * layer, width_m, wall.spread(0.05, 1.3))
        base_m = (0, wall.between(-half_m, half_m), wall.between(0, min(height_m, 3.5)))
        wall.add("box", base_m, size_m, colour=wall.vivid())


def _somewhere(scene: Scenery, ahead_m: Sequence[float], half_m: float) -> Scenery:
    x_m = ahead_m[0] + (ahead_m[1] - ahead_m[0]) * scene.rng.random() ** 1.6
    y_m = scene.between(-1, 1) * min(half_m, 0.8 * x_m)
    yaw_rad = scene.rng.normal(0, 0.15) if scene.chance(0.6) else scene.between(0, 2 * np.pi)
    return scene.at(x_m, y_m, 0, yaw_rad)


def _finish(place: Scenery) -> dict[str, Any]:
    return {"colour": place.vivid() if place.chance(0.5) else place.paint()}


def _bar(place: Scenery) -> None:
    """A barrier arm, a rail or a pipe. Its posts may be out of sight."""
    half_m, z_m, finish = place.spread(0.4, 3), place.spread(0.15, 2.6), _finish(place)
    rise_m = place.rng.normal(0, 0.3) * place.chance(0.3)
    shape = "box" if place.chance(0.6) else "cylinder"
    ends_m = (0, -half_m, z_m), (0, half_m, z_m + rise_m)
    place.add_rod(*ends_m, place.spread(0.025, 0.16), shape, **finish)
    for x_m, y_m, top_m in ends_m:
        if place.chance(0.45):
            place.add_rod((x_m, y_m, 0), (x_m, y_m, top_m), place.spread(0.03, 0.2), shape)


def _table(place: Scenery) -> None:
    """Or a bench, a trolley or a loading platform, which a low camera sees edge on."""
    depth_m, width_m, finish = place.spread(0.3, 1.2), place.spread(0.6, 2.5), _finish(place)
    top_m, leg_m = place.spread(0.3, 2), place.spread(0.02, 0.08)
    for z_m in (top_m, top_m * place.between(0.2, 0.6))[: 1 + place.chance(0.25)]:
        place.add("box", (0, 0, z_m), (depth_m, width_m, place.spread(0.018, 0.08)), **finish)
    legs = finish if place.chance(0.6) else _finish(place)
    for x_m in (leg_m - depth_m, depth_m - leg_m):
        for y_m in (leg_m - width_m, width_m - leg_m):
            place.add("box", (x_m / 2, y_m / 2, 0), (leg_m, leg_m, top_m), **legs)


def _cable(place: Scenery) -> None:
    """A cable or a chain that sags, or hangs straight down."""
    width_m, finish, z_m = place.spread(0.012, 0.05), _finish(place), place.spread(0.3, 3.5)
    if place.chance(0.3):
        place.add_rod((0, 0, z_m / 2), (0, place.rng.normal(0, 0.2), 8), width_m, **finish)
        return
    along, half_m = np.linspace(-1, 1, 6), place.spread(0.8, 4)
    heights_m = z_m * (1 - place.between(0, 0.5) * (1 - along**2)) + place.between(0, 0.4) * along
    knots_m = np.column_stack([0 * along, half_m * along, heights_m])
    for start_m, end_m in zip(knots_m, knots_m[1:]):
        place.add_rod(start_m, end_m, width_m, **finish)


def _forks(place: Scenery) -> None:
    """A lift truck's forks, or planks that stick out."""
    length_m, z_m, finish = place.between(0.8, 1.8), place.spread(0.03, 1.2), _finish(place)
    size_m = (place.between(0.07, 0.18), length_m, place.between(0.03, 0.08))
    for x_m in (-0.3, 0.3)[: 1 + place.chance(0.6)]:
        place.add("box", (x_m, 0, z_m), size_m, **finish)
    if place.chance(0.5):
        place.add("box", (0, length_m / 2 + 0.4, 0), (0.9, 0.8, place.between(0.8, 2)))


def _branch(place: Scenery) -> None:
    colour, width_m = place.paint() * 0.5, place.spread(0.03, 0.12)
    start_m = np.array([0, 0, place.spread(0.2, 2.5)])
    place.add_rod((0, 0, 0), start_m * (1, 1, 2), 2.5 * width_m, colour=colour)
    heading_m = np.array([0, place.rng.choice((-0.6, 0.6)), 0.1])
    for _ in range(place.rng.integers(2, 5)):
        end_m = start_m + heading_m + place.rng.normal(0, 0.15, 3)
        place.add_rod(start_m, end_m, width_m, colour=colour)
        place.add_rod(end_m, end_m + place.rng.normal(0, 0.3, 3), width_m / 2, colour=colour)
        start_m, width_m = end_m, 0.75 * width_m


def _litter(place: Scenery) -> None:
    """Parcels, tools, stones and balls."""
    for _ in range(place.rng.integers(1, 4)):
        shape = ("box", "box", "cylinder", "ellipsoid")[place.rng.integers(4)]
        size_m = place.spread(0.08, 0.4) * place.rng.uniform((0.6, 0.6, 0.4), (1.6, 2, 1.2))
        base_m = (*place.rng.normal(0, 0.5, 2), 0)
        place.add(shape, base_m, size_m.tolist(), (0, 0, place.rng.normal()), **_finish(place))


def _kerb(place: Scenery) -> None:
    """Or a pallet, or a beam on the floor."""
    size_m = (place.spread(0.08, 1), place.spread(0.6, 3), place.between(0.06, 0.2))
    place.add("box", (0, 0, 0), size_m, **_finish(place))


def _sign(place: Scenery) -> None:
    """On a post or on wires, which may be too thin to see."""
    size_m, z_m = (0.03, place.spread(0.2, 1.2), place.spread(0.08, 0.5)), place.spread(0.4, 3)
    place.add("box", (0, 0, z_m), size_m, colour=place.vivid())
    if place.chance(0.6):
        place.add_rod((0.04, 0, z_m), (0.04, 0, 8 * place.chance(0.4)), place.spread(0.008, 0.06))


def _post(place: Scenery) -> None:
    top_m = (*place.rng.normal(0, 0.2, 2) * place.chance(0.3), place.spread(0.5, 4))
    place.add_rod((0, 0, 0), top_m, place.spread(0.02, 0.12), **_finish(place))


_HAZARDS: tuple[Callable[[Scenery], None], ...] = (
    *(_bar, _bar, _table, _table, _litter, _litter),
    *(_cable, _forks, _branch, _kerb, _sign, _post),
)
