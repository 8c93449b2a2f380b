"""Parameters as people write them, made readable for rcl.

rcl stops at a byte-order mark, at `[]`, and at a list such as `[0, 0, 0.1]` that mixes whole
numbers with fractions, and it passes over a section with a mistyped node name in silence.
"""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

import yaml

from jetson_completion_core.parameter_file import NODE_NAME, read_sections, sections_text
from jetson_completion_core.rig_settings import PipelineSettings
from jetson_completion_core.settings import entries


def readable_by_rcl(argv: list[str], scratch: Path) -> list[str]:
    """The command line, with its parameter files written afresh in `scratch`."""
    result = list(argv)
    names = [
        NODE_NAME,
        *(word.partition(":=")[2] for word in argv if word.startswith(("__node:=", "__name:="))),
    ]
    for index, (flag, word) in enumerate(zip(argv, argv[1:]), start=1):
        if flag == "--params-file":
            result[index] = str(scratch / f"{index}.yaml")
            Path(result[index]).write_text(_rewritten(Path(word).expanduser(), names), "utf-8")
        elif flag in ("-p", "--param") and ":=[" in word:
            name, _, value = word.partition(":=")
            with contextlib.suppress(yaml.YAMLError):  # rcl names the mistake.
                result[index] = f"{name}:={json.dumps(_plain(yaml.safe_load(value)))}"
    return result


def _rewritten(path: Path, names: list[str]) -> str:
    ours, sections = {entry.name for entry in entries(PipelineSettings())}, {}
    for node, values in read_sections(path).items():
        if node.rpartition("/")[2] in (*names, "*", "**"):
            sections[node] = {name: _plain(value) for name, value in values.items()}
        elif ours & set(values):
            print(
                f"warning: the section '{node}' of {path} is not for this node, {names[-1]}",
                file=sys.stderr,
            )
    return sections_text(sections or {"/no_node": {"unused": 0}})


def _plain(value: Any) -> Any:
    if isinstance(value, list) and value:
        with contextlib.suppress(TypeError, ValueError):
            return [float(item) for item in value]
    return "" if value is None or value == [] else value
