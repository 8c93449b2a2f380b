"""What `check` and `calibrate` hand to the user: a parameter file, and commands to run."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from ...bags.layout import Selection
from ...bags.playback import Playback
from ...rig.parameter_file import cameras_text, parameter_text, read_parameters, ros_parameters
from ...rig.rig import Camera, Rig
from ...rig.settings import PipelineSettings
from ...settings import entries, updated

CHECKED_S = 60  # How much of a bag `check` reads, unless told otherwise.
_TOPICS = {
    "image": "camera.image_topic",
    "camera_info": "camera.info_topic",
    "points": "lidar.topic",
}


def parameter_file(comments: list[str], rig: Rig, selection: Selection) -> str:
    """The rig's parameters under these lines, with ROS's own from the file that was given.

    It holds no transform that came from TF, since TF may know better later.
    """
    ros = (
        ros_parameters(Path(selection.params).expanduser(), selection.node)
        if selection.params
        else {}
    )
    lines = "".join(f"# {line}\n" for line in "\n".join(comments).splitlines())
    if rig.given.cameras:
        return lines + cameras_text([camera.settings for camera in rig.cameras], ros)
    settings = rig.cameras[0].settings
    if not any(_topics(Camera(rig.given)).values()):  # A remapping would not override them.
        settings = updated(settings, dict.fromkeys(_TOPICS.values(), ""))
    return lines + parameter_text(settings, ros)


def launch_command(file: str, rig: Rig) -> str:
    """The shell command that starts the node with this parameter file."""
    words = [
        "ros2",
        "launch",
        "jetson_completion_ros",
        "completion.launch.py",
        f"params_file:={file}",
    ]
    if not rig.given.cameras:
        words += [f"{name}:={topic}" for name, topic in _topics(rig.cameras[0]).items() if topic]
    return shlex.join(words)


def calibrate_advice(playback: Playback) -> str:
    """Tells the user the `calibrate` command for this bag and the whole robot."""
    selection, from_file = playback.selection, PipelineSettings()
    if selection.params:
        from_file = read_parameters(Path(selection.params).expanduser(), selection.node)
    if selection.duration == CHECKED_S:
        selection = updated(selection, {"duration": 0})
    words = ["jetson-completion", "calibrate", str(playback.bag.path), "--out", "calibrated.yaml"]
    flags = *_flags(selection, Selection()), *_flags(playback.rig.given, from_file)
    return f"Run: {shlex.join([*words, *flags])}"


def _topics(camera: Camera) -> dict[str, str]:
    values = {entry.name: entry.value for entry in entries(camera.settings)}
    return {name: values[parameter] for name, parameter in _TOPICS.items()}


def _flags(settings: Any, defaults: Any) -> Iterator[str]:
    for entry, default in zip(entries(settings), entries(defaults)):
        if entry.value != default.value:
            yield f"--{entry.name.replace('_', '-')}"
            values = entry.value if isinstance(entry.value, tuple) else (entry.value,)
            for value in () if entry.kind is bool else values:
                # argparse would take -1e-05 for a flag.
                plain = isinstance(value, float) and np.format_float_positional(value, trim="-")
                yield plain or str(value)
