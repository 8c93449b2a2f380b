"""`calibrate`: a refined extrinsic calibration and time offset for each camera and each LiDAR."""

from __future__ import annotations

import logging
import shlex
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ...bags.judging import judged, odometry_misfit, sample, unit_findings
from ...bags.playback import Playback
from ...calibration.evidence import ROTATION, TIME, corrected, corrected_frame
from ...calibration.fit import Fit, refine
from ...calibration.frames import MIN_FRAMES, Frame, spread
from ...calibration.held_out import held_out_errors
from ...calibration.hypotheses import MAX_OFFSET_S, MAX_TRANSLATION_M
from ...calibration.mistakes import pose_words
from ...calibration.sampling import Evidence, Verdict
from ...calibration.verdict import RECORD, RIGHT, WRONG
from ...depth_images import depth_range, overlay
from ...errors import DataError, ModelError
from ...frame.completer import DepthCompleter
from ...pipeline.causes import BLOCKER, finding
from ...rig.rig import Camera
from ...rig.settings import PipelineSettings
from ...settings import updated

log = logging.getLogger(__name__)

_NETWORK_FRAMES = 8
_MAX_ERROR_DEG = 0.5
_AXES = ("x (right)", "y (down)", "z (forward)")
_ROWS = (
    *((f"rotation about {axis}", 1, "degrees", 2) for axis in _AXES),
    *((f"translation along {axis}", 100, "cm", 1) for axis in _AXES),
    ("time offset", 1000, "ms", 1),
)


class Calibrated(NamedTuple):
    """One camera with its refined calibration, and what to show the user."""

    camera: Camera
    summary: list[str]  # Lines of text.
    publishers: list[str]  # The same transforms, as commands for TF.
    pictures: tuple[np.ndarray, ...]  # The points on an image before and after, if any changed.
    refusals: list[str]  # For each LiDAR that keeps its calibration, why.


def calibrate(playbacks: Sequence[Playback]) -> list[Calibrated]:
    """If the bag can tell about no pair, this raises a `DataError` that says what to record."""
    results = [_calibrated(*each) for each in zip(playbacks, sample(playbacks))]
    if not any(result.pictures for result in results):
        reasons = [reason for result in results for reason in result.refusals]
        if len(reasons) > 1:
            reasons = [line for result in results for line in result.summary]
        raise DataError(
            f"no file is written, since this bag cannot be calibrated: {' '.join(reasons)}"
        )
    return results


def _calibrated(playback: Playback, evidence: Evidence) -> Calibrated:
    camera, verdicts = playback.camera, judged(playback, evidence)
    summary, refusals = [f"{camera.name}:"] if camera.name else [], []
    first, started = {verdict.lidar.number: verdict for verdict in verdicts}, camera
    for verdict in first.values():  # What is far off is refined from where it was found.
        lidar, found = verdict.lidar, verdict.judgement
        if found and found.cause in ("transform", "time_offset"):
            pose = verdict.frames[0].camera_from_lidar if found.start is None else found.start
            started = started.calibrated(lidar.number, pose, found.later_s)
            summary.append(f"For {lidar.topic}, {found.reason}. That is undone first.")
    if started is not camera:
        playback = playback.again(started)
        verdicts = judged(playback, sample([playback])[0])
    if playback.gauge.odometry_failed:
        summary.append(f"In this bag, {odometry_misfit(playback)}.")
    refined: list[tuple[Verdict, Fit]] = []
    for lidar in camera.lidars:
        own = [verdict for verdict in verdicts if verdict.lidar.number == lidar.number]
        judgement, reason = own[0].judgement if own else None, _why_not(playback, own)
        fit, scores = None, ""
        if not reason and judgement and judgement.correction is not None:
            fit = refine(own[0].frames, judgement.correction)
            if camera.settings.sync.policy == "exact":
                fit = fit._replace(kept={**fit.kept, TIME: "sync.policy exact needs equal stamps"})
            fit, scores, reason = _vetted(fit, own[0], camera.settings)
        if reason or not fit:
            if judgement and started.lidars[lidar.number] != lidar:
                words = " ".join(pose_words(own[0].frames[0].camera_from_lidar))
                reason += f". Without that mistake, its pose is {words}"
            refusals.append(reason)
            summary.append(f"{lidar.topic} keeps its calibration: {reason}.")
            continue
        refined.append((own[0], fit))
        undone_s = started.lidars[lidar.number].offset_s - lidar.offset_s
        camera = _with_fit(camera, playback, own[0], fit, undone_s)
        summary += [f"{lidar.topic}:"] * (len(camera.lidars) > 1)
        summary += [*_summary(fit, len(own[0].frames)), *filter(None, [scores])]
        is_settled = started.lidars[lidar.number] == lidar and not fit.best[3:].any()
        if judgement and judgement.answer == RIGHT and is_settled:
            summary.append("The calibration was right already, to within this method's accuracy.")
    pictures = _pictures(first[refined[0][0].lidar.number], *refined[0]) if refined else ()
    return Calibrated(camera, summary, list(_publishers(playback, refined)), pictures, refusals)


