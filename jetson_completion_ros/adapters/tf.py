"""Transforms through tf2_ros."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
import tf2_ros
from rclpy.node import Node
from rclpy.time import Time

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.geometry.conflicts import TransformWatch
from jetson_completion_core.geometry.frames import no_transform
from jetson_completion_core.geometry.transforms import from_message, pose_numbers
from jetson_completion_core.sensors.clouds import stamp_ns
from jetson_completion_ros.inputs import POSE_QUEUE


class _WatchedBuffer(tf2_ros.Buffer):
    """Shows each transform to a `TransformWatch`, since tf2 accepts any number of publishers."""

    def __init__(self, watch: TransformWatch) -> None:
        super().__init__()
        self._watch = watch

    def set_transform(self, link: Any, authority: str) -> None:
        self._show(link, stamp_ns(link))
        super().set_transform(link, authority)

    def set_transform_static(self, link: Any, authority: str) -> None:
        self._show(link, None)
        super().set_transform_static(link, authority)

    def _show(self, link: Any, time_ns: int | None) -> None:
        pose = pose_numbers(link.transform.translation, link.transform.rotation)
        self._watch.add(link.header.frame_id, link.child_frame_id, pose, time_ns, time.monotonic())


class _InRoot:
    """The node, with its subscriptions at the root. Foxy's listener names `tf_static` relatively."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def create_subscription(self, kind: Any, topic: str, *arguments: Any, **options: Any) -> Any:
        return self._node.create_subscription(kind, f"/{topic.lstrip('/')}", *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._node, name)


class Tf2Frames:
    """A `FrameSource` that never waits."""

    def __init__(self, node: Node) -> None:
        self.watch = TransformWatch()
        self._buffer = _WatchedBuffer(self.watch)
        self._listener = tf2_ros.TransformListener(self._buffer, _InRoot(node), qos=POSE_QUEUE)

    def latest(self, target: str, source: str) -> tuple[np.ndarray, int]:
        """See `FrameSource`."""
        try:
            return self._lookup(target, source, 0)
        except (tf2_ros.TransformException, SettingsError) as error:
            raise no_transform(target, source, str(error).strip()) from error

    def at(self, target: str, source: str, time_ns: int) -> np.ndarray | None:
        """See `FrameSource`."""
        try:
            return self._lookup(target, source, time_ns)[0] if time_ns > 0 else None
        except (tf2_ros.TransformException, SettingsError):
            return None

    def restart(self) -> None:
        """See `FrameSource`."""
        self._buffer.clear()

    def _lookup(self, target: str, source: str, time_ns: int) -> tuple[np.ndarray, int]:
        found = self._buffer.lookup_transform_core(target, source, Time(nanoseconds=time_ns))
        return from_message(found.transform.translation, found.transform.rotation), stamp_ns(found)
