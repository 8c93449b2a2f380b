"""The findings on a rig from a whole recording. `check` and `replay` both take them from here."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import re
import shlex
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from ...bags.layout import Selection
from ...bags.playback import Playback
from ...calibration.frames import Sampler
from ...calibration.mistakes import pose_words
from ...calibration.peak import MIN_FRAMES
from ...calibration.rig import RigAssessor, of_lidar
from ...calibration.verdict import RIGHT, WRONG, Judgement, judge
from ...errors import ModelError
from ...inference.completer import DepthCompleter
from ...pipeline.findings import BLOCKER, OK, WARNING, Finding
from ...pipeline.intake import Capture
from ...rig.parameter_file import read_parameters
from ...rig.settings import PipelineSettings
from ...settings import entries, updated

log = logging.getLogger(__name__)

CHECKED_S = 60  # How much of a bag `check` reads, unless told otherwise.
_MAX_OTHERS = 8  # Further LiDARs whose calibration is judged.


class RecordingAssessor(RigAssessor):
    """`offer` it every capture as well, and it judges the calibration as `calibrate` does."""

    def __init__(self, playback: Playback) -> None:
        super().__init__(watch_alignment=False)
        self._playback, self._sampler = playback, Sampler()
        self._others: dict[str, Sampler] = {}  # For the other LiDARs, by frame_id.

    def offer(self, capture: Capture) -> None:
        """Consider a capture as evidence."""
        self._sampler.offer(capture)
        first = self._sampler.capture
        if first is None or not capture.others:
            return
        for scan, pose, sweep in capture.scans:
            room = scan.frame_id in self._others or len(self._others) < _MAX_OTHERS
            if scan.frame_id != first.scan.frame_id and room:
                alone = dataclasses.replace(capture, scan=scan, camera_from_lidar=pose, sweep=sweep)
                self._others.setdefault(scan.frame_id, Sampler()).offer(alone)

    def conclude(self) -> list[Finding]:
        """All the findings on the rig. This takes several seconds for each LiDAR."""
        frames = self._sampler.frames
        if not frames or any(found[:2] == (BLOCKER, "unit") for found in self.findings):
            return self.findings
        with contextlib.ExitStack() as stack:
            completer = None
            try:
                if len(frames) >= MIN_FRAMES:
                    completer = stack.enter_context(witness(self._playback.settings))
            except ModelError as error:  # The parameter file may name a path on the robot.
                log.warning("the calibration is judged without the network: %s", error)
            return [*self._with(judge(frames, completer)), *self._of_others(completer)]

    def _of_others(self, completer: DepthCompleter | None) -> Iterator[Finding]:
        for frame_id, sampler in self._others.items():
            if any(frame.sparse_m().any() for frame in sampler.frames):
                # A new start would go into camera_from_lidar, which is the main LiDAR's.
                judgement = judge(sampler.frames, completer)._replace(start=None)
                yield of_lidar(frame_id, calibration_finding(judgement, self._playback))

    def _with(self, judgement: Judgement) -> list[Finding]:
        evident = [found for found in self.findings if found.subject == "transform"]
        others = [found for found in self.findings if found.subject != "transform"]
        if evident and not (
            judgement.answer == RIGHT or judgement.fit or judgement.start is not None
        ):
            return self.findings
        return [calibration_finding(judgement, self._playback), *others]


@contextlib.contextmanager
def witness(settings: PipelineSettings) -> Iterator[DepthCompleter | None]:
    """The network, on the CPU so that no engine is built for a few frames. None if it is off."""
    if settings.backend == "classical":
        yield None
        return
    with DepthCompleter(settings.model, "onnxruntime", threads=settings.threads) as completer:
        yield completer


def calibration_finding(judgement: Judgement, playback: Playback) -> Finding:
    """One of the three answers, with what to do next."""
    if judgement.answer == RIGHT:
        return Finding(OK, "alignment", f"the calibration is right: {judgement.reason}")
    message = judgement.reason
    if seems_rectified(playback):
        message += ". The image topic's name says that it is rectified; if so, set camera.rectified"
    if judgement.answer == WRONG or judgement.fit:
        message += f". Run: {calibrate_command(playback, judgement.start)}"
    if judgement.answer == WRONG:
        return Finding(BLOCKER, "alignment", f"the calibration is wrong: {message}")
    return Finding(WARNING, "alignment", f"the calibration is not verified: {message}")


def seems_rectified(playback: Playback) -> bool:
    """Whether the image topic is named like a rectified one, and the settings do not say so."""
    named_so = re.search(r"(^|[/_])rect(ified)?($|[/_])", playback.topics.image)
    return bool(named_so) and not playback.settings.camera.rectified


def calibrate_command(playback: Playback, start: np.ndarray | None = None) -> str:
    """The `calibrate` command for this bag and the whole robot, or from another transform.

    `start` suits only one camera and one LiDAR, so that command leaves out the others.
    """
    (selection, settings), from_file, out = playback.robot, PipelineSettings(), "calibrated"
    is_extra = playback.topics.points.lstrip("/") in [
        topic.lstrip("/") for topic in settings.lidar.extra_topics
    ]
    if start is not None and (settings.cameras or is_extra):
        selection, settings = playback.selection, playback.settings
        sensors = playback.name, playback.topics.points if is_extra else ""
        out = "_".join([out, *re.findall(r"\w+", " ".join(sensors))])
    if selection.params:
        from_file = read_parameters(Path(selection.params).expanduser(), selection.node)
    if selection.duration == CHECKED_S:
        selection = updated(selection, {"duration": 0})
    if start is not None:
        settings = updated(settings, {"camera_from_lidar": list(map(float, pose_words(start)))})
    words = ["jetson-completion", "calibrate", str(playback.bag.path), "--out", f"{out}.yaml"]
    return shlex.join([*words, *_flags(selection, Selection()), *_flags(settings, from_file)])


def _flags(settings: Any, defaults: Any) -> Iterator[str]:
    for entry, default in zip(entries(settings), entries(defaults)):
        if entry.value != default.value:
            yield f"--{entry.name.replace('_', '-')}"
            values = entry.value if isinstance(entry.value, tuple) else (entry.value,)
            for value in () if entry.kind is bool else values:
                # argparse would take -1e-05 for a flag.
                yield (
                    np.format_float_positional(value, trim="-")
                    if isinstance(value, float)
                    else str(value)
                )
