"""The plane that the robot stands on, followed from frame to frame."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import cv2
import numpy as np

from ..geometry import transforms
from .held_scan import HeldScan
from .reading import Reading
from .returns import Returns
from .scans import Deskewing
from .tracking import Motion
from .tuning import (
    FEWEST_GROUND_RETURNS,
    GROUND_PATIENCE_S,
    HEIGHT_ERROR_PER_M,
    HEIGHT_ERROR_SHARE,
    MOST_MOUNT_TILT_DEG,
    RANGE_NOISE_M,
)

_SAMPLE = 800
_TRIES = 200
_SAME_LEVEL_M = 0.15
_SETTLED_S = 3.0
_LANE_M = 0.4


class Ground(NamedTuple):
    """A plane in the view's frame."""

    plane: np.ndarray  # (a, b, c, d): a point's height is a x + b y + c z + d.
    measured: bool  # Returns have lately lain on it. Otherwise it is only what TF says.

    @property
    def level_from_view(self) -> np.ndarray:
        """Into a frame with its origin on the ground under the camera, z up and x ahead."""
        (a, b, c), height_m = self.plane[:3].tolist(), float(self.plane[3])
        ahead = np.array([0, 0, 1.0] if abs(c) < 0.9 else [0, -1.0, 0])
        ahead -= self.plane[:3] * (ahead @ self.plane[:3])
        x, y, z = (ahead / math.hypot(*ahead.tolist())).tolist()
        left = b * z - c * y, c * x - a * z, a * y - b * x
        return np.array([[x, y, z, 0], [*left, 0], [a, b, c, height_m], [0, 0, 0, 1]])

    def tolerance_m(self, range_m: np.ndarray) -> np.ndarray:
        """How far above the plane the floor itself may be measured, at these distances."""
        return (
            np.float32(HEIGHT_ERROR_SHARE * self.plane[3])
            + np.float32(HEIGHT_ERROR_PER_M) * range_m
        )

    def under(self, returns: Returns) -> np.ndarray:
        """N bool: those that stand above it."""
        return self.heights_m(returns.points_m) > RANGE_NOISE_M + self.tolerance_m(returns.depth_m)

    def over(self, returns: Returns) -> np.ndarray:
        """N bool: those that lie below it."""
        return self.heights_m(returns.points_m) < -RANGE_NOISE_M - self.tolerance_m(returns.depth_m)

    def heights_m(self, points_m: np.ndarray) -> np.ndarray:
        """Those of 3xN points."""
        a, b, c, d = self.plane.tolist()
        return a * points_m[0] + b * points_m[1] + c * points_m[2] + d


class _Fit(NamedTuple):
    plane: np.ndarray
    support: int  # How many more returns lie on it than on planes just above and below. 0 is none.
    surrounds: bool  # Some lie in the robot's lane ahead of it, and some behind it.
    below: int  # Returns well under it.


class GroundFollower:
    """Follows one camera's frames."""

    def __init__(self) -> None:
        self.present: Ground | None = None
        self._on_the_rig: np.ndarray | None = None  # The plane when it was last measured.
        self._credit_s = 0.0  # Grows while the plane is borne out, and shrinks while it is not.
        self._elapsed_s = 0.1
        self._searched_s = math.inf  # Since the last search for a new plane.

    def carry(self, motion: Motion) -> None:
        """The ground stays where it is while the camera moves."""
        self._elapsed_s += motion.elapsed_s
        if self.present:
            plane = self.present.plane @ transforms.inverse(motion.now_from_before)
            self.present = self.present._replace(plane=plane)

    def measure(self, scans: Sequence[HeldScan], reading: Reading, deskewing: Deskewing) -> None:
        """Correct the plane by new scans, or find one."""
        elapsed_s, self._elapsed_s = self._elapsed_s, 0.0
        self._searched_s += elapsed_s
        points_m, base = _samples(scans, reading, deskewing), _base_plane(reading)
        carried = self.present.plane if self.present else None
        # A wheeled robot keeps its height and tilt, while a drone or a legged robot moves over a
        # ground that stays. The base frame may be at any height, so it cannot unseat a settled plane.
        if self._credit_s > _SETTLED_S and base is not None and carried is not None:
            base = base if abs(base[3] - carried[3]) < _SAME_LEVEL_M else None
        fits: list[_Fit] = []
        for guess in base, carried, self._on_the_rig:
            if guess is not None and not any(_alike(guess, each.plane) for each in fits):
                fits += [fit for fit in [_refitted(guess, points_m)] if fit.support]
        if not fits and self._credit_s <= 0 and self._searched_s > 0.45:
            self._searched_s = 0.0
            found = _searched(points_m, _upward_guesses(reading))
            known = carried if base is None else base
            # What lies higher than the known floor, and not all around the robot, is a table.
            if found and (
                known is None or found.surrounds or found.plane[3] > known[3] - RANGE_NOISE_M
            ):
                fits = [found]
        if fits:
            highest_m = min(each.plane[3] for each in fits) + _SAME_LEVEL_M
            best = max((f for f in fits if f.plane[3] < highest_m), key=lambda f: f.support)
            self.present, self._on_the_rig = Ground(best.plane, True), best.plane
            self._credit_s = min(max(self._credit_s, 1.0) + elapsed_s, GROUND_PATIENCE_S)
            return
        self._credit_s = max(self._credit_s - elapsed_s, 0.0)
        if self._on_the_rig is not None and carried is not None:  # The motion alone would drift.
            plane = carried + min(2 * elapsed_s, 1) * (self._on_the_rig - carried)
            self.present = Ground(plane / np.linalg.norm(plane[:3]), True)
        elif base is not None:
            self.present = Ground(base, False)


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.abs(first - second).max() < 0.01)


