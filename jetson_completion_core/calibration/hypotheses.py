"""The table of what can be wrong with a calibration. Each row only proposes; `judge` weighs."""

from __future__ import annotations

import dataclasses
import functools
from typing import Callable, Iterator, NamedTuple, Sequence

import cv2
import numpy as np

from ..geometry import transforms
from .evidence import COARSE_RAD, TIME, TRANSLATION, FrameEdges, Scorer, as_matrices, bent
from .frames import MIN_FRAMES, Frame, spread
from .mistakes import MISTAKES, Mistake
from .trial import ALIKE, SEARCH_DEG, WRONG_DEG, Trial, moves, steps
from .wide import distant_rotations

MAX_TRANSLATION_M, MAX_OFFSET_S = 0.4, 0.15
FOOT_M = 0.3048
DOUBT = "alignment"  # The cause of a fault that is too small to stop the depth, or may be none.

_MAX_TRAVEL_M = 1.2  # Between an image and its scan, where the rig's motion is not known.
_MAX_DRIFT_S = 1.0  # The farthest that a scan is moved on at its own velocity.
_MAX_LAG_S = 2.0  # Clocks that are farther apart show in the stamps themselves.
# A best fit beyond this may be the slope of a peak outside the search.
_REACH_DEG = SEARCH_DEG - 0.5
_NOTABLE_M = 0.15
_NOTABLE_S, _WRONG_S = 0.025, 0.09
_NOTABLE_EFFECT = 0.4  # Of a time offset, as a share of a notable translation or a wrong rotation.
_NOTABLE_ZOOM, _WRONG_ZOOM = 0.04, 0.1  # Less can be a scan from further back along the road.
_FEW_SCENES = 8  # For the rows that take long.
# How many independent candidates a search has.
_NEARBY, _ALONG_AN_AXIS, _ROTATIONS, _ALL_ROTATIONS = 5, 30, 400, 10**6
_NUDGES = moves({0: steps(1, 0.35), 1: steps(1, 0.35)})


class Fault(NamedTuple):
    """A change under which the edges may meet better. Without a `cause`, it is too small to matter."""

    trial: Trial
    cause: str = ""  # A row in the table of causes.
    words: str = ""
    later_s: float = 0.0  # To add to the scan's time.

    @property
    def stops_depth(self) -> bool:
        """Whether the calibration is wrong if this is believed."""
        return self.cause not in ("", DOUBT)

    @property
    def is_definite(self) -> bool:
        """Whether it leaves nothing to search for. A wrong lens or unit can mimic other faults."""
        if self.cause in ("transform", "mirrored"):
            return self.trial.angle_deg < _REACH_DEG
        if self.cause == "time_offset":  # With a far-off mounting, some time fits best by chance.
            return self.trial.is_borne_out(self.trial)
        return self.cause in ("misaligned", DOUBT)


class Case(NamedTuple):
    """What a hypothesis starts from."""

    given: Trial
    turned: Trial  # With the best rotation nearby.
    leader: Trial  # The best explanation so far.
    clip: Sequence[Frame]


class Hypothesis(NamedTuple):
    """One that is `drastic` is passed over once the edges are found to meet without it."""

    propose: Callable[[Case], Iterator[Fault]]
    drastic: bool = False


def limits(scenes: Sequence[Frame]) -> np.ndarray:
    """How far each of a correction's seven numbers is searched."""
    known = 2 * sum(scene.velocity is not None for scene in scenes) >= len(scenes)
    level_m = MAX_TRANSLATION_M if known else _MAX_TRAVEL_M
    return np.array([7, 7, 7, level_m, MAX_TRANSLATION_M, level_m, MAX_OFFSET_S * known])


def freed(trial: Trial, axis: int) -> Trial:
    """With the best value for one number of the translation, or for the time offset."""
    # Moving the points sideways or up is partly undone by a yaw or a pitch.
    pitches, yaws = (8, 1) if axis == 4 else (1, 8)
    step = limits(trial.scenes)[axis] / 10
    values = steps(10, step) - trial.correction[axis]
    trial = trial.best_of(moves({0: steps(pitches, 0.3), 1: steps(yaws, 0.3), axis: values}))
    closer = moves({0: steps(2, 0.15), 1: steps(2, 0.15), axis: steps(3, step / 3)})
    return trial.best_of(closer).tuned().among(_ALONG_AN_AXIS)


