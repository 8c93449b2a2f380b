"""Whether a calibration is right, wrong, or cannot be verified. Everything that judges one asks here."""

from __future__ import annotations

import dataclasses
from typing import Callable, Iterator, NamedTuple, Sequence

import cv2
import numpy as np

from ..frame.completer import DepthCompleter
from ..geometry import transforms
from ..pipeline.causes import CAUSES
from .evidence import ROTATION, TIME, TRANSLATION, bent, corrected
from .fit import MAX_OFFSET_S, MAX_TRANSLATION_M, Fit, Search
from .frames import Frame, spread
from .held_out import held_out_errors
from .mistakes import MISTAKES, Mistake, evident_mistake
from .peak import MIN_FRAMES, REACH_DEG, RIGHT_DEG, WRONG_DEG, Peak
from .wide import distant_rotations

RIGHT, WRONG, UNVERIFIED = "right", "wrong", "not verified"
STEPS = 6  # How many times `judge` reports progress, at most.
RECORD = (
    "record half a minute in good light while the rig moves past things with clear outlines, "
    "such as cars, poles and door frames"
)

_NETWORK_FRAMES = 8
_PROBES_DEG = np.vstack([np.diag([1.5, 1.5, 3.0]), -np.diag([1.5, 1.5, 3.0])])
_WEAK_PROMINENCE = 4.4  # From here, a peak counts if the network finds its best at the same place.
_DISTANT_PROMINENCE = 5.7  # Among millions of rotations, chance alone gives higher peaks.
_DISTANT_CANDIDATES = 3
_CLEARLY_BETTER = 1.25
_BENT_BETTER = 1.5  # A real lens that is well calibrated gains up to 1.15.
_MIN_EDGES = 60
_MIN_CONTRAST = 1.5
_MAX_ERROR_DEG = 0.5
_GRID_ERROR_DEG, _LOOSE_DEG = 0.35, 1.5
_AS_GOOD = 0.9  # Of the best score.
_NOTABLE_ZOOM, _WRONG_ZOOM = 0.04, 0.1  # Less can be a scan from further back along the road.
_NOTABLE_M, _NOTABLE_TRAVEL_M, _NOTABLE_S = 0.15, 0.3, 0.025


class Judgement(NamedTuple):
    """`fit` is set if the calibration can be refined from where it is."""

    answer: str
    reason: str
    fit: Fit | None = None
    start: np.ndarray | None = None  # A camera_from_lidar to refine instead, if this is far off.
    held_out: tuple[float, float] | None = None  # The network's relative error, before and after.
    cause: str = "alignment"  # The row in the table of causes, unless the answer is RIGHT.
    evident: bool = False  # It is one of a few known mistakes, not the best of a wide search.

    @property
    def stops(self) -> bool:
        """Whether depth must not be published with this calibration."""
        return self.answer == WRONG and CAUSES[self.cause].stops

    def confirms(self, other: Judgement) -> bool:
        """Whether both found the same fault, and the same way to undo it."""
        if self.start is not None and other.start is not None:
            return _angle_deg(self.start, other.start) < WRONG_DEG * 2
        return self.answer == other.answer == WRONG and self.cause == other.cause


def judge(
    frames: Sequence[Frame],
    completer: DepthCompleter | None,
    progress: Callable[[], object] = lambda: None,
    refine: bool = True,
    suspected: Sequence[np.ndarray] = (),
) -> Judgement:
    """Judge the calibration that the frames have. Without a completer, edges alone decide.

    Without `refine`, it judges only the rotation, to the step of the coarse search. The
    `suspected` transforms, which other frames have suggested, can spare it the wide search.
    """
    judgement = _by_edges(frames, completer, progress, refine, suspected)
    mistake = judgement.answer == UNVERIFIED and not judgement.fit and evident_mistake(frames[0])
    if not mistake:
        return judgement
    found = _named(mistake, frames[0])
    # Geometry alone cannot tell a mistake from a camera that is mounted on its side.
    return (
        found._replace(answer=UNVERIFIED, cause="sideways") if frames[0].sparse_m().any() else found
    )


