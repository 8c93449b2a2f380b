"""One frame's results. Each is worked out when it is first asked for, so unwanted ones are free."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Callable

import cv2
import numpy as np

from ..depth_images import colourise, depth_range
from ..inference.completer import Completion
from ..inference.flying_pixels import enlarged, on_surface
from ..sensors.camera import Calibration
from ..sensors.messages import Messages, as_records
from ..sensors.projection import resize_sparse
from .intake import Capture

# Each topic under depth/, and its type in sensor_msgs.
TOPICS = {
    "camera_info": "CameraInfo",
    "dense": "Image",
    "confidence": "Image",
    "sparse": "Image",
    "image": "Image",
    "preview": "Image",
    "points": "PointCloud2",
}


class Outputs:
    """Maps in the rectified image's geometry, of `size`, with NaN for unknown."""

    def __init__(
        self,
        capture: Capture,
        raw_rgb: np.ndarray,
        network_input: tuple[np.ndarray, np.ndarray],
        completion: Completion,
        timings_ms: dict[str, float],
    ) -> None:
        self.capture, self.timings_ms = capture, timings_ms
        self.network_rgb, self.network_sparse_m = network_input
        self._raw_rgb, self.completion = raw_rgb, completion
        full = capture.settings.output.size == "image"
        height, width = (raw_rgb if full else self.network_rgb).shape[:2]
        self.size = width, height

    @cached_property
    def depth_m(self) -> np.ndarray:
        """Along optical Z."""
        return enlarged(self._small_m, *self.size)

    @cached_property
    def confidence(self) -> np.ndarray:
        """From 0 to 1, and 0 where the depth is unknown."""
        return cv2.resize(self.completion.confidence, self.size) * (self.depth_m > 0)

    @cached_property
    def sparse_m(self) -> np.ndarray:
        """The returns that the network was given."""
        sparse_m = resize_sparse(self.network_sparse_m, *self.size)
        return np.where(sparse_m > 0, sparse_m, np.float32(np.nan))

    @cached_property
    def rgb(self) -> np.ndarray:
        """The image, registered to the depth."""
        if self.network_rgb.shape[1::-1] == self.size:
            return self.network_rgb
        return self.capture.view.rectify(self._raw_rgb, *self.size)

    @cached_property
    def preview(self) -> np.ndarray:
        """The depth in colour over the image, at the network's size."""
        colours = colourise(self._small_m, depth_range(self.network_sparse_m))
        return cv2.addWeighted(colours, 0.7, self.network_rgb, 0.3, 0)

    @cached_property
    def calibration(self) -> Calibration:
        """That of the depth."""
        return self.capture.view.rectified_calibration(*self.size)

    @cached_property
    def points(self) -> np.ndarray:
        """x, y, z and rgb records in the image's frame, with no veil behind objects' edges."""
        depth_m, view = self._small_m, self.capture.view
        stride = self.capture.settings.output.points_stride
        wanted = self.network_sparse_m > 0  # So that no stride steps over a thin pole.
        wanted[::stride, ::stride] = True
        wanted &= on_surface(depth_m, self.completion.confidence, self.network_sparse_m)
        rows, columns = np.nonzero(wanted)
        camera, z_m = view.pinhole.resized(*depth_m.shape[::-1]), depth_m[rows, columns]
        x_m, y_m = (columns - camera.cx) / camera.fx * z_m, (rows - camera.cy) / camera.fy * z_m
        packed = cv2.cvtColor(self.network_rgb, cv2.COLOR_RGB2BGRA)
        packed[..., 3] = 0  # Or some colours would read as NaN.
        points_m = np.stack([x_m, y_m, z_m], axis=1) - view.view_from_camera[:3, 3]
        return as_records(points_m, rgb=packed.view(np.float32)[rows, columns, 0])

    def message(self, topic: str, messages: Messages, stamp_ns: int) -> Any:
        """What to publish on one of `TOPICS`."""
        header = messages.header(stamp_ns, self.capture.image.header.frame_id)
        builders: dict[str, Callable[[], Any]] = {
            "camera_info": lambda: messages.camera_info(header, self.calibration),
            "dense": lambda: messages.image(header, self.depth_m),
            "confidence": lambda: messages.image(header, self.confidence),
            "sparse": lambda: messages.image(header, self.sparse_m),
            "image": lambda: messages.image(header, self.rgb),
            "preview": lambda: messages.image(header, self.preview),
            "points": lambda: messages.cloud(header, self.points),
        }
        return builders[topic]()

    @cached_property
    def _small_m(self) -> np.ndarray:
        depth_m, least = self.completion.masked_m, self.capture.settings.output.min_confidence
        if least:
            depth_m[self.completion.confidence < least] = np.nan
        unseen = self.capture.view.unseen(*depth_m.shape[::-1])
        if unseen is not None:
            depth_m[unseen] = np.nan
        return depth_m
