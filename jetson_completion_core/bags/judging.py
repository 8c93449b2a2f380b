"""The verdict on a recording's calibration. `check`, `calibrate`, `replay` and training share it."""

from __future__ import annotations

from typing import Sequence

from tqdm import tqdm

from ..calibration.findings import rig_findings
from ..calibration.frames import Sampler
from ..calibration.sampling import Evidence, LidarKey, Verdict
from ..calibration.trial import Trial
from ..calibration.verdict import Judgement, judge
from .playback import Playback, stretch_of

_STRETCHES, _STRETCH_NS = 8, 5 * 10**9


def judge_recording(
    playbacks: Sequence[Playback], advice: str = "Run `jetson-completion calibrate`"
) -> list[list[Verdict]]:
    """Judge each camera's LiDARs, before the playbacks are played. This takes seconds for each.

    Their findings then hold the verdict, and a calibration that is wrong withholds their frames.
    One that goes wrong on the way is noticed while they play, as in the node.
    """
    verdicts = []
    for playback, evidence in zip(playbacks, sample([each.again() for each in playbacks])):
        verdicts.append(judged(evidence))
        if evidence.captures:
            playback.watch_calibration(rig_findings(verdicts[-1], playback.camera, advice))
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


def judged(evidence: Evidence) -> list[Verdict]:
    """The verdict on each LiDAR, by the whole table of hypotheses."""

    def judging(_: LidarKey, sampler: Sampler) -> Judgement:
        return judge(Trial(sampler.frames), sampler.clip)

    return evidence.verdicts(judging)
