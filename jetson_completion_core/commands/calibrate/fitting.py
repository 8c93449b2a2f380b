"""`calibrate`: a refined extrinsic calibration and time offset, from a recording of any length."""

from __future__ import annotations

import logging
import shlex
import time
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ...bags.playback import Playback
from ...bags.topics import ODOMETRY, of_kind
from ...calibration.evidence import TIME, corrected, corrected_frame
from ...calibration.fit import Fit
from ...calibration.frames import Frame, Sampler
from ...calibration.mistakes import evident_mistake, pose_words
from ...calibration.rig import unit_findings
from ...calibration.verdict import RECORD, RIGHT, STEPS, Judgement, judge
from ...depth_images import depth_range, overlay
from ...errors import DataError
from ...pipeline.findings import BLOCKER, worst_first
from ...pipeline.intake import Capture
from ...rig.settings import PipelineSettings
from ...settings import updated
from ..check.recording import calibrate_command, seems_rectified, witness
from ..check.verdict import playback_findings

log = logging.getLogger(__name__)

_STRETCHES, _STRETCH_NS = 8, 5 * 10**9
_READING_S = 50.0  # For all the stretches together, however slow the disk and large the images.
_REFUSAL = "no file is written, since this bag cannot be calibrated: "
_AXES = ("x (right)", "y (down)", "z (forward)")
_ROWS = (
    *((f"rotation about {axis}", 1, "degrees", 2) for axis in _AXES),
    *((f"translation along {axis}", 100, "cm", 1) for axis in _AXES),
    ("time offset", 1000, "ms", 1),
)


class Calibrated(NamedTuple):
    """The node's parameters with the refined calibration, and what to show the user."""

    settings: PipelineSettings
    summary: list[str]  # Lines of text.
    publisher: str  # The same transform, as a command for TF.
    before: np.ndarray  # The points on an image.
    after: np.ndarray
    other_lidars: tuple[
        str, ...
    ] = ()  # What is left to do about each, since the file cannot hold it.


class _Fitted(NamedTuple):
    playback: Playback  # Of one LiDAR, with the settings that the bag suggests.
    capture: Capture
    frames: list[Frame]
    judgement: Judgement
    fit: Fit

    @property
    def camera_from_lidar(self) -> np.ndarray:
        return corrected(self.capture.camera_from_lidar, self.fit.correction)


def _fitted(given: Playback, topic: str) -> _Fitted:
    alone = given.of_lidar(topic)
    playback = with_guesses(alone)
    sampler = sample(playback)
    frames, capture = sampler.frames, sampler.capture
    if capture is None:
        cause = worst_first(list(playback_findings(playback)))[0]
        reason = cause.message if cause.level >= BLOCKER else "the scans have no points"
        raise _refusal(f"{reason}. `check` says more")
    _require_one_fixed_transform(playback, capture, frames[0])
    with witness(playback.settings) as completer, _bar("searching", STEPS) as bar:
        judgement = judge(frames, completer, bar.update)
        bar.update(STEPS - bar.n)
    if judgement.fit is None:
        raise _refusal(_why_not(judgement, alone, frames[0]))
    return _Fitted(playback, capture, frames, judgement, judgement.fit)


