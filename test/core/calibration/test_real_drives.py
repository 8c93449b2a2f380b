"""Real recordings with a sound calibration are called right."""

import pytest

pytest.importorskip("rosbags")


from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.judging import judge_recording
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.calibration.gauge import MotionGauge
from jetson_completion_core.calibration.watch import LiveWatch
from jetson_completion_core.rig.settings import PipelineSettings


def test_kittis_calibration_is_right_and_four_frames_do_not_call_it_wrong(data):
    with Bag(data / "obstacles_16/bag") as bag:
        (verdicts,) = judge_recording([Playback(bag, Selection(), PipelineSettings(threads=1))])
    eight, four = (verdict.judgement for verdict in verdicts)
    assert eight.answer == "right" and (four.answer == "right" or four.is_inconclusive)


@pytest.mark.parametrize("name", ["traffic_16", "calibration_16"])
def test_the_nodes_watch_never_warns_on_a_real_drive(name, data):
    watch, gauge = LiveWatch(), MotionGauge()
    with Bag(data / name / "bag") as bag:
        for capture in Playback(bag, Selection(), PipelineSettings()).captures():
            watch.add(capture, *gauge.measure(capture))
            assert not any(found.level for found in watch.findings)
    assert any("calibration is right" in found.message for found in watch.findings)