def _by_edges(
    frames: Sequence[Frame],
    completer: DepthCompleter | None,
    progress: Callable[[], object],
    refine: bool,
    suspected: Sequence[np.ndarray],
) -> Judgement:
    if max(frame.thumbnail.std() for frame in frames) < _MIN_CONTRAST:
        return Judgement(UNVERIFIED, f"the images are black or blank; {RECORD}")
    search = Search(frames)
    progress()
    enough, peak = len(frames) >= MIN_FRAMES, search.peak
    few_edges = sum(len(edges.weights) for edges in search.edges) < _MIN_EDGES
    # Without the network, a weak peak counts if it is where the calibration has it, since by chance
    # it would lie anywhere. That spares a sound rig's node the other searches.
    weak = not peak.clear and peak.prominence >= _WEAK_PROMINENCE and peak.given > _AS_GOOD
    if weak and enough and not few_edges and not refine:
        return _from_peak(peak)
    mistaken = _mistaken(frames, search)
    if mistaken:
        return mistaken
    if enough and not few_edges and not search.peak.clear:
        search.allow_for_delay()
    progress()
    of_lens = None if few_edges else _zoomed(search) or _distorted(search)
    if of_lens:
        return of_lens
    found = not few_edges and (search.peak.clear or enough and _confirmed(search, completer))
    if found and not enough and search.peak.angle_deg <= RIGHT_DEG:
        return Judgement(RIGHT, f"depth edges meet the image's edges, though {_few_frames(frames)}")
    if found and enough and search.peak.angle_deg <= REACH_DEG:
        if not refine:
            return _from_peak(search.peak)
        return _from_fit(frames, search.refine(progress), completer)
    as_given = not refine and search.peak.given > _AS_GOOD
    distant = _distant(frames, search, completer, suspected) if enough and not as_given else None
    if distant:
        return distant
    if few_edges:
        reason = "the scan has next to no depth edges in the camera's view, as before a blank wall"
    elif not enough:
        reason = _few_frames(frames)
    elif found:
        reason = f"the best fit is at the edge of the search, {search.peak.angle_deg:.0f} degrees "
        reason += "away. Measure the mounting again"
    else:
        reason = (
            "no rotation makes the depth edges clearly meet the image's edges. The mounting, "
            "CameraInfo, the clocks or the cloud's unit may be far off, or the scene may be too "
            "plain or too dark"
        )
    return Judgement(UNVERIFIED, f"{reason}; {RECORD}")


def _few_frames(frames: Sequence[Frame]) -> str:
    return (
        f"too few frames show different scenes ({len(frames)}, and refining takes {MIN_FRAMES}): "
        "the recording is very short, or the rig is at rest"
    )


def _confirmed(search: Search, completer: DepthCompleter | None) -> bool:
    """Let the network choose among weak peaks. It must find its own minimum at the one it chooses."""
    peaks = [peak for peak in search.peaks if peak.prominence >= _WEAK_PROMINENCE]
    if completer is None or not peaks:
        return False
    frames = spread([edges.frame for edges in search.edges], _NETWORK_FRAMES)
    errors = held_out_errors(completer, frames, [search.at(peak) for peak in search.peaks])
    if len(errors) < MIN_FRAMES or errors.mean(axis=0).argmin() >= len(peaks):
        return False
    peak = peaks[errors.mean(axis=0).argmin()]
    around = search.at(peak) + np.pad(_PROBES_DEG, ((1, 0), (0, 4)))
    errors = held_out_errors(completer, frames, list(around))
    if len(errors) < MIN_FRAMES or errors.mean(axis=0).argmin():
        return False
    search.peak = peak
    return True


