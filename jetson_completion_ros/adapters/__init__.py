"""ROS's own libraries behind the core's interfaces. The parameters choose which are imported."""

from __future__ import annotations

import importlib
from typing import Any, Callable

from rclpy.node import Node

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.geometry.frames import FrameSource
from jetson_completion_core.pipeline.pairing import Pairing, core_pairing
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.decoder import Decoder


def decoder(settings: PipelineSettings) -> Decoder:
    """By `decoder`."""
    if settings.decoder == "native":
        return Decoder()
    return _adapter("decoding", "decoder ros", "set decoder to native").RosDecoder()


def pairing(settings: PipelineSettings) -> Callable[..., Pairing]:
    """By `sync.policy`."""
    if settings.sync.policy == "nearest":
        return core_pairing
    return _adapter(
        "filters", f"sync.policy {settings.sync.policy}", "set it to nearest"
    ).FilterPairing


def frames(node: Node, settings: PipelineSettings) -> FrameSource | None:
    """tf2_ros, unless the parameters give every transform."""
    motion = settings.motion
    wanted = {
        "set camera_from_lidar": not settings.camera_from_lidar,
        "set motion.body_from_lidar": bool(motion.odometry_topic and not motion.body_from_lidar),
        "use motion.odometry_topic for motion.fixed_frame": bool(motion.fixed_frame),
        "unset lidar.extra_topics": bool(settings.lidar.extra_topics),
    }
    hints = [hint for hint, needed in wanted.items() if needed]
    return (
        _adapter("tf", "looking up a transform", " and ".join(hints)).Tf2Frames(node)
        if hints
        else None
    )


def _adapter(module: str, need: str, hint: str) -> Any:
    try:
        return importlib.import_module(f".{module}", __name__)
    except ImportError as error:
        raise SettingsError(
            f"{need} needs a ROS package that cannot be imported ({error}); install it, or {hint}"
        ) from error
