import dataclasses

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import CAMERA, PLAIN

from jetson_completion_core.errors import FrameError
from jetson_completion_core.frame.neighbours import Neighbours
from jetson_completion_core.frame.returns import Returns
from jetson_completion_core.geometry import transforms
from jetson_completion_core.geometry.projection import Pinhole, resize_sparse
from jetson_completion_core.sensors.camera import Calibration, CameraView

CLEAN = Calibration.from_pinhole(CAMERA)
VECTORS = st.lists(st.floats(-1.7, 1.7), min_size=3, max_size=3)


def test_points_behind_the_camera_or_not_finite_are_dropped():
    assert not CAMERA.project(
        np.array([[1, 0, -10], [np.nan] * 3, [0, 0, np.inf], [0, 0, 0]])
    ).any()


@pytest.mark.parametrize("depths", [(3, 9, 5), (9, 5, 3), (5, 3, 9)])
def test_the_nearest_return_wins_its_pixel(depths):
    assert CAMERA.project(np.outer(depths, (0.1, 0.1, 1))).max() == 3


def test_halving_never_averages():
    assert resize_sparse(np.array([[10, 0], [0, 0]], np.float32), 1, 1) == 10


def test_a_point_that_the_polynomial_folds_back_is_dropped():
    folded = cv2.projectPoints(
        np.array([[1.8, 0, 1]]), np.zeros(3), np.zeros(3), CAMERA.matrix, np.array([-0.3, 0, 0, 0])
    )
    assert 0 < folded[0][0, 0, 0] < CAMERA.width
    view = CameraView(dataclasses.replace(CLEAN, d=(-0.3, 0, 0, 0, 0)), 320, 192, False)
    assert not view.pinhole.project(np.array([[1.8, 0, 1]])).any()


@given(VECTORS, VECTORS)
def test_projection_agrees_with_opencv(rotation, shift):
    points_m = np.random.default_rng(0).uniform(-20, 20, (3000, 3))
    matrix = transforms.rigid(transforms.rotation_about(rotation), shift)
    indices, pixels, _ = CAMERA.locate(transforms.apply(matrix, points_m))
    expected = cv2.projectPoints(
        points_m[indices], np.array(rotation), np.array(shift), CAMERA.matrix, None
    )[0][:, 0]
    assert np.abs(np.stack(np.divmod(pixels, 320)[::-1], axis=1) - expected).max() < 0.501
    assert transforms.from_pose(transforms.to_pose(matrix)) == pytest.approx(matrix, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", (-0.3, 0.1, 0.002, -0.001, 0)),
        ("rational_polynomial", (0.4, -0.1, 0.001, 0.002, 0.01, 0.7, -0.05, 0.02)),
        ("equidistant", (0.05, -0.02, 0.01, 0)),
        ("equidistant", (0, 0, 0, 0)),
        ("", (-0.2, 0.05, 0, 0)),
        ("", ()),
    ],
)
def test_a_point_lands_on_its_own_spot_in_the_rectified_image(model, d):
    point_m, still = np.array([[[2.0, -1.0, 5.0]]]), np.zeros(3)
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    column, row = project(point_m, still, still, CAMERA.matrix, np.array(d or (0,) * 4, float))[
        0
    ].ravel()
    rows, columns = np.mgrid[:192, :320]
    raw = (255 * np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 8)).astype(np.uint8)
    view = CameraView(dataclasses.replace(CLEAN, distortion_model=model, d=d), 320, 192, False)
    spot = view.rectify(raw, 320, 192).astype(float)
    centre = [np.average(axis, weights=spot) for axis in (columns, rows)]
    assert centre == pytest.approx([159.5 + 120, 95.5 - 60], abs=0.2)


def test_a_rectified_image_is_left_alone_and_uses_p():
    calibration = dataclasses.replace(
        CLEAN, k=(700, 0, 160, 0, 700, 96, 0, 0, 1), d=(-0.3, 0, 0, 0, 0)
    )
    view, rgb = CameraView(calibration, 320, 192, True), np.zeros((192, 320, 3), np.uint8)
    assert view.pinhole == CAMERA
    assert view.rectify(rgb, 320, 192) is rgb


def test_zero_r_is_identity_zero_p_is_k_and_zero_k_is_uncalibrated():
    assert CameraView(Calibration(320, 192, CLEAN.k), 320, 192, False).pinhole == CAMERA
    with pytest.raises(FrameError, match="the camera is not calibrated"):
        Calibration(320, 192, (0,) * 9)


def test_binning_and_a_region_are_applied_and_another_size_is_refused():
    sent = dataclasses.replace(CLEAN, binning=(2, 2), roi=(40, 20, 200, 100))
    received = Calibration.from_message(PLAIN.camera_info(None, sent))
    assert CameraView(received, 100, 50, False).pinhole == Pinhole(100, 50, 150, 150, 59.5, 37.5)
    with pytest.raises(FrameError, match="640x384.*320x192"):
        CameraView(CLEAN, 640, 384, False)


# Nothing about this camera is square or centred, so no two of its numbers can stand in for each other.
LOPSIDED = Pinhole(64, 40, 50.0, 70.0, 12.0, 25.0)


