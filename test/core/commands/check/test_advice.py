"""The advice of `check` is followed on the bag that caused it, and the depth is then right."""

import cv2
import numpy as np
import pytest

pytest.importorskip("rosbags")
pytest.importorskip("scipy")

import bags
from rigs import CAMERA, Rig

from jetson_completion_core.depth_images import read_depth

INFO = "/cam/camera_info"


@pytest.fixture(scope="module")
def rig():
    return Rig(camera=CAMERA.resized(160, 96))


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def share_right(rig, cli, tmp_path):
    def replay(bag, *flags):
        cli("replay", bag, "--out", "out", "--overwrite", "--backend", "classical", *flags)
        depth_m = read_depth(next(tmp_path.glob("out/depth/*")))
        return (np.abs(depth_m / rig.truth_m - 1) < 0.05).mean()

    return replay


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: [entry for entry in content if entry[0] != INFO],
        lambda content: bags.changed(content, INFO, k=[0] * 9, p=[0] * 12),
        lambda content: bags.changed(content, INFO, header=bags.MESSAGES.header(0, "depth")),
    ],
    ids=["missing", "not calibrated", "another camera's"],
)
def test_a_calibration_file_mends_camera_info(spoil, rig, share_right, cli, tmp_path):
    bag = bags.write(tmp_path / "bag", spoil(bags.entries(rig, 1)))
    assert "camera.info_file" in cli("check", bag, status=1)
    lines = "image_width: 160", "image_height: 96", "distortion_coefficients: []"
    text = "\n".join([*lines, f"camera_matrix: {list(rig.calibration.k)}"])
    (tmp_path / "info.yaml").write_text(text)
    assert share_right(bag, "--camera.info-file", "info.yaml") > 0.9


def test_a_mask_is_drawn_on_the_image_as_the_camera_delivers_it(rig, share_right, cli, tmp_path):
    bag, flags = bags.write(tmp_path / "bag", bags.entries(rig, 1)), ("--camera.mask-file", "m.png")
    cv2.imwrite("m.png", np.full((48, 80), 255, np.uint8))
    assert "as the camera delivers it" in cli("check", bag, *flags, status=1)
    cv2.imwrite("m.png", np.full(rig.truth_m.shape, 255, np.uint8))
    assert share_right(bag, *flags) > 0.9


def test_a_named_cloud_or_both_settle_two_lidars(rig, share_right, cli, tmp_path):
    content = bags.entries(rig, 1)
    bag = bags.write(tmp_path / "bag", [*content, ["/rear/points", *content[-1][1:]]])
    assert "--points, and any further LiDARs with --lidar.extra-topics" in cli(
        "check", bag, status=1
    )
    assert share_right(bag, "--points", "/points") > 0.9
    assert share_right(bag, "--points", "/points", "--lidar.extra-topics", "/rear/points") > 0.9
