"""The rig's own motion: measured in the images, guessed by the odometry, and judged by the scans."""

from __future__ import annotations

import copy
import math
import statistics
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.motion import scaled, size_of
from ..geometry.projection import Pinhole
from ..geometry.transforms import inverse
from . import _native
from .returns import Returns
from .scan_fit import ScanPair
from .scans import Deskewing
from .tuning import (
    FEWEST_TRACKS,
    NEARLY_ALL_TRACKS,
    OVERRULING_MISFIT,
    SLIP_HALF_LIFE_S,
    SLIP_M,
    SLIP_RAD,
    SLIP_SHARE,
    TRACK_ERROR_PX,
    TRACKS,
    TRACKS_THAT_FIT,
)

_CANDIDATES_PER_TRACK = 10
_FROM_AFAR_PX = np.array([60, 25, 10, 4, 2, 1.2, 1], np.float32)
_FROM_NEARBY_PX = np.array([1, 0.7, 0.7], np.float32)


class Motion(NamedTuple):
    """One step of the view."""

    now_from_before: np.ndarray
    elapsed_s: float
    source: str  # "images", "odometry", or "rest" where nothing shows a motion.
    deskewing: Deskewing

    @property
    def step_m(self) -> float:
        """The distance that the camera has moved."""
        return size_of(self.now_from_before)[0]

    @property
    def at_rest(self) -> bool:
        """Whether the step is too small to change what the sensors see."""
        step_m, step_rad = size_of(self.now_from_before)
        return step_m < 0.005 and step_rad < 0.002

    @property
    def unmoved(self) -> bool:
        """Whether it is too small even to shift the image by a tenth of a pixel."""
        step_m, step_rad = size_of(self.now_from_before)
        return step_m < 0.002 and step_rad < 0.0005


class Tracks(NamedTuple):
    """Returns of the last image, and the pixels at which the present one shows them."""

    points_m: np.ndarray  # 3xN
    seen_px: np.ndarray  # Nx2
    flow_px: np.ndarray  # N: how far each has moved.


