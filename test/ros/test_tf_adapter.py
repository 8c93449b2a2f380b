"""The tf2 adapter, with a stand-in for tf2_ros that has upstream's methods and keeps a FrameTree."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from rigs import PLAIN, START_NS, tf

from jetson_completion_core.geometry.frames import FrameTree, conflict_between
from jetson_completion_core.geometry.transforms import rigid

ADAPTER = Path(__file__).resolve().parents[2] / "jetson_completion_ros/adapters/tf.py"


class Buffer:
    def __init__(self):
        self._tree = FrameTree()

    def set_transform(self, link, authority):
        self._tree.add(SimpleNamespace(transforms=[link]), static=False)

    def set_transform_static(self, link, authority):
        self._tree.add(SimpleNamespace(transforms=[link]), static=True)

    def lookup_transform_core(self, target, source, time):
        newest_ns = self._tree.latest(target, source)[1]
        if time.nanoseconds > newest_ns:
            raise LookupError("Lookup would require extrapolation into the future")
        time_ns = time.nanoseconds or newest_ns
        return PLAIN.transform(
            PLAIN.header(time_ns, target), source, self._tree.at(target, source, time_ns)
        )


def test_it_looks_up_past_times_and_sees_rival_publishers(monkeypatch):
    buffers = []
    stand_in = SimpleNamespace(
        Buffer=Buffer,
        TransformException=LookupError,
        TransformListener=lambda buffer, node: buffers.append(buffer),
    )
    monkeypatch.setitem(sys.modules, "tf2_ros", stand_in)
    frames = runpy.run_path(str(ADAPTER))["Tf2Frames"](None)
    for step in range(3):
        message = tf("base", "head", rigid(None, (step, 0, 0)), START_NS + step * 10**8)
        buffers[0].set_transform(message.transforms[0], "default_authority")
    assert frames.latest("base", "head")[1] == START_NS + 2 * 10**8
    assert frames.at("base", "head", START_NS + 10**8 // 2)[0, 3] == pytest.approx(0.5)
    assert frames.at("base", "head", START_NS + 10**9) is None
    for height_m in (1, 2):
        assert not conflict_between(frames, "base", "camera")
        message = tf("head", "camera", rigid(None, (0, 0, height_m)))
        buffers[0].set_transform_static(message.transforms[0], "default_authority")
    assert "from 'head' to 'camera'" in conflict_between(frames, "base", "camera").message
