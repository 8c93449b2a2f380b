"""A warehouse aisle along x with a clear lane, thin obstacles beside and over it, and a walker."""

from __future__ import annotations

from typing import Any

import numpy as np

from .hazards import posters, scatter_marks
from .people import Walker
from .raycast import Solid
from .scenery import Scenery

_HALF_M, _HEIGHT_M, _BAY_M = 4.5, 3.6, 7.0
_WALK_M_S = 1.1


class Aisle:
    """For a robot under 0.9 m tall and 0.8 m wide that drives `length_m` from the origin."""

    def __init__(self, rng: np.random.Generator, length_m: float) -> None:
        hall, thin = Scenery(rng), Scenery(rng)
        end_m = length_m + 10
        wall: dict[str, Any] = {"colour": (0.74, 0.73, 0.68), "contrast": 0.12, "grain_m": 0.2}
        span_m = (2 * end_m, 3 * _HALF_M, 0.2)
        hall.add("box", (0, 0, -0.2), span_m, colour=(0.5, 0.51, 0.53), contrast=0.2, grain_m=0.12)
        hall.add("box", (0, 0, _HEIGHT_M), span_m, **wall)
        hall.add("box", (end_m + 0.1, 0, 0), (0.2, 3 * _HALF_M, _HEIGHT_M), **wall)
        posters(hall.at(end_m, 0, 0, np.pi), 3, _HALF_M, _HEIGHT_M)
        for side in (-1, 1):
            hall.add("box", (0, side * (_HALF_M + 0.1), 0), (2 * end_m, 0.2, _HEIGHT_M), **wall)
            for x_m in np.arange(hall.between(2, 4), end_m - 1, 2.6):
                size_m = rng.uniform((0.7, 0.7, 0.6), (1.6, 1.1, 2.3)).tolist()
                hall.add("box", (x_m, side * (_HALF_M - 0.6), 0), size_m, contrast=0.2, grain_m=0.1)
        for x_m in np.arange(0, max(length_m, 1), _BAY_M):
            scatter_marks(hall.at(x_m, 0), 3, (2.5, _BAY_M + 2), 3)
            _obstacles(thin.at(x_m + thin.between(0, 0.5), 0))
        self._walker, self._crossing_m = Walker(Scenery(rng)), min(length_m, _BAY_M) + 2.1
        self._standing = thin.solids + hall.solids
        self.thin_count = len(thin.solids)  # The first of `solids` are the thin obstacles.

    def solids(self, time_s: float) -> list[Solid]:
        """Everything, at that time."""
        return self._standing + self.walker(time_s)

    def walker(self, time_s: float) -> list[Solid]:
        """A person who crosses the aisle, and turns round at its sides."""
        scene, walked_m = Scenery(np.random.default_rng(0)), _WALK_M_S * time_s
        onward_m = (walked_m + 6) % 12 - 6
        place = scene.at(self._crossing_m, 3 - abs(onward_m), 0, -np.copysign(np.pi / 2, onward_m))
        self._walker.add_to(place, walked_m)
        return scene.solids


def _obstacles(bay: Scenery) -> None:
    def add(base_m: tuple[float, ...], size_m: tuple[float, ...], *colour: float) -> None:
        bay.add("box", base_m, size_m, colour=colour, contrast=0.08)

    add((6.9, 0.3, 1.02), (0.07, 3.4, 0.09), 0.95, 0.75, 0.1)  # A barrier arm,
    add((6.9, 2.1, 0), (0.2, 0.2, 1.15), 0.8, 0.15, 0.1)  # and its post.
    add((5.6, -1.5, 0.68), (0.9, 1.5, 0.05), 0.15, 0.3, 0.6)  # A table.
    for x_m in (5.2, 6.0):
        for y_m in (-2.2, -0.8):
            add((x_m, y_m, 0), (0.05, 0.05, 0.68), 0.2, 0.2, 0.22)
    add((4.6, 0.85, 0), (0.25, 0.3, 0.15), 0.7, 0.5, 0.28)  # A parcel.
    add((6.2, 1.5, 0.28), (0.12, 1.4, 0.05), 0.85, 0.35, 0.1)  # A raised fork.
