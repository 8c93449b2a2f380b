"""Noticing images that fall behind the scans.

A driver that stalls may carry on with the images that it has queued, and stamp them as new. A clock
that is stepped forward has the same effect. In both cases, the first image after the interruption
follows on from the last one before it, while the scans show that the rig has gone much farther.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.motion import scaled
from .reading import Reading
from .returns import Returns
from .tracking import agree, measured_motion, overrules
from .tracks import Fit, fit, follow
from .tuning import (
    JUMP_RATIO,
    LAG_HELD_S,
    LEAST_LAG_S,
    STEADY_S,
    TRACKS_THAT_FIT,
    USUAL_RANGE_M,
    WRONG_MOTION_MISFIT,
)


class Pace(NamedTuple):
    """A step of the view, and the time that the rig needs for it."""

    step: np.ndarray
    seconds: float

    def after(self, seconds: float) -> np.ndarray:
        """The step in this time, at the same velocity."""
        return scaled(self.step, seconds / self.seconds)

    def seconds_for(self, step: np.ndarray) -> float:
        """The time that another step along the same way takes."""
        own, other = _as_shifts_m(self.step), _as_shifts_m(step)
        return self.seconds * float(own @ other / (own @ own + 1e-12))


class Shown(NamedTuple):
    """What a frame has shown, for later images to be compared with."""

    reading: Reading
    grey: np.ndarray
    landmarks: Returns  # Returns that stand still, with the colours of that image.
    pace: Pace  # From the frame before.
    at_rest: bool

    def tracked(self, grey: np.ndarray, guess: np.ndarray) -> Fit:
        """The motion from this frame's image to a later one."""
        greys, camera = (self.grey, grey), self.reading.camera
        tracks = follow(self.landmarks, greys, camera, guess, levels=2)
        return measured_motion(tracks, self.landmarks, greys, camera, (None, guess, np.eye(4)))


class LagCheck:
    """Follows one camera's images."""

    def __init__(self) -> None:
        self.last: Shown | None = None  # The last frame whose image was no repeat.
        self._late_pace: Pace | None = None
        self._late_since_s = 0.0
        self._left_behind: Shown | None = None  # The scans have shown the rig to drive on from it.

    @property
    def late(self) -> bool:
        """Whether the present image shows an earlier moment than its stamp says."""
        return self._late_pace is not None

    def add(self, reading: Reading, grey: np.ndarray | None) -> None:
        """Take in the next frame. `grey` is None if its image repeats an earlier one."""
        if reading.time_s - self._late_since_s > LAG_HELD_S:
            self._late_pace = None
        last = self.last
        if grey is None or last is None or reading.time_s == last.reading.time_s:
            return
        elapsed_s = reading.time_s - last.reading.time_s
        if self._late_pace:
            self._late_pace = _kept_pace(last, grey, self._late_pace, elapsed_s)
        if elapsed_s > last.pace.seconds + LEAST_LAG_S:
            if pace := _fallen_behind(last, reading, grey):
                self._late_pace, self._late_since_s = pace, reading.time_s

    def rig_drives_on(self, reading: Reading) -> bool:
        """While the images repeat: whether the scans have shown that the rig kept its velocity."""
        last = self.last
        if last is None or last.at_rest:
            return False
        if last is self._left_behind:
            return True
        elapsed_s = reading.time_s - last.reading.time_s
        scans = reading.scans_since(last.reading, elapsed_s)
        # A rig that stopped with that image was still moving when its scan was taken.
        if scans is None or not 2 * abs(last.reading.scans[0].age_s) < elapsed_s < STEADY_S:
            return False
        steady, rest = last.pace.after(elapsed_s), reading.steps_since(last.reading)[1]
        if overrules(scans.misfit(steady, elapsed_s), scans.misfit(rest, elapsed_s)):
            self._left_behind = last
        return last is self._left_behind


def _fallen_behind(last: Shown, now: Reading, grey: np.ndarray) -> Pace | None:
    """The rig's pace during an interruption, if the images have advanced by much less."""
    elapsed_s, found = now.time_s - last.reading.time_s, last.tracked(grey, last.pace.step)
    way = _other_way(last, now, found) if found.share > TRACKS_THAT_FIT / 2 else None
    if way is None:
        return None
    pace = Pace(way, elapsed_s)

    def is_too_short(step: np.ndarray) -> bool:
        return abs(pace.seconds_for(step)) < elapsed_s - LEAST_LAG_S

    if not is_too_short(found.motion):
        return None
    # Distant things and repeating patterns fit the whole way as well as they fit a part of it.
    tracks = follow(last.landmarks, (last.grey, grey), now.camera, way, levels=2)
    rival = fit(tracks, now.camera, way, trusted=True)
    return pace if rival.share < found.share / 2 or is_too_short(rival.motion) else None


def _other_way(last: Shown, now: Reading, found: Fit) -> np.ndarray | None:
    """The rig's motion during an interruption, if there is reason to doubt the one in the images."""
    elapsed_s = now.time_s - last.reading.time_s
    scans, odometry = now.scans_since(last.reading, elapsed_s), now.steps_since(last.reading)[0]
    if scans is None:
        return None
    # The rig may have kept its velocity from before or after the interruption.
    ways = [last.pace.after(elapsed_s), Pace(found.motion, last.pace.seconds).after(elapsed_s)]
    ways += [] if odometry is None else [odometry]
    misfits = [scans.misfit(each, elapsed_s) for each in ways]
    images_misfit = scans.misfit(found.motion, elapsed_s)
    if overrules(min(misfits), images_misfit):
        return ways[int(np.argmin(misfits))]
    if last.at_rest or last.pace.seconds_for(found.motion) <= 0:
        return None
    # Along a corridor or a road the scans fit any distance, and only the odometry knows it.
    if odometry is not None and agree(found.motion, last.pace.step):
        return None if overrules(images_misfit, misfits[-1]) else odometry
    # A swaying rig has gone none of those ways, but its scans still rule out the images' motion.
    ruled_out = images_misfit > WRONG_MOTION_MISFIT and found.share > TRACKS_THAT_FIT
    return ways[0] if ruled_out else None


def _kept_pace(last: Shown, grey: np.ndarray, pace: Pace, elapsed_s: float) -> Pace | None:
    """The pace from one late image to the next, or None if the second has jumped ahead."""
    expected = pace.after(elapsed_s)
    found = last.tracked(grey, expected)
    step_m, expected_m = (np.linalg.norm(_as_shifts_m(each)) for each in (found.motion, expected))
    jumped = step_m > JUMP_RATIO * expected_m and not agree(found.motion, expected)
    return None if jumped or found.share <= TRACKS_THAT_FIT / 2 else Pace(found.motion, elapsed_s)


def _as_shifts_m(step: np.ndarray) -> np.ndarray:
    """Six numbers: the translation, and how far the turn about each axis moves a usual scene."""
    return np.append(step[:3, 3], USUAL_RANGE_M * cv2.Rodrigues(step[:3, :3])[0])
