"""A camera's calibration, and the rectified view that follows from it.

As in image_geometry, a point in the image's frame lands on the rectified image through P alone:
R only says how the raw pixels are rotated, and P's last column holds a stereo camera's baseline.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Iterable

import cv2
import numpy as np

from ..errors import DataError, FrameError
from ..geometry.projection import Pinhole
from ..geometry.transforms import rigid
from .calibration_files import read_calibration

_COEFFICIENTS = {
    "plumb_bob": (4, 5),
    "rational_polynomial": (8, 12, 14),
    "equidistant": (4,),
    "fisheye": (4,),
    "": (4, 5, 8),
}
# Focal lengths in image widths: a field of view from about 178 degrees down to a quarter of one.
_FOCAL_RANGE = (0.01, 250.0)
_LONGEST_BASELINE_M = 50.0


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
            raise _unusable("CameraInfo's K, R and P must have 9, 9 and 12 numbers")
        if not np.isfinite([*self.k, *self.d, *self.r, *self.p]).all():
            raise _unusable("CameraInfo holds NaN or infinity")
        if min(self.projection[0, 0], self.projection[1, 1]) <= 0:
            raise _unusable(
                "the camera is not calibrated: CameraInfo's K and P have no focal length"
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
        """From the file that ROS's calibrator, OpenCV's FileStorage or Kalibr writes."""
        fields = read_calibration(path)
        try:
            return cls(**fields)
        except FrameError as error:
            raise DataError(f"{path}: {error}") from error

    @classmethod
    def from_pinhole(cls, camera: Pinhole, baseline: tuple[float, float] = (0, 0)) -> Calibration:
        """That of a rectified image. `baseline` is the top of P's last column."""
        p = np.column_stack([camera.matrix, (*baseline, 0)])
        k, r = _numbers(camera.matrix.flat), _numbers(np.eye(3).flat)
        return cls(camera.width, camera.height, k, (0.0,) * 5, "plumb_bob", r, _numbers(p.flat))

    @property
    def image_size(self) -> tuple[int, int]:
        """The width and height of its images, after the region of interest and the binning."""
        across, down = self.binning
        return (self.roi[2] or self.width) // across, (self.roi[3] or self.height) // down

    @cached_property
    def baseline_m(self) -> tuple[float, float, float]:
        """Where P has the stereo pair's first camera, in this one's frame."""
        p = self.projection
        with np.errstate(over="ignore"):
            return p[0, 3] / p[0, 0], p[1, 3] / p[1, 1], 0

    def without_baseline(self) -> Calibration:
        """For points in this camera's own frame."""
        return replace(self, p=_numbers((self.projection * (1, 1, 1, 0)).flat))

    @property
    def projection(self) -> np.ndarray:
        """P as 3x4, or K where P is not filled in."""
        if any(self.p):
            return np.reshape(self.p, (3, 4))
        return np.column_stack([np.reshape(self.k, (3, 3)), np.zeros(3)])


def _checked_rotation(r: np.ndarray) -> np.ndarray:
    if np.abs(r).max() > 1.1 or np.abs(r @ r.T - np.eye(3)).max() > 0.05 or np.linalg.det(r) < 0:
        raise _unusable("CameraInfo's R is not a rotation, such as the identity")
    return r


