"""Decoding, rectifying and tracking an image while its scan is still on its way."""

from __future__ import annotations

import functools
from typing import Any, Callable, NamedTuple

import numpy as np

from jetson_completion_core.frame.memory import Memory
from jetson_completion_core.lazy import Later
from jetson_completion_core.pipeline.capture import Capture
from jetson_completion_core.pipeline.pipeline import Pipeline, Rectified
from jetson_completion_core.pipeline.stream import Stream
from jetson_completion_core.sensors.camera import CameraView
from jetson_completion_core.sensors.clouds import stamp_ns


class _Route(NamedTuple):
    """What an image is rectified and tracked with."""

    pipeline: Pipeline
    view: CameraView
    memory: Memory | None


class EarlyWork(NamedTuple):
    """For an expected image. `track` needs the thread that prepares the frames."""

    image: Later[Rectified]
    track: Callable[[], None]


class Lookahead:
    """Guesses which of a camera's images the next scan will choose, from the rhythm of the scans.

    A wrong guess costs only time, since a frame uses early work only if it has that very image.
    """

    def __init__(self, images: Stream) -> None:
        self._images = images
        self._scans = Stream()  # When each frame's scan crossed the view, by the images' stamps.
        self._route: _Route | None = None  # The last frame's.
        self._expected: tuple[Any, Later[Rectified]] | None = None

    def follow(self, capture: Capture, pipeline: Pipeline) -> Later[Rectified] | None:
        """Take note of a frame. Returns its image, if that is the expected one.

        At the camera's rate no image waits, so nothing is guessed.
        """
        route, before = _Route(pipeline, capture.view, capture.memory), self._route
        if capture.settings.sync.rate == "lidar":
            self._scans.add(capture.arrival_ns, capture.stamp_ns - round(capture.offset_s * 1e9))
        self._route = route
        if route != before:
            self._expected = None
        expected = self._expected
        return expected[1] if expected and expected[0] is capture.image else None

    def expects(self, image: Any) -> bool:
        """Whether no other image is likely to be nearer to the next scan."""
        scans = self._scans
        apart_ns = abs(stamp_ns(image) - scans.time_ns - scans.period_ns)
        return bool(scans.period_ns) and apart_ns <= self._images.period_ns / 2

    def work_on(self, message: Any, world_from_camera: np.ndarray | None = None) -> EarlyWork:
        """Make this the expected image."""
        assert self._route is not None
        pipeline, view, memory = self._route
        image = Later(functools.partial(pipeline.rectified, message, view))
        self._expected = message, image

        def track() -> None:
            if memory:
                memory.look_ahead(image().picture, stamp_ns(message) / 1e9, world_from_camera)

        return EarlyWork(image, track)
