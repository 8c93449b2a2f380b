"""No message ends the real node."""

import copy
import dataclasses

import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")


def test_absurd_camera_info_is_named_and_depth_resumes(start, rig):
    live = start(rig.settings(backend="classical")).connect()
    live.depth(rig)
    for change, words in (
        ({"r": (1.0, 0, 0, 1, 0, 0, 0, 0, 1)}, "CameraInfo's R is not a rotation"),
        ({"k": (1e9, 0, 160, 0, 1e9, 96, 0, 0, 1)}, "CameraInfo's focal length"),
        ({"d": (1e300, -1e300, 0, 0, 0)}, "CameraInfo's K, D, R and P leave nothing"),
    ):
        absurd = copy.copy(rig)
        absurd.calibration = dataclasses.replace(rig.calibration, **change)
        live.says(words, lambda absurd=absurd: live.send(absurd))
    live.depth(rig)
