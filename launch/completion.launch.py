"""The node, with its topics and parameters, and RViz if wanted."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

CONFIG = Path(__file__).parents[1] / "config"
ARGUMENTS = {
    "image": ("image", "The Image or CompressedImage topic"),
    "camera_info": ("camera_info", "The CameraInfo topic"),
    "points": ("points", "The PointCloud2 topic"),
    "params_file": (str(CONFIG / "completion.yaml"), "The node's parameter file"),
    "model": ("", "default, generated, large or an ONNX file; overrides the parameter file"),
    "backend": ("", "auto, tensorrt, onnxruntime or classical; overrides the parameter file"),
    "namespace": ("", "For the node, its outputs, and its cameras if it has several"),
    "use_sim_time": ("", "true follows /clock; overrides the parameter file"),
    "rviz": ("false", "Open RViz on the result"),
    "respawn": ("false", "Start the node again if it fails"),
}


def _nodes(context: Any) -> list[Node]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    on = {name for name, value in given.items() if value.lower() in ("true", "1")}
    params_file = Path(given["params_file"]).expanduser()
    if not params_file.is_file():  # launch_ros would go on without it.
        raise FileNotFoundError(f"params_file: there is no file {params_file}")
    overrides = {
        name: ParameterValue(given[name], value_type=str)
        for name in ("model", "backend")
        if given[name]
    }
    clock = {"use_sim_time": "use_sim_time" in on} if given["use_sim_time"] else {}
    remappings = [(name, given[name]) for name in ("image", "camera_info", "points")]
    nodes = [
        Node(
            package="jetson_completion_ros",
            executable="completion_node",
            namespace=given["namespace"] or None,
            parameters=[str(params_file), {**overrides, **clock}],
            # Foxy's tf2_ros would look for these inside the namespace.
            remappings=[*remappings, ("tf", "/tf"), ("tf_static", "/tf_static")],
            output="screen",
            respawn="respawn" in on,
            respawn_delay=2.0,
        )
    ]
    if "rviz" in on:
        view = ["-d", str(CONFIG / "completion.rviz")]
        namespace = given["namespace"] or None
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=namespace,
                arguments=view,
                parameters=[clock],
            )
        )
    return nodes


def generate_launch_description() -> LaunchDescription:
    """What `ros2 launch` calls."""
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=_nodes)])
