"""Our CDR against bytes that are written out by hand. Another test compares it with ROS's."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_completion_core.errors import FrameError
from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.sensors.camera import Calibration
from jetson_completion_core.sensors.cdr import read_message, write_message
from jetson_completion_core.sensors.images import decode_image
from jetson_completion_core.sensors.messages import VIEWS, as_records

HEADER = VIEWS.header(5 * 10**9 + 7, "cam")
PIXELS = np.arange(6, dtype=np.uint8).reshape(1, 2, 3)
SERIALISED = {
    kind: write_message(kind, message)
    for kind, message in {
        "Image": VIEWS.image(HEADER, PIXELS),
        "PointCloud2": VIEWS.cloud(HEADER, as_records(np.eye(3))),
        "CameraInfo": VIEWS.camera_info(
            HEADER, Calibration.from_pinhole(Pinhole(4, 3, 5, 5, 2, 1))
        ),
    }.items()
}


def image_bytes(order):
    prefix = b"\0\1\0\0" if order == "<" else b"\0\0\0\0"
    fields = 5, 7, 4, b"cam", 1, 2, 5, b"rgb8", 0, 6, 6, PIXELS.tobytes()
    return struct.pack(f"{order}4siII4sIII5sB2xII6s", prefix, *fields)


@pytest.mark.parametrize("order", "<>")
def test_an_image_is_read_in_either_byte_order_without_a_copy(order):
    serialised = image_bytes(order)
    image = read_message("sensor_msgs/msg/Image", serialised)
    assert image.header == HEADER and np.array_equal(decode_image(image), PIXELS)
    assert np.shares_memory(decode_image(image), np.frombuffer(serialised, np.uint8))


def test_an_image_is_written_from_the_callers_own_array():
    assert np.shares_memory(VIEWS.image(HEADER, PIXELS).data, PIXELS)
    assert SERIALISED["Image"] == image_bytes("<")


@pytest.mark.parametrize("kind", SERIALISED)
def test_a_message_that_ends_anywhere_too_soon_is_refused(kind):
    for length in range(2, len(SERIALISED[kind])):
        with pytest.raises(FrameError, match=f"{kind} is cut short") as raised:
            read_message(kind, SERIALISED[kind][:length])
        assert raised.value.cause == "short_data"


def test_another_encoding_and_an_endless_list_are_named():
    cloud = SERIALISED["PointCloud2"]
    with pytest.raises(FrameError, match="not in plain CDR"):
        read_message("PointCloud2", b"\0\x0b" + cloud[2:])
    with pytest.raises(FrameError, match="claims a list of 4294967295 items"):
        read_message("PointCloud2", cloud[:28] + b"\xff" * 4 + cloud[32:])


@given(
    st.sampled_from([*SERIALISED, "CompressedImage", "Odometry"]),
    st.sampled_from(list(SERIALISED.values())),
    st.integers(0, 90),
    st.binary(max_size=8),
)
def test_any_damage_gives_a_message_or_a_frame_error(kind, sound, place, damage):
    try:
        assert read_message(kind, sound[:place] + damage + sound[place + len(damage) :]).header
    except FrameError as error:
        assert error.cause in ("short_data", "bad_message", "too_large")
