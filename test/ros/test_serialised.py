"""Our CDR against that of ROS, with names of every length that changes the padding."""

import dataclasses

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from rclpy.serialization import deserialize_message, serialize_message

from jetson_completion_core.geometry.transforms import from_message, rigid, rotation_about
from jetson_completion_core.sensors.camera import Calibration
from jetson_completion_core.sensors.cdr import read_message, write_message
from jetson_completion_core.sensors.messages import VIEWS, as_records
from jetson_completion_ros.messages import MESSAGES, message_class

FRAMES = ["x" * length for length in range(8)] + ["kamera_vorn_ü"]
POSE = rigid(rotation_about((0.1, 0.2, 0.3)), (1, 2, 3))
K, R, P = (tuple(map(float, range(1, count + 1))) for count in (9, 9, 12))
LENS = Calibration(64, 48, K, (0.1, 0.2, 0.3, 0.4), "equidistant", R, P, (2, 3), (4, 5, 6, 7))
LENSES = LENS, dataclasses.replace(LENS, d=(), distortion_model="")
RECORDS = as_records(np.eye(3), ring=np.arange(3, dtype=np.uint16))


def made(messages, frame):
    header = messages.header(5 * 10**9 + 7, frame)
    yield "sensor_msgs/Image", messages.image(header, np.eye(3, 5, dtype=np.float32)[:2, :4])
    yield "sensor_msgs/PointCloud2", messages.cloud(header, RECORDS)
    yield "sensor_msgs/PointCloud2", messages.cloud(header, RECORDS[:0])
    for lens in LENSES:
        yield "sensor_msgs/CameraInfo", messages.camera_info(header, lens)
    yield "nav_msgs/Odometry", messages.odometry(header, "base", POSE)


@pytest.mark.parametrize("frame", FRAMES)
def test_ros_reads_what_we_write(frame):
    for (kind, ours), (_, theirs) in zip(made(VIEWS, frame), made(MESSAGES, frame)):
        read = deserialize_message(write_message(kind, ours), message_class(kind))
        assert str(read) == str(theirs)


@pytest.mark.parametrize("frame", FRAMES)
def test_we_read_what_ros_writes(frame):
    *payloads, first, second, (kind, odometry) = made(MESSAGES, frame)
    read = read_message(kind, serialize_message(odometry))
    assert (read.header, read.child_frame_id) == (VIEWS.header(5 * 10**9 + 7, frame), "base")
    assert from_message(read.pose.pose.position, read.pose.pose.orientation) == pytest.approx(POSE)
    for (kind, info), lens in zip((first, second), LENSES):
        assert Calibration.from_message(read_message(kind, serialize_message(info))) == lens
    kind = "sensor_msgs/CompressedImage"
    payloads.append((kind, MESSAGES.new(kind, header=odometry.header, format="png", data=[1, 2])))
    for kind, message in payloads:  # As rclpy's classes, which `decoder: ros` needs.
        assert read_message(kind, serialize_message(message), MESSAGES) == message