class MotionTracker:
    """Follows one camera. Give it the frames in their order."""

    def __init__(self) -> None:
        self.odometry_holds = True  # Until a measurement says otherwise.
        self.undisputed = False  # The images and the odometry agreed on the last step.
        self._last: Motion | None = None
        self._periods_s: deque[float] = deque(maxlen=5)
        self._verdict = ""  # The source that the last two scans chose.
        self._error, self._travel_m = np.zeros(6), 0.0
        self._misfits = self._steps = 0.0

    @property
    def odometry_keeps_failing(self) -> bool:
        """Whether it has been wrong in several frames, and for a good part of the last second."""
        return self._misfits > max(2.5, 0.3 * self._steps)

    def copy(self) -> MotionTracker:
        """One that can take a step without changing this one."""
        other = copy.copy(self)
        other._periods_s, other._error = self._periods_s.copy(), self._error.copy()
        return other

    def first_tracks(
        self, landmarks: Returns, greys: tuple[np.ndarray, np.ndarray], camera: Pinhole
    ) -> Tracks:
        """A short search, from where the returns would be if the last step were repeated."""
        guess = self._last.now_from_before if self._last else np.eye(4)
        return follow(landmarks, greys, camera, guess, levels=2)

    def step(
        self,
        landmarks: Returns,
        greys: tuple[np.ndarray, np.ndarray] | None,
        camera: Pinhole,
        elapsed_s: float,
        odometry: np.ndarray | None,
        rest: np.ndarray,
        scans: ScanPair | None,
        tracks: Tracks | None = None,
    ) -> Motion:
        """The view's motion from the last frame, whose returns `landmarks` are.

        `greys` are the two images, unless one is of no use. `odometry` is the step as the odometry
        has it, and `rest` is the step if the LiDAR stands still, which only a pan head makes.
        `tracks` are the `first_tracks`, if they are known already.
        """
        trusted = odometry if self.odometry_holds else None
        steady, last = rest, self._last
        if last and last.source != "rest":
            steady = scaled(last.now_from_before, min(elapsed_s / last.elapsed_s, 3))
        measured, share = None, 0.0
        if greys:
            tracks = tracks or self.first_tracks(landmarks, greys, camera)
            measured, share = _measured(tracks, landmarks, greys, camera, (trusted, steady, rest))

        if measured is not None and odometry is not None and _agree(measured, odometry):
            source, step, self.undisputed = "images", measured, True
        else:
            self.undisputed = False
            # The first of these stands, unless the scans fit another much better.
            rivals = {"images": measured, "odometry": odometry, "rest": rest}
            if trusted is not None and share < TRACKS_THAT_FIT:
                rivals = {"odometry": trusted, **rivals}
            elif measured is None or (last and last.at_rest and share < NEARLY_ALL_TRACKS):
                # A person who walks past a parked rig takes some of the tracks along, but not all.
                rivals = {"rest": rest, **rivals}
            steps = {name: each for name, each in rivals.items() if each is not None}
            source = self._judged(steps, scans, elapsed_s)
            step = steps[source]
        if odometry is not None:
            self._weigh(odometry, step, elapsed_s, informed=source != "rest" or trusted is not None)

        by_odometry = odometry is not None and self.odometry_holds and _agree(step, odometry)
        # Images that come in a burst and are stamped on arrival were not taken that close together.
        self._periods_s.append(elapsed_s)
        usual_s = statistics.median_high(self._periods_s)
        took_s = elapsed_s if elapsed_s > usual_s / 4 else usual_s
        reference = odometry if by_odometry and odometry is not None else rest
        remainder = None if step is reference else step @ inverse(reference)
        self._last = Motion(step, elapsed_s, source, Deskewing(by_odometry, remainder, took_s))
        return self._last

    def _judged(self, steps: dict[str, np.ndarray], scans: ScanPair | None, seconds: float) -> str:
        first = next(iter(steps))
        if scans is None:  # Between two scans, their last verdict holds.
            return self._verdict if self._verdict in steps else first
        if all(_agree(each, steps[first], 0.3) for each in steps.values()):
            self._verdict = ""
            return first
        misfits = {name: scans.misfit(each, seconds) for name, each in steps.items()}
        best = min(misfits, key=misfits.__getitem__)
        self._verdict = best if misfits[best] + 0.01 < OVERRULING_MISFIT * misfits[first] else ""
        return self._verdict or first

    def _weigh(
        self, odometry: np.ndarray, step: np.ndarray, seconds: float, informed: bool
    ) -> None:
        """Compare the odometry with the step that was chosen."""
        if informed:
            fading, error = math.pow(0.5, seconds / SLIP_HALF_LIFE_S), step @ inverse(odometry)
            self._travel_m = fading * self._travel_m + size_of(step)[0]
            self._error *= fading
            # A wild step is forgotten as soon as any other wrong one.
            self._error += np.append(error[:3, 3], cv2.Rodrigues(error[:3, :3])[0]).clip(-0.5, 0.5)
            shift_m, turn_rad = (math.hypot(*part) for part in self._error.reshape(2, 3).tolist())
            allowed_m = SLIP_M + SLIP_SHARE * self._travel_m
            self.odometry_holds = shift_m < allowed_m and turn_rad < SLIP_RAD
        fading = math.pow(0.5, seconds)
        self._misfits = fading * self._misfits + (not self.odometry_holds)
        self._steps = fading * self._steps + 1


def _measured(
    tracks: Tracks,
    landmarks: Returns,
    greys: tuple[np.ndarray, np.ndarray],
    camera: Pinhole,
    guesses: tuple[np.ndarray | None, np.ndarray, np.ndarray],
) -> tuple[np.ndarray | None, float]:
    """The motion that the images show, if any, and the share of the tracks that it explains.

    The guesses are the odometry if it is trusted, the last velocity, and rest. If the first tracks
    fit no motion, the search is repeated from those, more widely.
    """
    odometry, steady, rest = guesses
    first = steady if odometry is None else odometry
    best = fit(tracks, camera, first, first is not rest)
    searches = [(rest, 4)] + [(steady, 4)] * (not _agree(steady, rest))
    if odometry is not None and not _agree(odometry, steady, 0.1) and best[1] < NEARLY_ALL_TRACKS:
        found = fit(follow(landmarks, greys, camera, odometry, 2), camera, odometry, True)
        best = max(best, found, key=lambda each: each[1])
    for guess, levels in searches:
        if best[1] <= TRACKS_THAT_FIT:
            found = fit(follow(landmarks, greys, camera, guess, levels), camera, guess, False)
            best = max(best, found, key=lambda each: each[1])
    return best if best[1] > TRACKS_THAT_FIT / 2 else (None, 0.0)


