import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from rigs import CAMERA

from jetson_completion_core.errors import CompletionError
from jetson_completion_core.sensors.camera import Calibration

CLEAN = Calibration.from_pinhole(CAMERA)
D = (0.05, -0.02, 0.01, 0.003)
INFO = """image_width: 320
image_height: 192
camera_matrix: {rows: 3, cols: 3, data: [300.0, 0.0, 159.5, 0.0, 300.0, 95.5, 0.0, 0.0, 1.0]}
distortion_model: plumb_bob
distortion_coefficients:
  data: [-0.001, 0.0, 0.0, 0.0, 0.0]
"""


@pytest.mark.parametrize(
    "content",
    [
        INFO.replace("\n", "\r\n").encode("utf-8-sig"),
        INFO.encode("utf-16"),
        f"{INFO}---\n".encode(),
        f"---\n{INFO}--- \n\n".replace("\n", "\r\n").encode(),
        INFO.replace(".0,", ",").replace("-0.001", "-1e-3").encode(),
    ],
)
def test_a_calibration_file_as_people_save_it(tmp_path, content):
    (tmp_path / "info.yaml").write_bytes(content)
    expected = Calibration(320, 192, CLEAN.k, (-0.001, 0, 0, 0, 0), "plumb_bob")
    assert Calibration.from_file(tmp_path / "info.yaml") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (INFO.replace("159.5", "159,5"), "9, 9 and 12"),
        (INFO.replace("camera_matrix", "K"), "camera_matrix"),
    ],
)
def test_a_wrong_calibration_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / "info.yaml").write_text(content)
    with pytest.raises(CompletionError, match=cause):
        Calibration.from_file(tmp_path / "info.yaml")


def read(tmp_path, content, name="info.yaml", camera=""):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Calibration.from_file(tmp_path / f"{name}{camera}")


def test_four_coefficients_in_a_plain_file_are_not_guessed_at(tmp_path):
    entries = {"image_size": [320, 192], "camera_matrix": CAMERA.matrix.tolist(), "dist_coeffs": D}
    with pytest.raises(CompletionError, match="may be a fisheye's or not"):
        read(tmp_path, json.dumps({**entries, "model": "IMX219"}))
    for more, model in ({"model": "fisheye"}, "equidistant"), ({"fisheye_model": "false"}, ""):
        assert read(tmp_path, json.dumps({**entries, **more})).distortion_model == model


def file_storage(suffix, d, **more):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    entries = {"image_width": 320, "image_height": 192, "camera_matrix": CAMERA.matrix, **more}
    for name, value in {**entries, "distortion_coefficients": np.array([d]).T}.items():
        storage.write(name, value)
    return storage.releaseAndGetString()


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_opencv_writes_also_after_windows_has_saved_it(suffix, encoding, tmp_path):
    for d, more, model in (
        ((*D, 0.1), {}, ""),
        ((*D, *D), {}, "rational_polynomial"),
        (D, {"fisheye_model": 1}, "equidistant"),
        (D, {"fisheye_model": 0}, ""),
    ):
        content = file_storage(suffix, d, **more).replace("\n", "\r\n").encode(encoding)
        assert read(tmp_path, content, f"50% #1{suffix}") == Calibration(
            320, 192, CLEAN.k, d, model
        )


KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [300, 300, 159.5, 95.5]
  distortion_model: equidistant
  distortion_coeffs: [0.05, -0.02, 0.01, 3e-3]
  resolution: [320, 192]
  rostopic: /left
