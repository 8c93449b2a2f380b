import dataclasses

import cv2
import numpy as np
import pytest
from rigs import CAMERA, PLAIN, Rig, box, wall

from jetson_completion_core import DepthCompleter
from jetson_completion_core.calibration.watch import LiveWatch
from jetson_completion_core.geometry.transforms import (
    apply,
    from_pose,
    rigid,
    rotation_about,
    to_pose,
)
from jetson_completion_core.pipeline.causes import WARNING
from jetson_completion_core.pipeline.outputs import TOPICS
from jetson_completion_core.sensors.camera import Calibration
from jetson_completion_core.sensors.cdr import write_message
from jetson_completion_core.sensors.messages import VIEWS

FLOOR = box(0.5, 0, -1.6, (100, 100, 0.2))


def inside(mask, margin_px):
    return cv2.erode(mask.astype(np.uint8), np.ones((2 * margin_px + 1,) * 2)).astype(bool)


def test_a_lidar_high_above_the_camera_does_not_show_the_wall_through_a_box():
    rig = Rig([wall(), box(3)], above_m=0.5, elevations_deg=(20, -30, 50))
    assert rig.outputs().depth_m[inside(rig.truth_m < 4, 6)] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("beams", [16, 45])
def test_there_are_no_flying_pixels_between_a_box_and_the_wall(beams):
    z_m = Rig(elevations_deg=(22, -22, beams)).outputs().points["z"]
    assert ((z_m > 6) & (z_m < 19)).mean() < 0.0005
    assert (z_m < 6).sum() > 0.7 * 60 * 60 / 4
    assert (z_m > 19).sum() > 0.8 * (320 * 192 - 60 * 60) / 4


def test_a_car_without_returns_is_unknown_and_not_the_wall():
    rig = Rig([wall(), box(8, size_m=(1, 1.8, 1.4), reflectance=0)])
    depth_m = rig.outputs().depth_m
    assert np.isnan(depth_m[inside(rig.truth_m < 10, 5)]).all()
    assert np.isfinite(depth_m[inside(rig.truth_m > 10, 8)]).all()


def test_the_sky_and_the_ground_below_the_lowest_beam_are_unknown():
    outputs = Rig([wall(), FLOOR], elevations_deg=(4, -11, 16)).outputs()
    depth_m = outputs.depth_m
    assert np.isnan(depth_m[:60]).all()
    assert np.isnan(depth_m[175:]).all()
    assert outputs.completion.valid[80:150].all()
    assert (depth_m[80:150] > 0).mean() > 0.99  # A few pixels at the foot of the wall are in doubt.
    assert not (depth_m <= 0).any()


@pytest.mark.parametrize("y_m", [0.0, 0.53, 1.02])
def test_a_thin_pole_is_in_the_depth_and_in_the_cloud(y_m):
    rig = Rig([wall(), box(6, y_m, size_m=(0.05, 0.05, 9))])
    outputs = rig.outputs(**{"output.points_stride": 4})
    assert (np.nanmin(outputs.depth_m[10:-10], axis=1) < 6.6).mean() > 0.9
    assert (np.abs(outputs.points["z"] - 6) < 0.3).sum() > 30


def test_shots_written_as_zeros_are_no_obstacle_at_the_lidar():
    rig = Rig([wall()])
    rig.camera_from_lidar = rigid(None, (0, 0, 0.4)) @ rig.camera_from_lidar
    rig.points_m[::9] = 0
    assert np.nanmin(rig.outputs().sparse_m) > 19


def test_a_junk_point_at_an_absurd_range_is_no_return():
    rig = Rig([wall()])
    rig.points_m[::500] *= 1e12
    assert np.nanmax(rig.outputs().depth_m) < 21


def test_no_points_give_nothing_valid():
    rig = Rig()
    rig.points_m = rig.points_m[:0]
    outputs = rig.outputs()
    assert np.isnan(outputs.depth_m).all()
    assert not outputs.confidence.any()
    assert all(outputs.message(topic, PLAIN, 1) for topic in TOPICS)


