"""The ONNX file between training and the robot: where it is, and what it promises.

It takes `rgb`, 1xHxWx3 uint8, and `sparse_m`, 1x1xHxW float32, with H and W in multiples of 32.
From format version 3 on, H may be a multiple of 16, and it also takes `remembered_m`, which is as
`sparse_m` and 0 wherever that has a return. It gives `depth_m` and `confidence`, and from version 2
on also `surface_m`, each 1x1xHxW float32. Nodes under `/trunk/` may run in FP16: they work on
ratios, and no depth in metres passes through them to an output.
"""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

from ..errors import ModelError

FORMAT_VERSION = 3
VERSION_KEY = "jetson_completion.format_version"
LICENCE_KEY = "jetson_completion.licence"
INPUTS = ("rgb", "sparse_m")
REMEMBERED_INPUT = "remembered_m"
OUTPUTS = ("depth_m", "confidence")
SURFACE_OUTPUT = "surface_m"
TRUNK = "/trunk/"
SIZE_MULTIPLE, FINE_ROW_MULTIPLE = 32, 16
SHIPPED = ("default", "generated", "large")


def shipped_folder(name: str) -> Path:
    """The project's `models` or `config` folder, in a checkout or under the install prefix."""
    package = Path(__file__).resolve().parents[1]
    if (package.parent / "package.xml").exists():
        return package.parent / name
    for prefix in package.parents:
        if (prefix / "share/jetson_completion_ros" / name).is_dir():
            return prefix / "share/jetson_completion_ros" / name
    raise ModelError(f"no share/jetson_completion_ros/{name} above {package}; install again")


def find_model(model: str | Path, suffix: str = ".onnx") -> Path:
    """The file of a shipped model's name, or of a path."""
    name = "generated" if model == "default" else model
    path = shipped_folder("models") / f"{name}{suffix}" if model in SHIPPED else Path(model)
    path = path.expanduser()
    if not path.is_file():
        raise ModelError(
            f"there is no model {path}; give a {suffix} file, or one of {', '.join(SHIPPED)}"
        )
    if suffix == ".onnx" and path.suffix == ".safetensors":
        raise ModelError(
            f"{path} is a checkpoint; `jetson-completion export` makes it an ONNX model"
        )
    return path


def check_format(path: Path, metadata: Mapping[str, str]) -> None:
    """Refuse a file that `export` did not write, or that a later release did."""
    version = metadata.get(VERSION_KEY, "")
    if not version.isdigit():
        raise ModelError(f"{path} was not written by `jetson-completion export`")
    if int(version) > FORMAT_VERSION:
        raise ModelError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade jetson_completion_ros"
        )
