"""Small bags of the test rig, in each form that users have."""

import contextlib

import numpy as np
from rigs import SECOND, START_NS
from rosbags import rosbag1, rosbag2

from jetson_completion_core.bags.bag import typestore
from jetson_completion_core.bags.writer import BagMessages, BagWriter

MESSAGES = BagMessages()
STEP_NS = SECOND // 10


def entries(rig, frames=4, messages=MESSAGES):
    """[topic, time, message] lists, to change before they are written."""
    link = messages.transform(messages.header(0, "camera"), "lidar", rig.camera_from_lidar)
    result = [["/tf_static", START_NS, messages.new("tf2_msgs/TFMessage", transforms=[link])]]
    for time_ns in range(START_NS, START_NS + frames * STEP_NS, STEP_NS):
        result.append(["/cam/camera_info", time_ns, rig.info(time_ns, messages)])
        result.append(["/cam/image_raw", time_ns + 1, rig.image(time_ns, messages)])
        result.append(["/points", time_ns + 2, rig.cloud(time_ns, messages)])
    return result


def write(path, content, storage="sqlite3"):
    with contextlib.closing(BagWriter(path, storage)) as writer:
        for entry in content:
            writer.write(*entry)
    return path


def write_compressed(path, content, mode):
    writer = rosbag2.Writer(path, version=8)
    writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    return _write_with(writer, content, typestore(), typestore().serialize_cdr, path)


class _Ros1Messages(BagMessages):
    def new(self, kind, **fields):
        if kind == "std_msgs/Header":
            fields["seq"] = 0
        if kind == "sensor_msgs/CameraInfo":
            fields = {
                name.upper() if len(name) == 1 else name: value for name, value in fields.items()
            }
        return typestore(True).types[kind.replace("/", "/msg/")](**fields)


def write_ros1(path, rig, frames=4, compression=None):
    content, writer = entries(rig, frames, _Ros1Messages()), rosbag1.Writer(path)
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    return _write_with(writer, content, typestore(True), typestore(True).serialize_ros1, path)


def _write_with(writer, content, store, serialise, path):
    with writer:
        kinds = {topic: message.__msgtype__ for topic, _, message in content}
        connections = {
            topic: writer.add_connection(topic, kind, typestore=store)
            for topic, kind in kinds.items()
        }
        for topic, time_ns, message in content:
            writer.write(connections[topic], time_ns, serialise(message, kinds[topic]))
    return path


def changed(content, topic, **fields):
    """With these fields set in every message of a topic."""
    for entry in content:
        for name, value in fields.items() if entry[0] == topic else ():
            setattr(entry[2], name, np.array(value, float) if isinstance(value, list) else value)
    return content
