import dataclasses

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import CAMERA, PLAIN

from jetson_completion_core.errors import FrameError
from jetson_completion_core.sensors import transforms
from jetson_completion_core.sensors.camera import Calibration, CameraView
from jetson_completion_core.sensors.projection import Pinhole, resize_sparse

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