def _misplaced(trial: Trial, lag_s: float = 0) -> Fault:
    """Names the worst part of a correction."""
    angle_deg, later_s = trial.angle_deg, float(trial.correction[TIME]) + lag_s
    # On a slow rig, a long time is a short way, which may as well be the tape measure's error.
    speed_m_s, turning_deg_s = _speeds(trial.scenes)
    effect = abs(later_s) * max(speed_m_s / _NOTABLE_M, turning_deg_s / WRONG_DEG)
    if abs(later_s) >= _WRONG_S and (effect >= 1 or not speed_m_s):
        return Fault(trial, "time_offset", lag_words(later_s), later_s)
    if angle_deg >= _REACH_DEG:
        return _far_off(trial, angle_deg)
    if angle_deg >= WRONG_DEG:
        # Evidence for a wrong translation must not carry a loosely fitted rotation along with it.
        unturned = trial.at(np.r_[0, 0, 0, trial.correction[3:]])
        if trial.correction[TRANSLATION].any() and not trial.among(_NEARBY).outweighs(unturned):
            words = (
                f"the translation seems off, and perhaps the rotation by {angle_deg:.1f} degrees"
            )
            return Fault(trial, DOUBT, words)
        words = (
            f"depth edges miss the image's edges: the rotation is off by {angle_deg:.1f} degrees"
        )
        return Fault(trial, "misaligned", words)
    if abs(later_s) >= _NOTABLE_S and effect >= _NOTABLE_EFFECT:
        words = (
            f"the rotation fits, but the scan's time seems to need {1000 * later_s:+.0f} ms added, "
            f"or else the translation is {abs(later_s) * speed_m_s:.2f} m off along the rig's travel"
        )
        return Fault(trial, DOUBT, words)
    # The farther the search, the more of a shift may be the rig's travel between image and scan.
    shares = trial.correction[TRANSLATION] / limits(trial.scenes)[TRANSLATION]
    if np.linalg.norm(shares) * MAX_TRANSLATION_M >= _NOTABLE_M:
        words = (
            f"the scan fits best moved by {np.linalg.norm(trial.correction[TRANSLATION]):.2f} m: "
            "either the translation is wrong, or the rig moves between image and scan"
        )
        return Fault(trial, DOUBT, words)
    return Fault(trial)


def lag_words(later_s: float) -> str:
    """Describes a clock that needs this much added to the scan's time."""
    side = "late" if later_s > 0 else "early"
    return f"the images are stamped {abs(later_s):.2f} s {side} against the scans"


def _speeds(scenes: Sequence[Frame]) -> tuple[float, float]:
    """The rig's root mean square speed in m/s and rate of turn in degrees/s. 0 if not known."""
    known = [scene.velocity for scene in scenes if scene.velocity is not None]
    squares = np.mean(np.square(known or [np.zeros((3, 4))]), axis=0)
    return np.sqrt(squares[:, 3].sum()), np.degrees(np.sqrt(squares[:, :3].sum() / 2))


def _far_off(trial: Trial, angle_deg: float) -> Fault:
    words = (
        f"the rotation is {'tens of degrees off' if angle_deg >= 15 else 'far off'}: depth edges "
        f"meet the image's edges about {angle_deg:.0f} degrees away"
    )
    return Fault(trial, "transform", words)


def _rotation(case: Case) -> Iterator[Fault]:
    yield _misplaced(case.turned.among(_ROTATIONS))


def _along(axis: int) -> Hypothesis:
    """The time offset or one number of the translation: alone, or with the best fault so far."""

    def propose(case: Case) -> Iterator[Fault]:
        reach = limits(case.given.scenes)[axis]
        if not reach or len(case.given.scenes) < MIN_FRAMES:
            return
        values = steps(100, _MAX_DRIFT_S / 100) if axis == TIME else steps(20, reach / 20)
        candidates = _ALONG_AN_AXIS * (1 if axis == TIME else 3)  # The translation has three axes.
        scores = case.given.scores(moves({axis: values})).sum(axis=0)
        nearest, best = (
            case.given.at(np.eye(7)[axis] * each)
            for each in (_nearest_peak(values, scores), values[scores.argmax()])
        )
        chosen = best if best.among(_NEARBY).outweighs(nearest) else nearest
        yield _misplaced(chosen.tuned().among(candidates))
        if case.leader is not case.given and abs(case.leader.correction[axis]) < reach:
            yield _misplaced(freed(case.leader, axis))

    return Hypothesis(propose)


