"""Our use of rclpy's private parts. Run this on each release of ROS."""

import time

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from rcl_interfaces.srv import ListParameters
from rclpy.serialization import serialize_message

from jetson_completion_ros.messages import message_class
from jetson_completion_ros.rcl import deliver_waiting, publish_bytes, wait_for_any


@pytest.mark.parametrize("raw", [False, True])
def test_only_its_own_topic_ends_a_wait_and_a_batch_comes_whole(player, raw):
    node, kind, taken = player.node, message_class("std_msgs/UInt8"), []
    urgent = node.create_subscription(kind, "urgent", taken.append, 5, raw=raw)
    patient = node.create_subscription(kind, "patient", taken.append, 50, raw=raw)
    for topic in "urgent", "patient":
        player.advertise(topic, kind, 50)

    def waited_s(timeout_s):
        start_s = time.monotonic()
        assert not wait_for_any([urgent], list(node.services), node.context, timeout_s)
        return time.monotonic() - start_s

    for number in range(30):
        player.publishers["patient"].publish(kind(data=number))
    assert waited_s(0.3) > 0.25
    player.publishers["urgent"].publish(kind(data=99))
    assert waited_s(20) < 10
    deliver_waiting([urgent, patient])
    deliver_waiting([urgent, patient])
    assert [message[4] if raw else message.data for message in taken] == [99, *range(30)]


def test_a_request_ends_a_wait_and_is_reported(player):
    node = player.node
    client = node.create_client(ListParameters, f"{node.get_name()}/list_parameters")
    assert client.wait_for_service(20)
    client.call_async(ListParameters.Request())
    assert wait_for_any([], list(node.services), node.context, 20)


def test_a_flood_does_not_keep_it_from_returning(player):
    kind, taken = message_class("std_msgs/Empty"), []

    def echo(message):
        taken.append(message)
        if len(taken) < 20:
            player.publishers["flood"].publish(message)
            wait_for_any([flood], [], player.node.context, 20)

    flood = player.node.create_subscription(kind, "flood", echo, 3)
    player.advertise("flood", kind)
    player.publishers["flood"].publish(kind())
    wait_for_any([flood], [], player.node.context, 20)
    deliver_waiting([flood])
    assert len(taken) == 3


@pytest.mark.parametrize("as_array", [False, True])
def test_published_bytes_arrive_as_a_message(player, as_array):
    kind, taken = message_class("sensor_msgs/CompressedImage"), []
    subscription = player.node.create_subscription(kind, "words", taken.append, 5)
    player.advertise("words", kind)
    serialised = serialize_message(kind(format="depth" * 100_000))
    publish_bytes(
        player.publishers["words"], np.frombuffer(serialised, np.uint8) if as_array else serialised
    )
    wait_for_any([subscription], [], player.node.context, 20)
    deliver_waiting([subscription])
    assert [message.format for message in taken] == ["depth" * 100_000]
