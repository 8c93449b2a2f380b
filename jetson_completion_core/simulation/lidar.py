"""Generated LiDARs: where they shoot, and what comes back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Sequence

import numpy as np

from .raycast import Solid, cast


class Shots(NamedTuple):
    """Per shot: its unit direction in the LiDAR's body frame, its beam, its share of the sweep."""

    directions: np.ndarray
    beams: np.ndarray
    phases: np.ndarray

    def only(self, chosen: np.ndarray) -> Shots:
        """Some of the shots."""
        return Shots(self.directions[chosen], self.beams[chosen], self.phases[chosen])


def spinning(elevations_deg: np.ndarray, columns: int, stagger: np.ndarray | float = 0.0) -> Shots:
    """One clockwise turn that starts behind. `stagger` shifts each beam, in columns."""
    phases = (np.arange(columns)[:, None] + np.zeros(len(elevations_deg)) + stagger) / columns
    beams = np.broadcast_to(np.arange(len(elevations_deg)), phases.shape).ravel()
    directions = _directions(np.pi * (1 - 2 * phases.ravel()), np.radians(elevations_deg)[beams])
    return Shots(directions, beams, phases.ravel())


def rosette(count: int, field_deg: float, turns: float, start_rad: float = 0.0) -> Shots:
    """The flower that two counter-rotating prisms draw, as in a Livox. Its beams are time slices."""
    phases = np.arange(count) / count
    angle = 2 * np.pi * turns * phases
    spot = (np.exp(1j * (angle + start_rad)) + np.exp(-0.6397j * angle)) * np.radians(field_deg) / 4
    return Shots(_directions(spot.real, spot.imag), (phases * 64).astype(int), phases)


def weave(
    count: int, elevations_deg: Sequence[float], turns: float, waves: float, start: float = 0.0
) -> Shots:
    """Four lasers that spin while they nod between two elevations, as in a Livox Mid-360.

    A sweep has so many `turns` and `waves`, and follows `start` earlier sweeps, which it does not
    repeat. Its beams are time slices.
    """
    phases, laser = np.arange(count) / count, np.arange(count) % 4
    nod = np.arccos(np.cos(2 * np.pi * waves * (start + phases))) / np.pi
    low_rad, high_rad = np.radians(elevations_deg)
    elevation = low_rad + (high_rad - low_rad) * (0.91 * nod + 0.03 * laser)
    azimuth = 2 * np.pi * turns * (start + phases) + 0.004 * laser
    return Shots(_directions(azimuth, elevation), (phases * 64).astype(int), phases)


def _directions(azimuth: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], axis=1)


@dataclass(frozen=True)
class Lidar:
    """A LiDAR's imperfections."""

    range_m: float = 110.0
    noise_m: float = 0.015
    dropout: float = 0.02
    divergence_rad: float = 0.0  # A return comes from somewhere in the beam, not from its centre.

    def measure(
        self,
        solids: Sequence[Solid],
        world_from_lidar: np.ndarray,
        directions: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Nx3 float32 points in the LiDAR's frame, NaN for a shot that does not return."""
        opaque = [solid for solid in solids if not solid.glass]
        rays = directions @ world_from_lidar[:3, :3].T
        if self.divergence_rad:
            rays = rays + rng.normal(0, self.divergence_rad, rays.shape)
            rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        hits = cast(opaque, world_from_lidar[:3, 3], rays)
        reflectance = np.array([solid.reflectance for solid in opaque])[hits.solid]
        # A glancing shot returns little light, so the far road is lost before a far wall is.
        reach_m = self.range_m * np.abs((hits.normal * rays.T).sum(0)) ** 0.17
        returned = hits.range_m < reach_m * rng.uniform(0.75, 1, len(rays))
        returned &= rng.random(len(rays)) < reflectance * (1 - self.dropout)
        range_m = np.where(returned, hits.range_m + rng.normal(0, self.noise_m, len(rays)), np.nan)
        return (directions * range_m[:, None]).astype(np.float32)
