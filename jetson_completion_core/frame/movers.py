"""The velocities of moving things: sideways from two images, and along the ray from two scans."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..geometry.projection import Pinhole
from ..geometry.transforms import apply, inverse
from . import _native
from .neighbours import Between, Neighbours
from .returns import Returns
from .tuning import (
    BETTER_COLOURS,
    BETTER_OVERLAP,
    FASTEST_M_S,
    FEWEST_BY_COLOUR,
    GROUP_GAP_M,
    GROUP_GAP_SHARE,
    MATCHING_LEVELS,
    MOST_GROUPS,
    RANGE_NOISE_M,
    RECOLOURED_SHARE,
    SAME_SURFACE,
    SHIFTED_SHARE,
    SLOWEST_M_S,
    VISIBLE_LEVELS,
    WALKING_M_S,
    WIDEST_GAP_PX,
    WORSE_COLOURS,
)

_FEWEST_RETURNS = 8
_SAMPLE = 96
_MOST_LEVELS = 3 * VISIBLE_LEVELS  # An outline counts for more than a shadow that falls across it.


class Snapshot(NamedTuple):
    """A recent image, with its time and its pose relative to the present one."""

    rgb: np.ndarray
    age_s: float
    then_from_now: np.ndarray

    def sees(
        self, returns: Returns, camera: Pinhole, velocity: np.ndarray | None = None
    ) -> Returns:
        """A copy of the returns in this image, each carried from its own time at a 3x1 velocity."""
        seen = returns.copy()
        if velocity is not None:
            seen.points_m += velocity * (seen.age_s - np.float32(self.age_s))
        seen.move(self.then_from_now, camera)
        return seen


class Sighting(NamedTuple):
    """A scan's index in the view of its own time, with that view's pose relative to the present."""

    scan: Neighbours
    age_s: float
    then_from_now: np.ndarray

    def depths_m(self, returns: Returns, velocity: np.ndarray | None) -> tuple[np.ndarray, Between]:
        """The returns' depths at that time, and what the scan showed there."""
        then = Snapshot(np.empty(0), *self[1:]).sees(returns, self.scan.camera, velocity)
        return then.depth_m, self.scan.between(then)


class Evidence(NamedTuple):
    """What a scan's moving things are measured against."""

    camera: Pinhole
    own: Snapshot  # The image nearest the scan's time.
    other: Snapshot
    gain: np.ndarray  # 3x1: how much brighter `other` is.
    earlier: Sighting | None  # The scan before.

    @property
    def rig_velocity(self) -> np.ndarray:
        """3x1, between the two images."""
        own_m, other_m = (inverse(each.then_from_now)[:3, 3:] for each in (self.own, self.other))
        return ((other_m - own_m) / (self.own.age_s - self.other.age_s)).astype(np.float32)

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
    seen = evidence.own.sees(returns, evidence.camera)
    index = Neighbours(seen, evidence.camera, above_ground)
    groups = index.groups(GROUP_GAP_M, GROUP_GAP_SHARE)
    # The rings that beams draw on a ceiling or a table travel with the rig, so only upright
    # surfaces can show a motion.
    apart_m = np.abs(index.next_beams_m(seen) - seen.depth_m).min(axis=0)
    upright = above_ground & (apart_m < GROUP_GAP_M / 2 + GROUP_GAP_SHARE / 2 * returns.depth_m)
    # Only groups that have changed, in colour or in range, are worth a search.
    misfit = evidence.in_other(returns).compared(evidence.other.rgb)[0]
    if np.abs(evidence.rig_velocity).max() < WALKING_M_S:  # Leaving the view is then no sign.
        misfit[misfit == np.inf] = 0
    recoloured, shifted = misfit > 1, np.zeros_like(upright)
    if evidence.earlier is not None:
        depth_m, before = evidence.earlier.depths_m(returns, None)
        margin_m = RANGE_NOISE_M + 0.005 * depth_m
        shifted = before.nearer_m > depth_m + margin_m
        shifted |= (before.farther_m > 0) & (before.farther_m < depth_m - margin_m)
    sizes, new_colours, new_ranges = (
        np.bincount(groups[each], minlength=returns.size)
        for each in (upright, upright & recoloured, upright & shifted)
    )
    changes = np.maximum(
        new_colours * (new_colours > RECOLOURED_SHARE * sizes),
        new_ranges * (new_ranges > SHIFTED_SHARE * sizes),
    )
    suspects = np.flatnonzero(2 * changes >= _FEWEST_RETURNS)
    result = np.zeros((3, returns.size), np.float32)
    for number in suspects[np.argsort(-changes[suspects], kind="stable")[:MOST_GROUPS]]:
        members = np.flatnonzero(groups == number)
        if sizes[number] >= _FEWEST_RETURNS:
            velocity = _velocity_of(returns.at(members[upright[members]]).sample(_SAMPLE), evidence)
            result[:, members] = 0 if velocity is None else velocity
    return result


