"""`DepthCompleter`: an image and sparse depth in; dense depth, confidence and validity out."""

from __future__ import annotations

import time
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..errors import DataError, FrameError
from ..sensors.projection import MAX_DEPTH_M, MIN_DEPTH_M, resize_sparse, size_within
from ..settings import setting, updated
from .backends import BackendSettings, open_backend
from .model_file import SIZE_MULTIPLE
from .validity import Coverage

_MARGIN_ROWS = 12


@dataclass(frozen=True)
class CompleterSettings(BackendSettings):
    """Each is also a keyword of `DepthCompleter`, a flag and a node parameter."""

    pixel_budget: int = setting(
        1216 * 352, "Larger images are scaled down to this many pixels", within=(1024, 2**24)
    )
    support_radius_px: float = setting(
        0.0,
        "A gap in the returns with more than this radius, at the network's resolution, is "
        "unknown; 0 follows the beam spacing",
        within=(0, 10_000),
        live=True,
    )


@dataclass(frozen=True)
class Completion:
    """Three HxW maps of the input's size."""

    depth_m: np.ndarray  # float32, finite and positive everywhere.
    confidence: np.ndarray  # float32 from 0 to 1; 0 where not valid.
    valid: np.ndarray  # bool: False where the LiDAR gives no support.

    @property
    def masked_m(self) -> np.ndarray:
        """The depth, with NaN where it is not valid."""
        unknown = np.full(self.depth_m.shape, np.nan, np.float32)
        return cv2.copyTo(self.depth_m, self.valid.view(np.uint8), unknown)


class DepthCompleter:
    """Completes frames of any size. Use it from one thread at a time, and close it.

    `model` is an ONNX file or a shipped model's name. For the keywords see `CompleterSettings`.
    """

    def __init__(
        self, model: str | Path | None = None, backend: str = "auto", **settings: Any
    ) -> None:
        chosen = {"model": str(model or "default"), "backend": backend}
        self.settings = updated(CompleterSettings(), {**chosen, **settings})
        self.backend = open_backend(self.settings)
        self.network_ms = 0.0  # How long the backend took over the last frame.

    @classmethod
    def from_settings(cls, settings: CompleterSettings) -> DepthCompleter:
        """From settings that may hold more than the completer's own."""
        return cls(
            **{field.name: getattr(settings, field.name) for field in fields(CompleterSettings)}
        )

    def working_size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height at which an image of this size is completed."""
        return size_within(width, height, self.settings.pixel_budget)

    def prepare(self, width: int, height: int) -> None:
        """Get ready for images of this size. With TensorRT, the first time builds an engine."""
        width, height = self.working_size(width, height)
        self.backend.prepare(_rounded_up(height), _rounded_up(width))

    def complete(self, rgb: np.ndarray, sparse_m: np.ndarray) -> Completion:
        """From HxWx3 uint8 colour and HxW metres, in which 0 or NaN means no return."""
        rgb, sparse_m = _checked(rgb, sparse_m)
        size = sparse_m.shape[::-1]
        working = self.working_size(*size)
        if working == size:
            return self.complete_checked(rgb, sparse_m)
        small = self.complete_checked(cv2.resize(rgb, working), resize_sparse(sparse_m, *working))
        valid = cv2.resize(small.valid.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        confidence = np.minimum(cv2.resize(small.confidence, size), valid)
        return Completion(cv2.resize(small.depth_m, size), confidence, valid.view(bool))

    def close(self) -> None:
        """Release the backend."""
        self.backend.close()

    def __enter__(self) -> DepthCompleter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def complete_checked(self, rgb: np.ndarray, sparse_m: np.ndarray) -> Completion:
        """As `complete`, for arrays of the working size whose only gaps are 0. Nothing is checked."""
        height, width = sparse_m.shape
        self.network_ms = 0.0
        reached = np.flatnonzero(sparse_m.max(axis=1))
        if not len(reached):
            return Completion(np.ones_like(sparse_m), np.zeros_like(sparse_m), sparse_m > 0)
        top, bottom = 0, height
        if self.backend.any_shape:  # Rows that the LiDAR never reaches need no work.
            bottom = min(int(reached[-1]) + 1 + _MARGIN_ROWS, height)
            top = max(bottom - _rounded_up(bottom - int(reached[0]) + _MARGIN_ROWS), 0)
            bottom = min(top + _rounded_up(bottom - top), height)
        padding = (0, -(bottom - top) % SIZE_MULTIPLE, 0, -width % SIZE_MULTIPLE)
        inputs = rgb[top:bottom], sparse_m[top:bottom]
        if any(padding):
            inputs = (
                cv2.copyMakeBorder(inputs[0], *padding, cv2.BORDER_REPLICATE),
                cv2.copyMakeBorder(inputs[1], *padding, cv2.BORDER_CONSTANT),
            )
        start_s = time.perf_counter()
        outputs = self.backend.run(*inputs)
        self.network_ms = 1000 * (time.perf_counter() - start_s)
        depth_m, confidence = (output[: bottom - top, :width] for output in outputs)
        if not (depth_m.min() > 0 and depth_m.max() < np.inf and confidence.min() >= 0):
            raise FrameError("bad_output", f"the {self.backend.name} backend gave NaN or no depth")
        skipped = (top, height - bottom, 0, 0)
        valid = Coverage(sparse_m).supported(self.settings.support_radius_px)
        confidence = cv2.copyMakeBorder(confidence, *skipped, cv2.BORDER_CONSTANT)
        confidence *= valid
        return Completion(
            cv2.copyMakeBorder(depth_m, *skipped, cv2.BORDER_REPLICATE), confidence, valid
        )


def _rounded_up(length: int) -> int:
    return length + -length % SIZE_MULTIPLE


def _checked(rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rgb, sparse_m = np.asarray(rgb), np.asarray(sparse_m)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise DataError(f"the image must be HxWx3 uint8, not {rgb.shape} {rgb.dtype}")
    if sparse_m.shape != rgb.shape[:2]:
        raise DataError(f"the sparse depth is {sparse_m.shape}, but the image is {rgb.shape[:2]}")
    if sparse_m.dtype.kind != "f":
        raise DataError(
            f"the sparse depth must be float metres, not {sparse_m.dtype}; divide a KITTI PNG by "
            "256, or millimetres by 1000"
        )
    sparse_m = np.array(sparse_m, np.float32, order="C")
    sparse_m[~((sparse_m > MIN_DEPTH_M) & (sparse_m < MAX_DEPTH_M))] = 0
    return np.ascontiguousarray(rgb), sparse_m
