import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_completion_core.errors import FrameError
from jetson_completion_core.sensors.images import decode_depth, decode_image

ROWS, COLUMNS = np.mgrid[:48, :64]
PICTURE = np.dstack([200 - ROWS, 60 + COLUMNS, 30 + ROWS + COLUMNS // 2]).astype(np.uint8)


def message(pixels, encoding, padding=0, big=False, height=48):
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=0xAB)
    fields = {"width": 64, "height": height, "step": rows.shape[1], "is_bigendian": big}
    return SimpleNamespace(encoding=encoding, data=rows.tobytes(), **fields)


def mosaic(pattern):
    channels = np.array(["rgb".index(letter) for letter in pattern]).reshape(2, 2)
    return PICTURE[ROWS, COLUMNS, channels[ROWS % 2, COLUMNS % 2]]


def encoded(encoding):
    red, green, blue = PICTURE.astype(float).transpose(2, 0, 1)  # BT.601, studio range.
    y = 16 + 0.257 * red + 0.504 * green + 0.098 * blue
    u, v = (
        128 - 0.148 * red - 0.291 * green + 0.439 * blue,
        128 + 0.439 * red - 0.368 * green - 0.071 * blue,
    )
    if encoding.startswith("bayer"):
        return mosaic(encoding[6:10])
    if encoding.startswith("yuv"):
        planes = [np.where(COLUMNS % 2, v, u), y]
        return np.dstack(planes[:: -1 if "yuy2" in encoding else 1]).round().astype(np.uint8)
    if encoding == "nv21":
        return np.vstack([y, np.where(COLUMNS % 2, u, v)[::2]]).round().astype(np.uint8)
    planes = {**dict(zip("rgb", PICTURE.transpose(2, 0, 1))), "a": np.full((48, 64), 7, np.uint8)}
    return np.dstack([planes[letter] for letter in encoding[:-1]])


COLOUR = ["rgb8", "bgr8", "rgba8", "bgra8", "yuv422", "yuv422_yuy2", "nv21"]
COLOUR += [f"bayer_{pattern}8" for pattern in ("rggb", "bggr", "gbrg", "grbg")]


@pytest.mark.parametrize("encoding", COLOUR)
@given(padding=st.integers(0, 9))
def test_every_encoding_gives_the_same_picture(encoding, padding):
    rgb = decode_image(message(encoded(encoding), encoding, padding))
    assert np.abs(rgb.astype(int) - PICTURE).max() <= (0 if encoding[:3] in ("rgb", "bgr") else 4)


@pytest.mark.parametrize("order", "<>")
def test_sixteen_bits_in_either_byte_order(order):
    def wide(values):
        return (values.astype(np.uint16) * 256 + 99).astype(f"{order}u2")

    grey = decode_image(message(PICTURE[..., 0], "mono8"))
    assert (grey == PICTURE[..., :1]).all()
    assert (decode_image(message(wide(PICTURE[..., 0]), "mono16", 3, order == ">")) == grey).all()
    bayer = decode_image(message(wide(mosaic("grbg")), "bayer_grbg16", 0, order == ">"))
    assert np.abs(bayer.astype(int) - PICTURE).max() <= 4


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_fewer_bits_in_the_low_end_of_sixteen_give_the_picture(bits):
    low = PICTURE.astype(np.uint16) << (bits - 8)
    opaque = np.dstack([low, np.full((48, 64), 65535, np.uint16)])
    png = cv2.imencode(".png", np.ascontiguousarray(low[..., ::-1]))[1].tobytes()
    for each in (
        message(low, "rgb16", 2),
        message(opaque.astype(">u2"), "rgba16", big=True),
        SimpleNamespace(format="rgb16; png compressed bgr16", data=png),
    ):
        assert (decode_image(each) == PICTURE).all()
    assert (decode_image(message(low[..., 0], "mono16")) == PICTURE[..., :1]).all()
    low[0, :4] = 65535  # Some cameras put their metadata into the first pixels.
    assert (decode_image(message(low[..., 0], "mono16")) == PICTURE[..., :1])[1:].all()


@pytest.mark.parametrize(
    ("form", "suffix", "stored"),
    [
        ("jpeg", ".jpg", PICTURE[..., ::-1]),
        ("rgb8; png compressed bgr8", ".png", PICTURE[..., ::-1]),
        ("rgb8; png compressed rgb8", ".png", PICTURE),
        ("bayer_rggb8; png compressed ", ".png", mosaic("rggb")),
    ],
)
def test_compressed_images(form, suffix, stored):
    data = cv2.imencode(suffix, np.ascontiguousarray(stored))[1].tobytes()
    assert (
        np.abs(decode_image(SimpleNamespace(format=form, data=data)).astype(int) - PICTURE).mean()
        < 2
    )
    for length in (10, len(data) * 9 // 10):
        with pytest.raises(FrameError, match="cut short"):
            decode_image(SimpleNamespace(format=form, data=data[:length]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": b"123"}, "short_data"),
        ({"step": 10}, "short_data"),
        ({"encoding": "h264"}, "unknown_encoding"),
        ({"width": 2**31}, "too_large"),
        ({"height": 0}, "bad_image"),
    ],
)
def test_a_bad_image_names_its_cause(change, cause):
    with pytest.raises(FrameError) as raised:
        decode_image(SimpleNamespace(**{**vars(message(PICTURE, "rgb8")), **change}))
    assert raised.value.cause == cause


def test_a_huge_png_is_refused_from_its_header():
    data = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 30000, 30000)
    with pytest.raises(FrameError, match="30000x30000"):
        decode_image(SimpleNamespace(format="png", data=data))


@given(st.binary(max_size=60), st.sampled_from([b"", b"\xff\xd8\xff", b"\x89PNG"]))
def test_junk_is_only_ever_a_frame_error(junk, start):
    with pytest.raises(FrameError):
        decode_image(SimpleNamespace(format="jpeg", data=start + junk))


def test_depth_in_millimetres_or_metres():
    assert decode_depth(message(np.full((48, 64), 1500, ">u2"), "16UC1", 1, True)) == pytest.approx(
        1.5
    )
    assert not decode_depth(message(np.full((48, 64), np.nan, "f4"), "32FC1")).any()


@pytest.mark.parametrize("gain", [257, 16])
def test_a_grey_camera_as_16uc1(gain):
    grey = PICTURE[..., 0].astype("<u2") * gain
    assert (decode_image(message(grey, "16UC1")) == decode_image(message(grey, "mono16"))).all()
