"""`DepthCompleter`: an image and sparse depth in; dense depth, confidence and validity out."""

from __future__ import annotations

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..errors import DataError, FrameError
from ..geometry.projection import MAX_DEPTH_M, MIN_DEPTH_M, Pinhole, resize_sparse, size_within
from ..geometry.transforms import differ_by
from ..inference.backends import open_backend
from ..inference.model_file import FINE_ROW_MULTIPLE, LICENCE_KEY, SIZE_MULTIPLE
from ..sensors.camera import Calibration, CameraView
from ..sensors.clouds import Scan
from ..sensors.messages import as_records
from ..settings import updated
from .complete import complete, complete_map
from .completion import Completion
from .guards import check_direction, check_unit
from .memory import Memory
from .network import rounded_up
from .picture import Picture
from .reading import CompleterSettings, Reading
from .scans import PlacedScan
from .tuning import WEATHER_RANGE_M

_SAME_EXTRINSIC = (
    1e-3  # In metres and radians. Rounding moves it by less, and a calibration by more.
)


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
        self._extrinsic = np.zeros((4, 4))  # The one that the memory was filled with.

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
        size = size_within(width, height, self.settings.pixel_budget)
        if size == (width, height) or min(size) < 10 * SIZE_MULTIPLE:
            return size
        # An image that is scaled down anyway gets a size that the network takes without padding.
        return size[0] - size[0] % SIZE_MULTIPLE, size[1] - size[1] % FINE_ROW_MULTIPLE

    def prepare(self, width: int, height: int) -> None:
        """Get ready for images of this size. With TensorRT, the first time builds an engine."""
        width, height = self.working_size(width, height)
        self.backend.prepare(rounded_up(height), rounded_up(width))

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
        is the LiDAR's pose at that time; without it, the motion comes from the images alone.
        """
        if world_from_lidar is not None if stamp_s is None else not np.isfinite(stamp_s):
            raise DataError(f"the memory needs stamp_s, the image's time in seconds, not {stamp_s}")
        rgb = _checked_rgb(rgb)
        size = rgb.shape[1], rgb.shape[0]
        view, placed = _view_of(k, *size), _placed_points(points_m, camera_from_lidar)
        camera, pose = view.pinhole.resized(*self.working_size(*size)), None
        if world_from_lidar is not None:
            lidar_from_camera = np.linalg.inv(placed.camera_from_lidar)
            pose = _rigid("world_from_lidar", world_from_lidar) @ lidar_from_camera
        memory = Memory() if stamp_s is None else self._memory_for(placed.camera_from_lidar)
        reading = Reading(view, camera, (placed,), self.settings, float(stamp_s or 0))
        reading = reading._replace(world_from_camera=pose, weather_range_m=weather_range_m)
        picture = Picture(view.rectify(rgb, camera.width, camera.height))
        try:
            check_unit(placed.scan)
            check_direction(placed, view, camera, picture)
        except FrameError as error:
            raise DataError(str(error)) from error
        *_, (prepared, result, _) = complete(self.backend, picture, reading, memory)
        memory.tidy()
        if camera == view.pinhole:
            return result
        returns = prepared.fresh.only(prepared.fresh.shown_in(result.surface_m))
        returns.move(np.eye(4), view.pinhole)
        return result.enlarged(returns.drawn(size[::-1]))

    def _memory_for(self, camera_from_lidar: np.ndarray) -> Memory:
        if differ_by(camera_from_lidar, self._extrinsic) > _SAME_EXTRINSIC:
            self._extrinsic = camera_from_lidar.copy()
            self.memory.clear()
        return self.memory

    def close(self) -> None:
        """Release the backend."""
        self.backend.close()

    def __enter__(self) -> DepthCompleter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def complete_checked(self, rgb: np.ndarray, sparse_m: np.ndarray) -> Completion:
        """As `complete`, for arrays of the working size whose only gaps are 0. Nothing is checked."""
        return complete_map(self.backend, Picture(rgb), sparse_m, self.settings.support_radius_px)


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
