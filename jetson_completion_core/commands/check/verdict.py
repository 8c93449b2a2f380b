"""`check`: why a recording will or will not work, and the parameters that the node needs for it."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np

from ...bags.layout import Selection
from ...bags.playback import Playback
from ...bags.topics import ODOMETRY, RigTopics, of_kind
from ...depth_images import overlay
from ...errors import FrameError
from ...evaluation.series import Series
from ...geometry.transforms import to_pose
from ...pipeline.findings import BLOCKER, OK, STALE, WARNING, Finding, worst_first
from ...pipeline.health import UNEXPECTED
from ...pipeline.outputs import Outputs
from ...pipeline.pipeline import Pipeline
from ...rig.parameter_file import cameras_text, parameter_text, ros_parameters
from ...rig.settings import PipelineSettings
from ...sensors.images import decode_image
from ...settings import updated
from .recording import RecordingAssessor, seems_rectified

_LONG_GAP_S = 0.5
_WIDE_OFFSET_MS = 25


class Verdict(NamedTuple):
    """The findings, worst first; the points on an image, if any pair was made; a parameter file."""

    findings: list[Finding]
    overlay: np.ndarray | None
    parameters: str
    settings: PipelineSettings = PipelineSettings()  # Those of that file.


def check(playback: Playback) -> Verdict:
    """Play the bag through everything but the network, then judge the calibration."""
    pipeline = Pipeline(playback.settings.classical())
    rig, offsets, health = RecordingAssessor(playback), Series(), playback.health
    shown: Outputs | None = None
    for capture in playback.captures():
        try:
            if rig.wants(capture):
                outputs = pipeline.process(capture)
                rig.add(capture, outputs.network_rgb, outputs.network_sparse_m)
                shown = shown if shown and shown.network_sparse_m.any() else outputs
            else:
                decode_image(capture.image)
            rig.offer(capture)
        except FrameError as error:
            health.dropped(error.cause, str(error))
            continue
        except UNEXPECTED as error:
            health.crashed(error)
            continue
        health.outputs.add(health.now_ns)
        offsets.add({"ms": abs(1000 * capture.offset_s)})
    findings = list(playback_findings(playback))
    if len(playback.lidars) == 1:
        findings += rig.conclude()
    else:
        findings += [found for found in rig.findings if found.subject == "view"]
        findings += _each_lidar(playback)
    if offsets.count:
        median_ms = offsets.spread("ms")["median"]
        message = f"{offsets.count} pairs, with image and scan {median_ms:.0f} ms apart (median)"
        motion = playback.settings.motion
        if median_ms > _WIDE_OFFSET_MS and not (motion.odometry_topic or motion.fixed_frame):
            findings.append(
                Finding(WARNING, "pairs", f"{message}; on a moving rig, set motion.odometry_topic")
            )
        else:
            findings.append(Finding(OK, "pairs", message))
    picture = overlay(shown.network_rgb, shown.network_sparse_m) if shown else None
    return Verdict(worst_first(findings), picture, *_parameters(playback, shown))


def _each_lidar(playback: Playback) -> Iterator[Finding]:
    """Each LiDAR has its own extrinsic calibration, so each is judged alone."""
    for topic in playback.lidars:
        findings = check(playback.of_lidar(topic)).findings
        if any(found[:2] == (BLOCKER, "view") for found in findings):
            yield Finding(WARNING, "view", f"{topic}: this camera sees none of its points")
            continue
        for found in findings:
            if found.subject in ("alignment", "transform", "unit", "lidar"):
                yield found._replace(message=f"{topic}: {found.message}")


def playback_findings(playback: Playback) -> Iterator[Finding]:
    """What the node would have reported at any time, and what only a whole recording shows."""
    health, topics = playback.health, playback.topics
    yield Finding(
        OK,
        "topics",
        f"image {topics.image}, points {' and '.join(playback.lidars)}, calibration "
        f"{topics.camera_info or playback.settings.camera.info_file}",
    )
    for finding in health.findings(playback.settings, ever=True):
        level = WARNING if health.outputs.count else BLOCKER
        yield finding._replace(level=level) if finding.level == STALE else finding
    for name, traffic in ("images", health.images), ("scans", health.scans):
        if traffic.jumps_back:
            yield Finding(
                WARNING,
                name,
                f"the {name}' stamps jump back {traffic.jumps_back} times; pairing restarts there",
            )
        if traffic.longest_gap_s > _LONG_GAP_S:
            yield Finding(
                WARNING,
                name,
                f"the {name} have a gap of {traffic.longest_gap_s:.1f} s, without depth",
            )
    for damage in playback.bag.damage:
        yield Finding(WARNING, "file", damage)


def launch_command(parameter_file: str, topics: RigTopics | None = None) -> str:
    """The shell command that starts the node with this file, on these topics or the file's."""
    words = ["ros2", "launch", "jetson_completion_ros", "completion.launch.py"]
    words.append(f"params_file:={parameter_file}")
    if topics:
        words += [f"{name}:={topic}" for name, topic in topics._asdict().items() if topic]
    return shlex.join(words)


def commented(lines: list[str], settings: PipelineSettings, given: Selection) -> str:
    """A parameter file that starts with these lines as comments.

    It keeps ROS's own parameters from the file that was `given`.
    """
    return _comments(lines) + parameter_text(settings, _ros_parameters(given))


def commented_cameras(
    lines: list[str], cameras: Sequence[PipelineSettings], given: Selection
) -> str:
    """As `commented`, for several cameras."""
    return _comments(lines) + cameras_text(cameras, _ros_parameters(given))


def _ros_parameters(given: Selection) -> dict[str, Any]:
    return ros_parameters(Path(given.params).expanduser(), given.node) if given.params else {}


def _comments(lines: list[str]) -> str:
    return "".join(f"# {line}\n" for line in "\n".join(lines).splitlines())


def with_topics(settings: PipelineSettings, topics: RigTopics) -> PipelineSettings:
    """With the topics in it, if the settings name any: a remapping would not override those."""
    if not (settings.camera.image_topic or settings.camera.info_topic or settings.lidar.topic):
        return settings
    names = "camera.image_topic", "camera.info_topic", "lidar.topic"
    return updated(settings, dict(zip(names, topics)))


def _parameters(playback: Playback, shown: Outputs | None) -> tuple[str, PipelineSettings]:
    settings, notes = with_topics(playback.settings, playback.topics), []
    several = len(playback.lidars) > 1 or (shown and shown.capture.others)
    if shown and not (playback.intake.mounting.moves or several):
        pose = [round(value, 7) for value in to_pose(shown.capture.camera_from_lidar)]
        settings = updated(settings, {"camera_from_lidar": pose})
    if seems_rectified(playback):
        settings = updated(settings, {"camera.rectified": True})
        notes.append(
            "camera.rectified is guessed from the topic's name; check again with this file."
        )
    odometry = of_kind(playback.bag, ODOMETRY)
    if odometry and not (settings.motion.odometry_topic or settings.motion.fixed_frame):
        notes.append(f"To deskew the scans, add motion.odometry_topic: {odometry[0]}")
    launch = launch_command("rig.yaml", playback.topics)
    lines = ["Save as rig.yaml, then:", launch, *notes]
    return commented(lines, settings, playback.selection), settings
