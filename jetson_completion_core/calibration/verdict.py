"""Whether a calibration is right, wrong, or cannot be verified. Everything that judges one asks here."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from .evidence import TIME
from .frames import MIN_FRAMES, Frame
from .hypotheses import DOUBT, HYPOTHESES, Case, Fault, Hypothesis
from .mistakes import evident_mistake
from .trial import ALIKE, SEARCH_DEG, WRONG_DEG, Trial, moves, steps

RIGHT, WRONG, UNVERIFIED = "right", "wrong", "not verified"
RECORD = (
    "record half a minute in good light while the rig moves past things with clear outlines, "
    "such as cars, poles and door frames"
)

_MIN_OUTLINES = 20
_MIN_CONTRAST = 1.5
_TIE = 0.97  # Two searches that end at the same peak differ by less in their scores.


class Judgement(NamedTuple):
    """The answer, and what would make the edges meet."""

    answer: str
    reason: str
    cause: str = DOUBT  # The row in the table of causes, unless the answer is RIGHT.
    start: np.ndarray | None = None  # A better camera_from_lidar, if that is what is wrong.
    correction: np.ndarray | None = None  # Set if the calibration can be refined from where it is.
    later_s: float = 0.0  # What to add to the scan's time, if that is what is wrong.
    plain: bool = False  # The scenes show too little to speak for or against any calibration.

    @property
    def is_inconclusive(self) -> bool:
        """Whether the edges met under no hypothesis."""
        return self.answer == UNVERIFIED and self.correction is None


def judge(
    given: Trial, clip: Sequence[Frame] = (), hypotheses: Sequence[Hypothesis] = HYPOTHESES
) -> Judgement:
    """Judge the calibration that the given scenes have. A wrong clock shows in the `clip`.

    A fault is believed if it outweighs both that calibration and the best explanation before it.
    """
    frames = given.scenes
    if max(frame.thumbnail.std() for frame in frames) < _MIN_CONTRAST:
        return _unverified(frames, "the images are black or blank", plain=True)
    turned = given.turned()
    leader, borne_out = Fault(given), given.is_borne_out(turned)
    # With a wrong clock the far edges may still meet, so only a good fit spares the search of the clip.
    fits_well = given.is_as_good_as(turned)
    for hypothesis in hypotheses:
        base = leader.trial if leader.trial.mend is given.mend else given
        fits = not leader.cause and (borne_out or leader.trial is not given)
        if hypothesis.drastic and (fits or leader.is_definite):
            continue
        case = Case(given, turned, base, () if fits and fits_well else clip)
        for fault in hypothesis.propose(case):
            if fault.trial.outweighs(given) and displaces(fault, leader):
                leader = fault

    trial = leader.trial if leader.trial is not given else turned
    refinable = trial.mend is given.mend and leader.cause not in (
        "transform",
        "time_offset",
        "unit",
    )
    correction = trial.correction if refinable and len(frames) >= MIN_FRAMES else None
    if leader.cause:
        start = _start(trial) if leader.cause in ("transform", "misaligned") else None
        answer = WRONG if leader.stops_depth else UNVERIFIED
        return Judgement(answer, leader.words, leader.cause, start, correction, leader.later_s)
    if borne_out or leader.trial is not given:
        reason = "depth edges meet the image's edges"
        if len(frames) < MIN_FRAMES:
            return Judgement(RIGHT, f"{reason}, though {_few_frames(frames)}")
        reason += f", and the best fit is only {trial.angle_deg:.1f} degrees away"
        if given.flat_normal is not None:
            reason += ", though a flat scan does not show the pitch, the roll or the height"
        return Judgement(RIGHT, reason, correction=correction)
    if has_few_edges(given):
        reason = "the scan has next to no depth edges in the camera's view, as before a blank wall"
        return _unverified(frames, reason, plain=True)
    if len(frames) < MIN_FRAMES:
        return _unverified(frames, _few_frames(frames), plain=True)
    reason = (
        "no rotation makes the depth edges clearly meet the image's edges. The mounting, "
        "CameraInfo, the clocks or the cloud's unit may be far off, or the scene may be too "
        "plain or too dark"
    )
    return _unverified(frames, reason, plain=False)


def displaces(fault: Fault, leader: Fault) -> bool:
    """Whether a fault is a better explanation than the best one so far.

    A simpler one may fit somewhat worse. But to stop the depth it must tie with the leader,
    and to let the depth go on it must fit at least as well.
    """
    theirs, share = leader.trial.on(fault.trial.scenes), ALIKE
    if leader.stops_depth != fault.stops_depth:
        share = _TIE if fault.stops_depth else 1
    return fault.trial.score >= share * theirs.score and fault.trial.outweighs(theirs)


def passes_screening(given: Trial) -> bool:
    """Whether the edges meet, and no turn about one axis or other time is better. It is cheap."""
    lines = [moves({axis: steps(16, SEARCH_DEG / 16)}) for axis in range(3)]
    best = given.best_of(np.vstack([*lines, moves({TIME: steps(20, 0.05)})]))
    return given.is_as_good_as(best)


def has_few_edges(trial: Trial) -> bool:
    """Whether the scans show too few outlines in the camera's view to judge anything by."""
    return len(np.unique(np.concatenate([each.outlines for each in trial.scorers]))) < _MIN_OUTLINES


def by_geometry(frame: Frame) -> Judgement | None:
    """A usual mistake that one scan shows without the image."""
    mistake = evident_mistake(frame)
    if not mistake:
        return None
    start = mistake.undo(frame).camera_from_lidar
    if frame.sparse_m().any():  # Then it may also be a camera that is mounted on its side.
        return Judgement(UNVERIFIED, mistake.words, "sideways", start)
    return Judgement(WRONG, mistake.words, mistake.cause, start)


def _start(trial: Trial) -> np.ndarray:
    """If undoing a usual mistake is enough, the user gets their own numbers back exactly."""
    is_enough = trial.angle_deg < WRONG_DEG and not trial.correction[3:].any()
    return (trial.at(np.zeros(7)) if is_enough else trial).camera_from_lidar


def _unverified(frames: Sequence[Frame], reason: str, plain: bool) -> Judgement:
    return by_geometry(frames[0]) or Judgement(UNVERIFIED, f"{reason}; {RECORD}", plain=plain)


def _few_frames(frames: Sequence[Frame]) -> str:
    return (
        f"too few frames show different scenes ({len(frames)}, and refining takes {MIN_FRAMES}): "
        "the recording is very short, or the rig is at rest"
    )