@pytest.mark.parametrize(("size", "expected"), [("image", (320, 192)), ("network", (160, 96))])
def test_a_large_image_comes_back_in_the_rectified_geometry(size, expected):
    rig = Rig()
    outputs = rig.outputs(**{"pixel_budget": 160 * 96, "output.size": size})
    assert outputs.network_rgb.shape == (96, 160, 3)
    for picture in outputs.depth_m, outputs.confidence, outputs.sparse_m, outputs.rgb:
        assert picture.shape[1::-1] == expected
    assert outputs.calibration == Calibration.from_pinhole(CAMERA.resized(*expected))
    truth_m = cv2.resize(rig.truth_m, expected, interpolation=cv2.INTER_NEAREST)
    assert np.nanmedian(np.abs(outputs.depth_m / truth_m - 1)) < 0.005


def test_a_stereo_cameras_p_holds_its_baseline_and_r_rotates_only_pixels():
    rig = Rig([wall(), box(5, 0.6)])
    in_left_frame = rigid(None, (0.5, 0, 0))  # The image's frame is the left camera's, 0.5 m away.
    r = tuple(rotation_about((0, 0.02, 0)).flat)
    rig.calibration = dataclasses.replace(Calibration.from_pinhole(CAMERA, (-0.5 * 300, 0)), r=r)
    rectified, k = rig.rgb, CAMERA.matrix
    raw_from_rectified = k @ np.reshape(r, (3, 3)).T @ np.linalg.inv(k)
    rig.rgb = cv2.warpPerspective(rectified, raw_from_rectified, rectified.shape[1::-1])
    pose = to_pose(in_left_frame @ rig.camera_from_lidar)
    # Near the box's edge, one of the default model's wider cells is 3 % off.
    outputs = rig.outputs(model="large", camera_from_lidar=pose)
    assert cv2.absdiff(outputs.rgb, rectified)[10:-10, 10:-10].mean() < 2
    assert outputs.depth_m[inside(rig.truth_m < 6, 7)] == pytest.approx(5, abs=0.1)
    assert outputs.points["x"][outputs.points["z"] < 6].mean() == pytest.approx(
        -0.6 + 0.5, abs=0.05
    )
    assert outputs.calibration == Calibration.from_pinhole(CAMERA, (-150, 0))


def test_what_the_lens_does_not_cover_and_what_is_doubtful_are_unknown():
    rig = Rig()
    doubtful = np.isnan(rig.outputs(**{"output.min_confidence": 0.5}).depth_m)
    assert 0 < doubtful.mean() < 0.2
    rig.calibration = dataclasses.replace(rig.calibration, d=(0.5, 0, 0, 0, 0))
    assert np.isnan(rig.outputs().depth_m[96, [0, 160]]).tolist() == [True, False]


@pytest.mark.parametrize("beams", [16, 24, 45])
@pytest.mark.parametrize("x_m", [6, 8, 11])
def test_a_black_car_on_the_road_never_gets_the_depth_of_what_is_behind_it(beams, x_m):
    car = box(x_m, z_m=-0.75, size_m=(4, 1.8, 1.5), reflectance=0, colour=(0.05,) * 3)
    rig = Rig([wall(), FLOOR, car], elevations_deg=(15, -15, beams))
    on_car = inside((rig.truth_m < x_m + 0.01) & (rig.truth_m > x_m - 0.01), 5)
    assert on_car.sum() > 500
    assert (rig.outputs().depth_m[on_car] > 1.2 * x_m).mean() < 0.02


@pytest.mark.parametrize(("left_m", "above_m"), [(0, 0.8), (0.6, 0), (-0.6, 0.5)])
def test_what_the_lidar_sees_past_a_black_car_is_not_spread_over_it(left_m, above_m):
    car = box(5, z_m=-0.75, size_m=(4, 1.8, 1.5), reflectance=0, colour=(0.05,) * 3)
    rig = Rig(
        [wall(), FLOOR, car], above_m, (15, -30, 45), dataclasses.replace(CAMERA, cy=60), left_m
    )
    outputs, on_car = rig.outputs(), inside(np.abs(rig.truth_m - 5) < 0.01, 2)
    returned = outputs.sparse_m > 0
    assert (outputs.depth_m[on_car & ~returned] > 6.5).mean() < 0.01
    assert (outputs.depth_m == outputs.sparse_m)[returned].all()
    assert (outputs.confidence[returned] > 0).all() and (outputs.depth_m[:34] > 15).all()
    with DepthCompleter(backend="onnxruntime") as completer:
        pose = outputs.capture.scans[0].camera_from_lidar
        result = completer.complete_points(rig.rgb, rig.points_m, rig.camera.matrix, pose)
    np.testing.assert_array_equal(result.surface_m, outputs.depth_m)


