"""The rig's trajectory with the jumps taken out that relocalisation or a reset puts into it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .motion import Trajectory, scaled, size_of
from .transforms import inverse

# A pose has jumped if it is further than this from where the last velocity predicts it.
_JUMP_M, _JUMP_RAD = 0.3, math.radians(8)
_ACCELERATION_M_S2, _ACCELERATION_RAD_S2 = 30.0, 30.0
_TOP_SPEED_M_S, _TOP_SPEED_RAD_S = 70.0, 6.0
_LONGEST_STEP_S = 0.6
_QUIET_NS = 10**9
# The norm of the difference of two poses' matrices is at least their distance and at least their
# angle, for angles this small. So a step whose norm is below this cannot be a jump.
_SMALL_STEP = min(_JUMP_M, _JUMP_RAD)


class _Step(NamedTuple):
    """From one pose to the next."""

    before: np.ndarray
    after: np.ndarray
    seconds: float

    @property
    def motion(self) -> np.ndarray:
        return inverse(self.before) @ self.after

    @property
    def is_small(self) -> bool:
        """Nearly every step is, and this is much cheaper than `motion`."""
        return math.dist(self.before.ravel().tolist(), self.after.ravel().tolist()) < _SMALL_STEP


class Odometry(Trajectory):
    """One jump is bridged at the last velocity. A second, soon after, starts the poses afresh."""

    def __init__(self) -> None:
        super().__init__()
        self.jump = ""  # Describes the jump that the newest pose made, if it made one.
        self._correction: np.ndarray | None = None  # Takes the jumps out, once there has been one.
        self._last: tuple[int, np.ndarray] | None = None
        self._steps: list[_Step] = []  # The last sound one, and any later jump.
        self._jumped_ns: int | None = None

    def add(self, time_ns: int, fixed_from_frame: np.ndarray) -> None:
        """Take in a pose."""
        self.jump, last = "", self._last
        step_s = (time_ns - last[0]) / 1e9 if last else np.inf
        if last is None or abs(step_s) > _LONGEST_STEP_S:
            self._steps = []
        elif step_s <= 0:
            super().add(time_ns, self._corrected(fixed_from_frame))
            if self.latest_ns != time_ns or step_s == 0:
                return
        else:
            self._follow(time_ns, _Step(last[1], fixed_from_frame, step_s))
        self._last = time_ns, fixed_from_frame
        super().add(time_ns, self._corrected(fixed_from_frame))

    def as_published(self, time_ns: int) -> np.ndarray | None:
        """The pose with its jumps left in, as other messages in the fixed frame have them."""
        pose = self.at(time_ns)
        if pose is None or self._correction is None:
            return pose
        return inverse(self._correction) @ pose

    def _corrected(self, pose: np.ndarray) -> np.ndarray:
        return pose if self._correction is None else self._correction @ pose

    def _follow(self, time_ns: int, step: _Step) -> None:
        if step.is_small or self._is_plausible(step.motion, step.seconds):
            self._steps = [step]
            return
        metres, radians = size_of(step.motion)
        self.jump = f"{metres:.1f} m and {np.degrees(radians):.0f} degrees in {step.seconds:.2f} s"
        quiet = self._jumped_ns is None or abs(time_ns - self._jumped_ns) > _QUIET_NS
        if self._steps and quiet:
            sound = self._steps[0]
            predicted = step.before @ scaled(sound.motion, step.seconds / sound.seconds)
            self._correction = self._corrected(predicted @ inverse(step.after))
        else:
            self.clear()
        self._steps, self._jumped_ns = [*self._steps[:1], step], time_ns

    def _is_plausible(self, step: np.ndarray, step_s: float) -> bool:
        metres, radians = size_of(step)
        allowed_m = _JUMP_M + _ACCELERATION_M_S2 * step_s**2 / 2
        allowed_rad = _JUMP_RAD + _ACCELERATION_RAD_S2 * step_s**2 / 2
        if metres < allowed_m and radians < allowed_rad:
            return True
        if not self._steps:
            reach_m, reach_rad = _TOP_SPEED_M_S * step_s, _TOP_SPEED_RAD_S * step_s
            return metres < _JUMP_M + reach_m and radians < _JUMP_RAD + reach_rad
        for earlier in self._steps:
            predicted = scaled(earlier.motion, min(step_s / earlier.seconds, 100))
            (off_m, off_rad), (own_m, own_rad) = (
                size_of(inverse(predicted) @ step),
                size_of(predicted),
            )
            # Stamps jitter, so a step may be half as long again as the velocity says.
            if off_m < allowed_m + own_m / 2 and off_rad < allowed_rad + own_rad / 2:
                return True
        return False
