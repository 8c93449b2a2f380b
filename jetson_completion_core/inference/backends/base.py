"""The interface of a backend, and the settings that choose one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Mapping, TypeVar

import numpy as np

from ...settings import Settings, setting

S = TypeVar("S", bound="BackendSettings")


@dataclass(frozen=True)
class BackendSettings(Settings):
    """Which model runs, and on what."""

    model: str = setting(
        "default",
        "An ONNX file from `export`, or a shipped model: generated (the default) or large",
    )
    backend: str = setting(
        "auto",
        "auto is tensorrt where that can run, and otherwise onnxruntime on the CPU",
        choices=("auto", "tensorrt", "onnxruntime", "classical"),
    )
    precision: str = setting(
        "auto",
        "Of the network's trunk; auto is fp16 with tensorrt, or fp32 if that fails, and fp32 on the CPU. "
        "int8 trades a little accuracy for speed",
        choices=("auto", "fp16", "fp32", "int8"),
    )
    threads: int = setting(0, "For onnxruntime; 0 is one per usable core, up to 4", within=(0, 256))
    engine_cache: str = setting(
        "", "Folder for TensorRT engines and INT8 models; empty: under ~/.cache"
    )

    def classical(self: S) -> S:
        """The same settings for interpolation, which has no precision to choose."""
        return replace(self, backend="classical", precision="auto")


class Backend(ABC):
    """Runs the model on arrays of a size that its file allows."""

    name: str
    description: str  # What runs, in words.
    input_names: tuple[str, ...]  # The arguments of `infer` that it uses.
    metadata: Mapping[str, str]  # The model file's: its licence and its format version.
    reason = "it was asked for"  # Why this backend.
    activity = ""  # Something slow that is under way; other threads may read it.
    any_shape = True  # Whether a new shape costs little.
    reuses_outputs = True  # Whether the next call overwrites the arrays that `infer` returned.

    def prepare(self, height: int, width: int) -> None:  # noqa: B027
        """Do ahead of time whatever this shape needs."""

    @abstractmethod
    def infer(
        self, rgb: np.ndarray, sparse_m: np.ndarray, remembered_m: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        """HxW maps in the model file's order: depth, confidence, and the surface if it has one.

        The model gets only its `input_names`, and no `remembered_m` means no remembered returns.
        The maps are finished when this returns, and valid until the next call.
        """

    def close(self) -> None:  # noqa: B027
        """Release what the backend holds."""


class NetworkBackend(Backend):
    """A backend that runs a model file."""

    precision: str  # The one in force, never auto.
