"""The frames that a calibration is judged on, and how they are chosen from a recording."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Sequence, TypeVar

import cv2
import numpy as np

from ..errors import FrameError
from ..geometry import transforms
from ..geometry.motion import VELOCITY_SPAN_S
from ..geometry.projection import Pinhole, size_within
from ..pipeline.intake import Capture
from ..sensors.decoder import Decoder

T = TypeVar("T")

_FRAMES = 24
_PIXEL_BUDGET = 1216 * 384
_THUMBNAIL = (48, 27)
_CHANGED_SHARE = 0.03


@dataclass(frozen=True)
class Frame:
    """A rectified image with the returns of its scan, which stay in the LiDAR's frame."""

    rgb: np.ndarray
    camera: Pinhole
    view_from_lidar: np.ndarray
    measured_m: np.ndarray  # Nx3, as the LiDAR gave them.
    points_m: np.ndarray  # Nx3, deskewed to the image's time if the rig's motion is known.
    rings: np.ndarray | None = None
    velocity: np.ndarray | None = None  # 3x4: gives a point's change per second of time offset.
    view_from_camera: np.ndarray = dataclasses.field(default_factory=transforms.rigid)
    timed: bool = False  # Each point has its own time.

    @classmethod
    def from_capture(cls, capture: Capture, rgb: np.ndarray) -> Frame:
        """From a capture and its rectified image, which may have any size."""
        scan, sweep, velocity = capture.scan, capture.sweep, None
        returned = scan.returned
        camera = capture.view.pinhole.resized(rgb.shape[1], rgb.shape[0])
        body = capture.view.body(camera.width, camera.height)
        if body is not None:
            indices, pixels, _ = camera.locate(capture.points_in_view_m())
            returned = returned.copy()
            returned[indices[body.ravel()[pixels]]] = False
        measured_m = points_m = scan.points_m[returned]
        if sweep is not None:
            points_m = sweep.moved(np.eye(4), scan.points_m, scan.offsets_s)[returned]
            if sweep.now_from_earlier is not None:
                velocity = (np.eye(4) - sweep.now_from_earlier)[:3] / VELOCITY_SPAN_S
        rings = None if scan.rings is None else scan.rings[returned]
        view_from_camera, timed = capture.view.view_from_camera, scan.offsets_s is not None
        returns = measured_m, points_m, rings, velocity
        return cls(rgb, camera, capture.view_from_lidar, *returns, view_from_camera, timed)

    @property
    def camera_from_lidar(self) -> np.ndarray:
        """The extrinsic calibration, as the parameter and TF give it."""
        return np.linalg.inv(self.view_from_camera) @ self.view_from_lidar

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """A tiny grey copy of the image."""
        return _thumbnail(self.rgb)

    def mounted(self, camera_from_lidar: np.ndarray) -> Frame:
        """The same frame with another extrinsic calibration."""
        return dataclasses.replace(self, view_from_lidar=self.view_from_camera @ camera_from_lidar)

    def sparse_m(self) -> np.ndarray:
        """The returns as a depth map."""
        return self.camera.project(transforms.apply(self.view_from_lidar, self.points_m))


class Sampler:
    """Keeps a few frames, spread over a recording of any length, that show different scenes."""

    def __init__(self) -> None:
        self.capture: Capture | None = None  # The first one that was kept.
        self._kept: list[Frame] = []
        self._offered, self._stride = 0, 1
        self._decoder = Decoder()

    @property
    def frames(self) -> list[Frame]:
        """In the order of the recording."""
        return spread(self._kept, _FRAMES)

    def offer(self, capture: Capture) -> None:
        """Consider a capture. Most cost nothing."""
        self._offered += 1
        if self._offered % self._stride or not capture.scan.returned.any():
            return
        if self.capture and capture.scan.frame_id != self.capture.scan.frame_id:
            return  # Another LiDAR on the same topic.
        pinhole = capture.view.pinhole
        size = size_within(pinhole.width, pinhole.height, _PIXEL_BUDGET)
        try:
            rgb = capture.view.rectify(self._decoder.image(capture.image), *size)
        except FrameError:  # The pipeline reports it.
            return
        small = _thumbnail(rgb)
        if any(same_scene(small, frame.thumbnail) for frame in self._kept[::-1]):
            return
        self.capture = self.capture or capture
        self._kept.append(Frame.from_capture(capture, rgb))
        if len(self._kept) == 2 * _FRAMES:
            self._kept, self._stride = self._kept[::2], 2 * self._stride


def _thumbnail(rgb: np.ndarray) -> np.ndarray:
    return cv2.resize(rgb, _THUMBNAIL, interpolation=cv2.INTER_AREA).mean(axis=2)


def same_scene(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two frames' thumbnails differ only by noise, as those of a rig at rest do."""
    change = second - first
    noticeable = max(first.std() / 6, 1.5)
    return bool((np.abs(change - np.median(change)) > noticeable).mean() < _CHANGED_SHARE)


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(place)] for place in places]
