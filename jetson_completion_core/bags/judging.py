"""The verdict on a recording's calibration. `check`, `calibrate`, `replay` and training share it."""

from __future__ import annotations

from typing import Sequence

from tqdm import tqdm

from ..calibration.evidence import TIME
from ..calibration.findings import rig_findings
from ..calibration.frames import MIN_FRAMES, Sampler
from ..calibration.hypotheses import FOOT_M, NEARBY, lag_words
from ..calibration.sampling import Evidence, LidarKey, Verdict
from ..calibration.trial import Trial
from ..calibration.verdict import WRONG, Judgement, judge
from ..pipeline.causes import BLOCKER, Finding, finding, stops_depth
from .playback import Playback, stretch_of

_STRETCHES, _STRETCH_NS = 8, 5 * 10**9
_SCALE_TOLERANCE = 0.2
_LONG_DELAY_S = 0.3


def judge_recording(
    playbacks: Sequence[Playback], advice: str = "Run `jetson-completion calibrate`"
) -> list[list[Verdict]]:
    """Judge each camera's LiDARs, before the playbacks are played. This takes seconds for each.

    Their findings then hold the verdict, and a calibration that is wrong withholds their frames.
    One that goes wrong on the way is noticed while they play, as in the node.
    """
    verdicts, sampled = [], [each.again() for each in playbacks]
    for playback, again, evidence in zip(playbacks, sampled, sample(sampled)):
        verdicts.append(judged(again, evidence))
        if not evidence.captures:
            continue
        findings = [*rig_findings(verdicts[-1], playback.camera, advice), *unit_findings(again)]
        playback.watch_calibration(findings)
        if again.gauge.odometry_failed and not any(map(stops_depth, findings)):
            playback.health.warn("poses_misfit", odometry_misfit(again))
    return verdicts


def unit_findings(sampled: Playback) -> list[Finding]:
    """Feet give ranges that metres could give too, but then the rig seems to travel too far."""
    scale = sampled.gauge.scale
    if scale is None or abs(scale * FOOT_M - 1) > _SCALE_TOLERANCE:
        return []
    said = (
        f"the cloud seems to be in feet: in it, the rig travels {scale:.1f} times as far as by its "
        "odometry. If the odometry is at fault instead, set motion.source to none"
    )
    return [finding("unit", said, BLOCKER)]


def odometry_misfit(sampled: Playback) -> str:
    """Says that the odometry is wrong and, if the bag shows that, in which way."""
    said, scale = "the odometry does not fit the frames", sampled.gauge.scale
    if scale is not None and abs(scale - 1) > _SCALE_TOLERANCE:
        said += f": it has the rig travel {1 / scale:.3g} times as far"
    return f"{said}, so the motion is taken from the images and the scans"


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
            evidence[playback].offer(capture, *playback.gauge.measure(capture))
            playback.health.published(True)
    return list(evidence.values())


def judged(sampled: Playback, evidence: Evidence) -> list[Verdict]:
    """The verdict on each LiDAR, by the whole table of hypotheses."""

    def judging(key: LidarKey, sampler: Sampler) -> Judgement:
        found = judge(Trial(sampler.frames), sampler.clip)
        return (found.is_inconclusive and _by_arrival(sampled, key, sampler)) or found

    return evidence.verdicts(judging)


def _by_arrival(sampled: Playback, key: LidarKey, sampler: Sampler) -> Judgement | None:
    """Stamps that disagree with the arrival times are wrong if the edges meet once they agree."""
    lidar, health = key[0], sampled.health
    images, scans = health.images, health.lidars[lidar.number]
    ahead_ns = (images.time_ns - images.arrival_ns) - (scans.time_ns - scans.arrival_ns)
    later_s = ahead_ns / 1e9 - lidar.offset_s
    if abs(later_s) < _LONG_DELAY_S or sampled.settings.sync.clock == "arrival":
        return None
    if len(sampler.frames) < MIN_FRAMES:
        return None
    (evidence,) = sample([sampled.again(sampled.camera.delayed(lidar.number, later_s))])
    for (other, frame), shifted in evidence.samplers.items():
        if (other.number, frame) == (lidar.number, key[1]) and shifted.frames:
            found = judge(Trial(shifted.frames), shifted.clip, NEARBY)
            if found.correction is not None and found.answer != WRONG:
                later_s += found.correction[TIME]
                if abs(later_s) > _LONG_DELAY_S / 2:
                    return Judgement(WRONG, lag_words(later_s), "time_offset", later_s=later_s)
    return None
