"""Everything that decides what the pipeline publishes. These are the node's parameters."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Tuple

from ..errors import SettingsError
from ..frame.obstacles import GroundSettings
from ..frame.reading import CompleterSettings
from ..frame.tuning import WEATHER_RANGE_M
from ..geometry.transforms import from_pose
from ..settings import Settings, setting

MAX_QUEUE = 200
POSE_LENGTH = 7


def _check_pose(name: str, pose: tuple[float, ...]) -> None:
    try:
        if pose:
            from_pose(pose)
    except SettingsError as error:
        raise SettingsError(f"{name}: {error}") from error


@dataclass(frozen=True)
class CameraSettings(Settings):
    """What CameraInfo does not say."""

    rectified: bool = setting(
        False,
        "The images are already rectified. A topic named like image_rect says so too",
        live=True,
    )
    raw: bool = setting(
        False, "The images are not rectified, whatever their topic's name", live=True
    )
    info_file: str = setting(
        "", "A calibration file (ROS, OpenCV or Kalibr), used instead of the topic"
    )
    mask_file: str = setting(
        "", "A picture of the image's size, black where the camera sees the robot's body"
    )
    image_topic: str = setting("", "The image topic, in place of remapping `image`")
    info_topic: str = setting("", "The CameraInfo topic; unset: beside camera.image_topic")


@dataclass(frozen=True)
class LidarSettings(Settings):
    """Which returns are used."""

    weather_range_m: float = setting(
        WEATHER_RANGE_M,
        "Isolated returns nearer than this are rejected as rain, dust or snow; 0 keeps them",
        within=(0, 50),
        live=True,
    )
    topic: str = setting("", "The main LiDAR's topic, in place of remapping `points`")
    extra_topics: Tuple[str, ...] = setting((), "The topics of further LiDARs")
    extra_poses: Tuple[float, ...] = setting(
        (),
        "For each further LiDAR, 7 numbers like camera_from_lidar; unset, or 7 zeros: from TF",
        live=True,
    )
    extra_offsets_s: Tuple[float, ...] = setting(
        (), "For each further LiDAR, seconds to add besides sync.lidar_offset_s", live=True
    )
    deskewed: bool = setting(
        False, "The clouds are deskewed already. A topic named like cloud_deskewed says so too"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [name.strip("/") for name in (self.topic, *self.extra_topics)]
        if not all(names[1:]) or len(set(names)) < len(names):
            raise SettingsError(
                "lidar.extra_topics must name each further topic once, and not the main one"
            )
        for name, each in ("extra_poses", POSE_LENGTH), ("extra_offsets_s", 1):
            count, needed = len(getattr(self, name)), each * len(self.extra_topics)
            if count not in (0, needed):
                raise SettingsError(
                    f"lidar.{name} needs {each} for each of lidar.extra_topics, which makes "
                    f"{needed} numbers, not {count}"
                )
        for pose in self.poses:
            _check_pose("lidar.extra_poses", pose)

    @property
    def poses(self) -> list[tuple[float, ...]]:
        """`extra_poses` for each of `extra_topics`; empty where it comes from TF."""
        starts = range(0, POSE_LENGTH * len(self.extra_topics), POSE_LENGTH)
        poses = [self.extra_poses[start : start + POSE_LENGTH] for start in starts]
        return [pose if any(pose) else () for pose in poses]


@dataclass(frozen=True)
class SyncSettings(Settings):
    """How images and scans are matched in time."""

    policy: str = setting(
        "nearest",
        "nearest is the core's pairing; approximate and exact are message_filters' synchronisers",
        choices=("nearest", "approximate", "exact"),
    )
    rate: str = setting(
        "lidar",
        "Publish for every scan, or for every image from the latest scan",
        choices=("lidar", "camera"),
    )
    tolerance_s: float = setting(0.055, "Most time between an image and its scan", within=(0, 10))
    max_scan_age_s: float = setting(
        0.3, "At the camera's rate, an older scan is not used", within=(0, 10)
    )
    queue_size: int = setting(
        15, "Images, and scans, kept for pairing; more while one runs late", within=(2, MAX_QUEUE)
    )
    clock: str = setting(
        "stamp", "Go by the headers' stamps, or by arrival time", choices=("stamp", "arrival")
    )
    lidar_offset_s: float = setting(
        0.0,
        "Added to every scan's time, to bring it onto the camera's clock",
        within=(-5e9, 5e9),
        live=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rate == "camera" and self.policy != "nearest":
            raise SettingsError(
                "sync.rate camera needs sync.policy nearest, which can reuse a scan"
            )


@dataclass(frozen=True)
class MotionSettings(Settings):
    """Where the rig's motion comes from."""

    source: str = setting(
        "auto",
        "auto takes the one named below, or the only Odometry topic, or TF's odom frame",
        choices=("auto", "none"),
    )
    odometry_topic: str = setting("", "A nav_msgs/Odometry topic")
    fixed_frame: str = setting("", "Or a frame that stands still in TF, such as odom")
    body_from_lidar: Tuple[float, ...] = setting(
        (), "x y z qx qy qz qw: the LiDAR in the odometry's child frame; unset: from TF"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.odometry_topic and self.fixed_frame:
            raise SettingsError("set motion.odometry_topic or motion.fixed_frame, not both")
        _check_pose("motion.body_from_lidar", self.body_from_lidar)


@dataclass(frozen=True)
class OutputSettings(Settings):
    """The form of the results."""

    size: str = setting(
        "image",
        "Publish at the image's size, or at the network's, which is cheaper",
        choices=("image", "network"),
        live=True,
    )
    even_size: bool = setting(
        False, "Leave out the last row or column of an odd size, which nvblox refuses", live=True
    )
    min_confidence: float = setting(
        0.0, "Depth with less confidence is published as NaN", within=(0, 1), live=True
    )
    points_stride: int = setting(
        2,
        "depth/points has a point per this many network pixels, each way",
        within=(1, 16),
        live=True,
    )
    depth: str = setting(
        "surface",
        "Publish the most likely surface, or the mean of all, which blends objects' edges",
        choices=("surface", "mean"),
        live=True,
    )
    min_depth_m: float = setting(
        0.0, "Nearer depth is published as NaN", within=(0, 10_000), live=True
    )
    max_depth_m: float = setting(
        0.0, "Farther depth is published as NaN; 0 is no limit", within=(0, 10_000), live=True
    )
    when_far_off: str = setting(
        "stop",
        "What to do while the calibration is judged to be wrong",
        choices=("stop", "publish"),
        live=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.max_depth_m <= self.min_depth_m:
            raise SettingsError(
                f"output.max_depth_m ({self.max_depth_m:g}) must be more than "
                f"output.min_depth_m ({self.min_depth_m:g}), or 0 for no limit"
            )


@dataclass(frozen=True)
class PipelineSettings(CompleterSettings):
    """The completer's settings, and those of the rig around it."""

    camera_from_lidar: Tuple[float, ...] = setting(
        (),
        "x y z qx qy qz qw: takes LiDAR points into the optical frame; unset: from TF",
        live=True,
    )
    decoder: str = setting(
        "native", "The core's decoders, or cv_bridge and sensor_msgs_py", choices=("native", "ros")
    )
    camera: CameraSettings = CameraSettings()
    sync: SyncSettings = SyncSettings()
    motion: MotionSettings = MotionSettings()
    output: OutputSettings = OutputSettings()
    lidar: LidarSettings = LidarSettings()
    ground: GroundSettings = GroundSettings()
    cameras: Tuple[str, ...] = setting(
        (), "Several cameras in one process: the namespace of each. For a bag, `all` finds them"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.cameras:
            if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) or self.cameras.count(name) > 1:
                raise SettingsError(
                    f"cameras: '{name}' cannot be a camera's namespace; give each camera a name of "
                    "its own that starts with a letter and has only letters, digits and underscores"
                )
        _check_pose("camera_from_lidar", self.camera_from_lidar)
        if self.motion.fixed_frame and self.sync.clock == "arrival":
            raise SettingsError(
                "motion.fixed_frame goes by TF's stamps, so it needs sync.clock stamp"
            )
