"""A generated drive as a stock Livox driver and FAST-LIO would publish it."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np
from rosbags.typesys import get_types_from_msg

from ...bags.bag import typestore
from ...geometry.transforms import apply
from ...sensors.messages import Messages, as_records
from ...simulation.drive import Drive
from .records import CAMERA, TF, TF_STATIC, Record, generated_images, in_order, stamp_at

_DRIVER = "livox_ros_driver2"
_TYPES = {
    "CustomPoint": "uint32 offset_time, float32 x, float32 y, float32 z, "
    "uint8 reflectivity, uint8 tag, uint8 line",
    "CustomMsg": "std_msgs/Header header, uint64 timebase, uint32 point_num, "
    "uint8 lidar_id, uint8[3] rsvd, CustomPoint[] points",
}
_LIVOX = "livox_frame"  # No transform joins it to the next two.
_WORLD, _BODY = "camera_init", "body"  # FAST-LIO's. Its body is the IMU inside the Livox.


def fast_lio_records(drive: Drive, messages: Messages) -> Iterator[Record]:
    """The camera, the driver's CustomMsg, and FAST-LIO's odometry and two deskewed clouds."""
    lidar_from_camera = np.linalg.inv(drive.camera_from_lidar)
    link = messages.transform(messages.header(stamp_at(0), _LIVOX), CAMERA, lidar_from_camera)
    mounting = Record(stamp_at(0), TF_STATIC, messages.new("tf2_msgs/TFMessage", transforms=[link]))
    return in_order([mounting], _sweeps(drive, messages), generated_images(drive, messages))


def _sweeps(drive: Drive, messages: Messages) -> Iterator[Record]:
    world_from_scene = np.linalg.inv(drive.pose(0) @ drive.body_from_lidar)

    for start_s in drive.sweep_times_s:
        points_m, offsets_s, _ = drive.sweep(start_s)
        end_s = start_s + drive.sweep_s
        end_ns, end = stamp_at(end_s), world_from_scene @ drive.pose(end_s) @ drive.body_from_lidar
        yield Record(
            end_ns,
            "/livox/lidar",
            custom_msg(messages, messages.header(stamp_at(start_s), _LIVOX), points_m, offsets_s),
        )
        header = messages.header(end_ns, _WORLD)
        world_m = apply(world_from_scene, drive.deskewed(start_s, points_m, offsets_s))
        link = messages.transform(header, _BODY, end)
        own = as_records(apply(np.linalg.inv(end), world_m))
        published = {
            "/Odometry": messages.odometry(header, _BODY, end),
            TF: messages.new("tf2_msgs/TFMessage", transforms=[link]),
            "/cloud_registered": messages.cloud(header, as_records(world_m)),
            "/cloud_registered_body": messages.cloud(messages.header(end_ns, _BODY), own),
        }
        yield from (Record(end_ns + 10**7, *each) for each in published.items())


def custom_msg(messages: Messages, header: Any, points_m: np.ndarray, offsets_s: np.ndarray) -> Any:
    """As the driver publishes a sweep. A shot without a return is all zeros."""
    for name, fields in _TYPES.items():
        definition = fields.replace(", ", "\n")
        typestore().register(get_types_from_msg(definition, f"{_DRIVER}/msg/{name}"))
    point = typestore().types[f"{_DRIVER}/msg/CustomPoint"]
    shots = enumerate(zip(offsets_s.tolist(), np.nan_to_num(points_m).tolist()))
    return messages.new(
        f"{_DRIVER}/CustomMsg",
        header=header,
        timebase=header.stamp.sec * 10**9 + header.stamp.nanosec,
        point_num=len(points_m),
        lidar_id=0,
        rsvd=np.zeros(3, np.uint8),
        points=[point(round(at_s * 1e9), *at_m, 50, 0, index % 4) for index, (at_s, at_m) in shots],
    )
