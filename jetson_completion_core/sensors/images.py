"""Image and CompressedImage messages as HxWx3 uint8 RGB."""

from __future__ import annotations

import re
import zlib
from typing import Any

import cv2
import numpy as np

from ..depth_images import eight_bits, oversize, stored_size
from ..errors import FrameError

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
    **{
        f"{8 * size}uc{channels}": (channels, size, conversion)
        for size in (1, 2)
        for channels, conversion in (
            (1, cv2.COLOR_GRAY2RGB),
            (3, cv2.COLOR_BGR2RGB),
            (4, cv2.COLOR_BGRA2RGB),
        )
    },
    **dict.fromkeys(("yuv422", "uyvy"), (2, 1, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, 1, cv2.COLOR_YUV2RGB_YUY2)),
    "nv21": (1, 1, cv2.COLOR_YUV2RGB_NV21),
    "nv12": (1, 1, cv2.COLOR_YUV2RGB_NV12),
}
VIDEO_ADVICE = "decode it first with image_transport's republish, or set the driver to raw or JPEG"
VIDEO_TYPES = ("/FFMPEGPacket", "/CompressedVideo")
_VIDEO = re.compile("h[._]?26[45]|hevc|av1|vp[89]|theora|ffmpeg", re.IGNORECASE)
_FINGERPRINT_BYTES = 2048


def is_compressed(message: Any) -> bool:
    """Whether this is a CompressedImage."""
    return hasattr(message, "format")


def image_size(message: Any) -> tuple[int, int]:
    """The width and height, read from the header alone and checked against the limits."""
    if is_compressed(message):
        width, height = _stored_size(message)
    elif _VIDEO.search(message.encoding):
        raise _video(message.encoding)
    else:
        width, height = message.width, message.height
    if not width or not height:
        raise FrameError("bad_image", f"the image is empty ({width}x{height})")
    if oversize(width, height):
        raise FrameError("too_large", f"the image {oversize(width, height)}")
    return width, height


def image_fingerprint(message: Any) -> int:
    """A number that stays the same while the camera sends the same picture."""
    data = np.frombuffer(message.data, np.uint8)
    return zlib.crc32(data[:: len(data) // _FINGERPRINT_BYTES | 1].tobytes(), len(data) & 0xFFFFFFF)


def has_sixteen_bits(message: Any) -> bool:
    """Whether this is an uncompressed image in one of the known 16-bit encodings."""
    return _ENCODINGS.get(getattr(message, "encoding", "").lower(), (0, 0))[1] == 2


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
    if encoding.startswith("bayer") and min(width, height) < 3:
        raise FrameError("bad_image", f"a {encoding} image cannot be as small as {width}x{height}")
    if (channels == 2 or planar) and width % 2 or planar and height % 2:
        raise FrameError(
            "bad_image", f"a {encoding} image cannot have the odd size {width}x{height}"
        )
    pixels = _pixels(message, height * 3 // 2 if planar else height, channels * size)
    if size == 2:
        words = np.ascontiguousarray(pixels).view(">u2" if message.is_bigendian else "<u2")
        if channels == 4:  # Alpha uses all 16 bits, however few the colours use.
            words = words * np.array([1, 1, 1, 0], np.uint16)
        pixels = eight_bits(words)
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


def _video(name: str) -> FrameError:
    return FrameError("unknown_encoding", f"the images are '{name}' video; {VIDEO_ADVICE}")


def _stored_size(message: Any) -> tuple[int, int]:
    try:
        size = stored_size(message.data)
    except EOFError:
        raise FrameError("short_data", "the compressed image is cut short") from None
    if size:
        return size
    if _VIDEO.search(message.format):
        raise _video(message.format)
    raise FrameError(
        "unknown_encoding", f"the compressed image ('{message.format}') is not JPEG or PNG"
    )


def _decompressed(message: Any) -> np.ndarray:
    data = np.frombuffer(message.data, np.uint8)
    mosaic = re.match(r"bayer_(rggb|bggr|gbrg|grbg)\d+;(?!.*compressed (bgr|rgb))", message.format)
    flags = cv2.IMREAD_GRAYSCALE if mosaic else cv2.IMREAD_COLOR
    flags |= cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    # libjpeg silently paints what is missing grey, so the end marker is looked for here.
    whole = data[0] != 0xFF or data.tobytes().rfind(b"\xff\xd9") > data.tobytes().rfind(b"\xff\xda")
    picture = cv2.imdecode(data, flags) if whole else None
    if picture is None:
        raise FrameError("short_data", "the compressed image is cut short or damaged")
    if mosaic:
        stored = f"bayer_{mosaic[1]}8"
    else:
        stored = "rgb8" if "compressed rgb" in message.format else "bgr8"
    picture, conversion = eight_bits(picture), _ENCODINGS[stored][2]
    return picture if conversion is None else cv2.cvtColor(picture, conversion)
