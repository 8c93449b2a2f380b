"""`check`: why a recording will or will not work, and the parameters that the node needs for it."""

from __future__ import annotations

import dataclasses
import re
import shlex
from typing import Iterator, NamedTuple

import numpy as np

from ..bags.playback import Playback
from ..bags.topics import ODOMETRY, of_kind
from ..calibration.rig import RigAssessor
from ..depth_images import overlay
from ..errors import FrameError
from ..evaluation.series import Series
from ..pipeline.findings import BLOCKER, OK, STALE, WARNING, Finding, worst_first
from ..pipeline.outputs import Outputs
from ..pipeline.parameter_file import parameter_text
from ..pipeline.pipeline import Pipeline
from ..sensors.images import decode_image
from ..sensors.transforms import to_pose
from ..settings import updated

_LONG_GAP_S = 0.5
_WIDE_OFFSET_MS = 25


class Verdict(NamedTuple):
    """The findings, worst first; the points on an image, if any pair was made; a parameter file."""

    findings: list[Finding]
    overlay: np.ndarray | None
    parameters: str


def check(playback: Playback) -> Verdict:
    """Play the bag through everything but the network."""
    pipeline = Pipeline(dataclasses.replace(playback.settings, backend="classical"))
    rig, offsets, health = RigAssessor(), Series(), playback.health
    shown: Outputs | None = None
    for capture in playback.captures():
        try:
            if rig.wants(capture):
                outputs = pipeline.process(capture)
                rig.add(capture, outputs.network_rgb, outputs.network_sparse_m)
                shown = shown if shown and shown.network_sparse_m.any() else outputs
            else:
                decode_image(capture.image)
        except FrameError as error:
            health.dropped(error.cause, str(error))
            continue
        health.outputs.add(health.now_ns)
        offsets.add({"ms": abs(1000 * capture.offset_s)})
    findings = [*playback_findings(playback), *rig.findings]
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
    return Verdict(worst_first(findings), picture, _parameters(playback, shown))


def playback_findings(playback: Playback) -> Iterator[Finding]:
    """What the node would have reported at any time, and what only a whole recording shows."""
    health, topics = playback.health, playback.topics
    yield Finding(
        OK,
        "topics",
        f"image {topics.image}, points {topics.points}, calibration "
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


def _parameters(playback: Playback, shown: Outputs | None) -> str:
    settings, topics, notes = playback.settings, playback.topics, []
    if shown and not playback.intake.mounting.moves:
        pose = [round(value, 7) for value in to_pose(shown.capture.camera_from_lidar)]
        settings = updated(settings, {"camera_from_lidar": pose})
    if re.search(r"(^|[/_])rect(ified)?($|[/_])", topics.image) and not settings.camera.rectified:
        settings = updated(settings, {"camera.rectified": True})
        notes.append(
            "camera.rectified is guessed from the topic's name; check again with this file."
        )
    odometry = of_kind(playback.bag, ODOMETRY)
    if odometry and not (settings.motion.odometry_topic or settings.motion.fixed_frame):
        notes.append(f"To undo the rig's motion, add motion.odometry_topic: {odometry[0]}")
    arguments = [f"{name}:={topic}" for name, topic in topics._asdict().items() if topic]
    launch = "ros2 launch jetson_completion_ros completion.launch.py params_file:=rig.yaml"
    comments = "\n".join(["Save as rig.yaml, then:", f"{launch} {shlex.join(arguments)}", *notes])
    return "".join(f"# {line}\n" for line in comments.splitlines()) + parameter_text(settings)
