"""`check`: why a recording will or will not work."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from ...bags.judging import judge_recording
from ...bags.playback import Playback, captures_of
from ...calibration.sampling import Verdict
from ...depth_images import overlay
from ...evaluation.blind_zone import BlindZone, SideView
from ...evaluation.series import Series
from ...pipeline.causes import OK, Finding, worst_first
from ...sensors.images import decode_image
from .printed import calibrate_advice


class Checked(NamedTuple):
    """One camera's findings, worst first, and what its frames show, if any pair was made."""

    findings: list[Finding]
    overlay: np.ndarray | None
    blind_zone: SideView | None


def check(playbacks: Sequence[Playback]) -> list[Checked]:
    """Judge the calibration, then play the bag through everything but the network."""
    verdicts = judge_recording(playbacks, calibrate_advice(playbacks[0]))
    pairs = {playback: Series() for playback in playbacks}
    zones = {playback: BlindZone() for playback in playbacks}
    for playback, capture in captures_of(playbacks):
        with playback.health.guard():
            capture.view.unseen(64, 64)  # Rectifying is what shows some impossible intrinsics.
            decode_image(capture.image)
            playback.health.published(True)
            zones[playback].offer(capture)
            pairs[playback].add({"ms": abs(1000 * capture.offset_s)})
    return [
        Checked(
            worst_first([*playback.findings(), *_pairs(pairs[playback])]),
            _overlay(own),
            zones[playback].typical,
        )
        for playback, own in zip(playbacks, verdicts)
    ]


def _pairs(pairs: Series) -> list[Finding]:
    if not pairs.count:
        return []
    median_ms = pairs.spread("ms")["median"]
    said = f"{pairs.count} pairs, with image and scan {median_ms:.0f} ms apart (median)"
    return [Finding(OK, "pairs", said)]


def _overlay(verdicts: Sequence[Verdict]) -> np.ndarray | None:
    if not verdicts:
        return None
    capture, frame = verdicts[-1].capture, verdicts[-1].frames[0]
    return overlay(frame.rgb, capture.sparse_m(frame.camera))