def _from_fit(frames: Sequence[Frame], fit: Fit, completer: DepthCompleter | None) -> Judgement:
    angle_deg, error_deg = (float(np.linalg.norm(v[ROTATION])) for v in (fit.best, fit.errors))
    if fit.at_limit:
        return Judgement(
            UNVERIFIED,
            "the best fit is at the edge of the search, so the translation is off by over "
            f"{MAX_TRANSLATION_M:g} m or the time by over {MAX_OFFSET_S:g} s. Measure the mounting "
            "again, check that the cloud is in metres, put both sensors on one clock, and record "
            "odometry too",
        )
    if error_deg > _MAX_ERROR_DEG:
        reason = f"parts of the recording disagree on the rotation, by +/- {error_deg:.1f} degrees"
        return Judgement(UNVERIFIED, f"{reason}. Check that the mounting is rigid, and {RECORD}")
    held_out = None
    if completer is not None:
        errors = held_out_errors(
            completer, spread(frames, _NETWORK_FRAMES), [np.zeros(7), fit.best]
        )
        if len(errors) >= MIN_FRAMES:
            held_out = float(errors[:, 0].mean()), float(errors[:, 1].mean())
            worse = held_out[1] > 1.03 * held_out[0] and (errors[:, 1] > errors[:, 0]).mean() > 0.8
            if worse and angle_deg > RIGHT_DEG:
                reason = (
                    f"the edges meet best {angle_deg:.1f} degrees away, but the network predicts "
                    "held-out beams worse there"
                )
                return Judgement(UNVERIFIED, f"{reason}; {RECORD}")
    judgement = _by_rotation(angle_deg, error_deg)
    # Few frames leave the roll so loose that a right calibration can lie this far from the best.
    if (
        held_out
        and held_out[1] >= held_out[0]
        and fit.peak.given > _AS_GOOD
        and RIGHT_DEG < angle_deg < _LOOSE_DEG
    ):
        reason = f"depth edges meet the image's edges as well as at their best, {angle_deg:.1f} degrees off"
        judgement = Judgement(RIGHT, reason)
    doubt = judgement.answer == RIGHT and _doubt(fit)
    if doubt:
        judgement = Judgement(UNVERIFIED, f"the rotation fits, but {doubt}")
    return judgement._replace(fit=fit, held_out=held_out)


def _from_peak(peak: Peak) -> Judgement:
    """A broad peak says little about the angle, so it counts by how well the given one scores."""
    if peak.given > _AS_GOOD:
        return _by_rotation(min(peak.angle_deg, RIGHT_DEG), _GRID_ERROR_DEG)
    return _by_rotation(peak.angle_deg, _GRID_ERROR_DEG if peak.given < 0.6 else peak.angle_deg)


def _by_rotation(angle_deg: float, error_deg: float) -> Judgement:
    away = f"{angle_deg:.1f} +/- {max(error_deg, 0.1):.1f} degrees"
    if angle_deg >= WRONG_DEG and angle_deg > RIGHT_DEG + error_deg:
        reason = f"depth edges miss the image's edges: the rotation is off by {away}"
        return Judgement(WRONG, reason, cause="misaligned")
    if angle_deg > RIGHT_DEG:
        return Judgement(UNVERIFIED, f"the rotation that fits best is {away} away")
    return Judgement(
        RIGHT, f"depth edges meet the image's edges, and the best fit is only {away} away"
    )


def _doubt(fit: Fit) -> str:
    """About the translation or the time."""
    shift_m = float(np.linalg.norm(fit.correction[TRANSLATION]))
    travel_m = float(np.linalg.norm((fit.best - fit.correction)[TRANSLATION]))
    if abs(fit.best[TIME]) >= _NOTABLE_S:
        return f"the scan's time seems to need {1000 * fit.best[TIME]:+.0f} ms added"
    if shift_m >= _NOTABLE_M:
        return f"the translation seems {shift_m:.2f} m off"
    if travel_m >= _NOTABLE_TRAVEL_M:
        return (
            f"the scan fits best moved by {travel_m:.2f} m: either the rig moves between image "
            "and scan, or the translation is wrong"
        )
    return ""


def _mistaken(frames: Sequence[Frame], as_given: Search) -> Judgement | None:
    """Undo each usual mistake, and see whether the edges meet clearly better then."""
    given = frames[0].camera_from_lidar
    for mistake in MISTAKES:
        fixed = mistake.undo(frames[0]).camera_from_lidar
        # A half turn is its own inverse, so there the mistake shows in the translation alone.
        if mistake.cause == "transform" and _angle_deg(fixed, given) < 2 * REACH_DEG:
            worth_trying = float(np.linalg.norm(fixed[:3, 3] - given[:3, 3])) > _NOTABLE_M / 2
        else:
            worth_trying = not as_given.peak.clear
        if worth_trying:
            search = Search([mistake.undo(frame) for frame in frames])
            reach_deg = REACH_DEG if len(frames) >= MIN_FRAMES else RIGHT_DEG
            better = search.height > _CLEARLY_BETTER * as_given.height
            if better and search.peak.clear and search.peak.angle_deg <= reach_deg:
                return _named(mistake, frames[0])
    return None


def _named(mistake: Mistake, frame: Frame) -> Judgement:
    start = mistake.undo(frame).camera_from_lidar if mistake.cause == "transform" else None
    return Judgement(WRONG, mistake.words, start=start, cause=mistake.cause, evident=True)