def _why_not(playback: Playback, verdicts: Sequence[Verdict]) -> str:
    """Why the LiDAR that these verdicts are on cannot be refined, or nothing."""
    if not verdicts:
        cause = playback.findings()[0]
        reason = (
            cause.message if cause.level >= BLOCKER else "none of its scans has points and an image"
        )
        return f"{reason}. `check` says more"
    if len(verdicts) > 1:
        return "its topic carries several LiDARs, each with its own transform. Give each a topic"
    lidar, frame, capture, _, judgement = verdicts[0]
    placement, camera_frame = playback.intake.placement, capture.image.header.frame_id.lstrip("/")
    if placement.is_world(frame, camera_frame) and not lidar.camera_from_lidar:
        return f"its cloud is in the fixed frame '{frame}'. Use the LiDAR's own topic"
    if placement.lookup.moves(camera_frame, frame):
        return (
            "the camera moves relative to the LiDAR, so no single camera_from_lidar fits. Record "
            "with the camera held in one position"
        )
    if judgement is None:
        return "this camera sees none of its points"
    for found in unit_findings(playback):
        return found.message
    if judgement.correction is not None:
        return ""
    if judgement.answer == RIGHT:
        return f"{judgement.reason}; {RECORD}"
    return finding(judgement.cause, judgement.reason).message


def _vetted(fit: Fit, verdict: Verdict, settings: PipelineSettings) -> tuple[Fit, str, str]:
    """The fit as far as it is to be used, a line on its held-out score, and any reason to refuse it."""
    if fit.at_limit:
        reason = (
            "the best fit is at the edge of the search, so the translation is off by over "
            f"{MAX_TRANSLATION_M:g} m or the time by over {MAX_OFFSET_S:g} s. Measure the mounting "
            "again, check that the cloud is in metres, and put both sensors on one clock"
        )
        return fit, "", reason
    error_deg = float(np.linalg.norm(fit.errors[ROTATION]))
    if error_deg > _MAX_ERROR_DEG:
        reason = f"parts of the recording disagree on the rotation, by +/- {error_deg:.1f} degrees"
        return fit, "", f"{reason}. Check that the mounting is rigid, and {RECORD}"
    errors = _held_out(verdict.frames, fit.correction, settings)
    if errors is None:
        return fit, "", ""
    scores = "The network's error on held-out beams: {:.2%} before, {:.2%} after."
    if errors[1] <= errors[0]:
        return fit, scores.format(*errors), ""
    worse = "the change that fits the edges best makes the network's error on held-out beams larger"
    if verdict.judgement and verdict.judgement.answer == WRONG:
        return fit, "", f"{verdict.judgement.reason}, but {worse}; {RECORD}"
    kept = {**dict.fromkeys(range(7), worse), **fit.kept}
    return fit._replace(kept=kept), scores.format(errors[0], errors[0]), ""


def _held_out(
    frames: Sequence[Frame], correction: np.ndarray, settings: PipelineSettings
) -> np.ndarray | None:
    """The mean error before and after. It is found on the CPU, so that no engine is built for it."""
    if settings.backend == "classical":
        return None
    try:
        completer = DepthCompleter(settings.model, "onnxruntime", threads=settings.threads)
    except ModelError as error:  # The parameter file may name a path on the robot.
        log.warning("the result is not checked on held-out beams: %s", error)
        return None
    with completer:
        frames = spread(frames, _NETWORK_FRAMES)
        errors = held_out_errors(completer, frames, [np.zeros(7), correction])
    return errors.mean(axis=0) if len(errors) >= MIN_FRAMES else None


