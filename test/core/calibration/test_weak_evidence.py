"""Verdicts and fits on scenes that hold little evidence."""

import dataclasses

import cv2
import numpy as np
import pytest

for module in ("rosbags", "scipy"):
    pytest.importorskip(module)

import bags
import drives

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.judging import sample
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.calibration.evidence import corrected
from jetson_completion_core.calibration.fit import refine
from jetson_completion_core.calibration.frames import spread
from jetson_completion_core.calibration.hypotheses import DOUBT, NEARBY, Fault, _misplaced
from jetson_completion_core.calibration.trial import Trial, moves, steps
from jetson_completion_core.calibration.verdict import RIGHT, WRONG, displaces, judge
from jetson_completion_core.geometry.transforms import rigid, rotation_about
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.settings import updated


def sampled(content, folder, **settings):
    with Bag(bags.write(folder / "bag", content)) as bag:
        playback = Playback(bag, Selection(), updated(PipelineSettings(), settings))
        (sampler,) = sample([playback])[0].samplers.values()
    return sampler


@pytest.fixture(scope="module")
def few_things(tmp_path_factory):
    floor, wall, *things = drives.yard(16)
    content = drives.drive([floor, wall, *things[::3]], drives.weaving(1), 16, bags.MESSAGES, 0.3)
    return sampled(content, tmp_path_factory.mktemp("few")).frames


@pytest.fixture(scope="module")
def crawling(tmp_path_factory):
    floor, wall, *things = drives.yard(12)
    content = drives.drive(
        [floor, wall, *things[::2]], drives.weaving(0.1, 0), 12, bags.MESSAGES, 1
    )
    return sampled(content, tmp_path_factory.mktemp("crawling")).frames


def answer(frames, turn_deg):
    turn = rigid(rotation_about(np.radians(turn_deg)))
    turned = [each.mounted(turn @ each.camera_from_lidar) for each in frames]
    return judge(Trial(turned), (), NEARBY).answer


@pytest.mark.parametrize("turn_deg", [(1.3, 0, 0), (-1.3, 0, 0), (0, 0, 1.4), (0, 0, -1.4)])
def test_a_rotation_is_not_called_right_because_a_part_of_it_fits_better(turn_deg, few_things):
    assert answer(few_things, turn_deg) == WRONG


@pytest.mark.parametrize("turn_deg", [(0, 0, 0), (0.5, 0, 0), (0, 0, 0.6)])
def test_a_small_error_stops_no_depth(turn_deg, few_things):
    assert answer(few_things, turn_deg) == RIGHT


def test_far_edges_that_meet_do_not_hide_a_late_clock(tmp_path):
    content = drives.drive(drives.yard(), drives.weaving(0.8), 34, bags.MESSAGES)
    sampler = sampled(content, tmp_path, **{"sync.lidar_offset_s": -0.2})
    assert judge(Trial(spread(sampler.frames, 16)), sampler.clip, NEARBY).cause == "time_offset"


@pytest.mark.parametrize("shift_m", [-0.2, -0.12, 0.12, 0.2])
def test_the_way_that_a_crawling_rig_goes_in_a_delay_does_not_move_its_mount_sideways(
    shift_m, crawling
):
    late = [
        each.mounted(rigid(None, (0, 0, shift_m)) @ each.camera_from_lidar) for each in crawling
    ]
    fit = refine(late, np.zeros(7))
    assert not fit.correction[3:].any() and np.abs(fit.correction[:3]).max() < 0.3
    assert fit.at_limit or fit.best[5] == pytest.approx(-shift_m, abs=0.05)


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    content = drives.drive(drives.yard(), drives.weaving(), 20, bags.MESSAGES, 0.2, beams_deg=[0])
    return sampled(content, tmp_path_factory.mktemp("flat")).frames


def test_a_2d_lidar_is_judged_and_refined_only_by_what_it_shows(flat):
    found = judge(Trial(flat))
    assert found.answer == RIGHT and "does not show the pitch" in found.reason
    fit = refine(flat, found.correction)
    assert not fit.correction[[0, 2, 4]].any() and abs(fit.correction[1]) < 0.2
    assert answer(flat, (0, 2, 0)) == WRONG


def test_evidence_for_a_translation_does_not_vouch_for_a_loosely_fitted_roll(few_things):
    shifted = [
        each.mounted(rigid(None, (0.1, 0, 0)) @ each.camera_from_lidar) for each in few_things
    ]
    assert _misplaced(Trial(shifted).at(np.array([0, 0, 1.2, -0.1, 0, 0, 0]))).cause == DOUBT


def test_the_yaw_of_a_2d_lidar_is_mended_about_its_own_axis_under_a_tilted_camera(flat):
    tilt, k = rotation_about(np.radians([18, 0, 0])), flat[0].camera.matrix
    homography, yaw = k @ tilt @ np.linalg.inv(k), rigid(rotation_about(np.radians([0, 0, 3])))
    true = rigid(tilt) @ flat[0].camera_from_lidar
    frames = [
        dataclasses.replace(
            each, rgb=cv2.warpPerspective(each.rgb, homography, (256, 160))
        ).mounted(true @ yaw)
        for each in flat
    ]
    fit = refine(frames, judge(Trial(frames), (), NEARBY).correction)
    assert np.abs(corrected(true @ yaw, fit.correction) - true)[:3, :3].max() < np.radians(0.3)


def test_feet_win_a_tie_with_a_free_translation_that_moves_the_edges_alike(few_things):
    top = Trial(few_things).best_of(moves({4: steps(10, 0.005)})).tuned()
    beside = top.at(top.correction + np.eye(7)[4] * 0.015)
    assert beside.score < top.score
    assert displaces(Fault(beside.among(5), "unit"), Fault(top.among(90), DOUBT))
    assert not displaces(Fault(beside.among(5), DOUBT), Fault(top.among(90), "unit"))
