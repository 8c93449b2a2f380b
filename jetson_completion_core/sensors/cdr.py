"""The sensors' messages to and from CDR, the bytes that ROS 2 sends.

rclpy's own conversion copies an image or a cloud several times, and checks every field. Here the
payload of a message that is read stays where it is, and that of one that is written is copied once.
"""

from __future__ import annotations

import struct
from types import SimpleNamespace
from typing import Any, Callable

import numpy as np

from ..errors import FrameError
from ..geometry.transforms import pose_numbers
from .livox import cloud_of_custom_msg, is_custom_msg
from .messages import VIEWS, Messages

# The first four bytes name the byte order. Each number after them is aligned to its own size.
_ORDERS, _PREFIX = {b"\0\0": ">", b"\0\1": "<"}, b"\0\1\0\0"
_MAX_ITEMS = 4096  # Of a cloud's fields and of a lens's coefficients. No driver comes near it.
_AFTER_THE_POSE = 36 + 6 + 36  # An Odometry's covariance, its twist, and the twist's covariance.


def read_message(kind: str, serialised: bytes, messages: Messages = VIEWS) -> Any:
    """A message of a type such as sensor_msgs/msg/Image. Damaged bytes raise a `FrameError`.

    An image or a cloud is made by `messages`, and Livox's CustomMsg becomes a PointCloud2.
    A CameraInfo is a plain object, and so is an Odometry, which has no twist or covariance.
    """
    if is_custom_msg(kind):
        return cloud_of_custom_msg(serialised, messages=messages)
    name = kind.rpartition("/")[2]
    return _READERS[name](_Reader(name, serialised), messages)


def write_message(kind: str, message: Any) -> bytes:
    """The bytes of an Image, CameraInfo, PointCloud2 or Odometry that `Messages` has made."""
    return b"".join(_parts_of(kind, message))