def _agree(first: np.ndarray, second: np.ndarray, strictness: float = 0.5) -> bool:
    shift_m, turn_rad = size_of(first @ inverse(second))
    allowed_m = strictness * SLIP_M + SLIP_SHARE * size_of(first)[0]
    return shift_m < allowed_m and turn_rad < strictness * SLIP_RAD


def follow(
    landmarks: Returns,
    greys: tuple[np.ndarray, np.ndarray],
    camera: Pinhole,
    guess: np.ndarray,
    levels: int,
) -> Tracks:
    """Optical flow for some of the returns, from where a guess at the motion puts them."""
    before, now = greys
    chosen = _textured(landmarks.sample(TRACKS * _CANDIDATES_PER_TRACK), before)
    moved = chosen.copy()
    inside = moved.move(guess, camera)
    if np.count_nonzero(inside) < FEWEST_TRACKS:
        return Tracks(np.zeros((3, 0), np.float32), np.zeros((0, 2), np.float32), np.zeros(0))
    start, expected = (
        (np.column_stack([each.columns[inside], each.rows[inside]]) - np.float32(0.5)) / 2
        for each in (chosen, moved)
    )
    gain = (cv2.mean(now[::4])[0] + 1) / (cv2.mean(before[::4])[0] + 1)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        cv2.convertScaleAbs(before, alpha=gain),
        now,
        start,
        expected,
        winSize=(11, 11),
        maxLevel=levels,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=3e-4,  # Noise alone has less, so a plain wall confirms no guess.
    )
    followed = np.flatnonzero(status)
    points_m = chosen.points_m.take(np.flatnonzero(inside)[followed], axis=1)
    flow_px = 2 * np.abs(found - start).max(axis=1)[followed]
    return Tracks(points_m, 2 * found[followed] + np.float32(0.5), flow_px)


def fit(
    tracks: Tracks, camera: Pinhole, guess: np.ndarray, trusted: bool
) -> tuple[np.ndarray, float]:
    """The motion that best explains the tracks, and the share of them that it explains."""
    count = len(tracks.seen_px)
    if count < FEWEST_TRACKS:
        return guess, 0.0
    sigma_m = (SLIP_M + 2 * SLIP_SHARE * size_of(guess)[0]) / 3 * (1 if trusted else 10)
    stiffness = (TRACK_ERROR_PX / np.array([sigma_m, SLIP_RAD / 3], np.float32)) ** 2
    # Blur and a rolling shutter make the error grow with the flow.
    allowed_px, results = 2 * TRACK_ERROR_PX + 0.06 * np.sort(tracks.flow_px)[count // 2], []
    # A search from afar finds what the guess has missed, but may settle between the scene and a
    # person who walks through it. So a motion close to the guess wins if it is nearly as good.
    for widths_px, favour in (_FROM_AFAR_PX, 1.0), (_FROM_NEARBY_PX, 1.3):
        motion, errors_px = guess.copy(), np.empty(count, np.float32)
        _native.fit_motion(*tracks[:2], camera, widths_px, stiffness, motion, errors_px)
        score = favour * float(np.maximum(1 - errors_px / TRACK_ERROR_PX, 0).sum())
        results.append((score, motion, errors_px))
    _, motion, errors_px = max(results, key=lambda each: each[0])
    fitting = np.count_nonzero(errors_px < allowed_px)
    return motion, fitting / count * (fitting >= FEWEST_TRACKS)


def _textured(returns: Returns, grey: np.ndarray) -> Returns:
    """Those with the most contrast, but not all from one place."""
    width = grey.shape[1]
    rows, columns = (part.astype(np.intp) // 2 for part in (returns.rows, returns.columns))
    around = rows * width + columns + np.array([[-2], [2], [-2 * width], [2 * width]])
    left, right, above, below = grey.take(around, mode="clip").astype(np.int16)
    contrast = np.minimum(np.abs(left - right), np.abs(above - below))
    order = np.argsort(contrast, kind="stable")
    # The image is cut into a few times as many tiles as there are tracks, and each offers its best.
    side = math.sqrt(grey.size / (3 * TRACKS))
    tiles = (rows / side).astype(np.intp) * int(width / side + 1) + (columns / side).astype(np.intp)
    best = np.full(3 * TRACKS + int((width + len(grey)) / side) + 2, -1)
    best[tiles[order].clip(0, len(best) - 1)] = np.arange(len(order))
    return returns.at(order[np.sort(best[best >= 0])[-TRACKS:]])
