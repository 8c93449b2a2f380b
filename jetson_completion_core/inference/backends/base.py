"""What every backend is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ...settings import Settings, setting


@dataclass(frozen=True)
class BackendSettings(Settings):
    """Which model runs, and on what."""

    model: str = setting(
        "default", "An ONNX file from `export`, or a shipped model: default, generated"
    )
    backend: str = setting(
        "auto",
        "auto is tensorrt where that can run, and otherwise onnxruntime on the CPU",
        choices=("auto", "tensorrt", "onnxruntime", "classical"),
    )
    precision: str = setting(
        "auto",
        "Of the network's trunk; auto is fp16 with tensorrt and fp32 on the CPU",
        choices=("auto", "fp16", "fp32"),
    )
    threads: int = setting(0, "For onnxruntime; 0 is one per usable core, up to 4", within=(0, 256))
    engine_cache: str = setting("", "Folder for TensorRT engines; empty: under ~/.cache")


class Backend(ABC):
    """Runs the model on arrays whose height and width are multiples of 32."""

    name: str
    description: str  # What runs, in words.
    reason = "it was asked for"  # Why this backend.
    activity = ""  # Something slow that is under way; other threads may read it.
    any_shape = True  # Whether a new shape costs nothing.

    def prepare(self, height: int, width: int) -> None:  # noqa: B027
        """Do ahead of time whatever this shape needs."""

    @abstractmethod
    def run(self, rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """HxW depth and confidence, finished when this returns and valid until the next call."""

    def infer(self, rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, ...]:
        """As `run`, but with every map that the model has, in the order of the model file."""
        return self.run(rgb, sparse_m)

    def close(self) -> None:  # noqa: B027
        """Release what the backend holds."""
