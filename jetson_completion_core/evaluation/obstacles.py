"""Depth as an obstacle map sees it: phantom obstacles, obstacles found, and obstacles lost.

A `Scale` says which points are obstacles, and in which voxels they are counted.
The ground is the plane that fits most of the low reference points. A published voxel with no
reference point nearby is a phantom if a real ray passed through it, and else unverified.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from .metrics import Averages

VOXEL_M, RANGE_M = 0.2, 25.0
_HEIGHTS_M = 0.3, 2.5
_GROUND_ERROR = 0.012  # A fitted ground may be this much too high or low for each metre ahead.
_SEARCH_M = 2.0  # No distance beyond this decides anything.
_LOST_RATIO = 1.2
_ON_GROUND_M = 0.08
_MAX_SLOPE = 0.6  # Of the ground in the camera's frame.
_PLANE_TRIES = 200
_EXACT_KD_TREE = {"algorithm": 4, "leaf_max_size": 64}


class Scale(NamedTuple):
    """What counts as an obstacle. The defaults suit a car."""

    lowest_m: float = _HEIGHTS_M[0]  # Above the ground.
    highest_m: float = _HEIGHTS_M[1]
    range_m: float = RANGE_M
    voxel_m: float = VOXEL_M

    @property
    def phantom_m(self) -> float:
        """A phantom is at least this far from the nearest reference point."""
        return 2.5 * self.voxel_m

    @property
    def ray_m(self) -> float:
        """A ray that comes this close to a voxel's point passes through the voxel."""
        return 0.75 * self.voxel_m


ROAD = Scale()


def back_projected(depth_m: np.ndarray, camera: Pinhole) -> np.ndarray:
    """Nx3: the optical-frame points of the pixels that have a depth."""
    known = depth_m > 0
    return camera.rays()[known] * depth_m[known, None]


def ground_plane(points_m: np.ndarray, within_m: float = _ON_GROUND_M) -> np.ndarray | None:
    """(a, b, c, d) with height = a x + b y + c z + d, or None if the points show no ground."""
    rng = np.random.default_rng(0)
    near_m = points_m[points_m[:, 2] < RANGE_M]
    if len(near_m) < 50:
        return None
    sample_m = np.pad(
        near_m[rng.integers(len(near_m), size=1500)], ((0, 0), (0, 1)), constant_values=1
    )
    first, second, third = sample_m[rng.integers(len(sample_m), size=(3, _PLANE_TRIES)), :3]
    up = np.cross(second - first, third - first)
    up *= -np.sign(up[:, 1:2]) / np.maximum(np.linalg.norm(up, axis=1, keepdims=True), 1e-9)
    planes = np.column_stack([up, -(up * first).sum(1)])
    planes = planes[(-up[:, 1] > np.cos(_MAX_SLOPE)) & (planes[:, 3] > 0)]
    heights_m = planes @ sample_m.T
    # Little lies under the ground, but much lies under a table top or a row of car roofs.
    votes = (np.abs(heights_m) < within_m).sum(1) - 2 * (heights_m < -_HEIGHTS_M[0]).sum(1)
    if votes.max(initial=0) < 0.05 * len(sample_m):
        return None
    return planes[votes.argmax()]


def flat_ground_plane(points_m: np.ndarray) -> np.ndarray | None:
    """Fitted tightly where the ground is flat: a loose plane tilts to take in a beam on a far wall."""
    flat = ground_plane(points_m, _ON_GROUND_M / 4)
    return ground_plane(points_m) if flat is None else flat


def is_obstacle(points_m: np.ndarray, ground: np.ndarray, scale: Scale = ROAD) -> np.ndarray:
    """N bool."""
    height_m, ahead_m = points_m @ ground[:3] + ground[3], points_m[:, 2]
    lowest_m = np.maximum(scale.lowest_m, _GROUND_ERROR * ahead_m)
    return (height_m > lowest_m) & (height_m < scale.highest_m) & (ahead_m < scale.range_m)


def voxels_of(points_m: np.ndarray, scale: Scale) -> np.ndarray:
    """One of the Nx3 points for each voxel that has any."""
    keys = np.floor(points_m / scale.voxel_m).astype(np.int64) @ (1 << 40, 1 << 20, 1)
    return points_m[np.unique(keys, return_index=True)[1]]


class Obstacles(NamedTuple):
    """One frame's obstacle voxels, as a point of each, Nx3."""

    confirmed_m: np.ndarray  # Published, with a reference point nearby.
    phantoms_m: np.ndarray  # Published, with none, and a ray passed through.
    unverified_m: np.ndarray  # Published, and nothing was measured there.
    missed_m: np.ndarray  # In the reference, with no published point nearby.


class Rays(NamedTuple):
    """One scan in the camera's frame: where it was taken from, and its Nx3 returns."""

    origin_m: np.ndarray
    ends_m: np.ndarray


