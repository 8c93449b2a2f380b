"""ROS's own libraries behind the core's interfaces. The parameters choose which are imported."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any, Callable

from rclpy.node import Node

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.geometry.frames import FrameSource
from jetson_completion_core.pipeline.pairing import Pairing, core_pairing
from jetson_completion_core.rig.rig import Camera
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.decoder import Decoder
from jetson_completion_core.sensors.messages import VIEWS, Messages

from ..messages import MESSAGES


def decoder(settings: PipelineSettings) -> Decoder:
    """By `decoder`."""
    if settings.decoder == "native":
        return Decoder()
    return _adapter("decoding", "decoder ros", "set decoder to native").RosDecoder()


def messages(settings: PipelineSettings) -> Messages:
    """What makes the images and clouds for that decoder. ROS's libraries need rclpy's classes."""
    return VIEWS if settings.decoder == "native" else MESSAGES


def pairing(settings: PipelineSettings) -> Callable[..., Pairing]:
    """By `sync.policy`."""
    if settings.sync.policy == "nearest":
        return core_pairing
    return _adapter(
        "filters", f"sync.policy {settings.sync.policy}", "set it to nearest"
    ).FilterPairing


def frames(node: Node) -> FrameSource | None:
    """tf2_ros, which every ROS 2 install has. The rclpy wheels lack it, and then there is no TF."""
    if not importlib.util.find_spec("tf2_ros"):
        return None
    return _adapter("tf", "looking up a transform", "remove it").Tf2Frames(node)


def require_frames(camera: Camera) -> None:
    """Refuse a camera that needs TF, where there is none."""
    hints = ["use motion.odometry_topic for motion.fixed_frame"] * bool(camera.motion.fixed_frame)
    for lidar in camera.lidars:
        if not lidar.camera_from_lidar:
            hints.append("set lidar.extra_poses" if lidar.number else "set camera_from_lidar")
    if camera.settings.motion.odometry_topic and not camera.lidars[0].body_from_lidar:
        hints.append("set motion.body_from_lidar")
    if hints:
        _adapter("tf", "looking up a transform", " and ".join(dict.fromkeys(hints)))


def _adapter(module: str, need: str, hint: str) -> Any:
    try:
        return importlib.import_module(f".{module}", __name__)
    except ImportError as error:
        raise SettingsError(
            f"{need} needs a ROS package that cannot be imported ({error}); install it, or {hint}"
        ) from error
