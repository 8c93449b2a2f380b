"""Drives as streams of ROS messages: KITTI's raw recordings, and generated ones."""

from __future__ import annotations

import heapq
from pathlib import Path
from typing import Any, Iterable, Iterator, NamedTuple

import numpy as np

from ...datasets import kitti_raw
from ...datasets.scans import read_matrices, read_scan
from ...depth_images import read_rgb
from ...errors import DataError
from ...geometry.projection import Pinhole
from ...geometry.transforms import rigid, rotation_from_angles
from ...sensors.camera import Calibration
from ...sensors.messages import Messages, as_records
from ...simulation.drive import Drive

IMAGE, CAMERA_INFO, TRUE_DEPTH = "/camera/image", "/camera/camera_info", "/camera/true_depth"
POINTS, ODOMETRY, TF, TF_STATIC = "/lidar/points", "/odom", "/tf", "/tf_static"
CAMERA, _LIDAR, _BODY, _FIXED = "camera_optical", "lidar", "base_link", "odom"
_EARTH_RADIUS_M = 6378137.0
_GENERATED_EPOCH_NS = 1_700_000_000 * 10**9


class Record(NamedTuple):
    """A message, and when a recorder would have got it."""

    time_ns: int
    topic: str
    message: Any


def kitti_records(root: Path, messages: Messages) -> Iterator[Record]:
    """The left colour camera, the LiDAR, the transforms and the OXTS poses of one raw drive."""
    drives = kitti_raw.find_drives(root)
    if len(drives) != 1 or not kitti_raw.frame_numbers(drives[0]):
        found = ", ".join(drive.name for drive in drives) or "none"
        raise DataError(
            f"{root} should hold one KITTI raw drive with image_02/ and velodyne_points/; found: {found}"
        )
    drive, numbers = drives[0], kitti_raw.frame_numbers(drives[0])
    p, camera_from_lidar = kitti_raw.read_rig(drive)
    image_ns, scan_ns, pose_ns = (
        _kitti_times(drive / name, numbers) for name in ("image_02", "velodyne_points", "oxts")
    )
    imu_file = drive.resolve().parent / "calib_imu_to_velo.txt"
    body_from_lidar = np.linalg.inv(rigid(*read_matrices(imu_file, R=(3, 3), T=(3, 1))))

    def images() -> Iterator[Record]:
        for number, time_ns in zip(numbers, image_ns):
            rgb = read_rgb(drive / "image_02/data" / f"{number}.png")
            yield from _camera(
                messages, time_ns, Pinhole.from_matrix(p, rgb.shape[1], rgb.shape[0]), rgb
            )

    def scans() -> Iterator[Record]:
        for number, time_ns in zip(numbers, scan_ns):
            points = as_records(read_scan(drive / "velodyne_points/data" / f"{number}.bin"))
            yield Record(time_ns, POINTS, messages.cloud(messages.header(time_ns, _LIDAR), points))

    poses = _oxts_poses([drive / "oxts/data" / f"{number}.txt" for number in numbers])
    first_ns = min(image_ns[0], scan_ns[0], pose_ns[0])
    mounting = [_mounting(messages, first_ns, body_from_lidar, camera_from_lidar)]
    motion = (
        made(messages, *posed) for posed in zip(pose_ns, poses) for made in (_odometry, _link)
    )
    return in_order(mounting, motion, scans(), images())


def generated_sensors(drive: Drive, messages: Messages) -> Iterator[Record]:
    """The camera, the LiDAR and exact odometry. A sweep is stamped at its start, and comes at its end."""

    def scans() -> Iterator[Record]:
        for time_s in drive.sweep_times_s:
            points_m, offsets_s, rings = drive.sweep(time_s)
            points = as_records(points_m, time=offsets_s, ring=rings)
            cloud = messages.cloud(messages.header(stamp_at(time_s), _LIDAR), points)
            yield Record(stamp_at(time_s + drive.sweep_s), POINTS, cloud)

    odometry = (_odometry(messages, *posed) for posed in _poses(drive))
    return in_order(odometry, scans(), generated_images(drive, messages))


