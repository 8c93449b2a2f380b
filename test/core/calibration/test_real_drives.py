"""Real recordings are called right with their own calibration, and wrong with a turned one."""

import cv2
import numpy as np
import pytest

for module in ("rosbags", "scipy"):
    pytest.importorskip(module)


from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.judging import judge_recording, sample
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.calibration.fit import refine
from jetson_completion_core.calibration.frames import Frame, spread
from jetson_completion_core.calibration.gauge import MotionGauge
from jetson_completion_core.calibration.hypotheses import NEARBY
from jetson_completion_core.calibration.trial import Trial
from jetson_completion_core.calibration.verdict import WRONG, judge
from jetson_completion_core.calibration.watch import LiveWatch
from jetson_completion_core.depth_images import read_rgb
from jetson_completion_core.geometry.projection import Pinhole, size_within
from jetson_completion_core.geometry.transforms import rigid, rotation_about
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


@pytest.mark.parametrize("name", ["courtyard", "workshop"])
def test_no_single_sweep_of_a_livox_at_rest_calls_its_calibration_wrong(data, name):
    """One sweep shows too few outlines to judge by, so any fault that it finds is chance."""
    scene, rgb = dict(np.load(data / f"livox/{name}.npz")), read_rgb(data / f"livox/{name}.jpg")
    (fx, _, cx), (_, fy, cy), _ = scene["k"]
    size = size_within(rgb.shape[1], rgb.shape[0], 1216 * 384)
    camera, rgb = (
        Pinhole(rgb.shape[1], rgb.shape[0], fx, fy, cx, cy).resized(*size),
        cv2.resize(rgb, size),
    )
    for sweep in range(16):
        points_m = scene["points_m"][scene["sweep"] == sweep].astype(np.float32)
        frame = Frame(rgb, camera, scene["camera_from_lidar"], points_m, points_m)
        assert judge(Trial([frame])).answer != WRONG, sweep


def judged_after_a_turn(bag_path, turn_deg, scenes):
    with Bag(bag_path) as bag:
        (sampler,) = sample([Playback(bag, Selection(), PipelineSettings())])[0].samplers.values()
    turn = rigid(rotation_about(np.radians(turn_deg)))
    frames = [
        each.mounted(turn @ each.camera_from_lidar) for each in spread(sampler.frames, scenes)
    ]
    return judge(Trial(frames), (), NEARBY)


@pytest.mark.parametrize("pitch_deg", [-1.3, 1.5])
@pytest.mark.parametrize("name", ["traffic_16", "calibration_16"])
def test_a_wrong_pitch_is_not_passed_off_as_a_wrong_height(name, pitch_deg, data):
    assert judged_after_a_turn(data / name / "bag", (pitch_deg, 0, 0), 16).cause == "misaligned"


def test_a_small_error_is_not_blown_up_by_a_pitch_and_a_height_that_cancel(data):
    assert judged_after_a_turn(data / "calibration_16/bag", (0.1, -0.53, 0.36), 24).answer != WRONG


@pytest.mark.parametrize("turn_deg", [(-1.05, -0.52, 0.03), (2.44, -1.19, 0.63)])
def test_ten_frames_of_a_dense_scan_give_the_true_correction(turn_deg, data, cli, tmp_path):
    cli("make-bag", data / "kitti_raw", "--out", tmp_path / "bag")
    found = judged_after_a_turn(tmp_path / "bag", turn_deg, 10)
    assert found.cause == "misaligned" and np.linalg.norm(found.correction[:3] + turn_deg) < 0.5


def test_calibrate_leaves_a_side_peak_on_which_the_first_search_has_ended(data, cli, tmp_path):
    cli("make-bag", data / "kitti_raw", "--out", tmp_path / "bag")
    with Bag(tmp_path / "bag") as bag:
        (sampler,) = sample([Playback(bag, Selection(), PipelineSettings())])[0].samplers.values()
    fit = refine(sampler.frames, np.array([-1.4, 0, 0.6, 0, 0, 0, 0]))
    assert np.linalg.norm(fit.correction[:3]) < 0.5
