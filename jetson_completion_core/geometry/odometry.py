"""The rig's trajectory with the jumps taken out that relocalisation or a reset puts into it."""

from __future__ import annotations

import numpy as np

from .motion import Trajectory, scaled, size_of
from .transforms import inverse

# A pose has jumped if it is further than this from where the last velocity predicts it.
_JUMP_M, _JUMP_RAD = 0.3, np.radians(8)
_ACCELERATION_M_S2, _ACCELERATION_RAD_S2 = 30.0, 30.0
_TOP_SPEED_M_S, _TOP_SPEED_RAD_S = 70.0, 6.0
_LONGEST_STEP_S = 0.6
_QUIET_NS = 10**9


class Odometry(Trajectory):
    """One jump is bridged at the last velocity. A second, soon after, starts the poses afresh."""

    def __init__(self) -> None:
        super().__init__()
        self.jump = ""  # Describes the jump that the newest pose made, if it made one.
        self._correction = np.eye(4)
        self._last: tuple[int, np.ndarray] | None = None
        self._steps: list[tuple[np.ndarray, float]] = []  # The last sound one, and any later jump.
        self._jumped_ns: int | None = None

    def add(self, time_ns: int, fixed_from_frame: np.ndarray) -> None:
        """Take in a pose."""
        self.jump, last = "", self._last
        step_s = (time_ns - last[0]) / 1e9 if last else np.inf
        if last is None or abs(step_s) > _LONGEST_STEP_S:
            self._steps = []
        elif step_s <= 0:
            super().add(time_ns, self._correction @ fixed_from_frame)
            if self.latest_ns != time_ns or step_s == 0:
                return
        else:
            self._follow(time_ns, inverse(last[1]) @ fixed_from_frame, step_s, last[1])
        self._last = time_ns, fixed_from_frame
        super().add(time_ns, self._correction @ fixed_from_frame)

    def as_published(self, time_ns: int) -> np.ndarray | None:
        """The pose with its jumps left in, as other messages in the fixed frame have them."""
        pose = self.at(time_ns)
        return None if pose is None else inverse(self._correction) @ pose

    def _follow(self, time_ns: int, step: np.ndarray, step_s: float, before: np.ndarray) -> None:
        if self._is_plausible(step, step_s):
            self._steps = [(step, step_s)]
            return
        metres, radians = size_of(step)
        self.jump = f"{metres:.1f} m and {np.degrees(radians):.0f} degrees in {step_s:.2f} s"
        quiet = self._jumped_ns is None or abs(time_ns - self._jumped_ns) > _QUIET_NS
        if self._steps and quiet:
            predicted = before @ scaled(self._steps[0][0], step_s / self._steps[0][1])
            self._correction = self._correction @ predicted @ inverse(before @ step)
        else:
            self.clear()
        self._steps, self._jumped_ns = [*self._steps[:1], (step, step_s)], time_ns

    def _is_plausible(self, step: np.ndarray, step_s: float) -> bool:
        metres, radians = size_of(step)
        allowed_m = _JUMP_M + _ACCELERATION_M_S2 * step_s**2 / 2
        allowed_rad = _JUMP_RAD + _ACCELERATION_RAD_S2 * step_s**2 / 2
        if metres < allowed_m and radians < allowed_rad:
            return True
        if not self._steps:
            reach_m, reach_rad = _TOP_SPEED_M_S * step_s, _TOP_SPEED_RAD_S * step_s
            return metres < _JUMP_M + reach_m and radians < _JUMP_RAD + reach_rad
        for earlier, earlier_s in self._steps:
            predicted = scaled(earlier, min(step_s / earlier_s, 100))
            (off_m, off_rad), (own_m, own_rad) = (
                size_of(inverse(predicted) @ step),
                size_of(predicted),
            )
            # Stamps jitter, so a step may be half as long again as the velocity says.
            if off_m < allowed_m + own_m / 2 and off_rad < allowed_rad + own_rad / 2:
                return True
        return False