def generated_images(drive: Drive, messages: Messages) -> Iterator[Record]:
    """With their CameraInfo and their exact depth."""
    for time_s in drive.image_times_s:
        (rgb, depth_m), time_ns = drive.render(time_s), stamp_at(time_s)
        yield Record(time_ns, TRUE_DEPTH, messages.image(messages.header(time_ns, CAMERA), depth_m))
        yield from _camera(messages, time_ns, drive.camera, rgb)


def generated_records(drive: Drive, messages: Messages) -> Iterator[Record]:
    """The sensors, with the transforms."""
    mounting = [_mounting(messages, stamp_at(0), drive.body_from_lidar, drive.camera_from_lidar)]
    links = (_link(messages, *posed) for posed in _poses(drive))
    return in_order(mounting, links, generated_sensors(drive, messages))


def in_order(*streams: Iterable[Record]) -> Iterator[Record]:
    """Streams that are each in the order of time, as one."""
    return heapq.merge(*streams, key=lambda record: record.time_ns)


def _poses(drive: Drive) -> Iterator[tuple[int, np.ndarray]]:
    times_s = np.arange(0, drive.settings.seconds + 0.01, 0.02)
    return ((stamp_at(time_s), drive.pose(time_s)) for time_s in times_s)


def stamp_at(time_s: float) -> int:
    """Of a moment of a generated drive."""
    return _GENERATED_EPOCH_NS + round(time_s * 1e9)


def _camera(messages: Messages, time_ns: int, camera: Pinhole, rgb: np.ndarray) -> Iterator[Record]:
    header = messages.header(time_ns, CAMERA)
    yield Record(
        time_ns, CAMERA_INFO, messages.camera_info(header, Calibration.from_pinhole(camera))
    )
    yield Record(time_ns, IMAGE, messages.image(header, rgb))


def _mounting(
    messages: Messages, time_ns: int, body_from_lidar: np.ndarray, camera_from_lidar: np.ndarray
) -> Record:
    poses = {_LIDAR: body_from_lidar, CAMERA: body_from_lidar @ np.linalg.inv(camera_from_lidar)}
    links = [messages.transform(messages.header(time_ns, _BODY), *link) for link in poses.items()]
    return Record(time_ns, TF_STATIC, messages.new("tf2_msgs/TFMessage", transforms=links))


def _odometry(messages: Messages, time_ns: int, pose: np.ndarray) -> Record:
    return Record(
        time_ns, ODOMETRY, messages.odometry(messages.header(time_ns, _FIXED), _BODY, pose)
    )


def _link(messages: Messages, time_ns: int, pose: np.ndarray) -> Record:
    link = messages.transform(messages.header(time_ns, _FIXED), _BODY, pose)
    return Record(time_ns, TF, messages.new("tf2_msgs/TFMessage", transforms=[link]))


def _kitti_times(folder: Path, numbers: list[str]) -> list[int]:
    path = folder / "timestamps.txt"
    lines = path.read_text("utf-8-sig").splitlines()
    try:
        times = np.array(
            [lines[int(number)].strip() or "?" for number in numbers], "datetime64[ns]"
        )
    except (IndexError, ValueError) as error:
        raise DataError(
            f"{path} should have a line like 2011-09-26 13:10:51.158 for every frame"
        ) from error
    return times.astype(np.int64).tolist()


def _oxts_poses(paths: list[Path]) -> np.ndarray:
    """East, north and up from the first pose, by the Mercator projection that KITTI's devkit uses."""
    try:
        rows = np.array([path.read_text("utf-8-sig").split()[:6] for path in paths], float).reshape(
            len(paths), 6
        )
    except ValueError as error:
        raise DataError(f"each file in {paths[0].parent} should start with six numbers") from error
    latitude, longitude = np.radians(rows[:, :2].T)
    radius_m = _EARTH_RADIUS_M * np.cos(latitude[0])
    places_m = np.stack(
        [radius_m * longitude, radius_m * np.arctanh(np.sin(latitude)), rows[:, 2]], axis=1
    )
    return np.array(
        [
            rigid(rotation_from_angles(*row[3:]), at_m - places_m[0])
            for row, at_m in zip(rows, places_m)
        ]
    )