@pytest.mark.parametrize("size", [(64, 40), (32, 30)])
def test_every_pixels_ray_projects_back_onto_it(size):
    camera = LOPSIDED.resized(*size)
    _, pixels, _ = camera.locate(7 * camera.rays().reshape(-1, 3))
    assert pixels.tolist() == list(range(size[0] * size[1]))
    # The outer edges of the picture stay where they are.
    assert ((camera.cx + 0.5) / camera.fx, (camera.cy + 0.5) / camera.fy) == pytest.approx(
        (12.5 / 50, 25.5 / 70)
    )
    assert camera.rays()[0, 0] == pytest.approx((-camera.cx / camera.fx, -camera.cy / camera.fy, 1))


def test_a_point_inside_the_lens_is_dropped():
    assert not CAMERA.project(np.array([[0, 0, 0.01]])).any()


@pytest.mark.parametrize("depths", [(3, 9), (9, 3)])
def test_a_pixels_beam_is_that_of_its_nearest_return(depths):
    _, beams = CAMERA.project_beams(np.outer(depths, (0.1, 0.1, 1)), np.array(depths))
    assert beams.max() == 3


def test_an_enlarged_return_lands_in_the_middle_of_its_block():
    assert resize_sparse(np.array([[0, 0], [0, 5]], np.float32), 6, 6)[4, 4] == 5


def test_roll_comes_before_pitch_and_yaw():
    rotation = transforms.rotation_from_angles(np.pi / 2, 0, np.pi / 2)
    assert rotation @ (0, 1, 0) == pytest.approx((0, 0, 1))


@pytest.mark.parametrize("rotation_rad", [(0, 0, 0), (0.03, -0.05, 0.1)])
def test_r_and_p_move_a_raw_pixel_as_opencv_does(rotation_rad):
    r, p = transforms.rotation_about(rotation_rad), Pinhole(320, 192, 260, 280, 150, 100).matrix
    p_with_baseline = (*p[0], -26, *p[1], 56, *p[2], 0)
    view = CameraView(
        dataclasses.replace(CLEAN, r=tuple(r.flat), p=p_with_baseline), 320, 192, False
    )
    raw = np.zeros((192, 320), np.uint8)
    raw[59:62, 219:222] = 255
    spot = view.rectify(raw, 320, 192).astype(float)
    centre = [np.average(axis, weights=spot) for axis in np.mgrid[:192, :320][::-1]]
    expected = cv2.undistortPoints(np.array([[[220.0, 60]]]), CAMERA.matrix, None, R=r, P=p)
    assert centre == pytest.approx(list(expected.ravel()), abs=0.2)
    assert view.view_from_camera[:3, 3] == pytest.approx(np.array([-0.1, 0.2, 0]))


def test_pixels_past_where_the_polynomial_folds_back_are_unseen():
    wide = (80, 0, 159.5, 0, 0, 80, 95.5, 0, 0, 0, 1, 0)
    view = CameraView(dataclasses.replace(CLEAN, d=(-0.3, 0, 0, 0, 0), p=wide), 320, 192, False)
    assert view.unseen(320, 192)[96, [160, 160 + 144]].tolist() == [False, True]


@pytest.mark.parametrize("k1", [-0.2, -0.3, -0.6])
@pytest.mark.parametrize("size", [(320, 192), (321, 193), (640, 384), (1280, 768)])
def test_a_lens_that_folds_back_is_seen_only_up_to_the_fold(k1, size):
    """OpenCV 4.5.5 has crashed on such a lens."""
    wide = (60, 0, 159.5, 0, 0, 60, 95.5, 0, 0, 0, 1, 0)
    view = CameraView(dataclasses.replace(CLEAN, d=(k1, 0, 0, 0, 0), p=wide), 320, 192, False)
    radii = np.linalg.norm(view.pinhole.resized(*size).rays()[..., :2], axis=2)
    unseen = view.unseen(*size)
    assert unseen[radii > 1.05 / np.sqrt(-3 * k1)].all() and not unseen[radii < 0.3].any()


@pytest.mark.parametrize(
    ("lidar_m", "is_hidden"),
    [
        ((0, 0, 0), False),
        ((0.3, 0, 0), True),
        ((0, 0.3, 0), True),
        # On the ray of that pixel, the LiDAR sees just what the camera sees.
        ((0.3, -0.2, 1), False),
        ((0.3, 0.2, 1), True),
        ((-0.3, -0.2, 1), True),
    ],
)
def test_a_far_return_among_near_ones_is_hidden_only_if_parallax_explains_it(lidar_m, is_hidden):
    rows, columns = np.mgrid[16:60:4, 230:270:2]
    returns = Returns.blank(rows.size + 1)
    returns.rows[:], returns.columns[:] = np.append(rows, 35), np.append(columns, 249)
    returns.depth_m[:] = np.append(np.full(rows.size, 3), 20)
    returns.lidar_m[:] = np.array(lidar_m)[:, None]
    found = Neighbours(returns, CAMERA).hidden()
    assert (found[-1], found[:-1].any()) == (is_hidden, False)
