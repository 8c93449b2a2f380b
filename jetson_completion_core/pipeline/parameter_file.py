"""The node's parameter file, for the commands that run without ROS."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from ..errors import SettingsError
from ..settings import entries, flattened, read_yaml, updated
from .settings import PipelineSettings

NODE_NAME = "jetson_completion"
_MARK = "ros__parameters"
_ROS_OWN = ("use_sim_time", "qos_overrides", "start_type_description_service")


def is_ros_own(name: str) -> bool:
    """Whether a parameter belongs to every ROS node, and not to ours."""
    return name.partition(".")[0] in _ROS_OWN


def read_sections(path: Path) -> dict[str, dict[str, Any]]:
    """Each node's name or wildcard in the file, with its parameters under dotted names."""
    sections: dict[str, dict[str, Any]] = {}
    for key, value in flattened(read_yaml(path)).items():
        node, mark, name = key.partition(f".{_MARK}")
        if not mark:
            raise SettingsError(
                f"{path}: '{key}' is outside any node's parameters. The file starts with the "
                f"lines '/**:' and '  {_MARK}:', and the parameters are indented under those"
            )
        if name:
            sections.setdefault(node.replace(".", "/"), {})[name[1:]] = value
    return sections


def read_parameters(path: Path) -> PipelineSettings:
    """What the node would make of the file."""
    sections = read_sections(path)
    ours = [node for node in sections if node.rpartition("/")[2] in (NODE_NAME, "*", "**")]
    named = [node for node in ours if "*" not in node] if ours else list(sections)
    if len(named) > 1:
        raise SettingsError(
            f"{path} is for several nodes ({', '.join(named)}); give a file for one"
        )
    values = {
        name: value
        for node in ours or named
        for name, value in sections[node].items()
        if not is_ros_own(name)
    }
    try:
        return updated(PipelineSettings(), values)
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from error


def parameter_text(settings: PipelineSettings) -> str:
    """A parameter file with the settings that differ from the defaults."""
    changed = {
        entry.name: list(entry.value) if isinstance(entry.value, tuple) else entry.value
        for entry, default in zip(entries(settings), entries(PipelineSettings()))
        if entry.value != default.value
    }
    return sections_text({"/**": changed or {"backend": settings.backend}})


def sections_text(sections: dict[str, dict[str, Any]]) -> str:
    """Sections as `read_sections` gives them, in the YAML that ROS reads."""
    content = {node: {_MARK: values} for node, values in sections.items()}
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, width=1000, allow_unicode=True)


class _Dumper(yaml.SafeDumper):
    """ROS reads no aliases, and takes a plain `y` or `1e3` for something other than text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> Any:
        node = super().represent_mapping(tag, mapping, False)
        for _, value in node.value:
            if isinstance(value, yaml.SequenceNode):
                value.flow_style = True
            elif value.tag.endswith(":str"):
                value.style = '"'
        return node
