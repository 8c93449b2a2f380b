"""The node's input on a Livox's own topic. The wheels cannot build its type, so ROS is a mock."""

import struct
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from rclpy.qos import QoSProfile

from jetson_completion_core.rig.topics import CLOUDS
from jetson_completion_core.sensors.decoder import Decoder
from jetson_completion_ros.inputs import Input, Listener

ONE_POINT = struct.pack(
    "<4siII4sQI4xIIfff3x", b"\0\1\0\0", 9, 0, 4, b"mid\0", 9 * 10**9, 1, 1, 0, 1, 2, 3
)


def test_it_subscribes_to_the_bytes_once_the_drivers_package_can_be_imported(monkeypatch):
    node, clouds, causes = mock.Mock(), [], []
    node.get_publishers_info_by_topic.return_value = [
        SimpleNamespace(
            topic_type="livox_interfaces/msg/CustomMsg", qos_profile=QoSProfile(depth=1)
        )
    ]
    listener = Listener(clouds.append, lambda cause, _: causes.append(cause))
    points = Input(node, "points", CLOUDS, listener, 3)
    monkeypatch.setitem(sys.modules, "livox_interfaces.msg", None)
    assert "source the workspace of its driver" in points.follow().message
    monkeypatch.setitem(sys.modules, "livox_interfaces.msg", SimpleNamespace(CustomMsg=dict))
    assert points.follow() is None
    (kind, _, receive, _), options = node.create_subscription.call_args
    assert (kind, options) == (dict, {"raw": True})
    receive(ONE_POINT[:30])
    assert causes == ["short_data"] and not clouds
    receive(ONE_POINT)
    assert Decoder().scan(clouds[0]).points_m.tolist() == [[1, 2, 3]] and points.follow() is None
