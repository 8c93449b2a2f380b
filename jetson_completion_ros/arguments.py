"""Parameters as people write them, made readable for rcl.

rcl stops at a byte-order mark, at `[]`, and at a list such as `[0, 0, 0.1]` that mixes whole
numbers with fractions, and it passes over a section with a mistyped node name in silence.
"""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.rig.parameter_file import NODE_NAME, node_parameters, sections_text
from jetson_completion_core.settings import parse_yaml


def readable_by_rcl(argv: list[str], scratch: Path) -> list[str]:
    """The command line, with its parameter files written afresh in `scratch`."""
    result = list(argv)
    node = f"/{_remapped(argv, '__ns', '')}/{_remapped(argv, '__node|__name', NODE_NAME)}"
    for index, (flag, word) in enumerate(zip(argv, argv[1:]), start=1):
        if flag == "--params-file":
            result[index] = str(scratch / f"{index}.yaml")
            Path(result[index]).write_text(_rewritten(Path(word).expanduser(), node), "utf-8")
        elif flag in ("-p", "--param") and ":=[" in word:
            name, _, value = word.partition(":=")
            with contextlib.suppress(SettingsError, TypeError):  # rcl names the mistake.
                result[index] = f"{name}:={json.dumps(_plain(parse_yaml(value, name)))}"
    return result


def in_namespace(argv: list[str], namespace: str) -> list[str]:
    """The same arguments for a node in another namespace. In ROS, the first remapping wins."""
    return ["--ros-args", "-r", f"__ns:={namespace}", "--", *argv[1:]]


def _remapped(argv: list[str], keys: str, default: str) -> str:
    matches = (re.fullmatch(f"(?:{keys}):=(.*)", word) for word in argv)
    return next((match[1] for match in matches if match), default)


def _rewritten(path: Path, node: str) -> str:
    """The sections for this node, as one."""
    merged = {name: _plain(value) for name, value in node_parameters(path, node).items()}
    return sections_text({"/**": merged} if merged else {"/no_node": {"unused": 0}})


def _plain(value: Any) -> Any:
    if isinstance(value, list) and value:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return [float(item) for item in value]
    return "" if value is None or value == [] else value
