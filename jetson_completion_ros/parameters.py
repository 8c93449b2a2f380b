"""The pipeline's settings as ROS parameters."""

from __future__ import annotations

import array
from typing import Any, Callable, Iterable, get_origin

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.rig.parameter_file import is_ros_own
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.settings import Entry, entries, parse_yaml, updated


class Parameters:
    """Declares every setting on a node that has declared its overrides by itself.

    `changed` gets the new settings and the parameters that were set. It may refuse them with a
    `SettingsError`.
    """

    def __init__(
        self, node: Node, changed: Callable[[PipelineSettings, list[Parameter]], None]
    ) -> None:
        given = [p for p in node.get_parameters_by_prefix("").values() if not is_ros_own(p.name)]
        self.settings = updated(PipelineSettings(), _values(given))
        self._changed = changed
        for parameter in given:
            node.undeclare_parameter(parameter.name)
        for entry in entries(self.settings):
            node.declare_parameter(
                entry.name, ros_value(entry), _descriptor(entry), ignore_override=True
            )
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        ours = [each for each in parameters if not is_ros_own(each.name)]
        try:
            settings = settings_with(self.settings, ours)
            self._changed(settings, ours)
        except SettingsError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)


def settings_with(settings: PipelineSettings, parameters: list[Parameter]) -> PipelineSettings:
    """What the settings would be, once these parameters were set."""
    return updated(settings, _values(parameters))


def ros_value(entry: Entry) -> Any:
    """A setting's value as ROS can hold it."""
    return (list(entry.value) or "") if isinstance(entry.value, tuple) else entry.value


def _values(parameters: Iterable[Parameter]) -> dict[str, Any]:
    """An empty list has no type in ROS, so an unset transform is the empty text."""
    lists = {entry.name for entry in entries(PipelineSettings()) if get_origin(entry.kind) is tuple}
    values = {
        p.name: list(p.value) if isinstance(p.value, array.array) else p.value for p in parameters
    }
    for name in lists & values.keys():
        if values[name] in ("", None):
            values[name] = []
        elif isinstance(
            values[name], str
        ):  # As `ros2 param set` sends [0, 0.5], with its two types.
            values[name] = parse_yaml(str(values[name]), name)
    return values


def _descriptor(entry: Entry) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=entry.description,
        additional_constraints=" | ".join(entry.choices),
        read_only=not entry.live,
    )
    if hasattr(descriptor, "dynamic_typing"):  # So that 1 does for 1.0. Foxy never checks types.
        descriptor.dynamic_typing = entry.live
    if entry.within and entry.kind is int:
        descriptor.integer_range = [
            IntegerRange(from_value=int(entry.within[0]), to_value=int(entry.within[1]))
        ]
    elif entry.within:
        low, high = map(float, entry.within)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
