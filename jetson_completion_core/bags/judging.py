"""The verdict on a recording's calibration. `check`, `calibrate`, `replay` and training share it."""

from __future__ import annotations

import contextlib
import logging
from typing import Iterator, Sequence

from tqdm import tqdm

from ..calibration.frames import Frame
from ..calibration.peak import MIN_FRAMES
from ..calibration.verdict import STEPS, Judgement, judge
from ..calibration.watch import Evidence, Verdict, rig_findings
from ..errors import ModelError
from ..frame.completer import DepthCompleter
from ..rig.settings import PipelineSettings
from .playback import Playback, stretch_of

log = logging.getLogger(__name__)

_STRETCHES, _STRETCH_NS = 8, 5 * 10**9


def judge_recording(
    playbacks: Sequence[Playback],
    advice: str = "Run `jetson-completion calibrate`",
    refine: bool = True,
) -> list[list[Verdict]]:
    """Judge each camera's LiDARs, before the playbacks are played. This takes seconds for each.

    Their findings then hold the verdict, and a calibration that is far off withholds their frames.
    """
    verdicts = []
    for playback, evidence in zip(playbacks, sample([each.again() for each in playbacks])):
        verdicts.append(judged(evidence, playback.settings, refine))
        if evidence.captures:
            playback.health.calibration = rig_findings(verdicts[-1], playback.camera, advice)
    return verdicts


def sample(playbacks: Sequence[Playback]) -> list[Evidence]:
    """Read a short recording whole, and of a long one a few stretches from all over it."""
    evidence = {playback: Evidence() for playback in playbacks}
    start_ns, end_ns = playbacks[0].start_ns, playbacks[0].end_ns
    stretches = [(start_ns, end_ns)]
    if end_ns - start_ns > 1.5 * _STRETCHES * _STRETCH_NS:
        step_ns = (end_ns - _STRETCH_NS - start_ns) // (_STRETCHES - 1)
        starts_ns = range(start_ns, start_ns + _STRETCHES * step_ns, step_ns)
        stretches = [(at_ns, at_ns + _STRETCH_NS) for at_ns in starts_ns]
    for first_ns, last_ns in tqdm(stretches, "sampling the bag", disable=None, leave=False):
        for playback, capture in stretch_of(playbacks, first_ns, last_ns):
            evidence[playback].offer(capture)
            playback.health.published(True)
    return list(evidence.values())


def judged(evidence: Evidence, settings: PipelineSettings, refine: bool = True) -> list[Verdict]:
    """With `refine`, the network has a say too."""

    def judging(frames: list[Frame]) -> Judgement:
        bar = tqdm(desc="judging the calibration", total=STEPS, disable=None, leave=False)
        with bar, _witness(settings, refine and len(frames) >= MIN_FRAMES) as completer:
            return judge(frames, completer, bar.update, refine)

    return evidence.verdicts(judging)


@contextlib.contextmanager
def _witness(settings: PipelineSettings, needed: bool) -> Iterator[DepthCompleter | None]:
    """The network, on the CPU so that no engine is built for a few frames."""
    with contextlib.ExitStack() as stack:
        completer = None
        try:
            if needed and settings.backend != "classical":
                completer = DepthCompleter(settings.model, "onnxruntime", threads=settings.threads)
                stack.enter_context(completer)
        except ModelError as error:  # The parameter file may name a path on the robot.
            log.warning("the calibration is judged without the network: %s", error)
        yield completer
