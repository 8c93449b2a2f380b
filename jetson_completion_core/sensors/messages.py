"""Building ROS messages from arrays, as whichever classes the caller uses."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..geometry.transforms import to_pose
from .camera import Calibration

_ENCODINGS = {(np.uint8, 3): "rgb8", (np.float32, 2): "32FC1", (np.uint16, 2): "16UC1"}
_DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}


class Messages:
    """Makes plain objects with the fields of the messages. Subclasses make rclpy's or rosbags'."""

    def new(self, kind: str, **fields: Any) -> Any:
        """A message of a type such as "sensor_msgs/Image"."""
        return SimpleNamespace(**fields)

    def sequence(self, values: np.ndarray) -> Any:
        """A flat uint8 or float64 array, as a field of any length. This one is a copy."""
        return values.copy()

    def header(self, stamp_ns: int, frame_id: str) -> Any:
        """A std_msgs/Header."""
        seconds, rest = divmod(int(stamp_ns), 10**9)
        stamp = self.new("builtin_interfaces/Time", sec=seconds, nanosec=rest)
        return self.new("std_msgs/Header", stamp=stamp, frame_id=frame_id)

    def image(self, header: Any, pixels: np.ndarray) -> Any:
        """From HxWx3 uint8, or HxW float32 or uint16."""
        return self.new(
            "sensor_msgs/Image",
            header=header,
            height=pixels.shape[0],
            width=pixels.shape[1],
            encoding=_ENCODINGS[pixels.dtype.type, pixels.ndim],
            is_bigendian=0,
            step=pixels[0].nbytes,
            data=self._bytes(pixels),
        )

    def camera_info(self, header: Any, calibration: Calibration) -> Any:
        """A sensor_msgs/CameraInfo."""
        region = dict(zip(("x_offset", "y_offset", "width", "height"), calibration.roi))
        across, down = (0, 0) if calibration.binning == (1, 1) else calibration.binning
        return self.new(
            "sensor_msgs/CameraInfo",
            header=header,
            height=calibration.height,
            width=calibration.width,
            distortion_model=calibration.distortion_model,
            d=self.sequence(np.array(calibration.d, float)),
            **{name: np.array(getattr(calibration, name), float) for name in "krp"},
            binning_x=across,
            binning_y=down,
            roi=self.new("sensor_msgs/RegionOfInterest", **region, do_rectify=False),
        )

    def cloud(self, header: Any, records: np.ndarray, known_finite: bool = False) -> Any:
        """From a flat, little-endian structured array."""
        fields = [
            self.new(
                "sensor_msgs/PointField",
                name=name,
                offset=field[1],
                datatype=_DATATYPES[field[0].str[1:]],
                count=1,
            )
            for name, field in dict(records.dtype.fields or {}).items()
        ]
        return self.new(
            "sensor_msgs/PointCloud2",
            header=header,
            height=1,
            width=len(records),
            fields=fields,
            is_bigendian=False,
            point_step=records.itemsize,
            row_step=records.nbytes,
            data=self._bytes(records),
            is_dense=known_finite or bool(np.isfinite(records["x"]).all()),
        )

    def transform(self, header: Any, child: str, parent_from_child: np.ndarray) -> Any:
        """A geometry_msgs/TransformStamped. The header names the parent."""
        translation, rotation = self._pose(parent_from_child, "geometry_msgs/Vector3")
        transform = self.new("geometry_msgs/Transform", translation=translation, rotation=rotation)
        return self.new(
            "geometry_msgs/TransformStamped",
            header=header,
            child_frame_id=child,
            transform=transform,
        )

    def odometry(self, header: Any, child: str, parent_from_child: np.ndarray) -> Any:
        """A nav_msgs/Odometry with a pose and no twist."""
        position, orientation = self._pose(parent_from_child, "geometry_msgs/Point")
        pose = self.new("geometry_msgs/Pose", position=position, orientation=orientation)
        still = self.new("geometry_msgs/Vector3", x=0.0, y=0.0, z=0.0)
        twist = self.new("geometry_msgs/Twist", linear=still, angular=still)
        return self.new(
            "nav_msgs/Odometry",
            header=header,
            child_frame_id=child,
            pose=self.new("geometry_msgs/PoseWithCovariance", pose=pose, covariance=np.zeros(36)),
            twist=self.new(
                "geometry_msgs/TwistWithCovariance", twist=twist, covariance=np.zeros(36)
            ),
        )

    def _pose(self, matrix: np.ndarray, vector_kind: str) -> tuple[Any, Any]:
        pose = to_pose(matrix)
        rotation = self.new("geometry_msgs/Quaternion", **dict(zip("xyzw", pose[3:])))
        return self.new(vector_kind, **dict(zip("xyz", pose))), rotation

    def _bytes(self, values: np.ndarray) -> Any:
        return self.sequence(np.ascontiguousarray(values).reshape(-1).view(np.uint8))


class Views(Messages):
    """Makes plain objects that share the memory of the arrays that they are given."""

    def sequence(self, values: np.ndarray) -> Any:
        return values


VIEWS = Views()


def as_records(points_m: np.ndarray, **columns: np.ndarray) -> np.ndarray:
    """Nx3 points and further columns of N, as a packed structured array."""
    named = {**dict(zip("xyz", points_m.astype(np.float32, copy=False).T)), **columns}
    records = np.empty(len(points_m), [(name, column.dtype) for name, column in named.items()])
    for name, column in named.items():
        records[name] = column
    return records
