"""The node's parameter file, read in one way for the node and for the commands."""

from __future__ import annotations

import logging
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from ..errors import SettingsError
from ..settings import entries, flattened, read_yaml, updated
from .settings import PipelineSettings

log = logging.getLogger(__name__)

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


def node_parameters(path: Path, node: str = "") -> dict[str, Any]:
    """The file's parameters for a node such as /front/jetson_completion, under dotted names.

    A more specific section overrides a wildcard, and a blank value means the default. Without
    `node`, this takes the one node that the file is for.
    """
    sections = read_sections(path)
    node = _absolute(node or _only_node(path, list(sections)))
    defaults = {entry.name: entry.value for entry in entries(PipelineSettings())}
    groups = {name.rpartition(".")[0] for name in defaults}
    merged = {}
    for section in sorted(sections, key=_specificity):
        if _applies(section, node):
            merged.update(sections[section])
        elif defaults.keys() & sections[section].keys():
            log.warning("warning: the section '%s' of %s is not for %s", section, path, node)
    for name, value in list(merged.items()):
        is_list = isinstance(defaults.get(name), tuple)
        if name in defaults and (value is None or (is_list and value == "")):
            merged[name] = list(defaults[name]) if is_list else defaults[name]
        elif value is None and (name in groups or is_ros_own(name)):
            del merged[name]
    return merged


def read_parameters(path: Path, node: str = "") -> PipelineSettings:
    """What the node would make of the file."""
    values = node_parameters(path, node)
    try:
        return updated(PipelineSettings(), {k: v for k, v in values.items() if not is_ros_own(k)})
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from error


def _absolute(name: str) -> str:
    return re.sub("/+", "/", f"/{name}")


def _applies(section: str, node: str) -> bool:
    """Unlike in ROS, a bare node name holds in any namespace."""
    pattern = _absolute(section).replace("**/", "*")
    return fnmatchcase(node, pattern) or section.lstrip("/") == node.rpartition("/")[2]


def _specificity(section: str) -> tuple[bool, int]:
    return "*" not in section, sum("*" not in part for part in section.strip("/").split("/"))


def _only_node(path: Path, sections: list[str]) -> str:
    """The node that has our name, or else the only one that the file mentions."""
    named = [s for s in sections if "*" not in s and s.rpartition("/")[2] == NODE_NAME]
    if not named and any(_applies(section, f"/{NODE_NAME}") for section in sections):
        return NODE_NAME
    named = named or [s for s in sections if s.endswith(("*", f"/{NODE_NAME}"))] or sections
    nodes = {_absolute(re.sub(r"\*+$", NODE_NAME, section)) for section in named}
    if len(nodes) > 1:
        raise SettingsError(
            f"{path} is for several nodes ({', '.join(named)}); choose one with --node"
        )
    return nodes.pop() if nodes else NODE_NAME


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
