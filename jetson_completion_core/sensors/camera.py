"""A camera's calibration, and the rectified view that follows from it.

As in image_geometry, a point in the image's frame lands on the rectified image through P alone:
R only says how the raw pixels are turned, and P's last column holds a stereo camera's baseline.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable

import cv2
import numpy as np

from ..errors import DataError, FrameError
from ..settings import read_yaml
from .projection import Pinhole
from .transforms import rigid

_COEFFICIENTS = {
    "plumb_bob": (4, 5),
    "rational_polynomial": (8, 12, 14),
    "equidistant": (4,),
    "fisheye": (4,),
    "": (4, 5, 8),
}


def _numbers(values: Iterable[Any]) -> tuple[float, ...]:
    return tuple(float(value) for value in values)


def _unusable(message: str) -> FrameError:
    return FrameError("bad_camera_info", message)


@dataclass(frozen=True)
class Calibration:
    """The content of a CameraInfo. Matrices are flat, row by row."""

    width: int
    height: int
    k: tuple[float, ...]
    d: tuple[float, ...] = ()
    distortion_model: str = ""
    r: tuple[float, ...] = (0.0,) * 9
    p: tuple[float, ...] = (0.0,) * 12
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)  # x, y, width, height; all 0 for the whole.

    def __post_init__(self) -> None:
        if (len(self.k), len(self.r), len(self.p)) != (9, 9, 12):
            raise _unusable("K, R and P must have 9, 9 and 12 numbers")
        if not np.isfinite([*self.k, *self.d, *self.r, *self.p]).all():
            raise _unusable("the calibration holds NaN or infinity; calibrate the camera again")
        if min(self.projection[0, 0], self.projection[1, 1]) <= 0:
            raise _unusable(
                "the camera is not calibrated: K and P have no focal length. Calibrate it with "
                "camera_calibration, or name a calibration file in `camera.info_file`"
            )

    @classmethod
    def from_message(cls, info: Any) -> Calibration:
        """From a CameraInfo of ROS 2, or of ROS 1 with its capital letters."""
        k, d, r, p = (_numbers(getattr(info, n if hasattr(info, n) else n.upper())) for n in "kdrp")
        binning = (max(1, info.binning_x), max(1, info.binning_y))
        roi = (info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height)
        return cls(info.width, info.height, k, d, info.distortion_model, r, p, binning, roi)

    @classmethod
    def from_file(cls, path: Path) -> Calibration:
        """From the YAML file that camera_calibration writes."""
        content = {
            "rectification_matrix": [0] * 9,
            "projection_matrix": [0] * 12,
            **read_yaml(path),
        }
        names = (
            "camera_matrix",
            "distortion_coefficients",
            "rectification_matrix",
            "projection_matrix",
        )
        try:
            blocks: list[Any] = [content[name] for name in names]
            k, d, r, p = (
                _numbers(np.ravel(b["data"] if isinstance(b, dict) else b)) for b in blocks
            )
            width, height = (int(float(content[f"image_{side}"])) for side in ("width", "height"))
            return cls(width, height, k, d, str(content.get("distortion_model") or ""), r, p)
        except KeyError as error:
            raise DataError(f"{path} is not a camera_info file: it has no {error}") from error
        except (TypeError, ValueError) as error:
            raise DataError(f"{path}: {error}") from error

    @classmethod
    def from_pinhole(cls, camera: Pinhole, baseline: tuple[float, float] = (0, 0)) -> Calibration:
        """That of a rectified image. `baseline` is the top of P's last column."""
        p = np.column_stack([camera.matrix, (*baseline, 0)])
        k, r = _numbers(camera.matrix.flat), _numbers(np.eye(3).flat)
        return cls(camera.width, camera.height, k, (0.0,) * 5, "plumb_bob", r, _numbers(p.flat))

    @property
    def projection(self) -> np.ndarray:
        """P as 3x4, or K where P is not filled in."""
        if any(self.p):
            return np.reshape(self.p, (3, 4))
        return np.column_stack([np.reshape(self.k, (3, 3)), np.zeros(3)])