class Reference:
    """What is really there in one frame: exact depth, or more returns than the input.

    Without `rays`, each point is taken to have been measured from the camera. Nx3 `surroundings_m`
    are so dense, as accumulated sweeps can be, that all which is far from them is a phantom.
    """

    def __init__(
        self,
        truth_m: np.ndarray,
        sparse_m: np.ndarray,
        camera: Pinhole,
        surroundings_m: np.ndarray | None = None,
        ground: np.ndarray | None = None,
        rays: Sequence[Rays] = (),
        scale: Scale = ROAD,
    ) -> None:
        self._truth_m, self._sparse_m, self._camera = truth_m, sparse_m, camera
        self._scale = scale
        self._returns_m = back_projected(sparse_m, camera)
        self._points_m = back_projected(np.where(truth_m > 0, truth_m, sparse_m), camera)
        self._rays: Sequence[Rays] = ()
        if surroundings_m is None:  # A return that the camera cannot see is real all the same.
            self._rays = rays or [Rays(np.zeros(3), np.vstack([self._points_m, self._returns_m]))]
            surroundings_m = np.vstack([each.ends_m for each in self._rays])
        self._surroundings_m = surroundings_m
        self.ground = ground_plane(self._points_m) if ground is None else ground

    def score_points(
        self, points_m: np.ndarray, depth_m: np.ndarray | None = None
    ) -> tuple[dict[str, float], Obstacles]:
        """The phantoms of Nx3 points, and the share of obstacles found. There must be a `ground`.

        Their map, `depth_m`, tells a ray that passed through a surface from one that grazed it.
        """
        assert self.ground is not None
        marked_m, real_m = (
            voxels_of(each[is_obstacle(each, self.ground, self._scale)], self._scale)
            for each in (points_m, self._points_m)
        )
        alone = distances_m(marked_m, self._surroundings_m) > self._scale.phantom_m
        phantom = alone & (not self._rays)
        for rays in self._rays:
            doubtful = alone & ~phantom
            phantom[doubtful] = self._pierced(marked_m[doubtful], rays, depth_m)
        missed, unverified = distances_m(real_m, points_m) > self._scale.voxel_m, alone & ~phantom
        figures = {"phantoms": float(phantom.sum()), "unverified": float(unverified.sum())}
        voxels = marked_m[~alone], marked_m[phantom], marked_m[unverified], real_m[missed]
        return {**figures, **_shares(found=~missed)}, Obstacles(*voxels)

    def _pierced(self, points_m: np.ndarray, rays: Rays, depth_m: np.ndarray | None) -> np.ndarray:
        """N bool: the ray that came nearest went through the point's voxel, and well beyond."""
        if not (len(points_m) and len(rays.ends_m)):
            return np.zeros(len(points_m), bool)
        (directions, range_m), (towards, distance_m) = (
            _polar(each - rays.origin_m) for each in (rays.ends_m, points_m)
        )
        nearest, apart_rad = _nearest(towards, directions)
        pierced = (apart_rad * distance_m < self._scale.ray_m) & (
            range_m[nearest] > distance_m + self._scale.phantom_m
        )
        if depth_m is not None:
            beyond_m = (
                rays.origin_m + directions[nearest] * (distance_m + self._scale.phantom_m)[:, None]
            )
            indices, pixels, ray_m = self._camera.locate(beyond_m)
            pierced[indices[depth_m.ravel()[pixels] > ray_m]] = False  # It stayed in front.
        return pierced

    def score(
        self, depth_m: np.ndarray, cloud_m: np.ndarray | None = None
    ) -> tuple[dict[str, float], Obstacles]:
        """The same for a map in which NaN or 0 is unknown, with the shares lost and known.

        If a cloud was made from the map, its Nx3 points are scored in place of the map's pixels.
        """
        assert self.ground is not None
        points_m = back_projected(depth_m, self._camera) if cloud_m is None else cloud_m
        figures, voxels = self.score_points(points_m, depth_m)
        ratio = depth_m[self._sparse_m > 0] / self._returns_m[:, 2]
        kept = ((ratio > 0) & (ratio < _LOST_RATIO))[
            is_obstacle(self._returns_m, self.ground, self._scale)
        ]
        return {**figures, **_shares(lost=~kept, known=depth_m[self._truth_m > 0] > 0)}, voxels


def _shares(**flags: np.ndarray) -> dict[str, float]:
    return {name: float(values.mean()) for name, values in flags.items() if len(values)}


def distances_m(points_m: np.ndarray, others_m: np.ndarray) -> np.ndarray:
    """From each of Nx3 points to the nearest of Mx3 others. Only short distances are exact."""
    others_m = others_m[others_m[:, 2] < points_m[:, 2].max(initial=0) + _SEARCH_M].astype(
        np.float32
    )
    if not (len(points_m) and len(others_m)):
        return np.full(len(points_m), np.inf)
    return _nearest(points_m, others_m)[1]


def _nearest(points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the index of the nearest of the others, and its distance."""
    others = np.ascontiguousarray(others, np.float32)
    # OpenCV's tree, so that scoring needs nothing that a robot lacks.
    tree = cv2.flann_Index(others, _EXACT_KD_TREE)  # type: ignore[attr-defined]
    indices, squares = tree.knnSearch(points.astype(np.float32), 1, params={})
    return indices[:, 0], np.sqrt(squares[:, 0])


def _polar(vectors_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    length_m = np.linalg.norm(vectors_m, axis=1)
    return vectors_m / np.maximum(length_m, 1e-6)[:, None], length_m


class ObstacleScores:
    """Means over many frames, of the published depth and of the input alone."""

    def __init__(self) -> None:
        self._means = {"published": Averages(), "lidar": Averages()}

    def add(
        self,
        depth_m: np.ndarray,
        sparse_m: np.ndarray,
        truth_m: np.ndarray,
        camera: Pinhole,
    ) -> dict[str, Obstacles]:
        """Score one frame, and return its voxels. One that shows no ground is left out."""
        reference, voxels = Reference(truth_m, sparse_m, camera), {}
        if reference.ground is None:
            return {}
        for name, values in {"lidar": sparse_m, "published": depth_m}.items():
            figures, voxels[name] = reference.score(values)
            self._means[name].add(figures)
        return voxels

    def summary(self) -> dict[str, Any]:
        """Ready for JSON. Phantoms and unverified are voxels a frame; the rest are shares."""
        means = {name: averages.means() for name, averages in self._means.items()}
        return {"frames": self._means["lidar"].count, **means}
