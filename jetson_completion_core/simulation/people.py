"""People with swinging arms and legs, most of them in dull clothes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .scenery import Scenery

_STRIDE_M = 1.4  # One full cycle of both legs.
_SKIN = np.array([0.78, 0.58, 0.47])


class Walker:
    """One random person, who can be placed at any moment of a walk."""

    def __init__(self, scene: Scenery) -> None:
        self._height_m, self._girth = scene.between(1.2, 1.95), scene.between(0.8, 1.3)
        self._swing_rad = scene.between(0.15, 0.5)
        self._trousers = _cloth(scene)
        self._coat = self._trousers if scene.chance(0.3) else _cloth(scene)
        self._skin = {"colour": _SKIN * scene.between(0.35, 1.1), "grain_m": 0.1, "contrast": 0.1}

    def add_to(self, place: Scenery, walked_m: float) -> None:
        """Add the person at `place`, facing along its x, with the limbs as after this distance."""
        height_m, girth = self._height_m, self._girth
        swing_rad = self._swing_rad * math.sin(2 * math.pi * walked_m / _STRIDE_M)
        for side in (-1, 1):
            hip_m = np.array([0, side * 0.09 * girth, 0.52 * height_m])
            shoulder_m = np.array([0, side * 0.23 * girth, 0.8 * height_m])
            leg_rad = side * swing_rad
            thigh, shin = (leg_rad, 0.26 * height_m), (1.4 * min(leg_rad, 0), 0.26 * height_m)
            _limb(place, hip_m, (thigh, shin), 0.14 * girth, self._trousers)
            upper, lower = (-leg_rad, 0.18 * height_m), (0.35 - leg_rad, 0.19 * height_m)
            _limb(place, shoulder_m, (upper, lower), 0.085 * girth, self._coat)
        trunk_m = (0.28 * girth, 0.44 * girth, 0.42 * height_m)
        place.add("ellipsoid", (0, 0, 0.45 * height_m), trunk_m, **self._coat)
        place.add("ellipsoid", (0, 0, 0.86 * height_m), (0.2, 0.17, 0.14 * height_m), **self._skin)


def _cloth(scene: Scenery) -> dict[str, Any]:
    colour = scene.vivid() if scene.chance(0.25) else scene.paint() * scene.between(0.4, 1)
    return {"colour": colour, "grain_m": scene.spread(0.04, 0.3), "contrast": scene.between(0, 0.3)}


def _limb(
    place: Scenery,
    joint_m: np.ndarray,
    bones: tuple[tuple[float, float], ...],
    width_m: float,
    looks: dict[str, Any],
) -> None:
    """Each bone has an angle forward from straight down, and a length."""
    for angle_rad, length_m in bones:
        end_m = joint_m + length_m * np.array([math.sin(angle_rad), 0, -math.cos(angle_rad)])
        place.add_rod(joint_m, end_m, width_m, **looks)
        joint_m = end_m
