"""The change from best-effort to reliable, with the order of delivery in the test's hands."""

from types import SimpleNamespace

import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from rclpy.qos import QoSProfile
from rclpy.serialization import serialize_message

from jetson_completion_core.rig.topics import IMAGES
from jetson_completion_ros.inputs import Input, Listener
from jetson_completion_ros.messages import MESSAGES, message_class


class Changing:
    """An input whose reliable publisher has just been found. It is its own node."""

    def __init__(self):
        self.taken, self.deliver, self.destroyed = [], [], []
        self.input = Input(self, "image", IMAGES, Listener(self.taken.append, None), 5, MESSAGES)
        self.input.follow()

    def create_subscription(self, kind, name, callback, qos, raw):
        self.deliver.append(lambda message: callback(serialize_message(message)))
        return SimpleNamespace(topic_name=name)

    def destroy_subscription(self, subscription):
        self.destroyed.append(subscription)

    def get_publishers_info_by_topic(self, name):
        offer = QoSProfile(depth=1)
        return [SimpleNamespace(topic_type="sensor_msgs/msg/Image", qos_profile=offer)]


def frames(count, step_ns):
    image = message_class("sensor_msgs/Image")
    return [image(header=MESSAGES.header(n * step_ns, ""), data=[n]) for n in range(count)]


@pytest.mark.parametrize("step_ns", [10**8, 0], ids=["stamped", "unstamped"])
def test_each_message_is_taken_once_though_the_new_subscription_lags(step_ns):
    node, sent = Changing(), frames(50, step_ns)
    old, new = node.deliver
    for deliver, number in (old, 0), (new, 1), (old, 1), (old, 2), (old, 3):
        deliver(sent[number])
    node.input.follow()
    assert len(node.destroyed) == 1
    for message in sent[2:] + sent:  # The bag loops.
        new(message)
    assert node.taken == sent + sent


def test_a_frozen_sensor_is_still_heard():
    node, (frozen,) = Changing(), frames(1, 0)
    old, new = node.deliver
    for deliver in old, new, old:
        deliver(frozen)
    node.input.follow()
    for _ in range(4):
        new(frozen)
    assert len(node.taken) == 5
