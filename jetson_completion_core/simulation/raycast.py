"""A small ray caster for boxes, ellipsoids and cylinders, solid or leafy. z is up."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple, Sequence

import numpy as np

_NOISE = np.random.default_rng(0).random(1 << 16, dtype=np.float32)
_HASH = np.array([73856093, 19349663, 83492791], np.int32)[:, None]
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)), float)
_LEAF_STEPS = 8


@dataclass(frozen=True)
class Solid:
    """One shape, with how it looks to a camera and to a LiDAR."""

    shape: str  # "box", "ellipsoid" or "cylinder" (about its z)
    centre_m: Sequence[float]
    half_size_m: Sequence[float]
    colour: Sequence[float]
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    grain_m: float = 0.3  # The size of its texture,
    contrast: float = 0.1  # and how strong that is.
    leaf_m: float = 0.0  # Above 0, the shape is filled with leaves of this size,
    density: float = 0.3  # which take this share of it.
    reflectance: float = 1.0  # The share of LiDAR shots that return from it.
    glass: bool = False  # The LiDAR sees through it.


class Hits(NamedTuple):
    """Per ray: the range (infinite for a miss), the solid's index, and the 3xN unit normal."""

    range_m: np.ndarray
    solid: np.ndarray
    normal: np.ndarray


def noise(points: np.ndarray) -> np.ndarray:
    """A fixed value in [0, 1) for each unit voxel, at 3xN points."""
    x, y, z = np.floor(points).astype(np.int32) * _HASH
    return _NOISE[((x ^ y ^ z) >> 3) & 0xFFFF]


def cast(solids: Sequence[Solid], origin_m: np.ndarray, directions: np.ndarray) -> Hits:
    """The first hit of each of the Nx3 unit `directions`."""
    azimuth = np.arctan2(directions[:, 1], directions[:, 0])
    order = np.argsort(azimuth)
    azimuth = azimuth[order]
    rays = np.ascontiguousarray(directions[order].T, np.float32)
    slope = rays[2] / np.maximum(np.hypot(rays[0], rays[1]), 1e-6)
    hits = Hits(
        np.full(len(order), np.inf, np.float32), np.full(len(order), -1), np.zeros_like(rays)
    )

    nearest_m, azimuths, slopes = _bounds(solids, origin_m)
    spans = np.searchsorted(azimuth, azimuths.astype(azimuth.dtype))
    for index in np.argsort(nearest_m):
        (first, last), (lowest, highest) = spans[index], slopes[index]
        wraps = azimuths[index, 0] > azimuths[index, 1]
        for start, stop in [(0, last), (first, len(order))] if wraps else [(first, last)]:
            span = slice(start, stop)
            unhidden = hits.range_m[span] > nearest_m[index]
            chosen = start + np.flatnonzero(
                unhidden & (slope[span] >= lowest) & (slope[span] <= highest)
            )
            if len(chosen):
                found, range_m, normal = _intersect(solids[index], origin_m, rays.take(chosen, 1))
                nearer = range_m < hits.range_m[chosen[found]]
                won = chosen[found[nearer]]
                hits.range_m[won], hits.solid[won] = range_m[nearer], index
                hits.normal[:, won] = normal[:, nearer]

    restore = np.empty_like(order)
    restore[order] = np.arange(len(order))
    normal = hits.normal / np.maximum(np.linalg.norm(hits.normal, axis=0), 1e-9)
    return Hits(hits.range_m[restore], hits.solid[restore], normal.take(restore, 1))


def _bounds(
    solids: Sequence[Solid], origin_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per solid: its least distance, and the azimuths and slopes between which it lies."""
    centres = np.array([solid.centre_m for solid in solids]) - origin_m
    axes = np.array([solid.rotation * solid.half_size_m for solid in solids])
    corners = centres[:, None] + _CORNERS @ axes.transpose(0, 2, 1)
    middle = np.arctan2(centres[:, 1], centres[:, 0])[:, None]
    turn = _wrapped(np.arctan2(corners[..., 1], corners[..., 0]) - middle)
    azimuths = _wrapped(middle + np.stack([turn.min(1), turn.max(1)], axis=1))
    azimuths[np.ptp(turn, axis=1) >= np.pi] = -4, 4
    outside = np.maximum(np.abs(centres) - np.abs(axes).sum(2), 0)
    near = np.hypot(outside[:, 0], outside[:, 1]) + 1e-6
    far = np.hypot(corners[..., 0], corners[..., 1]).max(1)
    low, high = corners[..., 2].min(1), corners[..., 2].max(1)
    slopes = [low / np.where(low < 0, near, far), high / np.where(high > 0, near, far)]
    return np.linalg.norm(outside, axis=1), azimuths, np.stack(slopes, axis=1)


def _wrapped(angle_rad: np.ndarray) -> np.ndarray:
    return (angle_rad + np.pi) % (2 * np.pi) - np.pi


def _intersect(
    solid: Solid, origin_m: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of the 3xN rays hit, with their ranges and unscaled normals."""
    unit_from_world = (solid.rotation / solid.half_size_m).T.astype(np.float32)
    start = (unit_from_world @ (origin_m - solid.centre_m)).astype(np.float32)[:, None]
    along = unit_from_world @ rays
    curved = {"box": 0, "cylinder": 2, "ellipsoid": 3}[solid.shape]
    enter, leave = (np.full(rays.shape[1], end, np.float32) for end in (-np.inf, np.inf))
    with np.errstate(divide="ignore", invalid="ignore"):
        for axis in range(curved, 3):
            middle, half = -start[axis] / along[axis], 1 / np.abs(along[axis])
            enter, leave = np.fmax(enter, middle - half), np.fmin(leave, middle + half)
        if curved:
            speed = (along[:curved] ** 2).sum(0)
            middle = -(start[:curved] * along[:curved]).sum(0) / speed
            half = np.sqrt((1 - ((start + middle * along)[:curved] ** 2).sum(0)) / speed)
            enter, leave = np.maximum(enter, middle - half), np.minimum(leave, middle + half)
    found = np.flatnonzero((enter > 0) & (enter < leave))
    if solid.leaf_m:
        leafy, range_m = _first_leaf(
            solid, origin_m, rays.take(found, 1), enter[found], leave[found]
        )
        return found[leafy], range_m, -rays.take(found[leafy], 1)
    normal = start + enter[found] * along.take(found, 1)
    flat = np.abs(normal[curved:]) > 0.9995
    normal[curved:] *= flat
    normal[:curved] *= ~flat.any(0)
    return found, enter[found], unit_from_world.T @ normal


def _first_leaf(
    solid: Solid, origin_m: np.ndarray, rays: np.ndarray, enter_m: np.ndarray, leave_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    range_m = np.full(len(enter_m), np.inf, np.float32)
    flying = np.arange(len(enter_m))
    for step in range(_LEAF_STEPS):
        at_m = enter_m[flying] + solid.leaf_m * step * (1 + step / 4)
        inside = at_m <= leave_m[flying]
        flying, at_m = flying[inside], at_m[inside]
        voxels = (origin_m[:, None].astype(np.float32) + rays.take(flying, 1) * at_m) / solid.leaf_m
        struck = noise(voxels) < solid.density * 2 * noise(voxels / 3.7)  # Leaves grow in clumps.
        range_m[flying[struck]] = at_m[struck]
        flying = flying[~struck]
    leafy = np.flatnonzero(np.isfinite(range_m))
    return leafy, range_m[leafy]