class _Fit(NamedTuple):
    velocity: np.ndarray  # 3x1
    levels: float  # The mean difference in colour between the two images.
    overlap: float  # The share of the group that meets the scan before.


def _velocity_of(group: Returns, evidence: Evidence) -> np.ndarray | None:
    """3x1, or None if standing still explains the group as well."""
    rest, cost = np.zeros((3, 1), np.float32), np.empty((1, 1), np.float32)
    _native.try_shifts(evidence.in_other(group).table, evidence.other.rgb, 1, _MOST_LEVELS, cost)
    still = _Fit(rest, float(cost[0, 0]), _against_earlier(group, rest, evidence)[1])
    fits, with_the_rig = [_searched(group, rest, evidence)], evidence.rig_velocity
    if np.abs(with_the_rig).max() > WALKING_M_S:  # In traffic, most of what moves keeps pace.
        fits.append(_searched(group, with_the_rig, evidence))
    if max(each.overlap for each in fits) < 0.5:  # The colours may have followed a swinging leg.
        guess = _from_centres(group, evidence)
        fits += [] if guess is None else [_searched(group, guess, evidence, far=False)]
    best = min(fits, key=lambda each: (each.levels + 1) / (still.levels + 1) - each.overlap)
    fast = np.abs(best.velocity).max() > SLOWEST_M_S + 0.02 * float(group.depth_m[0])
    # The search tries so many shifts that one of them fits the colours of a few returns by chance.
    chance = group.size < FEWEST_BY_COLOUR and evidence.earlier and best.overlap < BETTER_OVERLAP
    return best.velocity if fast and not chance and _outweighs(best, still) else None


def _outweighs(moving: _Fit, still: _Fit) -> bool:
    """Whether the colours or the ranges clearly show the motion, and the others allow it."""
    cost_share = (moving.levels + 1) / (still.levels + 0.5)
    # To the scans, a wall along the way looks like something that keeps pace with the rig. Without
    # this rule, parts of a fence are carried along, and traffic has twice the phantoms.
    wall_like = still.overlap > BETTER_OVERLAP or moving.levels > MATCHING_LEVELS
    if wall_like and moving.velocity[2, 0] > WALKING_M_S and cost_share > BETTER_COLOURS**2:
        return False
    # Both kinds of evidence are scaled so that 1 is clear.
    by_colour = (1 - cost_share) / (1 - BETTER_COLOURS)
    by_range = (moving.overlap - still.overlap) / BETTER_OVERLAP
    clear = (by_colour > 1 and by_range > -1) or (by_range > 1 and cost_share < WORSE_COLOURS)
    return clear or min(by_colour, by_range) > 2 / 3


