"""Transforms through tf2_ros."""

from __future__ import annotations

import numpy as np
import tf2_ros
from rclpy.node import Node
from rclpy.time import Time

from jetson_completion_core.sensors.clouds import stamp_ns
from jetson_completion_core.sensors.frames import no_transform
from jetson_completion_core.sensors.transforms import from_message


class Tf2Frames:
    """A `FrameSource` that never waits."""

    def __init__(self, node: Node) -> None:
        self._buffer = tf2_ros.Buffer()
        self._listener = tf2_ros.TransformListener(self._buffer, node)

    def latest(self, target: str, source: str) -> tuple[np.ndarray, int]:
        """See `FrameSource`."""
        try:
            found = self._buffer.lookup_transform_core(target, source, Time())
        except tf2_ros.TransformException as error:
            raise no_transform(target, source, str(error).strip()) from error
        return from_message(found.transform.translation, found.transform.rotation), stamp_ns(found)

    def restart(self) -> None:
        """See `FrameSource`."""
        self._buffer.clear()
