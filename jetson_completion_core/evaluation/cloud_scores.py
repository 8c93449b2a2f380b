"""The published obstacles against returns that the pipeline was not given, at the rig's own scale."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple, Sequence

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from .metrics import SEEN_THROUGH_RATIO, Averages, published_shares
from .obstacles import Rays, Reference, Scale, back_projected, distances_m, is_obstacle, voxels_of
from .rig_scale import Floor, level_axes

# What became of a real obstacle. It is in the cloud; or else the depth there is unknown, or lies
# behind it, or neither, as when it was taken for the floor.
FATES = ("shown", "doubted", "seen_through", "unmarked")
_WIDEST_GAP = np.ones((61, 61), np.uint8)
_FEW_VOXELS = 30  # A share of fewer says nothing about one frame.
_SLOPE_CELLS = 15  # How far around a point the ground is looked for, in voxels.
_FLAT_M = 0.03  # A kerb is higher, and is no phantom even if the robot could drive over it.
_PLACE_RAD = 0.02  # Calibration and poses place a far return no better than to about a degree.
_NO_POINTS = np.zeros((0, 3))


class Cloud(NamedTuple):
    """One frame's published obstacles as Nx3 points in the camera's frame, and its floor."""

    points_m: np.ndarray
    floor: Floor


class FrameScore(NamedTuple):
    """HxW maps of what was scored and of the reference, shares by name, and Nx3 points of faults."""

    depth_m: np.ndarray
    truth_m: np.ndarray
    shares: dict[str, float]  # Those of right, seen_through and phantoms that could be measured.
    phantoms_m: np.ndarray = _NO_POINTS
    seen_through_m: np.ndarray = _NO_POINTS
    missed_m: np.ndarray = _NO_POINTS  # The other real obstacles that the cloud lacks.


def beam_spacing(sparse_m: np.ndarray) -> tuple[np.ndarray, float]:
    """In pixels: each pixel's distance from the nearest return, and the gap between two beams."""
    returned = (sparse_m > 0).view(np.uint8)
    apart_px = cv2.distanceTransform(1 - returned, cv2.DIST_L2, 3)
    covered = cv2.morphologyEx(returned, cv2.MORPH_CLOSE, _WIDEST_GAP) > 0
    return apart_px, 4 * float(np.median(apart_px[covered])) if covered.any() else 0.0


class CloudScores:
    """Sums over many frames. All obstacles are counted in voxels."""

    def __init__(self) -> None:
        self._in_range = Averages()
        self._means = {"published": Averages(), "lidar": Averages()}
        self._fates: dict[str, Counter[str]] = {"all": Counter(), "thin_and_low": Counter()}

    def add(
        self,
        cloud: Cloud,
        depth_m: np.ndarray,
        sparse_m: np.ndarray,
        truth_m: np.ndarray,
        camera: Pinhole,
        rays: Sequence[Rays] = (),
    ) -> FrameScore:
        """Score a frame that was made from `sparse_m`. `truth_m` holds other measurements."""
        plane, scale = cloud.floor.plane, cloud.floor.scale
        in_range = published_shares(depth_m, truth_m * (truth_m < scale.range_m))
        self._in_range.add(in_range)
        shares = {"right": in_range["right"]} if in_range else {}
        if plane is None:
            return FrameScore(depth_m, truth_m, shares)

        own_m, other_m = (back_projected(each, camera) for each in (sparse_m, truth_m))
        returns_m = np.vstack([own_m, other_m])
        real_m = voxels_of(other_m[is_obstacle(other_m, plane, scale)], scale)
        real_m, fates = _fates(real_m, cloud, depth_m, camera, returns_m)

        reference = Reference(truth_m, sparse_m, camera, ground=plane, rays=rays, scale=scale)
        published, voxels = reference.score(depth_m, cloud.points_m)
        phantoms_m = np.vstack([voxels.phantoms_m, _marked_on_free_floor(cloud, returns_m)])
        marked = len(voxels.confirmed_m) + len(voxels.unverified_m) + len(phantoms_m)
        published.update(phantoms=len(phantoms_m), voxels=marked)
        for name, figures, points_m in (
            ("published", published, cloud.points_m),
            ("lidar", reference.score(sparse_m)[0], own_m),
        ):
            figures.pop("found", None)  # That counts a rising ground as an obstacle.
            if len(real_m):
                figures["found"] = float(_held_by(points_m, real_m, scale).mean())
            self._means[name].add(figures)

        # On a wall, no point is farther from one of the frame's own returns than the beams are apart.
        gap_m = real_m[:, 2] * beam_spacing(sparse_m)[1] / camera.fy
        hit_m = own_m[own_m @ plane[:3] + plane[3] > scale.lowest_m]
        unhit = distances_m(real_m, hit_m) > np.maximum(gap_m, scale.phantom_m)
        self._fates["all"].update(fates.tolist())
        self._fates["thin_and_low"].update(fates[unhit].tolist())

        seen_through = fates == "seen_through"
        if len(real_m) >= _FEW_VOXELS:
            shares["seen_through"] = float(seen_through.mean())
        if marked >= _FEW_VOXELS:
            shares["phantoms"] = len(phantoms_m) / marked
        missed_m = real_m[~seen_through & (fates != "shown")]
        return FrameScore(depth_m, truth_m, shares, phantoms_m, real_m[seen_through], missed_m)

    def summary(self) -> dict[str, Any]:
        """Ready for JSON. `in_range` has the shares per pixel, as far ahead as obstacles count.

        Under `published` and `lidar`, phantoms, unverified and voxels are counts a frame.
        """
        obstacles: dict[str, Any] = {name: each.means() for name, each in self._means.items()}
        for group, counts in self._fates.items():
            total = sum(counts.values())
            obstacles[group] = {"voxels": total, **{f: counts[f] / total for f in FATES if total}}
        obstacles["frames"] = self._means["lidar"].count
        return {"in_range": self._in_range.means(), "obstacles": obstacles}