def calibrate(given: Playback) -> Calibrated:
    """Raises a `DataError` that says what to record instead, if the bag cannot tell."""
    main = _fitted(given, given.topics.points)
    playback, capture, frames, judgement, fit = main
    if playback.settings.sync.policy == "exact":
        fit = fit._replace(kept={**fit.kept, TIME: "sync.policy exact needs equal stamps"})
    pose = pose_words(main.camera_from_lidar)
    changes = {"camera_from_lidar": list(map(float, pose)), **_time_changes(playback, capture, fit)}
    settings = updated(playback.settings, changes)
    settings = updated(settings, {"lidar.extra_topics": given.settings.lidar.extra_topics})
    if all(frame.velocity is None for frame in frames):  # The odometry that was tried is of no use.
        settings = updated(
            settings, {"motion.odometry_topic": given.settings.motion.odometry_topic}
        )
    shown = frames[len(frames) // 2]
    before_m, after_m = shown.sparse_m(), corrected_frame(shown, fit.correction).sparse_m()
    return Calibrated(
        settings,
        _summary(fit, judgement, len(frames)),
        _camera_publisher(main, given),
        overlay(shown.rgb, before_m, depth_range(after_m)),
        overlay(shown.rgb, after_m, depth_range(after_m)),
        tuple(_advice(topic, main, given) for topic, extra in given.lidars.items() if extra),
    )


def _advice(topic: str, main: _Fitted, given: Playback) -> str:
    """A further LiDAR's transform comes from TF alone, so only the user can change it."""
    try:
        other = _fitted(given, topic)
    except DataError as error:
        return f"{topic} is not refined: {refusal_reason(error)}"
    frames, links = (_lidar_frame(main.capture), _lidar_frame(other.capture)), []
    if frames[0] != frames[1]:
        main_from_other = np.linalg.inv(main.camera_from_lidar) @ other.camera_from_lidar
        links.append(_publisher(main_from_other, *frames))
    if other.judgement.answer == RIGHT:
        too = " If you publish the camera's transform, publish this too:" if links else ""
        return "\n  ".join([f"{topic} is right as TF has it.{too}", *links])
    advice = (
        f"{topic} is not repaired by this file, since its transform comes from TF: "
        f"{other.judgement.reason}. Publish these in place of their child frames' present links:"
    )
    return "\n  ".join([advice, _camera_publisher(main, given), *links])


def with_guesses(playback: Playback) -> Playback:
    """With the settings that the bag suggests: its only odometry, and rectified images."""
    changes: dict[str, Any] = {}
    odometry, motion = of_kind(playback.bag, ODOMETRY), playback.settings.motion
    if len(odometry) == 1 and not (motion.odometry_topic or motion.fixed_frame):
        log.info("taking the rig's motion from %s", odometry[0])
        changes["motion.odometry_topic"] = odometry[0]
    if seems_rectified(playback):
        log.info("taking the images as rectified, since the topic is %s", playback.topics.image)
        changes["camera.rectified"] = True
    return Playback(playback.bag, playback.selection, updated(playback.settings, changes))


def sample(playback: Playback) -> Sampler:
    """Read a short recording whole, and of a long one a few stretches from all over it."""
    sampler, start_ns, end_ns = Sampler(), playback.start_ns, playback.end_ns
    stretches = [(start_ns, end_ns)]
    if end_ns - start_ns > 1.5 * _STRETCHES * _STRETCH_NS:
        starts_ns = (
            start_ns + (end_ns - _STRETCH_NS - start_ns) * index // (_STRETCHES - 1)
            for index in range(_STRETCHES)
        )
        stretches = [(at_ns, at_ns + _STRETCH_NS) for at_ns in starts_ns]
    began_s = time.monotonic()
    with _bar("reading", len(stretches)) as bar:
        for done, (first_ns, last_ns) in enumerate(stretches):
            for capture in playback.stretch(first_ns, last_ns):
                sampler.offer(capture)
                share = (capture.arrival_ns - first_ns) / (last_ns - first_ns)
                bar.update(max(done + min(share, 1) - bar.n, 0))
                if time.monotonic() - began_s > _READING_S * (done + 1) / len(stretches):
                    break
            if time.monotonic() - began_s > _READING_S:
                break
        bar.update(len(stretches) - bar.n)
    return sampler


def _bar(name: str, total: int) -> Any:
    """A progress bar on a terminal, and one line in a log."""
    bar = tqdm(desc=name, total=total, bar_format="{l_bar}{bar}| {elapsed}", disable=None)
    if bar.disable:
        log.info("%s ...", name)
    return bar


def _refusal(reason: str) -> DataError:
    return DataError(_REFUSAL + reason)


def refusal_reason(error: DataError) -> str:
    """Why `calibrate` raised this, for where a file is written all the same."""
    return str(error).replace(_REFUSAL, "", 1)


def _require_one_fixed_transform(playback: Playback, capture: Capture, frame: Frame) -> None:
    if playback.intake.mounting.moves:
        raise _refusal(
            "the camera moves relative to the LiDAR, so no single camera_from_lidar fits. Record "
            "with the camera held in one position"
        )
    if capture.others:
        raise _refusal(
            "the points come from several LiDARs, and each has its own transform. Give each LiDAR "
            "a topic, and choose one with --points"
        )
    for finding in unit_findings(frame.measured_m):
        if finding.level == BLOCKER:
            raise _refusal(finding.message)


def _why_not(judgement: Judgement, playback: Playback, frame: Frame) -> str:
    if judgement.start is not None:
        command = calibrate_command(playback, judgement.start)
        return f"{judgement.reason}. To refine it from there, run: {command}"
    if judgement.answer == RIGHT:
        return f"{judgement.reason}; {RECORD}"
    mistake = evident_mistake(frame.measured_m, frame.camera_from_lidar, frame.camera)
    return mistake or judgement.reason


def _time_changes(playback: Playback, capture: Capture, fit: Fit) -> dict[str, float]:
    change_s, sync, images = (
        float(fit.correction[TIME]),
        playback.settings.sync,
        playback.health.images,
    )
    if not change_s:
        return {}
    changes = {"sync.lidar_offset_s": round(sync.lidar_offset_s + change_s, 4)}
    # With a slow camera no other image is nearer, so this one must stay within the tolerance.
    half_interval_s = 0.5 / max(images.rate_hz(images.arrival_ns), 0.1)
    gap_s = min(abs(capture.offset_s - change_s) + 0.01, half_interval_s)
    if gap_s > sync.tolerance_s:
        changes["sync.tolerance_s"] = round(gap_s + 0.005, 3)
    return changes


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


def _camera_publisher(main: _Fitted, given: Playback) -> str:
    """A frame has one parent, so a LiDAR that other sensors share must keep its own."""
    camera = main.capture.image.header.frame_id.lstrip("/") or "CAMERA_OPTICAL_FRAME"
    lidar, settings = _lidar_frame(main.capture), given.robot[1]
    shared = settings.cameras or settings.lidar.extra_topics
    if shared and not main.playback.hangs_on(lidar, camera):
        return _publisher(np.linalg.inv(main.camera_from_lidar), lidar, camera)
    return _publisher(main.camera_from_lidar, camera, lidar)


def _lidar_frame(capture: Capture) -> str:
    return str(capture.scan.frame_id).lstrip("/") or "LIDAR_FRAME"


def _publisher(parent_from_child: np.ndarray, parent: str, child: str) -> str:
    words = ["ros2", "run", "tf2_ros", "static_transform_publisher"]
    for name, value in zip(("x", "y", "z", "qx", "qy", "qz", "qw"), pose_words(parent_from_child)):
        words += [f"--{name}", value]
    return shlex.join([*words, "--frame-id", parent, "--child-frame-id", child])
