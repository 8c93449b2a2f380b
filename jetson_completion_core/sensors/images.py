"""Image and CompressedImage messages as HxWx3 uint8 RGB."""

from __future__ import annotations

import re
import struct
from typing import Any

import cv2
import numpy as np

from ..errors import FrameError
from .limits import MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE

# Encoding: channels, bytes in each, and OpenCV's conversion to RGB.
_ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{
        f"{name}{8 * size}": (channels, size, conversion)
        for size in (1, 2)
        for name, channels, conversion in (
            ("rgb", 3, None),
            ("bgr", 3, cv2.COLOR_BGR2RGB),
            ("rgba", 4, cv2.COLOR_RGBA2RGB),
            ("bgra", 4, cv2.COLOR_BGRA2RGB),
            ("mono", 1, cv2.COLOR_GRAY2RGB),
            # OpenCV names a mosaic by its second row and column; ROS by its first.
            ("bayer_rggb", 1, cv2.COLOR_BayerBG2RGB),
            ("bayer_bggr", 1, cv2.COLOR_BayerRG2RGB),
            ("bayer_gbrg", 1, cv2.COLOR_BayerGR2RGB),
            ("bayer_grbg", 1, cv2.COLOR_BayerGB2RGB),
        )
    },
    "8uc1": (1, 1, cv2.COLOR_GRAY2RGB),
    "8uc3": (3, 1, cv2.COLOR_BGR2RGB),
    **dict.fromkeys(("yuv422", "uyvy"), (2, 1, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, 1, cv2.COLOR_YUV2RGB_YUY2)),
    "nv21": (1, 1, cv2.COLOR_YUV2RGB_NV21),
    "nv12": (1, 1, cv2.COLOR_YUV2RGB_NV12),
}
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def is_compressed(message: Any) -> bool:
    """Whether this is a CompressedImage."""
    return hasattr(message, "format")


def image_size(message: Any) -> tuple[int, int]:
    """The width and height, read from the header alone and checked against the limits."""
    width, height = (
        _stored_size(message) if is_compressed(message) else (message.width, message.height)
    )
    if not width or not height:
        raise FrameError("bad_image", f"the image is empty ({width}x{height})")
    if max(width, height) > MAX_IMAGE_SIDE or width * height > MAX_IMAGE_PIXELS:
        raise FrameError(
            "too_large",
            f"the image claims {width}x{height}; the limit is {MAX_IMAGE_SIDE} a side and "
            f"{MAX_IMAGE_PIXELS} pixels",
        )
    return width, height


def decode_image(message: Any) -> np.ndarray:
    """The picture. It may share the message's memory."""
    width, height = image_size(message)
    if is_compressed(message):
        return _decompressed(message)
    encoding = message.encoding.lower()
    if encoding not in _ENCODINGS:
        raise FrameError(
            "unknown_encoding",
            f"the image encoding '{message.encoding}' is not supported; set the driver to rgb8, "
            "bgr8, mono8, a Bayer pattern, yuv422 or nv21",
        )
    channels, size, conversion = _ENCODINGS[encoding]
    planar = encoding.startswith("nv")
    if (channels == 2 or planar) and width % 2 or planar and height % 2:
        raise FrameError(
            "bad_image", f"a {encoding} image cannot have the odd size {width}x{height}"
        )
    pixels = _pixels(message, height * 3 // 2 if planar else height, channels * size)
    if size == 2:
        pixels = pixels[..., 0 if message.is_bigendian else 1 :: 2]
    return np.ascontiguousarray(pixels) if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_depth(message: Any) -> np.ndarray:
    """A depth Image as HxW float32 metres, with 0 for no value."""
    kinds = {"32FC1": ("f4", 1.0), "16UC1": ("u2", 0.001), "mono16": ("u2", 0.001)}
    if getattr(message, "encoding", None) not in kinds:
        raise FrameError(
            "unknown_encoding", "a depth image must be 32FC1 metres or 16UC1 millimetres"
        )
    kind, unit_m = kinds[message.encoding]
    pixels = np.ascontiguousarray(_pixels(message, image_size(message)[1], int(kind[1])))
    depth_m = pixels.view("<>"[bool(message.is_bigendian)] + kind)[..., 0] * np.float32(unit_m)
    return np.where(np.isfinite(depth_m) & (depth_m > 0), depth_m, 0).astype(np.float32)


def _pixels(message: Any, rows: int, pixel_bytes: int) -> np.ndarray:
    data, row_bytes = np.frombuffer(message.data, np.uint8), message.width * pixel_bytes
    step = message.step or row_bytes
    if step < row_bytes or len(data) < (rows - 1) * step + row_bytes:
        raise FrameError(
            "short_data",
            f"a {message.width}x{message.height} {message.encoding} image with step {message.step} "
            f"needs {rows * max(step, row_bytes)} bytes, but has {len(data)}",
        )
    return np.ndarray((rows, message.width, pixel_bytes), np.uint8, data, 0, (step, pixel_bytes, 1))


def _stored_size(message: Any) -> tuple[int, int]:
    data = memoryview(message.data)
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
        raise FrameError("short_data", "the compressed image is cut short") from None
    raise FrameError(
        "unknown_encoding", f"the compressed image ('{message.format}') is not JPEG or PNG"
    )


def _decompressed(message: Any) -> np.ndarray:
    data = np.frombuffer(message.data, np.uint8)
    mosaic = re.match(r"bayer_(rggb|bggr|gbrg|grbg)\d+;(?!.*compressed (bgr|rgb))", message.format)
    flags = cv2.IMREAD_GRAYSCALE if mosaic else cv2.IMREAD_COLOR
    # libjpeg paints what is missing grey without a word, so the end marker is looked for here.
    whole = data[0] != 0xFF or data.tobytes().rfind(b"\xff\xd9") > data.tobytes().rfind(b"\xff\xda")
    picture = cv2.imdecode(data, flags | cv2.IMREAD_IGNORE_ORIENTATION) if whole else None
    if picture is None:
        raise FrameError("short_data", "the compressed image is cut short or damaged")
    stored = (
        f"bayer_{mosaic[1]}8"
        if mosaic
        else "rgb8"
        if "compressed rgb" in message.format
        else "bgr8"
    )
    conversion = _ENCODINGS[stored][2]
    return picture if conversion is None else cv2.cvtColor(picture, conversion)
