"""Plays a bag into the node. It takes completion.launch.py's arguments too."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessExit
from launch.launch_description_sources import PythonLaunchDescriptionSource

from jetson_completion_ros.dds import PROFILE_VARIABLE, fastdds_profile
from launch import LaunchDescription

HERE = Path(__file__).parent
ARGUMENTS = {
    "image": ("/camera/image", "The image topic; the default is make-bag's"),
    "camera_info": ("/camera/camera_info", "The CameraInfo topic"),
    "points": ("/lidar/points", "The PointCloud2 topic"),
    "rate": ("1.0", "The speed of playing"),
    "loop": ("false", "Play again and again"),
}


def _player(context: Any) -> list[ExecuteProcess]:
    given = context.launch_configurations
    bag = Path(given["bag"]).expanduser().absolute()
    if not bag.exists():
        raise FileNotFoundError(f"bag: there is no {bag}")
    command = ["ros2", "bag", "play", str(bag), "--rate", given["rate"]]
    if given["loop"].lower() in ("true", "1"):
        command.append("--loop")
    if os.environ.get("ROS_DISTRO") != "foxy":  # Its player has no such flag.
        command += ["--delay", "2"]  # What is played before the node finds the player is lost.
    player = ExecuteProcess(
        cmd=[sys.executable, "-m", "jetson_completion_ros.playing", *command],
        name="player",
        additional_env={PROFILE_VARIABLE: fastdds_profile(os.environ)},
        output="screen",
    )
    return [player]


def generate_launch_description() -> LaunchDescription:
    """What `ros2 launch` calls."""
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    node = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(HERE / "completion.launch.py"))
    )
    bag = DeclareLaunchArgument("bag", description="A ROS 2 bag")
    end = RegisterEventHandler(OnProcessExit(on_exit=[Shutdown(reason="a process has ended")]))
    return LaunchDescription([bag, *declarations, end, OpaqueFunction(function=_player), node])
