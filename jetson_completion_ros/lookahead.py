"""Decoding, rectifying and tracking an image while its scan is still on its way."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from jetson_completion_core.errors import FrameError
from jetson_completion_core.frame.memory import Memory
from jetson_completion_core.pipeline.capture import Capture
from jetson_completion_core.pipeline.health import UNEXPECTED
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.pipeline.stream import Stream
from jetson_completion_core.sensors.camera import CameraView
from jetson_completion_core.sensors.clouds import stamp_ns
from jetson_completion_core.sensors.decoder import EarlyImages


class Lookahead:
    """Guesses which of a camera's images the next scan will choose, from the rhythm of the scans.

    A wrong guess costs only time, since a frame uses early work only if it has that very image.
    """

    def __init__(self, decoder: EarlyImages, images: Stream) -> None:
        self._decoder, self._images = decoder, images
        self._scans = Stream()  # When each frame's scan crossed the view, by the images' stamps.
        self._target: tuple[CameraView, tuple[int, int], Memory | None] | None = None

    def follow(self, capture: Capture, pipeline: Pipeline) -> None:
        """Take note of a frame. At the camera's rate no image waits, so nothing is guessed."""
        if capture.settings.sync.rate == "lidar":
            self._scans.add(capture.arrival_ns, capture.stamp_ns - round(capture.offset_s * 1e9))
            pinhole = capture.view.pinhole
            size = pipeline.completer.working_size(pinhole.width, pinhole.height)
            self._target = capture.view, size, capture.memory

    def expects(self, image: Any) -> bool:
        """Whether no other image is likely to be nearer to the next scan."""
        scans = self._scans
        apart_ns = abs(stamp_ns(image) - scans.time_ns - scans.period_ns)
        return bool(scans.period_ns) and apart_ns <= self._images.period_ns / 2

    def prepare(self, image: Any, world_from_camera: np.ndarray | None = None) -> None:
        """Do the work for an expected image. Call it in the thread that prepares the frames."""
        assert self._target is not None
        view, size, memory = self._target
        with contextlib.suppress(FrameError, *UNEXPECTED):  # Its frame will count the error.
            rgb = view.rectify_early(self._decoder.decode_early(image, camera=self), *size)
            if memory:
                memory.look_ahead(rgb, stamp_ns(image) / 1e9, world_from_camera)
