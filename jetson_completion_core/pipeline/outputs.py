"""One frame's results. Each is computed on first use, so an output that nobody reads costs nothing."""

from __future__ import annotations

from typing import Any, Callable

import cv2
import numpy as np

from ..depth_images import colourise, depth_range, millimetres
from ..frame.cloud import RECORD, cloud_of
from ..frame.complete import Prepared
from ..frame.completion import Completion, enlarge_surface, masked
from ..frame.drops import edges_of_drops
from ..frame.flying_pixels import on_surface
from ..frame.mask import published_m
from ..frame.obstacles import Terrain
from ..geometry.projection import resize_sparse
from ..geometry.resizing import enlarged, resized_nearest
from ..lazy import cached_property
from ..sensors.camera import Calibration
from ..sensors.cdr import blank_depth_image, write_message
from ..sensors.messages import VIEWS, Messages
from .capture import Capture

# Each topic under depth/, and its type in sensor_msgs.
TOPICS = {
    "camera_info": "CameraInfo",
    "dense": "Image",
    "dense_mm": "Image",
    "confidence": "Image",
    "sparse": "Image",
    "image": "Image",
    "preview": "Image",
    "points": "PointCloud2",
    "obstacles": "PointCloud2",
}


class Outputs:
    """Maps in the rectified image's geometry, of `size`, with NaN for unknown."""

    def __init__(
        self,
        capture: Capture,
        raw_rgb: Callable[[], np.ndarray],
        prepared: Prepared,
        completion: Completion,
        timings_ms: dict[str, float],
    ) -> None:
        self.capture, self.timings_ms = capture, timings_ms
        self.prepared = prepared
        frame = prepared.network_input
        self.network_rgb, self.network_sparse_m = frame.rgb, frame.sparse_m
        self._raw_rgb, self.completion = raw_rgb, completion  # Before the output's limits.
        height, width = self.network_rgb.shape[:2]
        if capture.settings.output.size == "image":
            width, height = capture.view.pinhole.width, capture.view.pinhole.height
        self.size = width, height
        even = capture.settings.output.even_size
        self._message_size = (width - width % 2, height - height % 2) if even else self.size
        is_larger = (height, width) != self.network_sparse_m.shape
        self._enlarges_surface = is_larger and capture.settings.output.depth != "mean"

    @cached_property
    def depth_m(self) -> np.ndarray:
        """Along optical Z."""
        if not self._enlarges_surface:
            return enlarged(self.network_depth_m, *self.size)
        large_m = np.empty(self.size[::-1], np.float32)
        return enlarge_surface(self.network_depth_m, self.prepared.fresh, large_m)

    @cached_property
    def confidence(self) -> np.ndarray:
        """From 0 to 1, and 0 where the depth is unknown."""
        return resized_nearest(self.completion.confidence, *self.size) * (self.depth_m > 0)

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
        return self.capture.view.rectify(self._raw_rgb(), *self.size)

    @cached_property
    def preview(self) -> np.ndarray:
        """The depth in colour over the image, at the network's size."""
        colours = colourise(self.network_depth_m, depth_range(self.network_sparse_m))
        return cv2.addWeighted(colours, 0.7, self.network_rgb, 0.3, 0)

    @cached_property
    def calibration(self) -> Calibration:
        """That of the depth."""
        return self.capture.view.rectified_calibration(*self.size)

    @property
    def points(self) -> np.ndarray:
        """x, y, z and rgb records in the image's frame, without flying pixels."""
        return self._cloud.view(RECORD).ravel()

    @cached_property
    def obstacles(self) -> np.ndarray:
        """`points` without the ground, and with the edges of drops."""
        capture, prepared = self.capture, self.prepared
        footing = prepared.footing()
        ground = footing and footing.ground
        if capture.health and not (ground and ground.measured) and len(self._cloud):
            held = "all that is higher than TF's base frame" if ground else "every point"
            said = f"no floor has been in view, so depth/obstacles holds {held}"
            capture.health.affected("no_ground", said)
        if footing is None:
            return self.points
        depth_m, view = self.network_depth_m, capture.view
        terrain = Terrain(self._cloud, view.view_from_camera, footing, capture.settings.ground)
        camera = view.pinhole.resized(*depth_m.shape[::-1])
        maps = prepared.network_input.remembered_m, self.completion.confidence
        obstacles = terrain.obstacles(*maps, camera)
        edges = edges_of_drops(terrain, prepared.fresh, depth_m, camera)
        return (
            (np.concatenate([obstacles, edges]) if len(edges) else obstacles).view(RECORD).ravel()
        )

    @cached_property
    def _cloud(self) -> np.ndarray:
        depth_m, view, output = (
            self.network_depth_m,
            self.capture.view,
            self.capture.settings.output,
        )
        if output.depth == "mean":  # Its steps in depth are flying pixels.
            firm = on_surface(depth_m, self.completion.confidence, self.network_sparse_m)
            depth_m = masked(depth_m, firm)
        camera, origin_m = view.pinhole.resized(*depth_m.shape[::-1]), view.view_from_camera[:3, 3]
        frame = self.prepared.network_input
        return cloud_of(depth_m, self.completion, frame, camera, origin_m, output.points_stride)

    def message(self, topic: str, messages: Messages, stamp_ns: int) -> Any:
        """What to publish on one of `TOPICS`."""
        header = messages.header(stamp_ns, self.capture.image.header.frame_id)
        width, height = self._message_size
        if topic == "camera_info":
            info = messages.camera_info(header, self.calibration)
            info.width, info.height = width, height
            return info
        if topic == "preview":
            return messages.image(header, self.preview)
        if TOPICS[topic] == "PointCloud2":
            return messages.cloud(header, getattr(self, topic), known_finite=True)
        maps: dict[str, Callable[[], np.ndarray]] = {
            "dense": lambda: self.depth_m,
            "dense_mm": lambda: millimetres(self.depth_m),
            "confidence": lambda: self.confidence,
            "sparse": lambda: self.sparse_m,
            "image": lambda: self.rgb,
        }
        return messages.image(header, maps[topic]()[:height, :width])

    def serialised(self, topic: str, stamp_ns: int) -> bytes | np.ndarray:
        """The bytes of `message`. The surface is enlarged straight into them, which saves a copy."""
        if not (topic == "dense" and self._enlarges_surface and self._message_size == self.size):
            return write_message(TOPICS[topic], self.message(topic, VIEWS, stamp_ns))
        header = VIEWS.header(stamp_ns, self.capture.image.header.frame_id)
        serialised, pixels = blank_depth_image(header, *self.size)
        # The maps that are made from the depth then need not enlarge it again.
        self.depth_m = enlarge_surface(self.network_depth_m, self.prepared.fresh, pixels)
        return serialised

    @cached_property
    def network_depth_m(self) -> np.ndarray:
        """The published depth at the network's size."""
        output = self.capture.settings.output
        mean, range_m = output.depth == "mean", (output.min_depth_m, output.max_depth_m)
        return published_m(self.completion, mean, output.min_confidence, range_m)