def blank_depth_image(header: Any, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a 32FC1 Image, and an HxW view of its pixels, which are yet to be written."""
    image = VIEWS.image(header, np.empty((1, width), np.float32))
    image.height, image.data = height, range(height * image.step)  # Only its length is written.
    start = np.frombuffer(b"".join(_parts_of("Image", image)[:-1]), np.uint8)
    serialised = np.empty(len(start) + len(image.data), np.uint8)
    serialised[: len(start)] = start
    return serialised, serialised[len(start) :].view(np.float32).reshape(height, width)


def _parts_of(kind: str, message: Any) -> list[Any]:
    writer = _Writer()
    writer.numbers("iI", message.header.stamp.sec, message.header.stamp.nanosec)
    writer.text(message.header.frame_id)
    _WRITERS[kind.rpartition("/")[2]](writer, message)
    return writer.parts


class _Reader:
    def __init__(self, name: str, data: bytes) -> None:
        if data[:2] not in _ORDERS:
            raise FrameError("bad_message", f"a message of the type {name} is not in plain CDR")
        self._name, self._data, self._order, self._at = name, data, _ORDERS[data[:2]], len(_PREFIX)

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        """Numbers of one of `struct`'s types."""
        size = struct.calcsize(code)
        start = self._advance(size * count, size if count else 1)
        return struct.unpack_from(f"{self._order}{count}{code}", self._data, start)

    def number(self, code: str = "I") -> Any:
        return self.numbers(code)[0]

    def count(self) -> int:
        """The length of a short list."""
        count: int = self.number()
        if count > _MAX_ITEMS:
            said = f"a message of the type {self._name} claims a list of {count} items"
            raise FrameError("too_large", f"{said}; the limit is {_MAX_ITEMS}")
        return count

    def text(self) -> str:
        start = self._advance(self.number())
        return self._data[start : self._at].partition(b"\0")[0].decode(errors="replace")

    def payload(self) -> np.ndarray:
        """Bytes, as a read-only view."""
        length = self.number()
        return np.frombuffer(self._data, np.uint8, length, self._advance(length))

    def header(self, messages: Messages) -> Any:
        stamp = messages.new("builtin_interfaces/Time", sec=self.number("i"), nanosec=self.number())
        return messages.new("std_msgs/Header", stamp=stamp, frame_id=self.text())

    def _advance(self, length: int, alignment: int = 1) -> int:
        start = self._at + (len(_PREFIX) - self._at) % alignment
        self._at = start + length
        if self._at > len(self._data):
            said = f"a message of the type {self._name} is cut short or damaged"
            raise FrameError(
                "short_data", f"{said}: it needs {self._at} bytes, but has {len(self._data)}"
            )
        return start


def _read_image(reader: _Reader, messages: Messages) -> Any:
    return messages.new(
        "sensor_msgs/Image",
        header=reader.header(messages),
        height=reader.number(),
        width=reader.number(),
        encoding=reader.text(),
        is_bigendian=reader.number("B"),
        step=reader.number(),
        data=messages.sequence(reader.payload()),
    )


def _read_compressed_image(reader: _Reader, messages: Messages) -> Any:
    return messages.new(
        "sensor_msgs/CompressedImage",
        header=reader.header(messages),
        format=reader.text(),
        data=messages.sequence(reader.payload()),
    )


def _read_cloud(reader: _Reader, messages: Messages) -> Any:
    return messages.new(
        "sensor_msgs/PointCloud2",
        header=reader.header(messages),
        height=reader.number(),
        width=reader.number(),
        fields=[
            messages.new(
                "sensor_msgs/PointField",
                name=reader.text(),
                offset=reader.number(),
                datatype=reader.number("B"),
                count=reader.number(),
            )
            for _ in range(reader.count())
        ],
        is_bigendian=reader.number("?"),
        point_step=reader.number(),
        row_step=reader.number(),
        data=messages.sequence(reader.payload()),
        is_dense=reader.number("?"),
    )


def _read_camera_info(reader: _Reader, _: Messages) -> Any:
    return SimpleNamespace(
        header=reader.header(VIEWS),
        height=reader.number(),
        width=reader.number(),
        distortion_model=reader.text(),
        d=reader.numbers("d", reader.count()),
        k=reader.numbers("d", 9),
        r=reader.numbers("d", 9),
        p=reader.numbers("d", 12),
        binning_x=reader.number(),
        binning_y=reader.number(),
        roi=SimpleNamespace(
            **dict(zip(("x_offset", "y_offset", "height", "width"), reader.numbers("I", 4))),
            do_rectify=reader.number("?"),
        ),
    )


def _read_odometry(reader: _Reader, _: Messages) -> Any:
    header, child = reader.header(VIEWS), reader.text()
    x, y, z, qx, qy, qz, qw = reader.numbers("d", 7)
    pose = SimpleNamespace(
        position=SimpleNamespace(x=x, y=y, z=z),
        orientation=SimpleNamespace(x=qx, y=qy, z=qz, w=qw),
    )
    return SimpleNamespace(header=header, child_frame_id=child, pose=SimpleNamespace(pose=pose))


class _Writer:
    def __init__(self) -> None:
        self.parts: list[Any] = [_PREFIX]
        self._length = 0  # After the prefix.

    def numbers(self, codes: str, *values: Any) -> None:
        """Numbers of one size, with one of `struct`'s codes for each."""
        if values:
            padding = -self._length % struct.calcsize(codes[0])
            self._append(struct.pack(f"<{padding}x{codes}", *values))

    def doubles(self, values: Any) -> None:
        self.numbers("d" * len(values), *values)

    def text(self, text: str) -> None:
        self.payload(f"{text}\0".encode())

    def payload(self, data: Any) -> None:
        """Bytes, or a flat uint8 array."""
        self.numbers("I", len(data))
        self._append(data)

    def _append(self, data: Any) -> None:
        self.parts.append(data)
        self._length += len(data)


def _write_image(writer: _Writer, image: Any) -> None:
    writer.numbers("II", image.height, image.width)
    writer.text(image.encoding)
    writer.numbers("B", image.is_bigendian)
    writer.numbers("I", image.step)
    writer.payload(image.data)


def _write_cloud(writer: _Writer, cloud: Any) -> None:
    writer.numbers("III", cloud.height, cloud.width, len(cloud.fields))
    for field in cloud.fields:
        writer.text(field.name)
        writer.numbers("I", field.offset)
        writer.numbers("B", field.datatype)
        writer.numbers("I", field.count)
    writer.numbers("?", cloud.is_bigendian)
    writer.numbers("II", cloud.point_step, cloud.row_step)
    writer.payload(cloud.data)
    writer.numbers("?", cloud.is_dense)


def _write_camera_info(writer: _Writer, info: Any) -> None:
    writer.numbers("II", info.height, info.width)
    writer.text(info.distortion_model)
    writer.numbers("I", len(info.d))
    writer.doubles(np.concatenate([info.d, info.k, info.r, info.p]).tolist())
    writer.numbers("II", info.binning_x, info.binning_y)
    writer.numbers("IIII", info.roi.x_offset, info.roi.y_offset, info.roi.height, info.roi.width)
    writer.numbers("?", info.roi.do_rectify)


def _write_odometry(writer: _Writer, odometry: Any) -> None:
    writer.text(odometry.child_frame_id)
    writer.doubles(pose_numbers(odometry.pose.pose.position, odometry.pose.pose.orientation))
    writer.doubles([0.0] * _AFTER_THE_POSE)


_READERS: dict[str, Callable[[_Reader, Messages], Any]] = {
    "Image": _read_image,
    "CompressedImage": _read_compressed_image,
    "PointCloud2": _read_cloud,
    "CameraInfo": _read_camera_info,
    "Odometry": _read_odometry,
}
_WRITERS: dict[str, Callable[[_Writer, Any], None]] = {
    "Image": _write_image,
    "PointCloud2": _write_cloud,
    "CameraInfo": _write_camera_info,
    "Odometry": _write_odometry,
}
