"""The body mask, the range limits and depth in millimetres."""

import copy
import dataclasses

import cv2
import numpy as np
import pytest
from rigs import PLAIN, Rig, problems

from jetson_completion_core.calibration.frames import Frame
from jetson_completion_core.depth_images import millimetres
from jetson_completion_core.errors import DataError, SettingsError
from jetson_completion_core.sensors.body_mask import read_body_mask

BODY = np.zeros((192, 320), bool)
BODY[151:, 41:283] = True
WHITE = np.where(BODY, 0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def rig():
    return Rig()


def saved(path, picture):
    cv2.imwrite(str(path), picture)
    return str(path)


@pytest.mark.parametrize("pixel_budget", [320 * 192, 9000])
@pytest.mark.parametrize("distortion", [0.0, -0.3])
def test_the_body_has_no_returns_and_no_depth(rig, tmp_path, pixel_budget, distortion):
    rig = copy.copy(rig)
    rig.calibration = dataclasses.replace(rig.calibration, d=(distortion, 0, 0, 0, 0))
    changes = {"backend": "classical", "pixel_budget": pixel_budget}
    outputs = rig.outputs(**changes, **{"camera.mask_file": saved(tmp_path / "mask.png", WHITE)})
    k = rig.camera.matrix
    body = cv2.undistort(BODY.astype(np.float32), k, np.array(rig.calibration.d)) > 0.5
    assert (rig.outputs(**changes).depth_m[body] > 0).mean() > 0.9
    assert np.isnan(outputs.depth_m[body]).all() and not outputs.confidence[body].any()
    assert np.isnan(outputs.sparse_m[body]).all()
    assert (outputs.depth_m[:140] > 0).mean() > 0.9
    points_m = np.stack([outputs.points[axis] for axis in "xyz"], axis=1)
    assert not rig.camera.project(points_m)[body].any()
    assert (
        not Frame.of(outputs.capture.scans[0], outputs.capture.view, rig.rgb).sparse_m()[body].any()
    )


def test_a_mask_of_the_wrong_size_gives_both_sizes(rig, tmp_path):
    intake = rig.intake(**{"camera.mask_file": saved(tmp_path / "mask.png", WHITE[::2, ::2])})
    intake.image(rig.image(), 0)
    assert intake.cloud(rig.cloud(), 0) == []
    assert "is 160x96, but the image is 320x192" in problems(intake)["mask_size"].message


def test_a_mask_as_people_save_it(tmp_path):
    photo = np.random.default_rng(0).integers(1, 256, (*BODY.shape, 3), np.uint8)
    forms = {
        "colour.png": np.dstack([WHITE] * 3),
        "zero_one.png": WHITE // 255,
        "deep.png": WHITE.astype(np.uint16) * 257,
        "lossy.jpg": WHITE,
        "layer.png": np.dstack([0 * WHITE] * 3 + [255 - WHITE]),
        "painted.png": photo * ~BODY[..., None],
    }
    for name, picture in forms.items():
        saved(tmp_path / name, picture)
        assert (read_body_mask(tmp_path / name) == BODY).all(), name
    saved(tmp_path / "black.png", 0 * WHITE)
    (tmp_path / "text.png").write_text("mask")
    for name, cause in ("black", "black everywhere"), ("text", "not a picture"), ("no", "no file"):
        with pytest.raises(DataError, match=cause):
            read_body_mask(tmp_path / f"{name}.png")


@pytest.mark.parametrize("depth", ["surface", "mean"])
@pytest.mark.parametrize(("near_m", "far_m"), [(0, 10), (10, 0), (4, 6)])
def test_depth_outside_the_limits_is_unknown(rig, depth, near_m, far_m):
    changes = {"output.min_depth_m": near_m, "output.max_depth_m": far_m, "output.depth": depth}
    outputs = rig.outputs(backend="classical", pixel_budget=30000, **changes)
    for depth_m in outputs.depth_m, outputs.points["z"]:
        assert near_m <= np.nanmin(depth_m) <= np.nanmax(depth_m) <= (far_m or 21)
    assert (outputs.depth_m[96, 160] > 0, outputs.depth_m[96, 20] > 0) == (far_m > 0, far_m == 0)


def test_limits_that_leave_nothing_are_refused(rig):
    with pytest.raises(SettingsError, match="must be more than output.min_depth_m"):
        rig.settings(**{"output.min_depth_m": 5, "output.max_depth_m": 5})


def test_millimetres_never_wrap_round(rig):
    depth_m = np.array([[np.nan, 0.0504, 1.2346, 65.535, 65.536, 70, 1e38, np.inf]], np.float32)
    assert millimetres(depth_m).tolist() == [[0, 50, 1235, 65535, 0, 0, 0, 0]]
    outputs = rig.outputs(backend="classical")
    message = outputs.message("dense_mm", PLAIN, 1)
    assert (message.encoding, message.step) == ("16UC1", 640)
    depth_mm = message.data.view("<u2").reshape(192, 320)
    assert np.abs(depth_mm - 1000 * np.nan_to_num(outputs.depth_m)).max() < 0.51
