"""Parameters as people write them, made readable for rcl.

rcl stops at a byte-order mark, at `[]`, and at a list such as `[0, 0, 0.1]` that mixes whole
numbers with fractions, and it passes over a section with a mistyped node name in silence.
"""

from __future__ import annotations

import contextlib
import json
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from jetson_completion_core.pipeline.parameter_file import NODE_NAME, read_sections, sections_text
from jetson_completion_core.pipeline.settings import PipelineSettings
from jetson_completion_core.settings import entries


def readable_by_rcl(argv: list[str], scratch: Path) -> list[str]:
    """The command line, with its parameter files written afresh in `scratch`."""
    result = list(argv)
    node = f"/{_remapped(argv, '__ns', '')}/{_remapped(argv, '__node|__name', NODE_NAME)}"
    for index, (flag, word) in enumerate(zip(argv, argv[1:]), start=1):
        if flag == "--params-file":
            result[index] = str(scratch / f"{index}.yaml")
            Path(result[index]).write_text(
                _rewritten(Path(word).expanduser(), re.sub("/+", "/", node)), "utf-8"
            )
        elif flag in ("-p", "--param") and ":=[" in word:
            name, _, value = word.partition(":=")
            with contextlib.suppress(yaml.YAMLError):  # rcl names the mistake.
                result[index] = f"{name}:={json.dumps(_plain(yaml.safe_load(value)))}"
    return result


def _remapped(argv: list[str], keys: str, default: str) -> str:
    matches = (re.fullmatch(f"(?:{keys}):=(.*)", word) for word in argv)
    return next((match[1] for match in matches if match), default)


def _rewritten(path: Path, node: str) -> str:
    """The sections for this node as one. A bare name holds in any namespace, as it does in `replay`."""
    ours, merged = {entry.name for entry in entries(PipelineSettings())}, {}
    for section, values in sorted(read_sections(path).items(), key=lambda item: "*" not in item[0]):
        pattern = "/" + section.lstrip("/").replace("**/", "*")
        if fnmatchcase(node, pattern) or section.lstrip("/") == node.rpartition("/")[2]:
            merged.update({name: _plain(value) for name, value in values.items()})
        elif ours & set(values):
            print(f"warning: the section '{section}' of {path} is not for {node}", file=sys.stderr)
    return sections_text({"/**": merged} if merged else {"/no_node": {"unused": 0}})


def _plain(value: Any) -> Any:
    if isinstance(value, list) and value:
        with contextlib.suppress(TypeError, ValueError):
            return [float(item) for item in value]
    return "" if value is None or value == [] else value
