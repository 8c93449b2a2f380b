"""Settings are frozen dataclasses; YAML, ROS parameters and flags all derive from them here.

Nested settings are addressed by dotted names, such as `sync.policy`.
"""

from __future__ import annotations

import dataclasses
import difflib
import functools
import math
import re
import reprlib
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence, TypeVar, get_args, get_origin, get_type_hints

import yaml

from .errors import SettingsError

S = TypeVar("S")
MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES = 2**20, 40, 100_000
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def setting(
    default: Any,
    description: str,
    *,
    choices: Sequence[str] = (),
    within: tuple[float, float] | None = None,
    live: bool = False,
) -> Any:
    """Declare a dataclass field. `live` marks one that a running node can change."""
    metadata = {"description": description, "choices": choices, "within": within, "live": live}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Entry:
    """One setting, as a flag or a ROS parameter needs to know it."""

    name: str
    kind: Any
    value: Any
    description: str = ""
    choices: Sequence[str] = ()
    within: tuple[float, float] | None = None
    live: bool = False


@dataclasses.dataclass(frozen=True)
class Settings:
    """Base class: converts and checks every field, however the instance was made."""

    def __post_init__(self) -> None:
        for entry in _own_entries(self):
            object.__setattr__(self, entry.name, _checked(entry, entry.value))


def entries(settings: Any, prefix: str = "") -> Iterator[Entry]:
    """Every leaf setting, under its dotted name."""
    for entry in _own_entries(settings):
        if isinstance(entry.value, Settings):
            yield from entries(entry.value, f"{prefix}{entry.name}.")
        else:
            yield dataclasses.replace(entry, name=prefix + entry.name)


def updated(settings: S, changes: Mapping[str, Any]) -> S:
    """A copy with `changes`, whose keys may be dotted, nested or both."""
    known = {entry.name: entry for entry in entries(settings)}
    values = {}
    for name, value in flattened(changes).items():
        if name not in known:
            raise SettingsError(f"unknown setting '{name}'{_suggestion(name, list(known))}")
        values[name] = _checked(known[name], value)
    return _replaced(settings, values)


