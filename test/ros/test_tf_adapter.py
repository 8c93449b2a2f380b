"""The tf2 adapter over a stand-in for tf2_ros, against the frame tree that bags use."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from rigs import START_NS, tf

from jetson_completion_core.errors import FrameError
from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.transforms import rigid, rotation_about

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def both(monkeypatch):
    """The adapter, our own tree, and a function that publishes to both."""
    tf2_ros = SimpleNamespace(**runpy.run_path(str(ROOT / "test/doubles/static_tf/tf2_ros.py")))
    buffers, tree = [], FrameTree()
    tf2_ros.TransformListener = lambda buffer, node, qos: buffers.append(buffer)
    monkeypatch.setitem(sys.modules, "tf2_ros", tf2_ros)
    adapter = runpy.run_path(str(ROOT / "jetson_completion_ros/adapters/tf.py"))["Tf2Frames"](None)

    def publish(parent, child, pose, time_ns=0):
        message = tf(parent, child, pose, time_ns)
        tree.add(message, static=not time_ns)
        take = buffers[0].set_transform if time_ns else buffers[0].set_transform_static
        take(message.transforms[0], "default_authority")

    return adapter, tree, publish


def test_both_give_the_same_transforms_between_any_two_frames(both):
    (adapter, tree, publish), rng = both, np.random.default_rng(0)
    for link in ("base", "mast"), ("/mast", "lidar"), ("head", "camera"):
        publish(*link, rigid(rotation_about(rng.normal(size=3)), rng.normal(size=3)))
    for step in range(4):
        pose = rigid(rotation_about((0.02 * step, 0.3, 0.05 * step)), (step, 0, 1))
        publish("odom", "base", pose, START_NS + step * 10**8)
        publish("mast", "head", np.linalg.inv(pose), START_NS + step * 7 * 10**7)
    for target in "odom", "lidar", "camera":
        for source in "base", "lidar", "camera":
            (pose, time_ns), ours = adapter.latest(target, source), tree.latest(target, source)
            assert time_ns == ours[1] and pose == pytest.approx(ours[0], abs=0.01)
            past = target, source, START_NS + 123 * 10**6
            assert adapter.at(*past) == pytest.approx(tree.at(*past), abs=0.01)
    assert adapter.at("odom", "camera", START_NS + 10**9) is None
    with pytest.raises(FrameError, match="from 'sonar' to 'camera'"):
        adapter.latest("camera", "sonar")


def test_it_sees_rival_publishers(both):
    adapter, _, publish = both
    for height_m in (1, 2):
        assert not adapter.watch.conflict("head", "camera")
        publish("head", "camera", rigid(None, (0, 0, height_m)))
    assert "from 'head' to 'camera'" in adapter.watch.conflict("head", "camera").message
