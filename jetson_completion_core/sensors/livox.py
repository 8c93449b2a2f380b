"""Livox's CustomMsg, read from its serialised bytes.

rclpy and rosbags would make an object of each point, which takes longer than the whole frame may.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from ..errors import FrameError
from .clouds import MAX_POINTS
from .messages import Messages, as_records

_PACKAGES = ("livox_ros_driver2", "livox_interfaces", "livox_ros_driver")
CUSTOM_MSGS = tuple(f"{package}/CustomMsg" for package in _PACKAGES)
_POINT_BYTES = 19  # offset_time, x, y, z, reflectivity, tag, line. ROS 2 pads it to 20.
_PLAIN = Messages()


def is_custom_msg(kind: str) -> bool:
    """Whether a type such as livox_ros_driver2/msg/CustomMsg is that of one of Livox's drivers."""
    parts = kind.split("/")
    return parts[0] in _PACKAGES and parts[-1] == "CustomMsg"


def cloud_of_custom_msg(serialised: Any, ros1: bool = False, messages: Messages = _PLAIN) -> Any:
    """The PointCloud2 with the same header, points, times and tags, as one of the `messages`' classes."""
    data = memoryview(serialised).cast("B")
    try:
        order = "<" if ros1 or data[1] & 1 else ">"
        # ROS 1 begins with a sequence number, and ROS 2 with as many bytes that name the encoding.
        seconds, rest_ns, length = struct.unpack_from(f"{order}iII", data, 4)
        frame_id = bytes(data[16 : 16 + length]).rstrip(b"\0").decode(errors="replace")
        timebase_at = 16 + length + (0 if ros1 else -(12 + length) % 8)
        (count,) = struct.unpack_from(f"{order}I", data, timebase_at + 16)
    except (struct.error, IndexError):
        raise FrameError("short_data", "a Livox CustomMsg ends within its header") from None
    start, step = timebase_at + 20, _POINT_BYTES + (not ros1)
    if count > MAX_POINTS:
        raise FrameError("too_large", f"the cloud claims {count} points; the limit is {MAX_POINTS}")
    needed = start + (count - 1) * step + _POINT_BYTES if count else start
    if len(data) < needed or rest_ns >= 10**9:
        raise FrameError(
            "short_data", f"a Livox CustomMsg of {count} points and {len(data)} bytes is damaged"
        )
    place = [("offset_ns", f"{order}u4"), ("point_m", f"{order}f4", 3)]
    layout = np.dtype([*place, ("reflectivity", "u1"), ("tag", "u1")])
    points: np.ndarray = np.ndarray(count, layout, data, start, step)
    times_s = (points["offset_ns"] * 1e-9).astype(np.float32)
    records = as_records(points["point_m"], time=times_s, tag=points["tag"])
    return messages.cloud(messages.header(seconds * 10**9 + rest_ns, frame_id), records)
