"""`DepthCompleter`: an image and sparse depth in; dense depth, confidence and validity out."""

from __future__ import annotations

import time
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Sequence

import cv2
import numpy as np

from ..errors import DataError, FrameError
from ..geometry.projection import MAX_DEPTH_M, MIN_DEPTH_M, resize_sparse, size_within, z_buffer
from ..geometry.visibility import Parallax
from ..sensors.sparse_depth import WEATHER_RANGE_M, enlarged_returns, sparse_depth
from ..settings import setting, updated
from .backends import BackendSettings, open_backend
from .completion import Completion
from .dark_objects import maybe_covered
from .given_arrays import checked_rgb, placed_points, view_of
from .masking import MaskedMaps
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


class NetworkRun(NamedTuple):
    """The network's maps for the rows from `top` on, if there are any returns, and its time."""

    sparse_m: np.ndarray
    returned: np.ndarray  # bool: where `sparse_m` has a return.
    top: int = 0
    maps: tuple[np.ndarray, ...] = ()
    network_ms: float = 0.0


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
        return small.enlarged(sparse_m)

    def complete_points(
        self,
        rgb: np.ndarray,
        points_m: np.ndarray,
        k: np.ndarray,
        camera_from_lidar: np.ndarray,
        weather_range_m: float = WEATHER_RANGE_M,
    ) -> Completion:
        """From a rectified HxWx3 uint8 image with its 3x3 K, and Nx3 points in the LiDAR's frame.

        The 4x4 `camera_from_lidar` takes the points into the optical frame. They are projected as
        the node does it, so hidden returns and weather are left out.
        """
        rgb = checked_rgb(rgb)
        size = rgb.shape[1], rgb.shape[0]
        view, scans = view_of(k, *size), [placed_points(points_m, camera_from_lidar)]
        working = self.working_size(*size)
        camera = view.pinhole.resized(*working)
        sparse_m = sparse_depth(scans, view, camera, weather_range_m)
        parallax = Parallax(camera, scans[0].viewpoint_m(view))
        result = self.complete_checked(view.rectify(rgb, *working), sparse_m, [parallax])
        if working == size:
            return result
        returns = enlarged_returns(scans, view, result.surface_m, size)
        return result.enlarged(z_buffer(*returns, size[::-1]))

    def close(self) -> None:
        """Release the backend."""
        self.backend.close()

    def __enter__(self) -> DepthCompleter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def complete_checked(
        self, rgb: np.ndarray, sparse_m: np.ndarray, parallaxes: Sequence[Parallax] = ()
    ) -> Completion:
        """As `complete`, for arrays of the working size whose only gaps are 0. Nothing is checked."""
        run = self.run_network(rgb, sparse_m)
        self.network_ms = run.network_ms
        maps = self.finish(run, parallaxes=parallaxes)
        return maps.completion() if isinstance(maps, MaskedMaps) else maps

    def run_network(self, rgb: np.ndarray, sparse_m: np.ndarray) -> NetworkRun:
        """The first half of `complete_checked`, and the only one that uses the backend."""
        height, width = sparse_m.shape
        returned = sparse_m > 0
        reached = np.flatnonzero(returned.any(axis=1))
        if not len(reached):
            return NetworkRun(sparse_m, returned)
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
        outputs = self.backend.infer(*inputs)
        network_ms = 1000 * (time.perf_counter() - start_s)
        maps = tuple(output[: bottom - top, :width] for output in outputs)
        if self.backend.reuses_outputs:
            maps = tuple(np.array(values) for values in maps)
        return NetworkRun(sparse_m, returned, top, maps, network_ms)

    def finish(
        self,
        run: NetworkRun,
        settings: CompleterSettings | None = None,
        parallaxes: Sequence[Parallax] = (),
    ) -> MaskedMaps | Completion:
        """The second half: the masks. Another thread may do this while the next frame runs."""
        if not run.maps:
            return Completion.without_returns(run.sparse_m.shape)
        depth_m, confidence, *surface_m = run.maps
        depths_sound = all(m.min() > 0 and m.max() < np.inf for m in (depth_m, *surface_m))
        if not (depths_sound and confidence.min() >= 0):
            raise FrameError("bad_output", f"the {self.backend.name} backend gave NaN or no depth")
        valid = Coverage(run.returned).supported((settings or self.settings).support_radius_px)
        if parallaxes:
            rows = slice(run.top, run.top + len(depth_m))
            covered = maybe_covered(valid[rows], (*surface_m, depth_m)[0], run.top, parallaxes)
            if covered is not None:
                valid[rows] &= run.returned[rows] | ~covered
        return MaskedMaps(run.sparse_m, run.returned, valid, run.top, *run.maps)


def _rounded_up(length: int) -> int:
    return length + -length % SIZE_MULTIPLE


def _checked(rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rgb, sparse_m = checked_rgb(rgb), np.asarray(sparse_m)
    if sparse_m.shape != rgb.shape[:2]:
        raise DataError(f"the sparse depth is {sparse_m.shape}, but the image is {rgb.shape[:2]}")
    if sparse_m.dtype.kind != "f":
        raise DataError(
            f"the sparse depth must be float metres, not {sparse_m.dtype}; divide a KITTI PNG by "
            "256, or millimetres by 1000"
        )
    sparse_m = np.array(sparse_m, np.float32, order="C")
    sparse_m[~((sparse_m > MIN_DEPTH_M) & (sparse_m < MAX_DEPTH_M))] = 0
    return rgb, sparse_m
