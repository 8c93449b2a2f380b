"""Decoding through cv_bridge and sensor_msgs_py. The core's limits are checked first."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from cv_bridge import CvBridge, CvBridgeError
from sensor_msgs_py import point_cloud2

from jetson_completion_core.errors import FrameError
from jetson_completion_core.sensors.clouds import point_layout
from jetson_completion_core.sensors.decoder import Decoder
from jetson_completion_core.sensors.images import has_sixteen_bits, image_size, is_compressed

_FAILURES = (
    CvBridgeError,
    cv2.error,
    AssertionError,
    AttributeError,
    KeyError,
    TypeError,
    ValueError,
)


class RosDecoder(Decoder):
    """For encodings that only cv_bridge knows, or to rule the core's decoders out."""

    def __init__(self) -> None:
        self._bridge = CvBridge()

    def image(self, message: Any) -> np.ndarray:
        if has_sixteen_bits(message):  # cv_bridge would make 10 or 12 bits nearly black.
            return super().image(message)
        image_size(message)
        convert = (
            self._bridge.compressed_imgmsg_to_cv2
            if is_compressed(message)
            else self._bridge.imgmsg_to_cv2
        )
        try:
            return np.ascontiguousarray(convert(message, "rgb8"))
        except _FAILURES as error:
            raise FrameError("bad_image", f"cv_bridge cannot read the image: {error}") from error

    def records(self, message: Any) -> np.ndarray:
        layout = point_layout(message)
        if message.height > 1 and message.row_step > message.width * message.point_step:
            raise FrameError(
                "bad_cloud", "sensor_msgs_py misreads padded rows; set decoder to native"
            )
        names = sorted(layout.names or (), key=lambda name: layout.fields[name][1])  # type: ignore[index]
        try:
            points = point_cloud2.read_points(message, names)
            # Foxy yields a tuple per point, in the order of the offsets.
            return (
                points
                if isinstance(points, np.ndarray)
                else np.array(list(points), [(n, layout[n]) for n in names])
            )
        except _FAILURES as error:
            raise FrameError(
                "bad_cloud", f"sensor_msgs_py cannot read the cloud: {error}"
            ) from error
