"""A robot whose camera is 0.4 m above the floor of a room, with a beam on every sixteenth row."""

import numpy as np
import pytest
from rigs import CAMERA, Rig, box, wall

from jetson_completion_core.evaluation.cloud_scores import Cloud, CloudScores
from jetson_completion_core.evaluation.obstacles import back_projected
from jetson_completion_core.evaluation.rig_scale import RigScale, ScaleOptions
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.settings import updated

BEAMS = np.arange(CAMERA.height)[:, None] % 16 == 0
UP = np.array([0.0, -1, 0])


def room_m(*things, height_m=0.4, wall_m=5):
    floor = box(0.1, 0, -height_m - 0.1, (100, 100, 0.2))
    return Rig([wall(wall_m), floor, *things]).truth_m


def floor_of(truth_m, options=None, **settings):
    scale = RigScale(options or ScaleOptions(), updated(PipelineSettings(), settings))
    return scale.add(truth_m * BEAMS, CAMERA, UP)


def above_floor_m(depth_m):
    points_m = back_projected(depth_m, CAMERA)
    return points_m[points_m[:, 1] < 0.36]


def scored(truth_m, depth_m, cloud_m):
    scores, cloud = CloudScores(), Cloud(cloud_m, floor_of(room_m()))
    scores.add(cloud, depth_m, truth_m * BEAMS, truth_m * ~BEAMS, CAMERA)
    return scores.summary()["obstacles"]


def test_a_low_robot_minds_low_and_near_things_and_a_car_high_and_far_ones():
    robot, car = floor_of(room_m()), floor_of(room_m(height_m=1.65, wall_m=40))
    assert (robot.plane[3], car.plane[3]) == pytest.approx((0.4, 1.65), abs=0.02)
    assert robot.scale == pytest.approx((0.05, 0.9, 6.25, 0.1), rel=0.05)
    assert car.scale == pytest.approx((0.3, 2.55, 25, 0.2), rel=0.05)


def test_what_the_user_says_of_the_robot_decides_the_scale():
    assert floor_of(room_m(), ScaleOptions(0.02, 1.5, 3)).scale[:3] == (0.02, 1.5, 3)
    scale = floor_of(room_m(), **{"ground.max_step_m": 0.15, "output.max_depth_m": 4}).scale
    assert (scale.lowest_m, scale.range_m) == (0.15, 4)


def test_a_table_that_fills_the_view_for_a_moment_is_not_the_floor():
    scale = RigScale(ScaleOptions(), PipelineSettings())
    for truth_m in [room_m()] * 3 + [room_m(height_m=0.15)]:
        floor = scale.add(truth_m * BEAMS, CAMERA, UP)
    assert floor.plane[3] == pytest.approx(0.4, abs=0.02)


def test_an_upside_down_camera_finds_the_floor_from_the_given_up():
    scale = RigScale(ScaleOptions(), PipelineSettings())
    floor = scale.add((room_m() * BEAMS)[::-1, ::-1], CAMERA, -UP)
    assert floor.plane == pytest.approx((0, 1, 0, 0.4), abs=0.02)


@pytest.mark.parametrize("fate", ["shown", "doubted", "seen_through"])
def test_a_parcel_that_no_beam_hits_is_shown_doubted_or_seen_through(fate):
    truth_m, empty_m = room_m(box(2.45, 0, -0.355, (0.1, 0.8, 0.09))), room_m()
    parcel = truth_m < 0.999 * empty_m
    depth_m = np.where(
        parcel, {"shown": truth_m, "doubted": np.nan, "seen_through": empty_m}[fate], empty_m
    )
    scores, cloud = CloudScores(), Cloud(above_floor_m(depth_m), floor_of(empty_m))
    scores.add(cloud, depth_m, empty_m * BEAMS * ~parcel, truth_m * ~BEAMS, CAMERA)
    obstacles = scores.summary()["obstacles"]
    assert obstacles["thin_and_low"]["voxels"] >= 8 and obstacles["thin_and_low"][fate] > 0.9
    assert obstacles["all"]["shown"] > 0.9


def test_a_wall_that_is_left_out_of_the_cloud_is_unmarked_but_a_ramp_is_no_obstacle():
    truth_m = room_m()
    assert scored(truth_m, truth_m, np.zeros((0, 3)))["all"]["unmarked"] == 1
    down = CAMERA.rays()[..., 1]
    ramp_m = (0.4 + 0.15 * 2) / np.maximum(down + 0.15, 1e-6)  # It rises from 2 m ahead.
    truth_m = np.minimum(truth_m, ramp_m).astype(np.float32)
    points_m = back_projected(truth_m, CAMERA)
    assert scored(truth_m, truth_m, points_m[points_m[:, 2] > 4.95])["all"]["shown"] > 0.98


def test_a_mark_on_open_floor_is_a_phantom_and_the_edge_of_a_drop_is_not():
    truth_m = room_m()
    line_m = np.column_stack([np.linspace(-0.35, 0.35, 8), np.full(8, 0.4), np.full(8, 3.0)])
    assert scored(truth_m, truth_m, line_m)["published"]["phantoms"] == 8
    platform_m = truth_m * (truth_m < 3)
    assert scored(platform_m, platform_m, line_m)["published"]["phantoms"] == 0