def _rotation_and_delay(case: Case) -> Iterator[Fault]:
    """On a moving rig, a wrong time blurs the peak of a wrong rotation."""
    given, reach = case.given, limits(case.given.scenes)
    axes = (TIME,) if reach[TIME] else (3, 5)
    for axis in axes if len(given.scenes) >= MIN_FRAMES else ():
        few = given.on(spread(given.scenes, _FEW_SCENES))
        shares = (-0.7, -0.35, 0.35, 0.7) if axis == TIME else (-0.4, 0.4)
        trials = [few.at(np.eye(7)[axis] * share * reach[axis]).turned() for share in shares]
        best = given.at(max(trials, key=lambda trial: trial.score).correction)
        yield _misplaced(freed(best, axis).among(_ROTATIONS))


def _focal_length(case: Case) -> Iterator[Fault]:
    factors = np.exp(steps(90, 0.008))  # A step moves the image's rim by about a cell.
    ones = np.ones_like(factors)
    zooms = np.vstack(
        [np.c_[factors, factors, ones], np.c_[factors, ones, ones], np.c_[ones, factors, ones]]
    )
    matrices = zooms[:, None, :, None] * as_matrices(_NUDGES)
    matrices[..., -1] += ((zooms - 1) * case.given.scenes[0].view_from_lidar[:3, 3])[:, None]
    scorers = spread(case.given.scorers, _FEW_SCENES)
    scores = np.sum([each.scores(matrices.reshape(-1, 3, 7)) for each in scorers], axis=0)
    across, down, _ = zooms[scores.argmax() // len(_NUDGES)]

    def mend(frame: Frame) -> Frame:
        camera = frame.camera
        camera = dataclasses.replace(camera, fx=camera.fx * across, fy=camera.fy * down)
        return dataclasses.replace(frame, camera=camera)

    error = np.abs(np.log([across, down])).max()
    if error >= _NOTABLE_ZOOM:
        trial = Trial(case.given.scenes, mend).tuned().among(_ROTATIONS)
        words = (
            f"depth edges meet the image's edges with CameraInfo's focal lengths times {across:.2f} "
            f"(fx) and {down:.2f} (fy)"
        )
        if error < _WRONG_ZOOM:
            yield Fault(
                trial, DOUBT, f"{words}. Check CameraInfo, the mounting and the scan's time"
            )
        else:
            yield Fault(trial, "focal_length", words)


def _distortion(case: Case) -> Iterator[Fault]:
    nudges, camera = as_matrices(_NUDGES), case.given.scenes[0].camera

    scorers = spread(case.given.scorers, _FEW_SCENES)

    def score(k1: float) -> float:
        return np.sum([scorer.scores(nudges, k1) for scorer in scorers], axis=0).max()

    k1 = max(steps(40, 0.0125), key=score)
    rim = max(camera.width / camera.fx, camera.height / camera.fy) / 2
    off_deg = np.degrees(abs(np.arctan(rim * (1 + k1 * rim**2)) - np.arctan(rim)))
    if off_deg >= WRONG_DEG:
        rows, columns = np.indices((camera.height, camera.width))
        sources = bent(columns, rows, camera.matrix, k1)

        def mend(frame: Frame) -> Frame:
            return dataclasses.replace(frame, rgb=cv2.remap(frame.rgb, *sources, cv2.INTER_LINEAR))

        words = (
            f"depth edges meet the image's edges with a further distortion of k1 = {k1:+.2f}, so "
            f"CameraInfo puts the image's sides {off_deg:.1f} degrees off"
        )
        yield Fault(Trial(case.given.scenes, mend).tuned().among(_ROTATIONS), "distortion", words)


def _feet(case: Case) -> Iterator[Fault]:
    """A cloud in feet moves the edges exactly as a translation that is too short does."""
    shift_m = case.given.scenes[0].view_from_lidar[:3, 3] * (1 / FOOT_M - 1)
    if np.linalg.norm(shift_m) > _NOTABLE_M / 2:
        words = (
            "the edges meet if the cloud is in feet, or if the transform's translation is 3.3 times "
            "as long. Measure the distance between the sensors"
        )
        trial = case.given.at(np.r_[0, 0, 0, shift_m, 0]).tuned().among(_NEARBY)
        yield Fault(trial, "unit", words)


def _mistakes(drastic: bool) -> Hypothesis:
    """Of those that change the rotation or mirror something, or of those that do not."""

    def is_wanted(mistake: Mistake, frame: Frame) -> bool:
        given, fixed = frame.camera_from_lidar, mistake.undo(frame).camera_from_lidar
        if mistake.cause == "mirrored" or _angle_deg(given, fixed) > SEARCH_DEG:
            return drastic
        # A half turn is its own inverse, so there the mistake shows in the translation alone.
        shift_m = np.linalg.norm((fixed - given)[:3, 3])
        return not drastic and float(shift_m) > _NOTABLE_M / 2

    def propose(case: Case) -> Iterator[Fault]:
        scenes = case.given.scenes
        few = case.given.on(spread(scenes, _FEW_SCENES if drastic else MIN_FRAMES))
        for mistake in (each for each in MISTAKES if is_wanted(each, scenes[0])):
            trial = Trial(few.scenes, mistake.undo)
            if drastic and len(scenes) >= MIN_FRAMES:
                yield Fault(trial.turned().among(_ROTATIONS), mistake.cause, mistake.words)
            trial = trial.tuned().among(_NEARBY)
            if trial.score > few.score:
                yield Fault(trial if drastic else trial.on(scenes), mistake.cause, mistake.words)

    return Hypothesis(propose, drastic)


def _distant_rotation(case: Case) -> Iterator[Fault]:
    scenes = case.given.scenes
    given = scenes[0].camera_from_lidar
    for rotation in distant_rotations(scenes, 3) if len(scenes) >= MIN_FRAMES else ():
        pose = transforms.rigid(rotation, given[:3, 3])
        rough = Trial(scenes, functools.partial(Frame.mounted, camera_from_lidar=pose))
        pose = rough.turned().camera_from_lidar
        trial = Trial(scenes, functools.partial(Frame.mounted, camera_from_lidar=pose))
        angle_deg = _angle_deg(trial.camera_from_lidar, given)
        if angle_deg > SEARCH_DEG:
            yield _far_off(trial.among(_ALL_ROTATIONS), angle_deg)


def _other_images(case: Case) -> Iterator[Fault]:
    """Each scan may belong to an image that is stamped some frames earlier or later."""
    clip = case.clip
    if len(clip) < 2 * MIN_FRAMES:
        return
    times_s = np.array([frame.time_s for frame in clip])
    period_s = float(np.median(np.diff(times_s)))
    edges = [FrameEdges(frame) for frame in spread(clip, _FEW_SCENES)]
    between_s = steps(2, min(period_s / 4, limits(clip)[TIME]))
    nudges = moves({0: steps(1, 0.35), 1: steps(1, 0.35), TIME: between_s})

    def image(frame: Frame, lag_s: float) -> np.ndarray | None:
        apart_s = np.abs(times_s - frame.time_s - lag_s)
        return clip[apart_s.argmin()].rgb if apart_s.min() < period_s / 2 else None

    def score(lag_s: float) -> float:
        pairs = [(each, image(each.frame, lag_s)) for each in edges]
        scorers = [Scorer(each, COARSE_RAD, rgb) for each, rgb in pairs if rgb is not None]
        scores = [scorer.scores(as_matrices(nudges)) for scorer in scorers]
        return float(np.mean(scores, axis=0).max()) if len(scores) > 2 else -np.inf

    lags_s = steps(round(_MAX_LAG_S / period_s), period_s)
    lag_s = _nearest_peak(lags_s, np.array([score(each) for each in lags_s]))
    if abs(lag_s) >= _WRONG_S:
        images = {id(each): rgb for each in clip if (rgb := image(each, lag_s)) is not None}
        scenes = [frame for frame in clip if id(frame) in images]
        trial = Trial(scenes, lambda frame: dataclasses.replace(frame, rgb=images[id(frame)]))
        fault = _misplaced(trial.best_of(nudges).tuned().among(_ALONG_AN_AXIS), lag_s)
        if fault.cause == "time_offset":
            yield fault


def _nearest_peak(values: np.ndarray, scores: np.ndarray) -> float:
    """Of the values that score nearly best, the one closest to 0.

    Along a row of posts or racks, the edges meet again after each further spacing.
    """
    padded = np.pad(scores, 1, constant_values=-np.inf)
    peaks = (scores >= np.maximum(padded[:-2], padded[2:])) & (scores >= ALIKE * scores.max())
    return float(min(values[peaks], key=abs, default=0))


def _angle_deg(first: np.ndarray, second: np.ndarray) -> float:
    """The angle between two transforms' rotations."""
    cosine = (np.trace(first[:3, :3] @ second[:3, :3].T) - 1) / 2
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


# What can change while the node runs, and is quick to try.
KNOCKS = Hypothesis(_rotation), _along(TIME)
NEARBY = (
    *KNOCKS,
    *map(_along, (3, 4, 5)),
    Hypothesis(_feet),
    Hypothesis(_focal_length),
    Hypothesis(_distortion),
    _mistakes(drastic=False),
    Hypothesis(_other_images),
    Hypothesis(_rotation_and_delay, drastic=True),
    _mistakes(drastic=True),
)
HYPOTHESES = (*NEARBY, Hypothesis(_distant_rotation, drastic=True))
