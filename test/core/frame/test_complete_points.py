import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from rigs import Rig, box, wall
from walks import BODY_FROM_CAMERA, BODY_FROM_LIDAR, CAMERA, drive

from jetson_completion_core import DepthCompleter
from jetson_completion_core.depth_images import read_depth
from jetson_completion_core.errors import DataError
from jetson_completion_core.geometry.transforms import inverse


@pytest.fixture(scope="module")
def rig():
    """With hidden returns, since the LiDAR is high up, and with rain and empty shots."""
    rig = Rig([wall(), box(3)], above_m=0.5, elevations_deg=(20, -30, 50))
    rng = np.random.default_rng(0)
    rig.points_m[rng.choice(len(rig.points_m), 60)] *= rng.uniform(0.05, 0.15, (60, 1))
    rig.points_m[::97], rig.points_m[::89] = np.nan, 0
    return rig


@pytest.mark.parametrize("pixel_budget", [320 * 192, 20000])
def test_it_gives_what_the_node_publishes(rig, pixel_budget):
    with DepthCompleter(backend="onnxruntime", pixel_budget=pixel_budget) as completer:
        capture = (outputs := rig.outputs(pixel_budget=pixel_budget)).capture
        k, pose = rig.camera.matrix, capture.scans[0].camera_from_lidar
        result = completer.complete_points(rig.rgb, rig.points_m, k, pose)
    assert capture.health.rejected_returns > 0
    np.testing.assert_array_equal(result.surface_m, outputs.depth_m)


def test_wrong_arrays_are_named(rig):
    k, pose = rig.camera.matrix, rig.camera_from_lidar
    wrong = {
        "the points must be Nx3": (rig.points_m.T, k, pose),
        "k must be \\[\\[": (rig.points_m, k.T, pose),
        "k must be in pixels": (rig.points_m, np.eye(3), pose),
        "must be a 4x4": (rig.points_m, k, pose[0]),
        "translation in its last column": (rig.points_m, k, pose.T),
    }
    with DepthCompleter(backend="classical") as completer:
        for message, arguments in wrong.items():
            with pytest.raises(DataError, match=message):
                completer.complete_points(rig.rgb, *arguments)
        assert not completer.complete_points(rig.rgb, np.zeros((0, 3)), k, pose).valid.any()


def test_the_manuals_example_ends_in_a_true_point_cloud(rig, tmp_path, monkeypatch):
    page = (Path(__file__).resolve().parents[3] / "docs/downstream.md").read_text("utf-8")
    (example,) = re.findall("```python\n(.*?)```", page, re.DOTALL)
    assert len(list(filter(None, example.splitlines()))) <= 10
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("image.png", rig.rgb[..., ::-1])
    np.save("points.npy", rig.points_m)
    np.savetxt("k.txt", rig.camera.matrix)
    np.savetxt("camera_from_lidar.txt", rig.camera_from_lidar)
    names = {}
    exec(example, names)
    depth_m = rig.camera.project(names["cloud_m"])
    assert (depth_m > 0).sum() == len(names["cloud_m"]) > 3 * len(rig.points_m)
    assert (np.abs(depth_m - rig.truth_m)[depth_m > 0] < 0.3).mean() > 0.9


def test_millimetres_and_an_inverted_transform_get_the_nodes_error():
    frame, pose = drive()[0], inverse(BODY_FROM_CAMERA) @ BODY_FROM_LIDAR
    with DepthCompleter(backend="classical") as completer:
        with pytest.raises(DataError, match="unit seems to be millimetres"):
            completer.complete_points(frame.rgb, 1000 * frame.points_m, CAMERA.matrix, pose)
        with pytest.raises(DataError, match="probably is inverted"):
            completer.complete_points(frame.rgb, frame.points_m, CAMERA.matrix, inverse(pose))


def test_the_command_publishes_the_same_for_a_frame_with_its_cloud(rig, cli, tmp_path):
    (data := tmp_path / "snapshot").mkdir()
    cv2.imwrite(str(data / "image.png"), rig.rgb[..., ::-1])
    np.pad(rig.points_m, ((0, 0), (0, 1))).tofile(data / "cloud.bin")
    np.savetxt(data / "camera_from_lidar.txt", rig.camera_from_lidar)
    k = rig.camera.matrix.ravel().tolist()
    info = f"image_width: 320\nimage_height: 192\ncamera_matrix: {{rows: 3, cols: 3, data: {k}}}\n"
    (data / "camera_info.yaml").write_text(
        info + "distortion_coefficients: {data: [0, 0, 0, 0, 0]}"
    )
    cli("complete", data, "--out", tmp_path / "out")
    published_m = read_depth(tmp_path / "out/published/snapshot.png")
    np.testing.assert_allclose(published_m, np.nan_to_num(rig.outputs().depth_m), atol=0.01)
