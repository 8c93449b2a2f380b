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
from .returns import Returns
from .scan_fit import ScanPair
from .scans import Deskewing
from .tracks import (
    Fit,
    Tracks,
    background_prefers,
    beside_still_tracks,
    fit,
    follow,
    follows_a_mover,
    levelled,
    refined,
    rough_motion,
)
from .tuning import (
    CHANCE_MISFIT,
    MOVER_MISFIT,
    NEARLY_ALL_TRACKS,
    OVERRULING_MISFIT,
    SLIP_HALF_LIFE_S,
    SLIP_M,
    SLIP_RAD,
    SLIP_SHARE,
    TRACKS_THAT_FIT,
    USUAL_RANGE_M,
)


class Motion(NamedTuple):
    """One step of the view."""

    now_from_before: np.ndarray
    elapsed_s: float
    source: str  # "images", "odometry", or "rest" where nothing shows a motion.
    deskewing: Deskewing
    lost: bool = False  # The view has moved, but nothing shows how. `source` is then "rest".
    acceleration: np.ndarray | None = None  # What the last deskewing has missed, if that is known.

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


class MotionTracker:
    """Follows one camera. Give it the frames in their order."""

    def __init__(self) -> None:
        self.odometry_holds = True  # Until a measurement says otherwise.
        self.undisputed = False  # The images fitted the last step well, and the odometry agreed.
        self._last: Motion | None = None
        self._periods_s: deque[float] = deque(maxlen=5)
        self._verdict = ""  # The source that the last two scans chose.
        self._error, self._travel_m = np.zeros(6), 0.0
        self._misfits = self._steps = 0.0
        self._proven_m = 0.0  # The distance over which the odometry has lately been right.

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
        found = None
        if greys:
            tracks = tracks or self.first_tracks(landmarks, greys, camera)
            found = measured_motion(tracks, landmarks, greys, camera, (trusted, steady, rest))
        measured = found.motion if found and found.share > TRACKS_THAT_FIT / 2 else None
        likeliest, mover = self._likeliest(
            found if measured is not None else None, trusted, rest, camera
        )

        agreed = measured is not None and odometry is not None and agree(measured, odometry)
        # The scans take time, so they are asked only if the images and the odometry leave a doubt.
        self.undisputed = bool(agreed and found and found.share > TRACKS_THAT_FIT)
        in_doubt = measured is not None and not self.undisputed
        if in_doubt and found and scans and scans.shows(found.motion, steady, elapsed_s):
            measured = refined(found, camera, scans.on_planes(found.motion, elapsed_s))
        rivals = {"images": measured, "odometry": odometry, "rest": rest}
        steps = {name: each for name, each in rivals.items() if each is not None}
        if not (agreed and found):
            source = self._judged(likeliest, steps, scans, elapsed_s, mover)
        elif mover:
            source = likeliest
        else:
            source = "images" if _improves_on(found, trusted, camera) else "odometry"
        step = steps[source]
        if scans and source == "odometry" and not (found and found.share):
            on_the_planes = levelled(step, camera, scans.on_planes(step, elapsed_s))
            step = on_the_planes if agree(step, on_the_planes) else step
        lost = bool(
            source == "rest" and measured is None and found and found.tracks.rule_out(rest, camera)
        )
        if odometry is not None:
            self._weigh(odometry, step, elapsed_s, informed=source != "rest" or trusted is not None)

        # At rest, odometry in any unit or frame is right. So it must first prove itself in motion,
        # since a scan may reach past its image into the moment at which the rig sets off.
        if odometry is not None and self.odometry_holds and agree(step, odometry):
            self._proven_m += min(_apart_m(step, rest), _apart_m(odometry, rest))
        else:
            self._proven_m = 0.0
        by_odometry = self._proven_m > 2 * SLIP_M
        # Images that come in a burst and are stamped on arrival were not taken that close together.
        self._periods_s.append(elapsed_s)
        usual_s = statistics.median_high(self._periods_s)
        took_s = elapsed_s if elapsed_s > usual_s / 4 else usual_s
        reference = odometry if by_odometry and odometry is not None else rest
        remainder = None if step is reference else step @ inverse(reference)
        deskewing = Deskewing(by_odometry, remainder, took_s)
        acceleration = _acceleration(last.deskewing, step, odometry, rest, took_s) if last else None
        self._last = Motion(step, elapsed_s, source, deskewing, lost, acceleration)
        return self._last

    def _likeliest(
        self, found: Fit | None, trusted: np.ndarray | None, rest: np.ndarray, camera: Pinhole
    ) -> tuple[str, bool]:
        """The source to believe before the scans are asked, and whether a mover has misled the tracks."""
        if found is None:
            return "rest" if trusted is None else "odometry", False
        # The motions that there is reason to expect, and the share of the tracks that outranks each.
        expected = [] if trusted is None else [("odometry", trusted, TRACKS_THAT_FIT)]
        if self._last and self._last.at_rest and not self._last.lost:
            expected.append(("rest", rest, NEARLY_ALL_TRACKS))
        if found.share < NEARLY_ALL_TRACKS:  # A person takes some of the tracks along, but not all.
            for name, step, _ in expected:
                if follows_a_mover(found, step, camera):
                    return name, True
        for name, step, outranking_share in expected:
            if found.share < outranking_share and not found.tracks.rule_out(step, camera):
                return name, False
        return "images", False

    def _judged(
        self,
        first: str,
        steps: dict[str, np.ndarray],
        scans: ScanPair | None,
        seconds: float,
        mover: bool,
    ) -> str:
        """The `first` source stands, unless the scans fit another one much better."""
        if scans is None:  # Between two scans, their last verdict holds.
            return self._verdict if self._verdict in steps else first
        if all(agree(each, steps[first], 0.3) for each in steps.values()):
            self._verdict = ""
            return first
        misfits = {name: scans.misfit(each, seconds) for name, each in steps.items()}
        best, margin = (
            min(misfits, key=misfits.__getitem__),
            MOVER_MISFIT if mover else CHANCE_MISFIT,
        )
        self._verdict = best if overrules(misfits[best], misfits[first], margin) else ""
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


