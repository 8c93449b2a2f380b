"""What a backend reads: the bytes of a model file, and a frame as that file's inputs."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable

import numpy as np

from ...errors import ModelError

MAX_MODEL_BYTES = 512 << 20
INPUT_TYPES = {"rgb": np.uint8, "sparse_m": np.float32, "remembered_m": np.float32}


def read_model(path: Path) -> bytes:
    """The file's content, unless it is too large to be a model."""
    size = path.stat().st_size
    if size > MAX_MODEL_BYTES:
        raise ModelError(
            f"{path} has {size >> 20} MB, and a model may have {MAX_MODEL_BYTES >> 20} MB at most; "
            "give an ONNX file from `jetson-completion export`"
        )
    return path.read_bytes()


def known_inputs(path: Path, names: Iterable[str]) -> tuple[str, ...]:
    """The names of a model file's inputs, if a frame has something for each."""
    names = tuple(names)
    for name in names:
        if name not in INPUT_TYPES:
            raise ModelError(
                f"{path} has an input {name}, and only {', '.join(INPUT_TYPES)} can be given"
            )
    return names


def input_shape(name: str, height: int, width: int) -> tuple[int, ...]:
    """The shape of this input for a frame of this size."""
    return (1, height, width, 3) if name == "rgb" else (1, 1, height, width)


def feeds(
    names: Iterable[str],
    rgb: np.ndarray,
    sparse_m: np.ndarray,
    remembered_m: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """A frame's arrays as the inputs of these names. A map that is not given holds no returns."""
    given = dict(zip(INPUT_TYPES, (rgb, sparse_m, remembered_m)))
    result = {}
    for name in names:
        values, shape = given[name], input_shape(name, *sparse_m.shape)
        result[name] = np.zeros(shape, np.float32) if values is None else values.reshape(shape)
    return result