def test_enlarged_depth_has_every_return_at_its_own_pixel_and_nothing_in_the_air():
    rig = Rig(elevations_deg=(22, -22, 16))
    returns_m = rig.outputs().sparse_m
    depth_m = rig.outputs(pixel_budget=230 * 138).depth_m
    assert (depth_m == returns_m)[returns_m > 0].mean() > 0.999
    assert ((depth_m > 6) & (depth_m < 19)).mean() < 0.0005


def test_the_mean_is_published_wherever_it_is_valid():
    outputs = Rig().outputs(**{"output.depth": "mean"})
    assert (outputs.depth_m == outputs.completion.depth_m).all()
    assert not np.array_equal(outputs.depth_m, outputs.completion.surface_m)


def test_the_cloud_is_published_pixels_and_leaves_no_gaps_in_a_wall_at_a_grazing_angle():
    outputs = Rig([wall(30), box(3, 2.5, size_m=(22, 0.1, 9))]).outputs()
    points_m = np.column_stack([outputs.points[axis] for axis in "xyz"])
    assert (CAMERA.project(points_m) == outputs.depth_m).sum() == len(points_m)
    columns = CAMERA.project(points_m).astype(bool).sum(0)
    assert columns[115:127].min() > 30  # From 16 to 22 m, every column is a step.
    assert columns[200:].mean() < 0.4 * CAMERA.height


@pytest.mark.parametrize(("left_m", "above_m"), [(0, 0.3), (0.15, 0), (-0.2, 0.1)])
def test_the_wall_is_seen_between_the_bars_of_a_railing(left_m, above_m):
    bars = [
        box(2, y_m, size_m=(0.02, 0.02, 3)) for y_m in np.arange(-0.8, 0.8, 0.12 + abs(left_m) / 3)
    ]
    rig = Rig([wall(10), *bars], above_m, (15, -15, 8), left_m=left_m)
    returns_m = CAMERA.project(apply(rig.camera_from_lidar, rig.points_m))
    visible = (returns_m > 8) & inside(rig.truth_m > 8, 3)  # Parallax is judged in cells of 4 px.
    assert visible.sum() > 300 and (rig.outputs().depth_m[visible] > 8).all()


def test_a_camera_on_its_side_is_not_blocked_as_an_inverted_transform():
    rig = Rig([wall()], elevations_deg=(8, -8, 16))
    headings = (rigid(rotation_about((0, 0, turns * np.pi / 2))) for turns in range(4))
    rig.points_m = np.vstack([apply(heading, rig.points_m) for heading in headings])
    rig.camera_from_lidar = from_pose((0, 0, 0, 0.5, 0.5, 0.5, 0.5))
    outputs, watch = rig.outputs(), LiveWatch()
    watch.add(outputs.capture, outputs.network_rgb)
    (finding,) = (each for each in watch.findings if each.subject == "sideways")
    assert finding.level == WARNING and "really is mounted so" in finding.message


def test_enlarging_lends_no_pixel_its_neighbours_confidence():
    rig, budget = Rig(elevations_deg=(22, -22, 16)), 230 * 138
    outputs = rig.outputs(pixel_budget=budget)
    enlarged = outputs.completion.enlarged(np.zeros(rig.truth_m.shape, np.float32))
    for confidence in outputs.confidence, enlarged.confidence:
        assert confidence.shape == rig.truth_m.shape
        assert np.isin(confidence, np.append(outputs.completion.confidence, 0)).all()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"pixel_budget": 230 * 138},
        {"pixel_budget": 230 * 138, "output.depth": "mean"},
        {"pixel_budget": 231 * 139, "output.size": "network", "output.even_size": True},
    ],
)
def test_depth_that_is_written_straight_into_its_message_is_the_same(changes):
    direct, built = (Rig().outputs(**changes) for _ in range(2))
    message = built.message("dense", VIEWS, 123)
    assert bytes(direct.serialised("dense", 123)) == write_message("Image", message)


@pytest.mark.parametrize(
    ("size", "working"),
    [((1280, 720), (864, 480)), ((1242, 375), (1184, 352)), ((650, 490), (650, 490))],
)
def test_an_image_that_is_scaled_down_needs_no_padding(size, working):
    assert DepthCompleter(backend="classical").working_size(*size) == working
