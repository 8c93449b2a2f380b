"""Depth and colour as picture files. A depth PNG is 16-bit: metres times 256, and 0 for none."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .errors import DataError
from .files import write_atomically

STEPS_PER_M = 256
MAX_IMAGE_SIDE = 16_384
MAX_IMAGE_PIXELS = 2**25
_MAX_FILE_BYTES = 9 * MAX_IMAGE_PIXELS  # Four channels of 16 bits, uncompressed, with a margin.
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LEVELS = np.arange(255, -1, -1, dtype=np.uint8)[:, None]
_PALETTE = cv2.applyColorMap(_LEVELS, cv2.COLORMAP_TURBO)[:, 0, ::-1]


def stored_size(content: Any) -> tuple[int, int] | None:
    """The width and height in the header of a PNG or a JPEG; None if `content` is neither."""
    data = memoryview(content)
    try:
        if data[:4] == b"\x89PNG":
            return struct.unpack_from(">II", data, 16)
        at = 2
        while data[:2] == b"\xff\xd8" and data[at] == 0xFF:
            if data[at + 1] in _JPEG_FRAME_MARKERS:
                height, width = struct.unpack_from(">HH", data, at + 5)
                return width, height
            at += 1 if data[at + 1] == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
    except (struct.error, IndexError):
        raise EOFError from None
    return None


def oversize(width: int, height: int) -> str:
    """Why an image of this size is refused, as the end of a sentence; empty if it is not."""
    if max(width, height) <= MAX_IMAGE_SIDE and width * height <= MAX_IMAGE_PIXELS:
        return ""
    return (
        f"claims {width}x{height}, which is too large; the limit is {MAX_IMAGE_SIDE} a side and "
        f"{MAX_IMAGE_PIXELS} pixels"
    )


def eight_bits(pixels: np.ndarray) -> np.ndarray:
    """The top 8 of the bits in use. Cameras put 10, 12 or 14 bits into the low end of 16."""
    if pixels.dtype == np.uint8:
        return pixels
    # Not the maximum: a hot pixel, or a row of embedded metadata, would turn the picture black.
    sample = pixels.ravel()[:: pixels.size // 4000 | 1]
    bits = max(int(np.sort(sample)[len(sample) * 99 // 100]).bit_length(), 8)
    return np.minimum(pixels >> (bits + bits % 2 - 8), 255).astype(np.uint8)


def read_picture(path: Path, flags: int) -> np.ndarray:
    """As cv2.imread with these flags, but a file that is too large or damaged is an error."""
    if Path(path).stat().st_size > _MAX_FILE_BYTES:
        raise DataError(f"{path} is too large for a picture: over {_MAX_FILE_BYTES >> 20} MiB")
    content = np.fromfile(path, np.uint8)
    try:
        size = stored_size(content)
    except EOFError:
        size = None
    if size and oversize(*size):
        raise DataError(f"{path} {oversize(*size)}")
    # Under these suffixes, another format would slip past the check of the size.
    promised = Path(path).suffix.lower() in (".png", ".jpg", ".jpeg")
    picture = cv2.imdecode(content, flags) if size or (len(content) and not promised) else None
    if picture is None:
        raise DataError(f"{path} is not a picture in PNG or JPEG format, or is cut short")
    return picture


def read_rgb(path: Path) -> np.ndarray:
    """HxWx3 uint8."""
    bgr = read_picture(path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    if bgr.dtype not in (np.uint8, np.uint16):
        raise DataError(f"{path} must have 8 or 16 bits in each channel")
    return cv2.cvtColor(eight_bits(bgr), cv2.COLOR_BGR2RGB)


def read_depth(path: Path) -> np.ndarray:
    """HxW float32 metres."""
    steps = read_picture(path, cv2.IMREAD_UNCHANGED)
    if steps.dtype != np.uint16 or steps.ndim != 2:
        found = f"{steps.itemsize * 8}-bit" + (" colour" if steps.ndim == 3 else "")
        raise DataError(f"{path} is {found}; depth must be a 16-bit grey PNG of metres x 256")
    return steps.astype(np.float32) / STEPS_PER_M


def write_rgb(path: Path, rgb: np.ndarray) -> None:
    """In the format that the suffix names."""
    write_atomically(path, encode_rgb(rgb, path.suffix))


def encode_rgb(rgb: np.ndarray, suffix: str) -> bytes:
    """The content of a ".png" or ".jpg" file."""
    return cv2.imencode(suffix.lower(), cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def write_depth(path: Path, depth_m: np.ndarray) -> None:
    """NaN becomes 0. Depth beyond the format's 255.996 m becomes that."""
    steps = np.where(depth_m > 0, np.clip(np.rint(depth_m * STEPS_PER_M), 1, 65535), 0)
    write_atomically(path, cv2.imencode(".png", steps.astype(np.uint16))[1].tobytes())


def millimetres(depth_m: np.ndarray) -> np.ndarray:
    """HxW uint16, with 0 where the depth is unknown or beyond the 65.535 m that 16 bits hold."""
    with np.errstate(invalid="ignore", over="ignore"):
        depth_mm = np.rint(depth_m * np.float32(1000))
        return np.where((depth_mm > 0) & (depth_mm <= 65535), depth_mm, 0).astype(np.uint16)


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
