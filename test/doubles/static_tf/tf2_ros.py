"""A stand-in for tf2_ros, which the rclpy wheels lack. It reads links from a pickle beside it."""

import pickle
from pathlib import Path
from types import SimpleNamespace

from jetson_completion_core.errors import FrameError
from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.sensors.messages import Messages

TransformException = FrameError


class Buffer:
    def __init__(self):
        self._tree = FrameTree()

    def set_transform_static(self, link, authority):
        self._tree.add(SimpleNamespace(transforms=[link]), static=True)

    def lookup_transform_core(self, target, source, time):
        pose = self._tree.latest(target, source)[0]
        return Messages().transform(Messages().header(0, target), source, pose)

    def clear(self):
        pass


class TransformListener:
    def __init__(self, buffer, node):
        for link in pickle.loads(Path(__file__).with_name("links.pickle").read_bytes()):
            buffer.set_transform_static(link, "test")
