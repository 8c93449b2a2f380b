"""A scene under construction: randomly painted solids, placed alone or in groups."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..geometry.transforms import rotation_from_angles
from .raycast import Solid


class Scenery:
    """Adds solids to a shared list, relative to a place on the ground."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.solids: list[Solid] = []
        self._origin_m = np.zeros(3)
        self._rotation = np.eye(3)

    def at(self, x_m: float, y_m: float, z_m: float = 0.0, yaw_rad: float = 0.0) -> Scenery:
        """The same scene, seen from a place within this one."""
        place = Scenery(self.rng)
        place.solids = self.solids
        place._origin_m = self._origin_m + self._rotation @ (x_m, y_m, z_m)
        place._rotation = self._rotation @ rotation_from_angles(0, 0, yaw_rad)
        return place

    def between(self, low: float, high: float) -> float:
        """A uniformly random number."""
        return float(self.rng.uniform(low, high))

    def spread(self, low: float, high: float) -> float:
        """A random size: uniform in its logarithm."""
        return float(low * (high / low) ** self.rng.random())

    def chance(self, probability: float) -> bool:
        """True with this probability."""
        return bool(self.rng.random() < probability)

    def paint(self) -> np.ndarray:
        """A random colour, more often drab than vivid."""
        tint = self.rng.normal(0, 0.22 if self.chance(0.3) else 0.05, 3)
        return np.clip(self.between(0.12, 0.9) + tint, 0.02, 1)

    def vivid(self) -> np.ndarray:
        """A random colour, more often vivid than drab."""
        return self.rng.uniform(0.05, 1, 3) if self.chance(0.7) else self.paint()

    def add(
        self,
        shape: str,
        base_m: Sequence[float],
        size_m: Sequence[float],
        tilt_rad: Sequence[float] = (0, 0, 0),
        **looks: Any,
    ) -> None:
        """Add a solid of this full size, which before any tilt stands on the point `base_m`."""
        half_size_m = np.asarray(size_m) / 2
        centre_m = self._origin_m + self._rotation @ np.add(base_m, (0, 0, half_size_m[2]))
        rotation = (
            self._rotation @ rotation_from_angles(*tilt_rad) if any(tilt_rad) else self._rotation
        )
        looks.setdefault("colour", self.paint())
        looks.setdefault("grain_m", float(np.exp(self.between(-2.5, 0.5))))
        looks.setdefault("contrast", self.between(0, 0.8) ** 2)
        self.solids.append(
            Solid(shape, tuple(centre_m), tuple(half_size_m), rotation=rotation, **looks)
        )

    def add_rod(
        self, start_m: Any, end_m: Any, width_m: float, shape: str = "cylinder", **looks: Any
    ) -> None:
        """Add a long solid from one point to another."""
        x_m, y_m, z_m = span_m = np.subtract(end_m, start_m)
        length_m = float(np.linalg.norm(span_m)) + width_m / 2
        tilt_rad = (0, np.arctan2(np.hypot(x_m, y_m), z_m), np.arctan2(y_m, x_m))
        base_m = start_m + span_m / 2 - (0, 0, length_m / 2)
        self.add(shape, base_m, (width_m, width_m, length_m), tilt_rad, **looks)

    def add_foliage(self, shape: str, base_m: Sequence[float], size_m: Sequence[float]) -> None:
        """Add a bush, a hedge or a tree's crown."""
        green = np.array([self.between(0.15, 0.4), self.between(0.3, 0.5), self.between(0.08, 0.2)])
        leaf_m = min(self.between(0.06, 0.25), max(size_m) / 10)
        looks: dict[str, Any] = {
            "colour": green,
            "grain_m": leaf_m,
            "contrast": 0.7,
            "reflectance": 0.92,
        }
        self.add(shape, base_m, size_m, leaf_m=leaf_m, density=self.between(0.2, 0.8), **looks)

    def add_person(self) -> None:
        """Add someone standing here."""
        height_m, trousers = self.between(1.4, 1.9), self.paint()
        for side in (-1, 1):
            stride = (0, side * self.between(0, 0.25), 0)
            self.add(
                "cylinder", (0, side * 0.1, 0), (0.15, 0.15, height_m / 2), stride, colour=trousers
            )
        self.add("ellipsoid", (0, 0, height_m * 0.42), (0.32, 0.52, height_m * 0.48))
        self.add("ellipsoid", (0, 0, height_m * 0.87), (0.2, 0.18, 0.25))
