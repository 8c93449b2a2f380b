"""Plays a bag into the node. It takes completion.launch.py's arguments too."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
    TimerAction,
)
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
_NODE_START_S = 4.0


def _player(context: Any) -> list[TimerAction]:
    given = context.launch_configurations
    bag = Path(given["bag"]).expanduser().absolute()
    if not bag.exists():
        raise FileNotFoundError(f"bag: there is no {bag}")
    command = ["ros2", "bag", "play", str(bag), "--rate", given["rate"]]
    if given["loop"].lower() in ("true", "1"):
        command.append("--loop")
    player = ExecuteProcess(
        cmd=command,
        additional_env={PROFILE_VARIABLE: fastdds_profile(os.environ)},
        output="screen",
        on_exit=[TimerAction(period=1.0, actions=[Shutdown(reason="the bag has ended")])],
    )
    return [TimerAction(period=_NODE_START_S, actions=[player])]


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
    return LaunchDescription([bag, *declarations, OpaqueFunction(function=_player), node])
