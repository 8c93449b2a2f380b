"""Everything that decides what the pipeline publishes. These are the node's parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Tuple

from ..errors import SettingsError
from ..inference.completer import CompleterSettings
from ..sensors.motion import MotionSettings
from ..sensors.pairing import SyncSettings
from ..sensors.transforms import from_pose
from ..settings import Settings, setting


@dataclass(frozen=True)
class CameraSettings(Settings):
    """What CameraInfo does not say."""

    rectified: bool = setting(False, "The images are already rectified (image_rect)", live=True)
    info_file: str = setting(
        "", "A calibration file (ROS, OpenCV or Kalibr), used instead of the topic"
    )


@dataclass(frozen=True)
class LidarSettings(Settings):
    """Which returns are used."""

    weather_range_m: float = setting(
        5.0,
        "Isolated returns nearer than this are rejected as rain, dust or snow; 0 keeps them",
        within=(0, 50),
        live=True,
    )


@dataclass(frozen=True)
class OutputSettings(Settings):
    """The form of the results."""

    size: str = setting(
        "image",
        "Publish at the image's size, or at the network's, which is cheaper",
        choices=("image", "network"),
        live=True,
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.camera_from_lidar:
            try:
                from_pose(self.camera_from_lidar)
            except SettingsError as error:
                raise SettingsError(f"camera_from_lidar: {error}") from error
        if self.motion.fixed_frame and self.sync.clock == "arrival":
            raise SettingsError(
                "motion.fixed_frame goes by TF's stamps, so it needs sync.clock stamp"
            )
