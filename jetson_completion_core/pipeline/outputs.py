"""One frame's results. Each is computed on first use, so an output that nobody reads costs nothing."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Callable

import cv2
import numpy as np

from ..depth_images import colourise, depth_range, millimetres
from ..geometry import transforms
from ..geometry.ground import above_ground, find_ground
from ..geometry.projection import resize_sparse
from ..inference.completion import Completion, masked
from ..inference.flying_pixels import on_surface
from ..inference.masks import published_m
from ..inference.resizing import enlarged, enlarged_surface, resized_nearest
from ..sensors.camera import Calibration
from ..sensors.messages import Messages, as_records
from ..sensors.sparse_depth import enlarged_returns
from .intake import Capture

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
# A step in depth from one pixel to the next that the cloud keeps: both in metres and as a share.
_STEP_M, _STEP_SHARE = 0.1, 0.005
# Of the cloud, beside a thousand shots of each scan. A table top may fill the view, but not a scan.
_GROUND_SAMPLES = 300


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
        self._raw_rgb, self.completion = raw_rgb, completion  # Before the output's limits.
        full = capture.settings.output.size == "image"
        height, width = (raw_rgb if full else self.network_rgb).shape[:2]
        self.size = width, height

    @cached_property
    def depth_m(self) -> np.ndarray:
        """Along optical Z."""
        if self.capture.settings.output.depth == "mean":
            return enlarged(self.network_depth_m, *self.size)
        depth_m = enlarged_surface(self.network_depth_m, *self.size)
        if depth_m is not self.network_depth_m:
            # A return's pixel at the network's size does not always cover its pixel at this one.
            scans, view = self.capture.scans, self.capture.view
            pixels, return_m = enlarged_returns(scans, view, self.network_depth_m, self.size)
            depth_m.ravel()[pixels] = return_m
        return depth_m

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
        return self.capture.view.rectify(self._raw_rgb, *self.size)

    @cached_property
    def preview(self) -> np.ndarray:
        """The depth in colour over the image, at the network's size."""
        colours = colourise(self.network_depth_m, depth_range(self.network_sparse_m))
        return cv2.addWeighted(colours, 0.7, self.network_rgb, 0.3, 0)

    @cached_property
    def calibration(self) -> Calibration:
        """That of the depth."""
        return self.capture.view.rectified_calibration(*self.size)

    @cached_property
    def points(self) -> np.ndarray:
        """x, y, z and rgb records in the image's frame, without flying pixels."""
        depth_m, view = self.network_depth_m, self.capture.view
        stride = self.capture.settings.output.points_stride
        confidence, sparse_m = self.completion.confidence, self.network_sparse_m
        firm = (depth_m > 0) & ((confidence >= self.completion.cloud_confidence) | (sparse_m > 0))
        if self.capture.settings.output.depth == "mean":  # Its steps in depth are flying pixels.
            firm &= on_surface(depth_m, confidence, sparse_m)
            chosen = np.zeros_like(firm)
            chosen[::stride, ::stride] = True
        else:
            chosen = _thinned(masked(depth_m, firm), stride)
        wanted = firm & (chosen | (sparse_m > 0))
        rows, columns = np.nonzero(wanted)
        camera, z_m = view.pinhole.resized(*depth_m.shape[::-1]), depth_m[rows, columns]
        x_m, y_m = (columns - camera.cx) / camera.fx * z_m, (rows - camera.cy) / camera.fy * z_m
        packed = cv2.cvtColor(self.network_rgb, cv2.COLOR_RGB2BGRA)
        packed[..., 3] = 0  # Or some colours would read as NaN.
        points_m = np.stack([x_m, y_m, z_m], axis=1) - view.view_from_camera[:3, 3]
        return as_records(points_m, rgb=packed.view(np.float32)[rows, columns, 0])

    @cached_property
    def obstacles(self) -> np.ndarray:
        """`points` without the ground. Where no ground is to be found, all of them."""
        points_m = np.column_stack([self.points[axis] for axis in "xyz"])
        samples_m = [points_m[:: len(points_m) // _GROUND_SAMPLES | 1]]
        for placed in self.capture.scans:
            sample = placed.scan.sample
            samples_m += [
                transforms.apply(placed.camera_from_lidar, sample.points_m[sample.returned])
            ]
        ups = [self.capture.scans[0].camera_from_lidar[:3, 2], np.array([0.0, -1, 0])]
        if self.capture.world_from_camera is not None:  # For a rig that is tilted as a whole.
            ups.insert(0, self.capture.world_from_camera[2, :3])
        ground = find_ground(np.concatenate(samples_m), ups)
        return self.points if ground is None else self.points[above_ground(points_m, ground)]

    def message(self, topic: str, messages: Messages, stamp_ns: int) -> Any:
        """What to publish on one of `TOPICS`."""
        header = messages.header(stamp_ns, self.capture.image.header.frame_id)
        width, height = self.size
        if self.capture.settings.output.even_size:
            width, height = width - width % 2, height - height % 2
        if topic == "camera_info":
            info = messages.camera_info(header, self.calibration)
            info.width, info.height = width, height
            return info
        if topic == "preview":
            return messages.image(header, self.preview)
        if TOPICS[topic] == "PointCloud2":
            return messages.cloud(header, getattr(self, topic))
        maps: dict[str, Callable[[], np.ndarray]] = {
            "dense": lambda: self.depth_m,
            "dense_mm": lambda: millimetres(self.depth_m),
            "confidence": lambda: self.confidence,
            "sparse": lambda: self.sparse_m,
            "image": lambda: self.rgb,
        }
        return messages.image(header, maps[topic]()[:height, :width])

    @cached_property
    def network_depth_m(self) -> np.ndarray:
        """The published depth at the network's size."""
        output, view = self.capture.settings.output, self.capture.view
        size, range_m = self.completion.valid.shape[::-1], (output.min_depth_m, output.max_depth_m)
        unseen = view.unseen(*size), view.body(*size)
        mean = output.depth == "mean"
        return published_m(self.completion, mean, output.min_confidence, range_m, unseen)


def _thinned(depth_m: np.ndarray, stride: int) -> np.ndarray:
    """HxW bool: one pixel of each block of `stride` squared, and any that it cannot stand for.

    On a fence that is seen at a grazing angle, neighbouring pixels are far apart in depth, so a
    plain grid would leave gaps in it.
    """
    height, width = depth_m.shape
    corner_m = depth_m[::stride, ::stride].repeat(stride, 1).repeat(stride, 0)[:height, :width]
    with np.errstate(invalid="ignore"):
        chosen = ~(np.abs(depth_m - corner_m) < stride * np.maximum(_STEP_M, _STEP_SHARE * depth_m))
    chosen[::stride, ::stride] = True
    return chosen
