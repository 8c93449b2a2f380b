"""A pattern that stays in the image while the scene behind it changes."""

import functools

import cv2
import numpy as np
import pytest
from spoiled import CLOTH, covered, faults, noisy
from walks import CRATES, ahead, changed, room, run, solid, walk

from jetson_completion_core.frame import stuck
from jetson_completion_core.geometry.transforms import rigid, rotation_from_angles

PATHS = {
    "straight": ahead(1),
    "turning": lambda time_s: rigid(rotation_from_angles(0, 0, 0.4 * time_s)),
    "swaying": lambda time_s: rigid(
        rotation_from_angles(0, 0, 0.12 * np.sin(4 * time_s)), (0.6 * time_s, 0, 0)
    ),
    "setting off": lambda time_s: ahead(2)(max(time_s - 0.4, 0)),
}


@functools.lru_cache(maxsize=None)
def sound(path):
    return tuple(walk(room() + CRATES, PATHS[path], 12))


@pytest.mark.parametrize("odometry", [True, False])
@pytest.mark.parametrize("path", PATHS)
def test_a_frozen_image_with_new_noise_is_noticed_and_a_live_one_counts_at_once(path, odometry):
    frames = sound(path) if odometry else changed(sound(path), odometry=lambda _: None)
    frozen = changed(frames[:11], 4, rgb=lambda frame: noisy(frames[3].rgb, frame.time_s))
    results = run([*frozen, frames[11]])
    assert [each.prepared.image_fault for each in results[7:]] == ["frozen"] * 4 + [""]
    assert (results[10].ratio > 0).mean() < 0.1 < 0.4 < results[11].right()
    assert not any(faults(frames))


def test_patterned_cloth_is_blind_and_does_not_hold_the_measured_motion_back():
    frames = changed(sound("turning"), odometry=lambda _: None)
    last = run(covered(frames, 3, np.s_[:, :170]))[-1]
    assert last.prepared.image_fault == "covered"
    assert (last.ratio[:, :170] > 0).mean() < 0.1 and last.right(np.s_[70:150, 230:]) > 0.8
    turn_rad = np.linalg.norm(cv2.Rodrigues(last.prepared.motion.now_from_before[:3, :3])[0])
    assert turn_rad == pytest.approx(0.04, abs=0.004)


@pytest.mark.parametrize("part", [np.s_[:, :150], np.s_[115:]], ids=["a wall", "the floor"])
def test_cloth_is_noticed_where_the_ranges_behind_it_stay_the_same(part):
    frames = walk(room(40, 1.5), ahead(1), 12)
    assert all(faults(covered(frames, 0, part))[4:]) and not any(faults(frames))


def test_cloth_stays_blind_while_its_pattern_stays():
    assert all(faults(covered(walk(room() + CRATES, ahead(2), 14), 3, np.s_[115:]))[7:])


def test_a_patterned_vehicle_that_keeps_its_distance_is_no_fault():
    def scene(time_s):
        return [*room(40, 3), solid((2.5 + 2 * time_s, 6 + 2 * time_s), (-1, 1), (0.1, 2), 0.4)]

    frames = walk(scene, ahead(2), 8)

    def with_a_logo(frame):
        on_it = (frame.solid == len(room()))[..., None]
        return np.where(on_it, noisy(CLOTH, frame.time_s), frame.rgb)

    assert not any(faults(changed(frames, rgb=with_a_logo)))


def test_the_outline_of_the_robots_body_is_no_fault():
    def with_a_mast(frame):
        rgb = frame.rgb.copy()
        rgb[:, 42:50] = rgb[:, 260:268] = rgb[:8] = 0
        return rgb

    frames = walk(room(contrast=0.03), PATHS["turning"], 8)
    assert not any(faults(changed(frames, rgb=with_a_mast)))


def test_a_lorry_that_only_the_older_scan_has_met_is_no_fault():
    def scene(time_s):
        return room() + CRATES + [solid((3, 4), (-2, 2), (0, 2.5), 0.3)] * (time_s < -0.01)

    assert not any(faults(walk(scene, ahead(0), 5, scan_age_s=0.05)))


def test_a_lorry_that_the_scan_meets_first_is_no_fault():
    def scene(time_s):
        return room() + CRATES + [solid((3, 4), (-2, 2), (0, 2.5), 0.3)] * (time_s > 0.32)

    assert not any(faults(walk(scene, ahead(0), 6, scan_age_s=-0.04)))


def test_foliage_whose_returns_change_from_scan_to_scan_is_no_fault():
    def leafy(frame):
        return frame.points_m * rng.uniform(0.9, 1.1, (len(frame.points_m), 1)).astype(np.float32)

    rng = np.random.default_rng(0)
    assert not any(faults(changed(walk(room(), ahead(0), 6), points_m=leafy)))


def test_a_part_that_never_changes_does_not_hide_a_later_freeze(monkeypatch):
    monkeypatch.setattr(stuck, "STEADY_S", 0.45)
    # The floor's returns stay the same, as those on a load that the robot carries would.
    frames = covered(walk(room(), ahead(1), 14), 0, np.s_[130:, 70:250])
    frozen = changed(frames, 5, rgb=lambda frame: noisy(frames[4].rgb, frame.time_s))
    assert faults(frozen)[-1] == "frozen" and not any(faults(frames))


def test_a_parked_camera_that_recovers_from_a_freeze_counts_at_once():
    def scene(time_s):
        return room() + CRATES + [solid((3, 4), (-1, 1), (0, 2), 0.3)] * (time_s > 0.35)

    frames = walk(scene, ahead(0), 10)
    frozen = changed(frames[:8], 3, rgb=lambda frame: noisy(frames[2].rgb, frame.time_s, 1))
    found = faults([*frozen, *frames[8:]])
    assert found[7] and not any(found[8:])