def flattened(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            flat.update(flattened(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


class _Loader(yaml.SafeLoader):
    """Refuses what would take long to unpack, and what PyYAML would silently misread."""

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._depth = self._values = 0
        self._sizes: dict[int, tuple[int, int]] = {}  # Each node's values and levels, unpacked.

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, before = self.check_event(yaml.AliasEvent), self._values
        self._depth += 1
        self._check_limits(0)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:  # An alias inside its own anchor has no size yet, and would never end.
            values, levels = self._sizes.get(id(node), (MAX_YAML_VALUES, 0))
            self._values += values
            self._check_limits(levels)
            return node
        self._values += 1
        children = node.value if isinstance(node, yaml.CollectionNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in children for child in pair]
            _refuse_repeated_keys(node)
        levels = 1 + max((self._sizes[id(child)][1] for child in children), default=0)
        self._sizes[id(node)] = self._values - before, levels
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            if node.tag.endswith((":int", ":float")):
                # YAML 1.1 reads 010 as 8 and 1:30 as 90. ROS and people do not.
                if ":" in node.value or len(node.value) > 100:
                    raise ValueError("it is not a usable number")
                if re.fullmatch(r"[-+]?0\d+", node.value):
                    return int(node.value)
            return super().construct_object(node, deep)
        except (ValueError, KeyError, AttributeError, TypeError, OverflowError) as error:
            raise yaml.YAMLError(
                f"line {node.start_mark.line + 1} has the value {reprlib.repr(node.value)}, but "
                f"{error}; put text in quotes"
            ) from error

    def _check_limits(self, levels: int) -> None:
        if self._depth + levels > MAX_YAML_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_YAML_DEPTH} levels deep")
        if self._values > MAX_YAML_VALUES:
            raise yaml.YAMLError(f"with its aliases it holds more than {MAX_YAML_VALUES} values")


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    """PyYAML keeps the last of two equal keys, which would silently drop a block of settings."""
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise yaml.YAMLError(f"'{key.value}' is set twice (line {key.start_mark.line + 1})")
            seen.add(key.value)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """The value of YAML that a user wrote. `origin` names it in the error."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise SettingsError(
            f"{origin} is not valid YAML: {' '.join(str(error).split())}"
        ) from error


def read_text(path: Path) -> str:
    """A settings file's text, in any encoding that YAML allows, with plain line ends."""
    with path.open("rb") as stream:
        content = stream.read(MAX_YAML_BYTES + 1)
    if len(content) > MAX_YAML_BYTES:
        raise SettingsError(f"{path} is too large for a settings file: over {MAX_YAML_BYTES} bytes")
    try:
        text = content.decode(yaml.reader.Reader(content).encoding or "utf-8")
    except yaml.YAMLError as error:
        raise SettingsError(
            f"{path} is not text in UTF-8 or UTF-16 ({' '.join(str(error).split())})"
        ) from error
    return "\n".join(re.split("\r\n?", text.lstrip("\ufeff")))


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file."""
    content = parse_yaml(read_text(path), str(path))
    if not isinstance(content, dict):
        raise SettingsError(f"{path} should hold 'name: value' lines")
    return content


_kinds_of = functools.lru_cache(maxsize=None)(get_type_hints)


def _own_entries(settings: Any) -> Iterator[Entry]:
    kinds = _kinds_of(settings.__class__)
    for field in dataclasses.fields(settings):
        yield Entry(field.name, kinds[field.name], getattr(settings, field.name), **field.metadata)


def _replaced(settings: Any, values: Mapping[str, Any], prefix: str = "") -> Any:
    changes = {}
    for entry in _own_entries(settings):
        if isinstance(entry.value, Settings):
            changes[entry.name] = _replaced(entry.value, values, f"{prefix}{entry.name}.")
        elif prefix + entry.name in values:
            changes[entry.name] = values[prefix + entry.name]
    return dataclasses.replace(settings, **changes)


def _suggestion(name: str, known: list[str]) -> str:
    related = [k for k in known if k.endswith(f".{name}") or k.startswith(f"{name}.")]
    nearest = related or difflib.get_close_matches(name, known, n=1, cutoff=0.4)
    return f"; did you mean '{nearest[0]}'?" if nearest else f"; known: {', '.join(known)}"


def _checked(entry: Entry, value: Any) -> Any:
    if get_origin(entry.kind) is tuple:
        if not isinstance(value, (list, tuple)):
            raise SettingsError(f"'{entry.name}' must be a list in brackets, not {value!r}")
        item_entry = dataclasses.replace(entry, kind=get_args(entry.kind)[0])
        return tuple(_checked(item_entry, item) for item in value)
    if issubclass(entry.kind, Settings):
        if isinstance(value, Mapping):
            return updated(entry.kind(), value)
        if not isinstance(value, entry.kind):
            raise SettingsError(f"'{entry.name}' should hold 'name: value' lines, not {value!r}")
        return value
    value = _converted(entry, value)
    if entry.choices and value not in entry.choices:
        raise SettingsError(
            f"'{entry.name}' must be one of {', '.join(entry.choices)}, not {value!r}"
        )
    if entry.within and not entry.within[0] <= value <= entry.within[1]:
        low, high = entry.within
        raise SettingsError(f"'{entry.name}' must be from {low:g} to {high:g}, not {value!r}")
    return value


def _converted(entry: Entry, value: Any) -> Any:
    if entry.kind in (int, float) and not isinstance(value, bool):
        try:
            number = float(value)  # Also text: YAML 1.1 does not take 1e-3 for a number.
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if math.isfinite(number) and (entry.kind is float or number.is_integer()):
            return entry.kind(number)
    elif entry.kind in (bool, str) and isinstance(value, entry.kind):
        return value
    raise SettingsError(
        f"'{entry.name}' must be {_KIND_NAMES[entry.kind]}, not {reprlib.repr(value)}"
    )
