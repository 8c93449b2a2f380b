"""The velocities of moving things: sideways from two images, and along the ray from two scans."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..geometry.projection import Pinhole
from . import _native
from .neighbours import Neighbours
from .returns import Returns
from .tuning import (
    FASTEST_M_S,
    GROUP_GAP_M,
    GROUP_GAP_SHARE,
    MOST_GROUPS,
    RANGE_NOISE_M,
    SAME_SURFACE,
    SLOWEST_M_S,
    VISIBLE_LEVELS,
    WIDEST_GAP_PX,
)

_FEWEST_RETURNS = 4
_SAMPLE = 96


class Snapshot(NamedTuple):
    """A recent image, with its time and its pose relative to the present one."""

    rgb: np.ndarray
    age_s: float
    then_from_now: np.ndarray

    def sees(
        self, returns: Returns, camera: Pinhole, velocity: np.ndarray | None = None
    ) -> Returns:
        """A copy of the returns in this image, each carried from its own time at a 3x1 velocity."""
        seen = Returns(returns.table.copy())
        if velocity is not None:
            seen.points_m += velocity * (seen.age_s - np.float32(self.age_s))
        seen.move(self.then_from_now, camera)
        return seen


class Evidence(NamedTuple):
    """What a scan's moving things are measured against."""

    camera: Pinhole
    own: Snapshot  # The image nearest the scan's time.
    other: Snapshot
    gain: np.ndarray  # 3x1: how much brighter `other` is.
    earlier: Neighbours | None  # The scan before, in the present view as if nothing had moved.
    earlier_age_s: float

    def in_other(self, returns: Returns, velocity: np.ndarray | None = None) -> Returns:
        """The returns at their places in `other`, with the colours that they have in `own`."""
        first, second = (
            each.sees(returns, self.camera, velocity) for each in (self.own, self.other)
        )
        first.take_colours(self.own.rgb)
        second.colours[:] = first.colours * self.gain
        return second


def velocities(returns: Returns, above_ground: np.ndarray, evidence: Evidence) -> np.ndarray:
    """3xN float32 in metres per second, and 0 for what stands still or cannot be followed."""
    groups = Neighbours(returns, evidence.camera, above_ground).groups(GROUP_GAP_M, GROUP_GAP_SHARE)
    # Only groups that have changed, in colour or in range, are worth a search.
    seen = evidence.in_other(returns)
    misfit = seen.compared(evidence.other.rgb)[0]
    recoloured = (misfit > 1) & (misfit < np.inf)
    shifted = np.zeros_like(recoloured)
    if evidence.earlier is not None:
        before = evidence.earlier.between(returns)
        margin_m = RANGE_NOISE_M + 0.005 * returns.depth_m
        shifted = (before.nearer_m > returns.depth_m + margin_m) | (
            (before.farther_m > 0) & (before.farther_m < returns.depth_m - margin_m)
        )
    sizes, new_colours, new_ranges = (
        np.bincount(groups[each], minlength=returns.size)
        for each in (above_ground, above_ground & recoloured, above_ground & shifted)
    )
    changes = np.maximum(
        new_colours * (new_colours > 0.04 * sizes), new_ranges * (new_ranges > 0.3 * sizes)
    )
    suspects = np.flatnonzero(changes >= _FEWEST_RETURNS)
    result = np.zeros((3, returns.size), np.float32)
    for number in suspects[np.argsort(-changes[suspects], kind="stable")[:MOST_GROUPS]]:
        members = np.flatnonzero(groups == number)
        velocity = _velocity_of(returns.at(members).sample(_SAMPLE), evidence)
        if velocity is not None:
            result[:, members] = velocity
    return result


def _velocity_of(group: Returns, evidence: Evidence) -> np.ndarray | None:
    """3x1, or None if standing still explains the group as well."""
    camera, seconds = evidence.camera, evidence.own.age_s - evidence.other.age_s
    centre_m = group.points_m.mean(axis=1, keepdims=True)
    per_px = np.array([[1 / camera.fx], [1 / camera.fy], [0]]) * float(centre_m[2, 0]) / seconds
    reach_px = min(FASTEST_M_S / 2 / abs(per_px[0, 0]) + 2, WIDEST_GAP_PX)
    velocity, cost, still_cost = np.zeros((3, 1), np.float32), 0.0, None
    # The two measurements help each other, so each is made twice: coarsely, and then finely.
    for step_px, steps in (2, int(reach_px / 2)), (1, 4):
        costs = np.empty((2 * (steps // 5 + 1) + 1, 2 * steps + 1), np.float32)
        moved = evidence.in_other(group, velocity)
        _native.try_shifts(moved.table, evidence.other.rgb, step_px, VISIBLE_LEVELS, costs)
        middle = len(costs) // 2, steps
        still_cost = float(costs[middle]) if still_cost is None else still_cost
        down, across = (step_px * (np.arange(n) - n // 2) for n in costs.shape)
        # On a plain surface many shifts fit alike, and the smallest is the likeliest.
        best = (costs + 0.02 * np.abs(across) + 0.1 * np.abs(down)[:, None]).argmin()
        row, column = divmod(int(best), costs.shape[1])
        cost = float(costs[row, column])
        velocity += per_px * [[across[column]], [down[row]], [0]]
        velocity += centre_m / centre_m[2] * _range_rate(group, velocity, evidence)
    assert still_cost is not None
    slowest_m_s = SLOWEST_M_S + 0.03 * float(centre_m[2, 0])
    approaches = abs(velocity[2, 0]) > slowest_m_s and cost < still_cost + 1
    crosses = np.abs(velocity[:2]).max() > slowest_m_s / 2 and cost < 0.7 * still_cost - 0.5
    return velocity if approaches or crosses else None


def _range_rate(group: Returns, velocity: np.ndarray, evidence: Evidence) -> float:
    """How much faster than `velocity` the group's depth grows, to judge by the scan before."""
    if evidence.earlier is None:
        return 0.0
    seconds = evidence.earlier_age_s - float(group.age_s.mean())
    if seconds < 0.01:
        return 0.0
    then = Returns(group.table.copy())
    then.points_m -= velocity * np.float32(seconds)
    then.move(np.eye(4), evidence.camera)
    before = evidence.earlier.between(then)
    smooth = (before.nearer_m > 0) & (before.farther_m < SAME_SURFACE * before.nearer_m)
    gone_m = then.depth_m - np.where(smooth, before.plane_m, before.nearer_m)
    gone_m = np.sort(gone_m[(before.nearer_m > 0) & (np.abs(gone_m) < FASTEST_M_S * seconds)])
    if len(gone_m) < _FEWEST_RETURNS:
        return 0.0
    median_m = float(gone_m[len(gone_m) // 2])
    alike = np.abs(gone_m - median_m) < 2 * RANGE_NOISE_M + 0.2 * abs(median_m)
    return median_m / seconds if np.count_nonzero(alike) > 0.4 * group.size else 0.0