def _fates(
    points_m: np.ndarray, cloud: Cloud, depth_m: np.ndarray, camera: Pinhole, returns_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Those of Nx3 points above the floor's plane that the cloud owes the robot, and their `FATES`.

    It does not owe what lies behind something that it holds, such as a fence, or a gentle slope.
    """
    indices, pixels, true_m = camera.locate(points_m)
    points_m, ratio = points_m[indices], np.nan_to_num(depth_m.flat[pixels]) / true_m
    shown, shown_on_ray = (
        _held_by(cloud.points_m, each, cloud.floor.scale)
        for each in (points_m, points_m * ratio[:, None])
    )
    fates = np.select([shown, ratio == 0, ratio > SEEN_THROUGH_RATIO], FATES[:3], FATES[3])
    excused = (shown_on_ray & (ratio < 1)) | ~_stands_out(points_m, returns_m, cloud.floor)
    owed = (fates != "unmarked") | ~excused
    return points_m[owed], fates[owed]


def _held_by(cloud_m: np.ndarray, points_m: np.ndarray, scale: Scale) -> np.ndarray:
    """N bool: the cloud has a point at this one's place."""
    return distances_m(points_m, cloud_m) <= np.maximum(scale.voxel_m, _PLACE_RAD * points_m[:, 2])


def _stands_out(points_m: np.ndarray, returns_m: np.ndarray, floor: Floor) -> np.ndarray:
    """N bool: the point is higher than the robot could climb from one of the returns near it."""
    axes, cell_m = level_axes(floor.up), floor.scale.voxel_m
    half = int(np.ceil(floor.scale.range_m / cell_m)) + _SLOPE_CELLS

    def located(each_m: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        level_m = each_m @ axes
        cells = np.clip(level_m[:, ::2] / cell_m + half, 0, 2 * half).astype(int)
        return tuple(cells.T), -level_m[:, 1]

    reachable_m = np.full((2 * half + 1,) * 2, 1e6, np.float32)
    np.minimum.at(reachable_m, *located(returns_m))
    rise_m = np.float32(floor.max_slope * cell_m)
    for _ in range(_SLOPE_CELLS):
        reachable_m = np.minimum(reachable_m, cv2.erode(reachable_m, np.ones((3, 3))) + rise_m)
    cells, height_m = located(points_m)
    return height_m > reachable_m[cells] + rise_m + floor.scale.lowest_m


def _marked_on_free_floor(cloud: Cloud, returns_m: np.ndarray) -> np.ndarray:
    """Nx3: the cloud's voxels on the floor that have only floor around them, unlike a drop's edge."""
    plane, up, scale, _ = cloud.floor
    assert plane is not None

    def on_floor(points_m: np.ndarray) -> np.ndarray:
        return np.abs(points_m @ plane[:3] + plane[3]) < _FLAT_M

    points_m, is_floor = cloud.points_m, on_floor(returns_m)
    marked_m = voxels_of(points_m[on_floor(points_m) & (points_m[:, 2] < scale.range_m)], scale)
    marked_m = marked_m[distances_m(marked_m, returns_m[~is_floor]) > scale.phantom_m]
    right, _, ahead = level_axes(up).T
    around_m = marked_m[:, None] + 2 * scale.phantom_m * np.array([right, -right, ahead, -ahead])
    apart_m = distances_m(around_m.reshape(-1, 3), returns_m[is_floor]).reshape(-1, 4)
    return marked_m[(apart_m < scale.phantom_m).all(1)]