class CameraView:
    """The rectified geometry of the images of one size from one camera.

    An impossible calibration raises `FrameError`. `doubt` describes an unlikely one.
    `body_mask` is True where the image, as it is delivered, shows the robot itself.
    """

    def __init__(
        self,
        calibration: Calibration,
        width: int,
        height: int,
        rectified: bool,
        body_mask: np.ndarray | None = None,
    ) -> None:
        if body_mask is not None and body_mask.shape != (height, width):
            raise FrameError(
                "mask_size",
                f"camera.mask_file is {body_mask.shape[1]}x{body_mask.shape[0]}, but the image is "
                f"{width}x{height}",
            )
        self._body_mask = body_mask
        self._bodies: dict[tuple[int, int], np.ndarray] = {}
        self.calibration = calibration
        p = calibration.projection
        self.pinhole = self._raw = self._as_delivered(p, width, height)
        baseline_m = calibration.baseline_m
        if max(map(abs, baseline_m)) > _LONGEST_BASELINE_M:
            raise _unusable(f"CameraInfo's P holds a stereo baseline of {baseline_m[0]:.3g} m")
        self.view_from_camera = rigid(None, baseline_m)
        self._rotation = np.eye(3)
        if not rectified and any(calibration.k):
            self._raw = self._as_delivered(np.reshape(calibration.k, (3, 3)), width, height)
        if not rectified and any(calibration.r):
            self._rotation = _checked_rotation(np.reshape(calibration.r, (3, 3)))
        self.doubt = self._off_centre(width, height)
        bent = any(calibration.d) or calibration.distortion_model in ("equidistant", "fisheye")
        moved = self._raw != self.pinhole or not np.allclose(self._rotation, np.eye(3))
        self._remaps = not rectified and (bent or moved)
        self._maps: dict[tuple[int, int], tuple[np.ndarray, np.ndarray, np.ndarray | None]] = {}
        self._off_scene: dict[tuple[int, int], np.ndarray] = {}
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

    def body(self, width: int, height: int) -> np.ndarray | None:
        """The rectified pixels that show any part of the robot's body, or None without a mask."""
        if self._body_mask is None:
            return None
        if (width, height) not in self._bodies:
            mask: np.ndarray = self._body_mask.view(np.uint8)
            if self._remaps:  # Remapping only samples the mask, so widen it to a whole pixel.
                reach = int(np.ceil(self.pinhole.width / width)) - 1
                mask = cv2.dilate(mask * np.uint8(255), np.ones((2 * reach + 1,) * 2, np.uint8))
                mask = self.rectify(mask, width, height)
            else:
                size, shares = (width, height), mask.astype(np.float32)
                mask = cv2.resize(shares, size, interpolation=cv2.INTER_AREA)
            self._bodies[width, height] = mask > 0
        return self._bodies[width, height]

    def off_scene(self, width: int, height: int) -> np.ndarray:
        """The rectified pixels that are `unseen` or show the `body`, and so never get a depth."""
        if (width, height) not in self._off_scene:
            pixels = np.zeros((height, width), bool)
            for mask in self.unseen(width, height), self.body(width, height):
                if mask is not None:
                    pixels |= mask
            self._off_scene[width, height] = pixels
        return self._off_scene[width, height]

    def _as_delivered(self, matrix: np.ndarray, width: int, height: int) -> Pinhole:
        """A full-sensor matrix, adjusted for the region of interest and the binning."""
        info = self.calibration
        (left, top), (across, down), expected = info.roi[:2], info.binning, info.image_size
        if expected != (width, height) and (info.width or info.height or any(info.roi[2:])):
            raise FrameError(
                "size_mismatch",
                f"the image is {width}x{height}, but CameraInfo is for {expected[0]}x{expected[1]}",
            )
        full = Pinhole.from_matrix(matrix, width * across, height * down)
        cropped = Pinhole(full.width, full.height, full.fx, full.fy, full.cx - left, full.cy - top)
        camera, side = cropped.resized(width, height), max(width, height)
        low, high = (side * limit for limit in _FOCAL_RANGE)
        if not (low < camera.fx < high and low < camera.fy < high):
            raise _unusable(
                f"CameraInfo's focal length of {full.fx:g} by {full.fy:g} pixels is impossible for "
                f"a {width}x{height} image, since it must be in pixels"
            )
        if max(abs(camera.cx), abs(camera.cy)) > high:
            raise _unusable(
                f"CameraInfo's principal point ({full.cx:g}, {full.cy:g}) is impossible"
            )
        return camera

    def _off_centre(self, width: int, height: int) -> str:
        info, camera = self.calibration, self._raw
        if any(info.roi):  # A region of interest may lie anywhere on the sensor.
            return ""
        across, down = (camera.cx + 0.5) / width - 0.5, (camera.cy + 0.5) / height - 0.5
        said = (
            f"CameraInfo's principal point ({camera.cx:.0f}, {camera.cy:.0f}) is far from the "
            f"centre of the {width}x{height} image"
        )
        if abs(across) > 0.12 and 0.55 < down / across < 1.8:
            size = f"{2 * camera.cx + 1:.0f}x{2 * camera.cy + 1:.0f}"
            raise FrameError("size_mismatch", f"{said}: its intrinsics fit about {size}")
        return said if abs(across) > 0.2 or abs(down) > 0.5 else ""

    def _mapping(self, width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        if (width, height) not in self._maps:
            columns, rows = self._source_pixels(self.pinhole.resized(width, height))
            with np.errstate(all="ignore"):
                unseen = ~self._covered(columns, rows)
            if unseen.mean() > 0.98:
                raise _unusable(
                    "CameraInfo's K, D, R and P leave nothing of the image after rectification"
                )
            columns = np.where(unseen, -9, np.clip(columns, 0, self._raw.width - 1))
            rows = np.clip(np.nan_to_num(rows), 0, self._raw.height - 1)
            whole, fraction = cv2.convertMaps(columns, rows, cv2.CV_16SC2)
            self._maps[width, height] = whole, fraction, unseen if unseen.any() else None
        return self._maps[width, height]

    def _source_pixels(self, camera: Pinhole) -> tuple[np.ndarray, np.ndarray]:
        model, d = self.calibration.distortion_model, np.array(self.calibration.d, float)
        if model not in _COEFFICIENTS and d.any():
            known = "plumb_bob, rational_polynomial or equidistant"
            raise _unusable(f"CameraInfo's distortion model '{model}' is not {known}")
        fisheye = model in ("equidistant", "fisheye")
        used = len(np.trim_zeros(d, "b"))
        lengths = [length for length in _COEFFICIENTS.get(model, (4,)) if length >= used]
        if not lengths:
            raise _unusable(
                f"CameraInfo's {used} distortion coefficients are too many for '{model}'"
            )
        d = np.pad(d[:used], (0, lengths[0] - used))
        make: Any = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
        size = camera.width, camera.height
        return make(self._raw.matrix, d, self._rotation, camera.matrix, size, cv2.CV_32FC1)

    def _covered(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Inside the raw image, and short of where the distortion polynomial folds back."""
        if min(columns.shape) < 2:
            return np.zeros(columns.shape, bool)
        (columns_down, columns_across), (rows_down, rows_across) = map(np.gradient, (columns, rows))
        unfolded = columns_across * rows_down > columns_down * rows_across
        # OpenCV 4.5.5 crashes on some such images in connectedComponents.
        regions, middle = unfolded.astype(np.uint8), 2
        cv2.floodFill(regions, None, (regions.shape[1] // 2, len(regions) // 2), (middle,))
        inside = (
            (columns > -1) & (columns < self._raw.width) & (rows > -1) & (rows < self._raw.height)
        )
        return inside & (regions == middle)