def _samples(scans: Sequence[HeldScan], reading: Reading, deskewing: Deskewing) -> np.ndarray:
    """3xN, from all around the rig and from its view. A table may fill the view, but not a scan."""
    parts = []
    for held in scans:
        sample = held.placed.scan.sample
        pose = held.placed.view_from_lidar(
            reading.view, deskewing, sum(held.placed.scan.span_s) / 2
        )
        parts += [transforms.apply(pose, sample.points_m[sample.returned]).T]
        parts += [held.returns.sample(_SAMPLE).points_m]
    return np.concatenate(parts, axis=1).astype(np.float32, copy=False)


def _base_plane(reading: Reading) -> np.ndarray | None:
    """That through TF's base frame, unless the camera is not above it."""
    if reading.camera_from_base is None:
        return None
    plane = transforms.inverse(reading.view.view_from_camera @ reading.camera_from_base)[2]
    return plane if plane[3] > RANGE_NOISE_M else None


def _upward_guesses(reading: Reading) -> list[np.ndarray]:
    """The most trusted is first. A sensor may hang upside down, but a base frame does not."""
    sensors = [reading.scans[0].camera_from_lidar[:3, 2], np.array([0.0, -1, 0])]
    if reading.camera_from_base is not None:
        up = reading.camera_from_base[:3, 2]
        sensors = [up] + [each for each in sensors if each @ up > 0]
    if reading.world_from_camera is not None:  # For a rig that is tilted as a whole.
        up = reading.world_from_camera[2, :3]
        if any(each @ up > 0 for each in sensors):  # Some odometries have z down.
            sensors = [up] + [each for each in sensors if each @ up > 0]
    return sensors


