"""The plane that the robot stands on, followed from frame to frame."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import numpy as np

from ..geometry import transforms
from .edge_memory import EdgeMemory
from .held_scan import HeldScan
from .planes import Fit, Sample, refitted, searched
from .reading import Reading
from .returns import Returns
from .scans import Deskewing
from .tracking import Motion
from .tuning import (
    AIRBORNE_M,
    CLIMB_SHARE,
    GROUND_PATIENCE_M,
    HEIGHT_ERROR_PER_M,
    HEIGHT_ERROR_SHARE,
    RAMP_DEG,
    RANGE_NOISE_M,
    SETTLED_M,
)

_SAMPLE = 800
_SEARCH_PERIOD_S, _SHORT_PAUSE_S = 0.45, 0.3


class Ground(NamedTuple):
    """A plane in the view's frame."""

    plane: np.ndarray  # (a, b, c, d): a point's height is a x + b y + c z + d.
    measured: bool  # Returns have lain on it. Otherwise it is only what TF says.
    up: (
        np.ndarray
    )  # The normal of the ground that was lately driven on, as a guess at the vertical.
    start_from_view: np.ndarray  # Into the first frame's view, by the measured motion.
    edges: EdgeMemory  # Of the drops in this ground. Its frames share it.

    @classmethod
    def starting_with(cls, plane: np.ndarray, measured: bool) -> Ground:
        """A ground without a past."""
        return cls(plane, measured, plane[:3], np.eye(4), EdgeMemory())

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