def _pose(verdict: Verdict, fit: Fit) -> np.ndarray:
    return corrected(verdict.frames[0].camera_from_lidar, fit.correction)


def _with_fit(
    camera: Camera, playback: Playback, verdict: Verdict, fit: Fit, undone_s: float
) -> Camera:
    """`undone_s` is a time offset that was taken out before the fit."""
    change_s = float(fit.correction[TIME])
    changes: dict[str, object] = {}
    camera = camera.calibrated(verdict.lidar.number, _pose(verdict, fit), change_s + undone_s)
    # With a slow camera no other image is nearer, so this one must stay within the tolerance.
    gap_s = min(
        abs(verdict.capture.offset_s - change_s) + 0.01, playback.health.images.period_ns / 2e9
    )
    if (change_s or undone_s) and gap_s > camera.settings.sync.tolerance_s:
        changes["sync.tolerance_s"] = round(gap_s + 0.005, 3)
    topic = camera.motion.odometry_topic
    # Under a wrong calibration, the measured motion contradicts even a good odometry now and then.
    mostly_by_odometry = 2 * sum(each.by_odometry for each in verdict.frames) > len(verdict.frames)
    if topic and topic in playback.health.motion and mostly_by_odometry:
        changes["motion.odometry_topic"] = topic  # The time offset holds for this source.
    return Camera(updated(camera.settings, changes), camera.odometry_topics)


def _pictures(given: Verdict, verdict: Verdict, fit: Fit) -> tuple[np.ndarray, ...]:
    before, shown = (each.frames[len(each.frames) // 2] for each in (given, verdict))
    after_m = corrected_frame(shown, fit.correction).sparse_m()
    limits = depth_range(after_m)
    return overlay(before.rgb, before.sparse_m(), limits), overlay(shown.rgb, after_m, limits)


def _summary(fit: Fit, frames: int) -> list[str]:
    lines = [
        f"The change, in the camera's optical frame, from {frames} frames. Each +/- is the standard "
        "error of separate parts of the bag."
    ]
    for index, (name, scale, unit, digits) in enumerate(_ROWS):
        error = max(fit.errors[index] * scale, 10.0**-digits)
        change = f"{fit.best[index] * scale:+.{digits}f} +/- {error:.{digits}f} {unit}"
        if index in fit.kept:
            fitted = f", though {change} fits best" if fit.best[index] else ""
            change = f"kept{fitted}: {fit.kept[index]}"
        lines.append(f"  {name:<31}{change}")
    return lines


def _publishers(playback: Playback, refined: Sequence[tuple[Verdict, Fit]]) -> Iterator[str]:
    """A frame has one parent. So if the first LiDAR has its place on a robot, all else hangs on it.

    The other way round, an error in the camera's measured mounting would tilt the LiDAR too.
    """
    for verdict, fit in refined:
        camera = verdict.capture.image.header.frame_id.lstrip("/") or "CAMERA_OPTICAL_FRAME"
        lidar, root = verdict.frame_id or "LIDAR_FRAME", refined[0][0].frame_id or "LIDAR_FRAME"
        root_from_camera = np.linalg.inv(_pose(*refined[0]))
        above = playback.frames.watch.lineage(lidar)
        shared = playback.name or len(playback.camera.lidars) > 1 or len(above) > 1
        if lidar != root:
            yield _publisher(root_from_camera @ _pose(verdict, fit), root, lidar)
        elif verdict is not refined[0][0]:
            continue
        elif shared and camera not in above:
            yield _publisher(root_from_camera, lidar, camera)
        else:
            yield _publisher(_pose(verdict, fit), camera, lidar)


def _publisher(parent_from_child: np.ndarray, parent: str, child: str) -> str:
    words = ["ros2", "run", "tf2_ros", "static_transform_publisher"]
    for name, value in zip(("x", "y", "z", "qx", "qy", "qz", "qw"), pose_words(parent_from_child)):
        words += [f"--{name}", value]
    return shlex.join([*words, "--frame-id", parent, "--child-frame-id", child])
