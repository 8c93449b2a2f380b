"""Depth and colour as picture files. A depth PNG is 16-bit: metres times 256, and 0 for none."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from .errors import DataError
from .files import write_atomically

STEPS_PER_M = 256
_LEVELS = np.arange(255, -1, -1, dtype=np.uint8)[:, None]
_PALETTE = cv2.applyColorMap(_LEVELS, cv2.COLORMAP_TURBO)[:, 0, ::-1]


def _read(path: Path, flags: int) -> np.ndarray:
    content = np.fromfile(path, np.uint8)
    picture = cv2.imdecode(content, flags) if len(content) else None
    if picture is None:
        raise DataError(f"{path} is not a picture, or is cut short")
    return picture


def read_rgb(path: Path) -> np.ndarray:
    """HxWx3 uint8."""
    bgr = _read(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def read_depth(path: Path) -> np.ndarray:
    """HxW float32 metres."""
    steps = _read(path, cv2.IMREAD_UNCHANGED)
    if steps.dtype != np.uint16 or steps.ndim != 2:
        found = f"{steps.itemsize * 8}-bit" + (" colour" if steps.ndim == 3 else "")
        raise DataError(f"{path} is {found}; depth must be a 16-bit grey PNG of metres x 256")
    return steps.astype(np.float32) / STEPS_PER_M


def write_rgb(path: Path, rgb: np.ndarray) -> None:
    """In the format that the suffix names."""
    write_atomically(path, encode_rgb(rgb, path.suffix))


def encode_rgb(rgb: np.ndarray, suffix: str) -> bytes:
    """The content of a ".png" or ".jpg" file."""
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def write_depth(path: Path, depth_m: np.ndarray) -> None:
    """NaN becomes 0. Depth beyond the format's 255.996 m becomes that."""
    steps = np.where(depth_m > 0, np.clip(np.rint(depth_m * STEPS_PER_M), 1, 65535), 0)
    write_atomically(path, cv2.imencode(".png", steps.astype(np.uint16))[1].tobytes())


def depth_range(depth_m: np.ndarray) -> tuple[float, float]:
    """A near and a far end for `colourise` that suit this map."""
    sample = depth_m[depth_m > 0][::7]
    near_m, far_m = np.percentile(sample, (1, 99.5)) if len(sample) else (1, 2)
    return float(near_m), float(max(far_m, near_m * 1.1))


def colourise(depth_m: np.ndarray, range_m: tuple[float, float] | None = None) -> np.ndarray:
    """HxWx3 uint8 on a log scale: red is near, blue is far and black is unknown."""
    near_m, far_m = range_m or depth_range(depth_m)
    known = depth_m > 0
    level = np.log(np.where(known, depth_m, near_m) / near_m) * (235 / np.log(far_m / near_m))
    return _PALETTE[np.clip(level + 10, 0, 255).astype(np.uint8)] * known[..., None]


def overlay(
    rgb: np.ndarray, sparse_m: np.ndarray, range_m: tuple[float, float] | None = None
) -> np.ndarray:
    """The image with each return drawn on it as a coloured dot."""
    size = max(2, round(min(sparse_m.shape) / 350))
    dots_m = cv2.dilate(sparse_m, np.ones((size, size), np.uint8))
    return np.where(dots_m[..., None] > 0, colourise(dots_m, range_m), rgb)


def side_by_side(rgb: np.ndarray, sparse_m: np.ndarray, *depths_m: np.ndarray) -> np.ndarray:
    """The returns on the image, then each depth map on the same scale; stacked if they are wide."""
    range_m = depth_range(sparse_m)
    panels = [
        overlay(rgb, sparse_m, range_m),
        *(colourise(depth_m, range_m) for depth_m in depths_m),
    ]
    return np.concatenate(panels, axis=0 if rgb.shape[1] > 2 * rgb.shape[0] else 1)