class CameraView:
    """The rectified geometry of the images of one size from one camera."""

    def __init__(self, calibration: Calibration, width: int, height: int, rectified: bool) -> None:
        self.calibration = calibration
        p = calibration.projection
        self.pinhole = self._as_delivered(p, width, height)
        self.view_from_camera = rigid(None, (p[0, 3] / p[0, 0], p[1, 3] / p[1, 1], 0))
        k = np.reshape(calibration.k, (3, 3)) if any(calibration.k) else p
        self._raw = self._as_delivered(k, width, height)
        self._rotation = np.reshape(calibration.r, (3, 3)) if any(calibration.r) else np.eye(3)
        bent = any(calibration.d) or calibration.distortion_model in ("equidistant", "fisheye")
        moved = self._raw != self.pinhole or not np.allclose(self._rotation, np.eye(3))
        self._remaps = not rectified and (bent or moved)
        self._maps: dict[tuple[int, int], tuple[np.ndarray, np.ndarray, np.ndarray | None]] = {}
        self._rectified: dict[tuple[int, int], Calibration] = {}

    def rectified_calibration(self, width: int, height: int) -> Calibration:
        """What to publish beside a rectified image of this size."""
        if (width, height) not in self._rectified:
            camera = self.pinhole.resized(width, height)
            baseline = self.view_from_camera[:2, 3] * (camera.fx, camera.fy)
            self._rectified[width, height] = Calibration.from_pinhole(camera, tuple(baseline))
        return self._rectified[width, height]

    def rectify(self, rgb: np.ndarray, width: int, height: int) -> np.ndarray:
        """The image as `pinhole.resized(width, height)` sees it."""
        if self._remaps:
            whole, fraction, _ = self._mapping(width, height)
            return cv2.remap(rgb, whole, fraction, cv2.INTER_LINEAR)
        return rgb if rgb.shape[:2] == (height, width) else cv2.resize(rgb, (width, height))

    def unseen(self, width: int, height: int) -> np.ndarray | None:
        """The rectified pixels that the lens does not cover, or None if it covers all."""
        return self._mapping(width, height)[2] if self._remaps else None

    def _as_delivered(self, matrix: np.ndarray, width: int, height: int) -> Pinhole:
        """A full-sensor matrix, adjusted for the region of interest and the binning."""
        info = self.calibration
        left, top, roi_width, roi_height = info.roi
        across, down = info.binning
        expected = (roi_width or info.width) // across, (roi_height or info.height) // down
        if expected not in ((width, height), (0, 0)):
            raise FrameError(
                "size_mismatch",
                f"the image is {width}x{height}, but its calibration is for {expected[0]}x"
                f"{expected[1]}; calibrate at this size, or have the driver fill in binning and roi",
            )
        full = Pinhole.from_matrix(matrix, width * across, height * down)
        cropped = Pinhole(full.width, full.height, full.fx, full.fy, full.cx - left, full.cy - top)
        return cropped.resized(width, height)

    def _mapping(self, width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        if (width, height) not in self._maps:
            columns, rows = self._source_pixels(self.pinhole.resized(width, height))
            unseen = ~self._covered(columns, rows)
            columns = np.where(unseen, -9, np.clip(columns, 0, self._raw.width - 1))
            rows = np.clip(np.nan_to_num(rows), 0, self._raw.height - 1)
            whole, fraction = cv2.convertMaps(columns, rows, cv2.CV_16SC2)
            self._maps[width, height] = whole, fraction, unseen if unseen.any() else None
        return self._maps[width, height]

    def _source_pixels(self, camera: Pinhole) -> tuple[np.ndarray, np.ndarray]:
        model, d = self.calibration.distortion_model, np.array(self.calibration.d, float)
        if model not in _COEFFICIENTS and d.any():
            known = "plumb_bob, rational_polynomial or equidistant"
            raise _unusable(f"the distortion model '{model}' is not {known}")
        fisheye = model in ("equidistant", "fisheye")
        used = len(np.trim_zeros(d, "b"))
        lengths = [length for length in _COEFFICIENTS.get(model, (4,)) if length >= used]
        if not lengths:
            raise _unusable(f"{used} distortion coefficients are too many for the model '{model}'")
        d = np.pad(d[:used], (0, lengths[0] - used))
        make: Any = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
        size = camera.width, camera.height
        return make(self._raw.matrix, d, self._rotation, camera.matrix, size, cv2.CV_32FC1)

    def _covered(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Inside the raw image, and short of where the distortion polynomial folds back."""
        (columns_down, columns_across), (rows_down, rows_across) = map(np.gradient, (columns, rows))
        unfolded = columns_across * rows_down > columns_down * rows_across
        regions = cv2.connectedComponents(unfolded.astype(np.uint8), connectivity=4)[1]
        middle = regions[len(regions) // 2, regions.shape[1] // 2]
        inside = (
            (columns > -1) & (columns < self._raw.width) & (rows > -1) & (rows < self._raw.height)
        )
        return inside & (regions == middle)