def _from_centres(group: Returns, evidence: Evidence) -> np.ndarray | None:
    """The sideways velocity of a narrow group, from what the scan before had near it."""
    earlier = evidence.earlier
    if earlier is None or (seconds := earlier.age_s - float(group.age_s.mean())) < 0.01:
        return None
    then_m = apply(earlier.then_from_now, group.points_m.T).T
    low_m, high_m = then_m.min(axis=1, keepdims=True), then_m.max(axis=1, keepdims=True)
    reach_m = np.array([[2 * WALKING_M_S * seconds], [0], [GROUP_GAP_M]])
    others_m = earlier.scan.returns.points_m
    near = ((others_m > low_m - reach_m) & (others_m < high_m + reach_m)).all(axis=0)
    if high_m[0] - low_m[0] > 2 * reach_m[0] + 0.5 or np.count_nonzero(near) < _FEWEST_RETURNS:
        return None
    shift_m = np.median(then_m[0]) - np.median(others_m[0, near])
    return np.array([[shift_m / seconds], [0], [0]], np.float32)


def _searched(group: Returns, velocity: np.ndarray, evidence: Evidence, far: bool = True) -> _Fit:
    """From a first guess. The two measurements help each other, so each is made twice."""
    camera, seconds = evidence.camera, evidence.own.age_s - evidence.other.age_s
    centre_m = evidence.other.sees(group, camera, velocity).points_m.mean(axis=1, keepdims=True)
    centre_m[2] = max(centre_m[2, 0], RANGE_NOISE_M)
    per_px = np.array([[1 / camera.fx], [1 / camera.fy], [0]]) * float(centre_m[2, 0]) / seconds
    reach_px = min(FASTEST_M_S / 2 / abs(per_px[0, 0]) + 2, WIDEST_GAP_PX)
    velocity = velocity.copy()
    for step_px, steps in ((2, int(reach_px / 2)), (1, 4)) if far else ((1, 2),):
        costs = np.empty((2 * (steps // 8 + 1) + 1, 2 * steps + 1), np.float32)
        moved = evidence.in_other(group, velocity)
        _native.try_shifts(moved.table, evidence.other.rgb, step_px, _MOST_LEVELS, costs)
        down, across = (step_px * (np.arange(n) - n // 2) for n in costs.shape)
        # On a plain surface many shifts fit alike, and the smallest is the likeliest.
        best = (costs + 0.02 * np.abs(across) + 0.3 * np.abs(down)[:, None]).argmin()
        row, column = divmod(int(best), costs.shape[1])
        velocity += per_px * [[across[column]], [down[row]], [0]]
        rate_m_s, overlap = _against_earlier(group, velocity, evidence)
        velocity += centre_m / centre_m[2] * rate_m_s
    return _Fit(velocity, float(costs[row, column]), overlap)


def _against_earlier(
    group: Returns, velocity: np.ndarray, evidence: Evidence
) -> tuple[float, float]:
    """Carry a group back to the scan before, at this velocity.

    Returns how much faster its depth seems to grow, and the share of it that meets that scan.
    """
    earlier = evidence.earlier
    if earlier is None or (seconds := earlier.age_s - float(group.age_s.mean())) < 0.01:
        return 0.0, 0.0
    depth_m, before = earlier.depths_m(group, velocity)
    smooth = (before.nearer_m > 0) & (before.farther_m < SAME_SURFACE * before.nearer_m)
    gone_m = depth_m - np.where(smooth, before.plane_m, before.nearer_m)
    gone_m = np.sort(gone_m[(before.nearer_m > 0) & (np.abs(gone_m) < FASTEST_M_S * seconds)])
    if not len(gone_m):
        return 0.0, 0.0
    median_m, margin_m = float(gone_m[len(gone_m) // 2]), RANGE_NOISE_M + 0.005 * depth_m[0]
    alike = np.abs(gone_m - median_m) < 2 * margin_m + 0.2 * abs(median_m)
    rate_m_s = median_m / seconds if np.count_nonzero(alike) > 0.4 * group.size else 0.0
    return rate_m_s, np.count_nonzero(np.abs(gone_m) < margin_m) / group.size
