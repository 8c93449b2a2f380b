"""`calibrate`: a refined extrinsic calibration and time offset for each camera and each LiDAR."""

from __future__ import annotations

import shlex
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from ...bags.judging import judged, sample
from ...bags.playback import Playback
from ...calibration.evidence import TIME, corrected, corrected_frame
from ...calibration.fit import Fit
from ...calibration.mistakes import pose_words
from ...calibration.verdict import RECORD, RIGHT, Judgement
from ...calibration.watch import Evidence, Verdict
from ...depth_images import depth_range, overlay
from ...errors import DataError
from ...pipeline.causes import BLOCKER, finding
from ...rig.rig import Camera
from ...settings import updated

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
    camera, verdicts = playback.camera, judged(evidence, playback.settings)
    summary, refusals = [f"{camera.name}:"] if camera.name else [], []
    first, started = {verdict.lidar.number: verdict for verdict in verdicts}, camera
    for number, verdict in first.items():  # What is far off is refined from where it was found.
        if (
            verdict.judgement
            and verdict.judgement.start is not None
            and verdict.judgement.cause == "transform"
        ):
            started = started.calibrated(number, verdict.judgement.start)
            summary.append(
                f"For {verdict.lidar.topic}, {verdict.judgement.reason}. That is undone first."
            )
    if started is not camera:
        playback = playback.again(started)
        verdicts = judged(sample([playback])[0], started.settings)
    refined: list[tuple[Verdict, Fit]] = []
    for lidar in camera.lidars:
        own = [verdict for verdict in verdicts if verdict.lidar.number == lidar.number]
        judgement, reason = own[0].judgement if own else None, _why_not(playback, own)
        if reason or not (judgement and judgement.fit):
            if judgement and started.lidars[lidar.number] != lidar:
                pose = " ".join(pose_words(own[0].frames[0].camera_from_lidar))
                reason += f". Without that mistake, its pose is {pose}"
            refusals.append(reason)
            summary.append(f"{lidar.topic} keeps its calibration: {reason}.")
            continue
        fit = judgement.fit
        if camera.settings.sync.policy == "exact":
            fit = fit._replace(kept={**fit.kept, TIME: "sync.policy exact needs equal stamps"})
        refined.append((own[0], fit))
        camera = _with_fit(camera, playback, own[0], fit)
        summary += [f"{lidar.topic}:"] * (len(camera.lidars) > 1)
        summary += _summary(fit, judgement, len(own[0].frames))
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
    if judgement.fit:
        return ""
    if judgement.answer == RIGHT:
        return f"{judgement.reason}; {RECORD}"
    return finding(judgement.cause, judgement.reason).message


def _pose(verdict: Verdict, fit: Fit) -> np.ndarray:
    return corrected(verdict.frames[0].camera_from_lidar, fit.correction)


def _with_fit(camera: Camera, playback: Playback, verdict: Verdict, fit: Fit) -> Camera:
    change_s = float(fit.correction[TIME])
    changes: dict[str, object] = {}
    camera = camera.calibrated(verdict.lidar.number, _pose(verdict, fit), change_s)
    # With a slow camera no other image is nearer, so this one must stay within the tolerance.
    gap_s = min(
        abs(verdict.capture.offset_s - change_s) + 0.01, playback.health.images.period_ns / 2e9
    )
    if change_s and gap_s > camera.settings.sync.tolerance_s:
        changes["sync.tolerance_s"] = round(gap_s + 0.005, 3)
    topic = camera.motion.odometry_topic
    if (
        topic
        and topic in playback.health.motion
        and any(f.velocity is not None for f in verdict.frames)
    ):
        changes["motion.odometry_topic"] = topic  # The time offset holds for this source.
    return Camera(updated(camera.settings, changes), camera.odometry_topics)


def _pictures(given: Verdict, verdict: Verdict, fit: Fit) -> tuple[np.ndarray, ...]:
    before, shown = (each.frames[len(each.frames) // 2] for each in (given, verdict))
    after_m = corrected_frame(shown, fit.correction).sparse_m()
    limits = depth_range(after_m)
    return overlay(before.rgb, before.sparse_m(), limits), overlay(shown.rgb, after_m, limits)


def _summary(fit: Fit, judgement: Judgement, frames: int) -> list[str]:
    lines = [
        f"The change, in the camera's optical frame, from {frames} frames. Each +/- is the standard "
        "error of separate parts of the bag."
    ]
    for index, (name, scale, unit, digits) in enumerate(_ROWS):
        error = max(fit.errors[index] * scale, 10.0**-digits)
        change = f"{fit.best[index] * scale:+.{digits}f} +/- {error:.{digits}f} {unit}"
        lines.append(f"  {name:<31}{f'kept: {fit.kept[index]}' if index in fit.kept else change}")
    if judgement.held_out:
        before, after = judgement.held_out
        lines.append(
            f"The network's error on held-out beams: {before:.1%} before, {after:.1%} after."
        )
    if judgement.answer == RIGHT:
        lines.append("The calibration was right already, to within this method's accuracy.")
    return lines


def _publishers(playback: Playback, refined: Sequence[tuple[Verdict, Fit]]) -> Iterator[str]:
    """A frame has one parent. So on a robot with more sensors, all hang on the first LiDAR."""
    for verdict, fit in refined:
        camera = verdict.capture.image.header.frame_id.lstrip("/") or "CAMERA_OPTICAL_FRAME"
        lidar, root = verdict.frame_id or "LIDAR_FRAME", refined[0][0].frame_id or "LIDAR_FRAME"
        root_from_camera = np.linalg.inv(_pose(*refined[0]))
        shared = playback.name or len(playback.camera.lidars) > 1
        if lidar != root:
            yield _publisher(root_from_camera @ _pose(verdict, fit), root, lidar)
        elif verdict is not refined[0][0]:
            continue
        elif shared and camera not in playback.frames.watch.lineage(lidar):
            yield _publisher(root_from_camera, lidar, camera)
        else:
            yield _publisher(_pose(verdict, fit), camera, lidar)


def _publisher(parent_from_child: np.ndarray, parent: str, child: str) -> str:
    words = ["ros2", "run", "tf2_ros", "static_transform_publisher"]
    for name, value in zip(("x", "y", "z", "qx", "qy", "qz", "qw"), pose_words(parent_from_child)):
        words += [f"--{name}", value]
    return shlex.join([*words, "--frame-id", parent, "--child-frame-id", child])