def _zoomed(as_given: Search) -> Judgement | None:
    """See whether other focal lengths fit clearly better. A rotation cannot make up for those."""
    zoom, gain = as_given.best_zoom()
    error = float(np.abs(np.log(zoom)).max())
    if gain < _CLEARLY_BETTER or error < _NOTABLE_ZOOM:
        return None
    frames = [edges.frame for edges in as_given.edges]
    given = frames[0].camera
    camera = dataclasses.replace(given, fx=given.fx * zoom[0], fy=given.fy * zoom[1])
    peak = Search([dataclasses.replace(frame, camera=camera) for frame in frames]).peak
    if not peak.clear or peak.angle_deg > RIGHT_DEG:
        return None
    reason = (
        f"depth edges meet the image's edges with CameraInfo's focal lengths times {zoom[0]:.2f} "
    )
    reason += f"(fx) and {zoom[1]:.2f} (fy)"
    if error < _WRONG_ZOOM:
        return Judgement(
            UNVERIFIED, f"{reason}. Check CameraInfo, the mounting and the scan's time"
        )
    return Judgement(WRONG, reason, cause="focal_length")


def _distorted(as_given: Search) -> Judgement | None:
    """See whether a radial distortion fits clearly better. The image's middle fits without it."""
    k1, gain = as_given.best_bend()
    frames = [edges.frame for edges in as_given.edges]
    camera = frames[0].camera
    rim = max(camera.width / camera.fx, camera.height / camera.fy) / 2
    off_deg = np.degrees(abs(np.arctan(rim * (1 + k1 * rim**2)) - np.arctan(rim)))
    if gain < _BENT_BETTER or off_deg < WRONG_DEG:
        return None
    rows, columns = np.indices((camera.height, camera.width))
    sources = bent(columns, rows, camera.matrix, k1)
    straight = [cv2.remap(frame.rgb, *sources, cv2.INTER_LINEAR) for frame in frames]
    peak = Search([dataclasses.replace(f, rgb=rgb) for f, rgb in zip(frames, straight)]).peak
    if not peak.clear or peak.angle_deg > RIGHT_DEG:
        return None
    reason = (
        f"depth edges meet the image's edges with a further distortion of k1 = {k1:+.2f}, so "
        f"CameraInfo puts the image's sides {off_deg:.1f} degrees off"
    )
    return Judgement(WRONG, reason, cause="distortion")


def _distant(
    frames: Sequence[Frame],
    near: Search,
    completer: DepthCompleter | None,
    suspected: Sequence[np.ndarray],
) -> Judgement | None:
    """Look far from the given rotation, and test what is found there as any other start."""
    given = frames[0].camera_from_lidar

    def rotations() -> Iterator[np.ndarray]:
        if near.peak.clear:
            yield corrected(given, near.at(near.peak))[:3, :3]
        yield from (pose[:3, :3] for pose in suspected)
        yield from distant_rotations(frames, _DISTANT_CANDIDATES)

    for rotation in rotations():
        change = rotation @ given[:3, :3].T
        search = Search([_turned(frame, change) for frame in frames])
        if _WEAK_PROMINENCE <= search.peak.prominence < _DISTANT_PROMINENCE:
            search.allow_for_delay()
        strong = search.peak.clear and search.peak.prominence >= _DISTANT_PROMINENCE
        if strong or _confirmed(search, completer):
            turn = np.concatenate([search.peak.rotation_deg, np.zeros(4)])
            start = corrected(search.edges[0].frame.camera_from_lidar, turn)
            angle_deg = _angle_deg(start, given)
            if angle_deg < REACH_DEG - 1:
                return None
            size = "tens of degrees off" if angle_deg >= 15 else "far off"
            reason = (
                f"the rotation is {size}: depth edges meet the image's edges about {angle_deg:.0f} "
                "degrees away, past the edge of the search that refines it"
            )
            return Judgement(WRONG, reason, start=start, cause="transform")
    return None


def _turned(frame: Frame, change: np.ndarray) -> Frame:
    given = frame.camera_from_lidar
    return frame.mounted(transforms.rigid(change @ given[:3, :3], given[:3, 3]))


def _angle_deg(first: np.ndarray, second: np.ndarray) -> float:
    """The angle between two transforms' rotations."""
    cosine = (np.trace(first[:3, :3] @ second[:3, :3].T) - 1) / 2
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))
