"""The node's parameter file, read in one way for the node and for the commands."""

from __future__ import annotations

import logging
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Sequence

import yaml

from ..errors import SettingsError
from ..settings import entries, flattened, read_yaml, updated
from .settings import PipelineSettings

log = logging.getLogger(__name__)

NODE_NAME = "jetson_completion"
_MARK = "ros__parameters"
_POSES = ("camera_from_lidar", "lidar.extra_poses")  # These stay in each camera's own section.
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
    `node`, this takes the one node that the file is for. The node of one of `cameras` also gets
    the parameters of the node that lists it.
    """
    sections = read_sections(path)
    node = _absolute(node or _only_node(path, sections))
    defaults = {entry.name: entry.value for entry in entries(PipelineSettings())}
    groups = {name.rpartition(".")[0] for name in defaults}
    host, cameras = _host(sections, node)
    own = [node, host]
    family = [host, *(camera_node(host, name) for name in cameras)]
    # A camera's section may leave out the namespace of the whole robot.
    short_host = f"/{host.rpartition('/')[2]}"
    own += [camera_node(short_host, name) for name in cameras if camera_node(host, name) == node]
    family += [camera_node(short_host, name) for name in cameras]
    merged = {}
    for section in sorted(sections, key=_specificity):
        if any(_applies(section, each) for each in own):
            merged.update(sections[section])
        elif node == host and defaults.keys() & sections[section].keys():
            if not any(_applies(section, each) for each in family):
                log.warning("warning: the section '%s' of %s is not for %s", section, path, node)
    if node != host:
        merged["cameras"] = [node.split("/")[-2]]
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


def camera_node(host: str, camera: str) -> str:
    """The full name of a camera's node: /front/jetson_completion, for /jetson_completion."""
    namespace, _, name = _absolute(host).rpartition("/")
    return f"{namespace}/{camera}/{name}"


def camera_parameters(path: Path, node: str, camera: str) -> PipelineSettings:
    """The settings of one camera of `node`, whether or not the file lists it in `cameras`."""
    sections = read_sections(path)
    host, _ = _host(sections, _absolute(node or _only_node(path, sections)))
    own = camera_node(host, camera)
    has_own = any(_applies(section, own) and not _applies(section, host) for section in sections)
    return read_parameters(path, own if has_own or camera in _listed(sections, host) else host)


def _listed(sections: dict[str, dict[str, Any]], node: str) -> list[str]:
    """The `cameras` that the file gives a node."""
    cameras = None
    for section in sorted(sections, key=_specificity):
        if _applies(section, node):
            cameras = sections[section].get("cameras", cameras)
    return list(map(str, cameras)) if isinstance(cameras, list) else []


def _host(sections: dict[str, dict[str, Any]], node: str) -> tuple[str, list[str]]:
    """The node that lists this one among its cameras, or else itself; and those cameras."""
    *outer, camera, name = node.split("/")
    parent = "/".join([*(outer or [""]), name])
    host = parent if camera in _listed(sections, parent) else node
    return host, _listed(sections, host)


def _absolute(name: str) -> str:
    return re.sub("/+", "/", f"/{name}")


def _applies(section: str, node: str) -> bool:
    """Unlike in ROS, a bare node name holds in any namespace."""
    pattern = _absolute(section).replace("**/", "*")
    return fnmatchcase(node, pattern) or section.lstrip("/") == node.rpartition("/")[2]


def _specificity(section: str) -> tuple[bool, int]:
    return "*" not in section, sum("*" not in part for part in section.strip("/").split("/"))


def _only_node(path: Path, content: dict[str, dict[str, Any]]) -> str:
    """The node that lists cameras, or has our name, or is the only one that the file mentions."""
    sections = [name for name, values in content.items() if values.get("cameras")] or list(content)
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


def ros_parameters(path: Path, node: str = "") -> dict[str, Any]:
    """Those of the file's parameters that belong to every ROS node, such as use_sim_time."""
    return {name: value for name, value in node_parameters(path, node).items() if is_ros_own(name)}


def parameter_text(settings: PipelineSettings, ros: dict[str, Any] | None = None) -> str:
    """A parameter file with the settings that differ from the defaults, and with `ros_parameters`."""
    changed = _changed(settings) or {"backend": settings.backend}
    return sections_text({"/**": {**changed, **(ros or {})}})


def cameras_text(cameras: Sequence[PipelineSettings], ros: dict[str, Any] | None = None) -> str:
    """One parameter file for several cameras, each of which has its own name in `cameras`."""
    changes = {each.cameras[0]: _changed(each) for each in cameras}
    first = next(iter(changes.values()))
    common = {
        name: value
        for name, value in first.items()
        if name not in _POSES and all(own.get(name) == value for own in changes.values())
    }
    sections = {"/**": {**common, "cameras": list(changes), **(ros or {})}}
    for camera, changed in changes.items():
        own = {name: value for name, value in changed.items() if name not in sections["/**"]}
        if own:
            sections[camera_node(NODE_NAME, camera)] = own
    return sections_text(sections)


def _changed(settings: PipelineSettings) -> dict[str, Any]:
    return {
        entry.name: list(entry.value) if isinstance(entry.value, tuple) else entry.value
        for entry, default in zip(entries(settings), entries(PipelineSettings()))
        if entry.value != default.value
    }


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
            for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if item.tag.endswith(":str"):
                    item.style = '"'
        return node
