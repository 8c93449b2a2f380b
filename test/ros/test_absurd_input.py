"""No message ends the real node."""

import copy
import dataclasses

import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from rclpy.serialization import serialize_message

from jetson_completion_core.commands.make_bag.records import IMAGE


def test_damaged_bytes_cost_one_frame_and_are_named(start, rig):
    def cut(topic, message):
        return serialize_message(message)[:1000] if topic == IMAGE else message

    live = start(rig.settings(backend="classical")).connect(noisy=True)
    live.depth(rig)
    live.send(rig, cut)
    _, values = live.says(f"on {IMAGE}, a message of the type Image is cut short")
    assert values["dropped.short_data"] == "1"
    live.depth(rig)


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