"""
CAMCHAIN = KALIBR + KALIBR.replace("cam0", "cam1").replace("equidistant", "radtan")


def test_what_kalibr_writes(tmp_path):
    assert read(tmp_path, KALIBR) == Calibration(320, 192, CLEAN.k, D, "equidistant")
    assert read(tmp_path, CAMCHAIN, camera="#cam1") == Calibration(
        320, 192, CLEAN.k, D, "plumb_bob"
    )


@pytest.mark.parametrize("model", ["equidistant", "fisheye"])
def test_the_ros_calibrators_camera_model_makes_a_fisheye(model, tmp_path):
    content = INFO.replace("distortion_model: plumb_bob", f"camera_model: {model}")
    assert read(tmp_path, content).distortion_model == "equidistant"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CAMCHAIN, "cam0, cam1; choose one"),
        (KALIBR.replace("pinhole", "omni"), "'omni' is not supported"),
        (KALIBR.replace("equidistant", "fov"), "'fov' is not"),
        (file_storage(".yml", D), "may be a fisheye's or not"),
        (file_storage(".yml", D)[:-30], "OpenCV's FileStorage|has no|matrix has"),
        ("%YAML:1.0\na: " + "[" * 50_000, "too many entries"),
        (INFO + "camera_model: fisheye", "two distortion models"),
        (
            INFO.replace("0.0, 159.5, 0.0, 300.0, 95.5, 0.0, 0.0", "0, 0, 0, 300, 0, 159.5, 95.5"),
            "row by row",
        ),
        (
            INFO.replace("data: [-0.001, 0.0,", "rows: 1\n  cols: 5\n  data: [-0,001, 0,"),
            "decimal comma",
        ),
        ("a list", "name: value"),
    ],
    ids=lambda value: value[:20],
)
def test_an_ambiguous_file_is_never_guessed_at(content, cause, tmp_path):
    with pytest.raises(CompletionError, match=cause):
        read(tmp_path, content)


WHOLE = Calibration(320, 192, CLEAN.k, (-1e-05, *D), "plumb_bob", CLEAN.r, CLEAN.p)
INI = """# oST version 5.0 parameters

[image]

width
320

height
192

[narrow_stereo/left]

camera matrix
300.0 0 159.5
0 300.0 95.5
0 0 1

distortion
-1e-05 0.05 -0.02 0.01 0.003

rectification
1 0 0
0 1 0
0 0 1

projection
300 0 159.5 0
0 300 95.5 0
0 0 1 0
"""


def echoed(second=7, frame="left", names="dkrp", flow=False):
    info = {
        "header": {"stamp": {"sec": second, "nanosec": 0}, "frame_id": frame},
        "height": 192,
        "width": 320,
        "distortion_model": "plumb_bob",
        **{name: list(getattr(WHOLE, name.lower())) for name in names},
        "binning_x": 0,
        "binning_y": 0,
        "roi": {"x_offset": 0, "y_offset": 0, "height": 0, "width": 0, "do_rectify": False},
    }
    text = yaml.safe_dump(info, sort_keys=False)
    if flow:
        text = re.sub(r"(\n- .*)+", lambda rows: f" [{', '.join(rows[0].split()[1::2])}]", text)
    return f"{text}---\n"


@pytest.mark.parametrize(
    "content",
    [
        INI,
        INI.replace("\n", "\r\n").encode("utf-16"),
        "[externals]\ntranslation\n0 0 0\nrotation\n0 0 0\n" + INI,
        echoed(),
        echoed(names="DKRP", flow=True),
        "WARNING: topic [/info] does not appear to be published yet\n" + echoed(),
        echoed(1) + "A message was lost!!!\n\ttotal count: 1---\n" + echoed(2) + echoed(3)[:200],
    ],
    ids=list(map(str, range(7))),
)
def test_an_ini_file_and_a_saved_echo(content, tmp_path):
    assert read(tmp_path, content) == WHOLE


def test_a_saved_echo_keeps_its_binning(tmp_path):
    assert read(tmp_path, echoed().replace("binning_x: 0", "binning_x: 2")).image_size == (160, 192)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (INI + INI, "several cameras"),
        (INI.replace("159.5", "159,5"), "has a comma"),
        (INI.replace("-1e-05 ", ""), "may be a fisheye's or not"),
        (echoed() + echoed(frame="right"), "different CameraInfo"),
        (echoed()[:-40], "no whole CameraInfo"),
    ],
    ids=list(map(str, range(5))),
)
def test_an_ambiguous_ini_file_or_echo(content, cause, tmp_path):
    with pytest.raises(CompletionError, match=cause):
        read(tmp_path, content)


def test_the_advice_for_a_fisheyes_ini_file_works(tmp_path):
    content = INI.replace("-1e-05 ", "") + "distortion_model: equidistant\n"
    assert read(tmp_path, content).distortion_model == "equidistant"


def test_a_file_url_as_ros_or_a_file_manager_writes_it(tmp_path):
    path = tmp_path / "front 100%.ini"
    path.write_text(INI)
    for url in f"file://{path}", path.as_uri(), f"file://localhost{path}":
        assert Calibration.from_file(Path(url)) == WHOLE