def _refitted(plane: np.ndarray, points_m: np.ndarray) -> _Fit:
    """The plane through the returns that lie close to a guess."""
    ground = Ground(plane, False)
    level = ground.level_from_view
    ahead_m, left_m, height_m = (
        a * points_m[0] + b * points_m[1] + (c * points_m[2] + d)
        for a, b, c, d in level[:3].tolist()
    )
    range_m = np.sqrt(ahead_m * ahead_m + left_m * left_m)
    slab_m = (RANGE_NOISE_M + ground.tolerance_m(range_m)) / 2
    near, change = range_m < 12 + 5 * plane[3], np.zeros(3)
    terms, off_m = np.stack([ahead_m, left_m, np.ones_like(left_m)]), height_m
    for width in 2, 1:
        on = np.flatnonzero(near & (np.abs(off_m) < width * slab_m))
        if len(on) < FEWEST_GROUND_RETURNS:
            return _Fit(plane, 0, False, 0)
        weighted = np.vstack([terms[:, on], height_m[on]]) / slab_m[on]
        normal = cv2.mulTransposed(weighted.astype(float), False)
        # What the returns leave open, such as the tilt about a line of them, stays as guessed.
        stiffness = np.diag([1 / 0.03**2, 1 / 0.03**2, 1 / (0.03 + 0.02 * plane[3]) ** 2])
        change = cv2.solve(normal[:3, :3] + stiffness, normal[:3, 3:])[1].ravel()
        a, b, c = change.tolist()
        off_m = height_m - (a * ahead_m + b * left_m + c)
    slabs = off_m / slab_m
    on = np.flatnonzero(near & (np.abs(slabs) < 1))
    beside = max(np.count_nonzero(near & (np.abs(slabs - side) < 1)) for side in (-2, 2))
    support = len(on) - beside  # A cut through walls has as many returns just above and below it.
    if support < max(FEWEST_GROUND_RETURNS, beside):
        return _Fit(plane, 0, False, 0)
    places = terms[:2, on] - terms[:2, on].mean(axis=1, keepdims=True)
    # One beam draws a line along a wall, and a line lies in many planes.
    narrowest_m2 = cv2.eigen(cv2.mulTransposed(places.astype(float), False))[1][1, 0] / len(on)
    plane = level[2] - change[0] * level[0] - change[1] * level[1] - change[2] * level[3]
    plane /= np.linalg.norm(plane[:3])
    lane_m = ahead_m[on][np.abs(left_m[on]) < _LANE_M + 0.1 * range_m[on]]
    surrounds = bool((lane_m > 0).any() and (lane_m < 0).any())
    sound = narrowest_m2 > RANGE_NOISE_M**2 and plane[3] > 0
    return _Fit(plane, support * sound, surrounds, np.count_nonzero(slabs < -3))


def _searched(points_m: np.ndarray, guesses: Sequence[np.ndarray]) -> _Fit | None:
    """By RANSAC. If two guesses at up are opposite, the nearer plane is taken for the floor."""
    found = None
    for up in guesses:
        if found is None or found.plane[:3] @ up < -0.5:
            fit = _plane_facing(points_m, up)
            if fit and (found is None or fit.plane[3] < found.plane[3]):
                found = fit
    return found


def _plane_facing(points_m: np.ndarray, up: np.ndarray) -> _Fit | None:
    level = Ground(np.append(up, 0), False).level_from_view[:3, :3]
    ahead_m, left_m, height_m = np.einsum("ij,jk->ik", level, points_m)
    # Planes are tried through the lowest returns of a polar grid, of which few are on walls.
    sectors = (np.arctan2(left_m, ahead_m) * 4 + 13).astype(int)
    cells = sectors + 32 * (3 * np.log2(np.hypot(ahead_m, left_m) + 1)).astype(int)
    rising = np.argsort(height_m)[: np.count_nonzero(height_m < 0)]
    lowest_m = points_m.T[rising[np.unique(cells[rising], return_index=True)[1]]].astype(float)
    if len(lowest_m) < 3:
        return None
    first, second, third = lowest_m[
        np.random.default_rng(0).integers(len(lowest_m), size=(3, _TRIES))
    ]
    normals = np.cross(second - first, third - first)
    normals[::2] = up  # Most rigs are level, and then one return is enough.
    normals *= np.sign(normals @ up)[:, None] / (np.linalg.norm(normals, axis=1)[:, None] + 1e-12)
    planes = np.column_stack([normals, -(normals * first).sum(1)])
    planes = planes[
        (normals @ up > math.cos(math.radians(MOST_MOUNT_TILT_DEG))) & (planes[:, 3] > 0)
    ]
    slabs = np.einsum("ij,jk->ik", planes[:, :3].astype(np.float32), points_m) + planes[:, 3:]
    slabs /= (RANGE_NOISE_M + HEIGHT_ERROR_SHARE * planes[:, 3:]) / 2
    votes = 2 * (np.abs(slabs) < 1).sum(1) - (np.abs(slabs) < 3).sum(1)
    fits: list[_Fit] = []
    tried: list[np.ndarray] = []
    for plane in planes[np.argsort(-votes)]:
        if len(tried) < 6 and all(np.abs(plane - each).max() > 0.06 for each in tried):
            tried.append(plane)
            fits += [fit for fit in [_refitted(plane, points_m)] if fit.support]
    # The robot stands on what surrounds it. Otherwise: little lies under a floor, but much under a table.
    around = [each for each in fits if each.surrounds and each.plane[:3] @ up > 0.99]
    if around:
        return min(around, key=lambda each: each.plane[3])
    return max(fits, key=lambda each: each.support - each.below, default=None)