class GroundFollower:
    """Follows one camera's frames.

    A robot on wheels or legs keeps its height, so the ground has a usual place on the rig. Each
    frame's plane is fitted anew from there, and so cannot creep onto a ramp or a stage. The last
    plane, carried by the motion, is the other guess. It serves a rig that pitches or takes off.
    """

    def __init__(self) -> None:
        self.present: Ground | None = None
        self._usual: np.ndarray | None = None
        self._carried = np.zeros(4)
        self._view_from_base: np.ndarray | None = None
        self._borne_out_m = 0.0  # How far the rig has driven with returns on the ground.
        self._unseen = False  # None of the last scan's did.
        self._unseen_m = 0.0  # How far it has driven since some did.
        self._step_m = 0.0  # How far it has driven since the last scan.
        self._climb_m = 0.0  # How far it has moved along its own vertical.
        self._searched_s = math.inf  # Since the last search for a new plane.

    def carry(self, motion: Motion) -> None:
        """The ground stays where it is while the camera moves."""
        self._searched_s += motion.elapsed_s
        ground, step_m = self.present, 0.0 if motion.at_rest else motion.step_m
        if ground is None or self._usual is None:
            return
        before_from_now = transforms.inverse(motion.now_from_before)
        up = ground.up + min(step_m / GROUND_PATIENCE_M, 1) * (ground.plane[:3] - ground.up)
        self.present = ground._replace(
            plane=ground.plane @ before_from_now,
            up=up @ before_from_now[:3, :3] / math.hypot(*up.tolist()),
            start_from_view=ground.start_from_view @ before_from_now,
        )
        self._carried, self._step_m = self._carried @ before_from_now, self._step_m + step_m
        climb_m = float(self._usual[:3] @ before_from_now[:3, 3])
        if abs(climb_m) > CLIMB_SHARE * step_m > 0:
            self._climb_m += climb_m

    def interrupt(self, pause_s: float) -> None:
        """After a jump in time the rig may be anywhere, but it still has the same height."""
        self._searched_s = math.inf
        if self.present and not 0 <= pause_s < _SHORT_PAUSE_S:
            self.present = Ground.starting_with(self.present.plane, self.present.measured)

    def measure(self, scans: Sequence[HeldScan], reading: Reading, deskewing: Deskewing) -> None:
        """Correct the plane by new scans, or find one."""
        sample, base = _sample(scans, reading, deskewing), self._base_plane(reading)
        if self.present and self._usual is not None:
            self.present = self.present._replace(plane=self._followed(self._usual, sample))
            if not self._unseen:
                return
        found = refitted(base, sample) if self._usual is None and base is not None else None
        if found is None and self._searched_s > _SEARCH_PERIOD_S:
            self._searched_s, found = 0.0, searched(sample, _upward_guesses(reading))
            if found and (not self._believable(found, base) or _is_ramp(found, base, reading)):
                found = None
        if found:
            self._usual = self._carried = found.plane
            self._borne_out_m = self._unseen_m = self._climb_m = 0.0
            self.present = Ground.starting_with(found.plane, measured=True)
        elif self._usual is None:
            self.present = None if base is None else Ground.starting_with(base, measured=False)

    def _followed(self, usual: np.ndarray, sample: Sample) -> np.ndarray:
        """The plane by the better of the two guesses."""
        step_m, self._step_m, carried = self._step_m, 0.0, self._carried
        airborne = usual[3] > AIRBORNE_M or abs(self._climb_m) > RANGE_NOISE_M
        best, other = refitted(usual, sample), None
        # At another height, it is a floor that the robot has left by a ramp or by stairs.
        level = _same_height(carried, usual)
        if (airborne or level) and (best is None or np.abs(carried - best.plane).max() > 0.01):
            other = refitted(carried, sample)
            margin = 1.2 if level or usual[3] > AIRBORNE_M else 4
            # At the foot of a ramp it is level still, but only behind the robot.
            if other and (airborne or other.ahead):
                best = other if best is None or other.support > margin * best.support else best
        self._unseen, self._unseen_m = not (best or other), 0.0 if best else self._unseen_m + step_m
        if best is None:
            self._carried = other.plane if other else carried if airborne else usual
            return self._carried if airborne else usual
        self._carried = best.plane
        if not step_m:  # A lift may be too slow to show as a motion.
            self._climb_m = float(best.plane[3] - usual[3])
        if _same_height(best.plane, usual):
            self._borne_out_m = min(self._borne_out_m + step_m, GROUND_PATIENCE_M)
            usual = usual + min(step_m / (self._borne_out_m + 1), 1) * (best.plane - usual)
            self._usual = usual / np.linalg.norm(usual[:3])
            self._climb_m *= max(1 - step_m, 0)
        return best.plane

    def _believable(self, found: Fit, base: np.ndarray | None) -> bool:
        """Whether the robot stands on a plane that a search has found, and not on the known one."""
        usual, known = self._usual, base if self._usual is None else self._carried
        if known is None:
            return True
        if found.plane[3] < known[3] - RANGE_NOISE_M:  # It is a table, unless it is all around.
            around = found.ahead and found.behind and found.plane[:3] @ known[:3] > 0.99
            return bool(around) and self._borne_out_m < SETTLED_M + self._unseen_m
        if usual is None or known[3] > min(AIRBORNE_M, 2 * usual[3]):
            return True
        # A lower floor lies beyond a drop, unless the robot has driven all through its blind zone.
        return bool(self._unseen_m > max(self._borne_out_m, SETTLED_M, 5 * known[3]))

    def _base_plane(self, reading: Reading) -> np.ndarray | None:
        """That through TF's base frame. The usual plane stays with the base if the camera turns."""
        before, self._view_from_base = self._view_from_base, None
        if reading.camera_from_base is None:
            return None
        self._view_from_base = reading.view.view_from_camera @ reading.camera_from_base
        base_from_view = transforms.inverse(self._view_from_base)
        if self._usual is not None and before is not None:
            self._usual = self._usual @ before @ base_from_view
        return base_from_view[2] if base_from_view[2, 3] > RANGE_NOISE_M else None


def _same_height(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(abs(first[3] - second[3]) < RANGE_NOISE_M + 2 * HEIGHT_ERROR_SHARE * second[3])


def _is_ramp(found: Fit, base: np.ndarray | None, reading: Reading) -> bool:
    """Whether a plane that is seen only ahead rises there, and so passes far under the robot."""
    if base is None or found.behind or _same_height(found.plane, base):
        return False
    ups = [base[:3]]
    if reading.world_from_camera is not None:  # A robot on legs pitches over a level floor.
        ups.append(reading.world_from_camera[2, :3])
    tilted = all(found.plane[:3] @ up < math.cos(math.radians(RAMP_DEG)) for up in ups)
    return tilted and bool(base[3] < found.plane[3] < AIRBORNE_M)


def _sample(scans: Sequence[HeldScan], reading: Reading, deskewing: Deskewing) -> Sample:
    """From all around the rig and from its view. A table may fill the view, but not a scan."""
    parts = []
    for held in scans:
        sample = held.placed.scan.sample
        pose = held.placed.view_from_lidar(
            reading.view, deskewing, sum(held.placed.scan.span_s) / 2
        )
        parts += [transforms.apply(pose, sample.points_m[sample.returned]).T]
        parts += [held.returns.sample(_SAMPLE).points_m]
    return Sample(np.concatenate(parts, axis=1).astype(np.float32, copy=False), pose[:3, 3])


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
