"""Images that fall behind the scans after an interruption."""

import dataclasses
import functools

import numpy as np
import pytest
from walks import CRATES, ahead, changed, room, run, solid, walk

from jetson_completion_core.frame import lag
from jetson_completion_core.geometry.transforms import rigid, rotation_from_angles

PATHS = {
    "straight": ahead(1),
    "turning": lambda time_s: rigid(rotation_from_angles(0, 0, 0.3 * time_s - 0.2)),
    "swaying": lambda time_s: rigid(
        rotation_from_angles(0, 0, 0.12 * np.sin(4 * time_s)), (0.6 * time_s, 0, 0)
    ),
    "stopping": lambda time_s: ahead(1)(min(time_s, 0.3)),
}
STALL = range(3, 8)  # Half a second.


@functools.lru_cache(maxsize=None)
def sound(path):
    return tuple(walk(room() + CRATES, PATHS[path], 15))


def stalled(frames, how, late_frames):
    """During the stall there are no images, or old ones. So many of the next images are late."""
    shown = {"gap": lambda _: None, "freeze": lambda _: 2, "old buffers": lambda n: max(n - 5, 0)}
    numbers = [0, 1, 2, *map(shown[how], STALL)]
    numbers += [n - len(STALL) * (n < STALL.stop + late_frames) for n in range(8, len(frames))]
    return [each._replace(rgb=frames[n].rgb) for each, n in zip(frames, numbers) if n is not None]


def faults(frames, odometry=True):
    frames = frames if odometry else changed(frames, odometry=lambda _: None)
    return [each.prepared.image_fault for each in run(frames)]


@pytest.mark.parametrize("odometry", [True, False])
@pytest.mark.parametrize("how", ["gap", "freeze", "old buffers"])
@pytest.mark.parametrize("path", ["straight", "turning"])
def test_images_are_late_from_the_first_until_they_catch_up(path, how, odometry):
    assert faults(stalled(sound(path), how, 5), odometry)[-7:] == ["late"] * 5 + [""] * 2


def test_a_swaying_rig_without_odometry_notices_it_too():
    assert faults(stalled(sound("swaying"), "gap", 7), odometry=False)[3:6] == ["late"] * 3


def test_in_a_long_corridor_the_odometry_shows_it():
    walls = [solid((-200, 200), y_m, (0, 3), 0.7) for y_m in ((-3, -2), (2, 3))]
    frames = walk([solid((-200, 200), (-3, 3), (-1, 0), 0.5), *walls], ahead(1), 10)
    assert faults(stalled(frames, "gap", 2))[3:] == ["late"] * 2
    assert not any(faults(stalled(frames, "gap", 0)))


def test_wheels_that_spin_on_after_the_rig_has_stopped_do_not_make_an_image_late():
    frames = changed(sound("stopping")[:10], odometry=lambda _: ahead(1))
    assert not any(faults(stalled(frames, "gap", 0)))


def test_a_late_image_leaves_only_the_returns():
    results = run(stalled(sound("straight"), "gap", 5))
    late, sparse_m = results[-3], results[-3].prepared.network_input.sparse_m
    assert (late.ratio > 0)[sparse_m == 0].mean() < 0.005
    assert np.array_equal(late.depth_m[sparse_m > 0], sparse_m[sparse_m > 0])
    assert results[-1].right() > 0.9 * results[0].right()


@pytest.mark.parametrize("odometry", [True, False])
@pytest.mark.parametrize("how", ["gap", "freeze"])
@pytest.mark.parametrize("path", PATHS)
def test_images_that_come_back_on_time_count_at_once(path, how, odometry):
    assert not any(faults(stalled(sound(path)[:10], how, 0), odometry)[-2:])


def test_distant_things_on_a_plain_floor_do_not_make_an_image_late():
    hills = [
        dataclasses.replace(solid((90, 91), (-99, 99), (0, 40), (0.1, 0.4, 0.1), 0.9), grain_m=2)
    ]
    yard = [solid((-20, 90), (-99, 99), (-1, 0), 0.5, 0), solid((-4, -3), (-6, 6), (0, 3), 0.5)]
    assert not any(faults(stalled(walk(hills + yard, ahead(1), 9), "gap", 0)))


def test_a_lag_that_lasts_is_left_to_the_calibration_watch(monkeypatch):
    monkeypatch.setattr(lag, "LAG_HELD_S", 0.25)
    assert faults(stalled(sound("straight")[:13], "gap", 5))[3:] == ["late"] * 3 + [""] * 2