def measured_motion(
    tracks: Tracks,
    landmarks: Returns,
    greys: tuple[np.ndarray, np.ndarray],
    camera: Pinhole,
    guesses: tuple[np.ndarray | None, np.ndarray, np.ndarray],
) -> Fit:
    """The motion that best explains the images.

    The guesses are the odometry if it is trusted, the last velocity, and rest. If the first tracks
    fit no motion, the search is repeated from those, more widely.
    """

    def better(best: Fit, guess: np.ndarray, levels: int, trusted: bool = False) -> Fit:
        found = fit(follow(landmarks, greys, camera, guess, levels), camera, guess, trusted)
        return found if found.share >= best.share else best

    odometry, steady, rest = guesses
    first = steady if odometry is None else odometry
    best = fit(tracks, camera, first, first is not rest)
    if odometry is not None and not agree(odometry, steady, 0.1) and best.share < NEARLY_ALL_TRACKS:
        best = better(best, odometry, 2, trusted=True)
    for guess in [rest] + [steady] * (not agree(steady, rest)):
        if best.share <= TRACKS_THAT_FIT:
            best = better(best, guess, 4)
    # Dirt on the lens, or a vehicle that keeps pace, holds the fit back with tracks that stand still.
    if best.share and not agree(best.motion, first, 0.1):
        changing = beside_still_tracks(landmarks, greys, best.tracks, first, camera)
        if changing is not None:
            other = fit(follow(changing, greys, camera, first, 2), camera, first, True)
            if (
                other.share > TRACKS_THAT_FIT / 2
                and _apart_m(other.motion, first) < _apart_m(best.motion, first) / 2
            ):
                return other
    rough = rough_motion(best.tracks, camera) if best.share <= TRACKS_THAT_FIT / 2 else None
    return best if rough is None else better(best, rough, 1)


def _acceleration(
    before: Deskewing,
    step: np.ndarray,
    odometry: np.ndarray | None,
    rest: np.ndarray,
    seconds: float,
) -> np.ndarray | None:
    """3x4, per second squared: how the part of the motion that `before` took to be steady has changed."""
    reference = odometry if before.by_odometry else rest
    if reference is None or (before.by_odometry and not agree(step, reference, 2)):
        return None
    if before.remainder is None and step is reference:
        return None
    velocity = (step @ inverse(reference) - np.eye(4)) / seconds
    if before.remainder is not None:
        velocity -= (before.remainder - np.eye(4)) / before.elapsed_s
    return velocity[:3] / seconds


def _improves_on(found: Fit, trusted: np.ndarray | None, camera: Pinhole) -> bool:
    """Whether the images' small correction to a trusted odometry is the rig's own motion.

    If the tracks do not all move as one body, slow people may have pulled the fit by millimetres.
    """
    if trusted is None or found.share >= NEARLY_ALL_TRACKS:
        return True
    return background_prefers(found, trusted, camera)


def _apart_m(first: np.ndarray, second: np.ndarray) -> float:
    """How differently two steps move a usual scene."""
    shift_m, turn_rad = size_of(first @ inverse(second))
    return shift_m + USUAL_RANGE_M * turn_rad


def overrules(misfit: float, other_misfit: float, margin: float = CHANCE_MISFIT) -> bool:
    """Whether the scans fit one motion so much better than another that the other is wrong."""
    return misfit + margin < OVERRULING_MISFIT * other_misfit


def agree(first: np.ndarray, second: np.ndarray, strictness: float = 0.5) -> bool:
    """Whether two steps differ by less than this share of the error that sound odometry may have."""
    shift_m, turn_rad = size_of(first @ inverse(second))
    allowed_m = strictness * SLIP_M + SLIP_SHARE * size_of(first)[0]
    return shift_m < allowed_m and turn_rad < strictness * SLIP_RAD
