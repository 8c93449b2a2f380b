"""`DepthCompleter`: an image and sparse depth in; dense depth, confidence and validity out."""

from __future__ import annotations

import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Sequence

import cv2
import numpy as np

from ..errors import DataError, FrameError
from ..geometry.projection import (
    MAX_DEPTH_M,
    MIN_DEPTH_M,
    Pinhole,
    resize_sparse,
    size_within,
    z_buffer,
)
from ..geometry.visibility import Parallax
from ..memory.memory import Memory, MemorySettings, Recall
from ..sensors.camera import Calibration, CameraView
from ..sensors.clouds import Scan
from ..sensors.messages import as_records
from ..sensors.sparse_depth import WEATHER_RANGE_M, PlacedScan, enlarged_returns, sparse_depth
from ..settings import setting, updated
from .backends import BackendSettings, open_backend
from .completion import Completion
from .masks import NetworkRun, completion_of
from .model_file import FINE_ROW_MULTIPLE, LICENCE_KEY, REMEMBERED_INPUT, SIZE_MULTIPLE

_MARGIN_ROWS = 8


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
    memory: MemorySettings = MemorySettings()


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
        self.memory = Memory()  # That of `complete_points`.

    @property
    def licence(self) -> str:
        """The terms of the model's weights. It is empty where no model runs."""
        return self.backend.metadata.get(LICENCE_KEY, "unknown") if self.backend.metadata else ""

    @classmethod
    def from_settings(cls, settings: CompleterSettings) -> DepthCompleter:
        """From settings that may hold more than the completer's own."""
        own = {field.name for field in fields(CompleterSettings)}
        return cls(**{name: value for name, value in asdict(settings).items() if name in own})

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
        *,
        world_from_lidar: np.ndarray | None = None,
        stamp_s: float | None = None,
    ) -> Completion:
        """From a rectified HxWx3 uint8 image with its 3x3 K, and Nx3 points in the LiDAR's frame.

        The 4x4 `camera_from_lidar` takes the points into the optical frame. They are projected as
        the node does it, so hidden returns and weather are left out.

        With `stamp_s`, the returns of earlier such calls are remembered. The 4x4 `world_from_lidar`
        is the LiDAR's pose at that time; without it, they count only while the rig is at rest.
        """
        if world_from_lidar is not None if stamp_s is None else not np.isfinite(stamp_s):
            raise DataError(f"the memory needs stamp_s, the image's time in seconds, not {stamp_s}")
        rgb = _checked_rgb(rgb)
        size = rgb.shape[1], rgb.shape[0]
        view, scans = _view_of(k, *size), [_placed_points(points_m, camera_from_lidar)]
        working = self.working_size(*size)
        camera = view.pinhole.resized(*working)
        sparse_m = sparse_depth(scans, view, camera, weather_range_m)
        parallax = Parallax(camera, scans[0].viewpoint_m(view))
        rgb, recall, world_from_view = view.rectify(rgb, *working), None, None
        if world_from_lidar is not None:
            lidar_from_view = np.linalg.inv(scans[0].camera_from_lidar)
            world_from_view = _rigid("world_from_lidar", world_from_lidar) @ lidar_from_view
        if stamp_s is not None:
            seconds, rig = (
                self.settings.memory.seconds,
                scans[0].camera_from_lidar.round(6).tobytes(),
            )
            self.memory.follow(rig)
            recall = self.memory.recall(
                rgb, sparse_m, parallax, float(stamp_s), world_from_view, seconds
            )
        result = self.complete_checked(rgb, sparse_m, [parallax], recall)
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
        self,
        rgb: np.ndarray,
        sparse_m: np.ndarray,
        parallaxes: Sequence[Parallax] = (),
        recall: Recall | None = None,
    ) -> Completion:
        """As `complete`, for arrays of the working size whose only gaps are 0. Nothing is checked."""
        run = self.run_network(rgb, sparse_m, recall)
        return completion_of(run, self.settings.support_radius_px, parallaxes)

    def run_network(
        self, rgb: np.ndarray, sparse_m: np.ndarray, recall: Recall | None = None
    ) -> NetworkRun:
        """The first half of `complete_checked`, and the only one that uses the backend."""
        returned = sparse_m > 0
        reached = returned.max(axis=1)
        if not reached.any():
            return NetworkRun(sparse_m, returned)
        returns_m, remembers = [sparse_m], REMEMBERED_INPUT in self.backend.input_names
        if recall and len(recall.pixels):
            ends = np.array([recall.pixels.min(), recall.pixels.max()])
            reached[ends // sparse_m.shape[1]] = True
            returns_m = (
                [sparse_m, recall.remembered_m] if remembers else [sparse_m + recall.remembered_m]
            )
        rows, multiple = slice(0, len(reached)), SIZE_MULTIPLE
        if self.backend.any_shape:
            multiple = FINE_ROW_MULTIPLE if remembers else multiple
            rows = _rows_of(reached, multiple)
        maps, network_ms = self._infer(rgb[rows], [each[rows] for each in returns_m], multiple)
        return NetworkRun(sparse_m, returned, recall, rows.start, maps, network_ms)

    def _infer(
        self, rgb: np.ndarray, returns_m: list[np.ndarray], row_multiple: int
    ) -> tuple[tuple[np.ndarray, ...], float]:
        """The backend's maps for any size, and its time in milliseconds."""
        height, width = rgb.shape[:2]
        padding = (0, -height % row_multiple, 0, -width % SIZE_MULTIPLE)
        if any(padding):
            rgb = cv2.copyMakeBorder(rgb, *padding, cv2.BORDER_REPLICATE)
            returns_m = [cv2.copyMakeBorder(m, *padding, cv2.BORDER_CONSTANT) for m in returns_m]
        start_s = time.perf_counter()
        outputs = self.backend.infer(rgb, *returns_m)
        network_ms = 1000 * (time.perf_counter() - start_s)
        own = np.array if self.backend.reuses_outputs else np.ascontiguousarray
        return tuple(own(output[:height, :width]) for output in outputs), network_ms


def _rows_of(reached: np.ndarray, multiple: int) -> slice:
    """The rows with returns and a margin. The others need no work."""
    first, last = np.flatnonzero(reached)[[0, -1]].tolist()
    bottom = min(last + 1 + _MARGIN_ROWS, len(reached))
    top = max(bottom - _rounded_up(bottom - first + _MARGIN_ROWS, multiple), 0)
    return slice(top, min(top + _rounded_up(bottom - top, multiple), len(reached)))


def _rounded_up(length: int, multiple: int = SIZE_MULTIPLE) -> int:
    return length + -length % multiple


def _checked(rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rgb, sparse_m = _checked_rgb(rgb), np.asarray(sparse_m)
    if sparse_m.shape != rgb.shape[:2]:
        raise DataError(f"the sparse depth is {sparse_m.shape}, but the image is {rgb.shape[:2]}")
    if sparse_m.dtype.kind != "f":
        raise DataError(
            f"the sparse depth must be float metres, not {sparse_m.dtype}; divide a KITTI PNG by "
            "256, or millimetres by 1000"
        )
    sparse_m = np.ascontiguousarray(sparse_m, np.float32)
    with np.errstate(invalid="ignore"):
        sound = (sparse_m > MIN_DEPTH_M) & (sparse_m < MAX_DEPTH_M)
    return rgb, cv2.copyTo(sparse_m, sound.view(np.uint8))


def _checked_rgb(rgb: np.ndarray) -> np.ndarray:
    """The image as contiguous HxWx3 uint8."""
    rgb = np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise DataError(f"the image must be HxWx3 uint8, not {rgb.shape} {rgb.dtype}")
    return np.ascontiguousarray(rgb)


def _view_of(k: np.ndarray, width: int, height: int) -> CameraView:
    """The view of a rectified camera with this 3x3 K."""
    k = np.asarray(k, float)
    if k.shape != (3, 3) or not np.allclose(k[2], (0, 0, 1)):
        raise DataError(f"k must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], not {k.tolist()}")
    try:
        calibration = Calibration.from_pinhole(Pinhole.from_matrix(k, width, height))
        return CameraView(calibration, width, height, rectified=True)
    except FrameError as error:
        raise DataError(
            f"k must be in pixels of the {width}x{height} image, which {k.tolist()} is not"
        ) from error


def _placed_points(points_m: np.ndarray, camera_from_lidar: np.ndarray) -> PlacedScan:
    """Nx3 points with their 4x4 transform. A fourth column, such as intensity, is ignored."""
    points_m = np.asarray(points_m)
    if points_m.ndim != 2 or points_m.shape[1] not in (3, 4) or points_m.dtype.kind != "f":
        raise DataError(
            f"the points must be Nx3 float metres, not {points_m.shape} {points_m.dtype}"
        )
    return PlacedScan(
        Scan(as_records(points_m[:, :3]), 0), _rigid("camera_from_lidar", camera_from_lidar)
    )


def _rigid(name: str, matrix: np.ndarray) -> np.ndarray:
    matrix = np.asarray(matrix, float)
    if matrix.shape != (4, 4):
        raise DataError(f"{name} must be a 4x4 matrix, not of shape {matrix.shape}")
    rotation = matrix[:3, :3]
    if not (
        np.isfinite(matrix).all()
        and np.allclose(matrix[3], (0, 0, 0, 1))
        and np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02)
        and np.linalg.det(rotation) > 0
    ):
        raise DataError(
            f"{name} must hold a rotation, with the translation in its last column and "
            "0 0 0 1 as its last row"
        )
    return matrix
