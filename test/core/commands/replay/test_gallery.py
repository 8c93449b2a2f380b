import json

import numpy as np
import pytest

from jetson_completion_core.commands.replay import gallery
from jetson_completion_core.evaluation.cloud_scores import FrameScore
from jetson_completion_core.evaluation.later_scans import Moment

FAULTS = {12_345: 0.9, 12_346: 0.8, 30_001: 0.5}  # The share seen through, by frame.


@pytest.mark.parametrize(("cameras", "picture_bytes"), [(1, 70_000), (1, 400_000), (8, 70_000)])
def test_an_hour_fits_its_budget_and_keeps_a_fault_of_a_single_frame(
    cameras, picture_bytes, monkeypatch
):
    drawn, picture = [], "x" * picture_bytes
    monkeypatch.setattr(gallery, "frame_pictures", lambda *_: drawn.append(1) or {"x": picture})
    frames, noise = gallery.Gallery(cameras), np.random.default_rng(0).random(36_000) / 50
    for index, share in enumerate(noise):
        score = FrameScore(None, None, {"seen_through": FAULTS.get(index, share)})
        frames.add(Moment(index / 10, None, None, None, None), score, "later_scans")
    slides, timeline = frames.slides("later_scans"), frames.timeline.drawn("later_scans")
    assert 4e6 < cameras * len(json.dumps([slides, timeline])) < 15e6 and len(drawn) < 2000

    times_s = [slide["time_s"] for slide in slides]
    assert {1234.5, 3000.1} <= set(times_s) and np.diff([0, *times_s, 3600]).max() < 4 * 3600 / len(
        slides
    )
    assert [each["time_s"] for each in frames.worst_moments("later_scans")[:2]] == [1234.5, 3000.1]
    assert timeline["rows"][0]["top"] == "90 %" and timeline["span_s"] >= 3599
