"""One capture in, dense depth out. The node, replay, the demo and the benchmark all run this."""

from __future__ import annotations

import contextlib
import functools
import logging
import time
from typing import Any, Callable, Iterator, NamedTuple

import numpy as np

from ..frame.complete import Prepared, complete
from ..frame.completer import CompleterSettings, DepthCompleter
from ..frame.memory import Memory
from ..frame.picture import Picture
from ..sensors.camera import CameraView
from ..sensors.decoder import Decoder
from ..sensors.images import is_compressed
from .capture import Capture
from .outputs import Outputs

log = logging.getLogger(__name__)

STAGES = ("decode", "rectify", "returns", "network", "mask")


class Rectified(NamedTuple):
    """An image message, ready for a frame."""

    raw_rgb: Callable[[], np.ndarray]  # Only `depth/image` needs it.
    picture: Picture  # At the network's size.
    timings_ms: dict[str, float]


class Pipeline:
    """Holds the backend, so close it. Several cameras may share one."""

    def __init__(self, settings: CompleterSettings, decoder: Decoder | None = None) -> None:
        self.completer = DepthCompleter.from_settings(settings)
        self._decoder = decoder or Decoder()
        if licence := self.completer.licence:
            terms = ", which forbids commercial use" if "-NC" in licence else ""
            log.info("model: %s, under the licence %s%s", settings.model, licence, terms)
        # Once glibc has freed a block this large it reuses smaller ones. Otherwise it returns each
        # frame's arrays to the kernel, and the page faults cost a third of all but the network.
        np.empty(30 << 20, np.uint8)

    def rectified(self, image: Any, view: CameraView) -> Rectified:
        """The work on an image that needs no scan and no earlier frame. Any thread may do it."""
        timings_ms: dict[str, float] = {}
        size = self.completer.working_size(view.pinhole.width, view.pinhole.height)
        with timed(timings_ms, "decode"):
            raw_rgb = self._decoder.image(image)
        with timed(timings_ms, "rectify"):
            picture = Picture(view.rectify(raw_rgb, *size))
        # To save memory, an image is decoded again if it is needed. For a compressed one that is slow.
        if is_compressed(image):
            return Rectified(lambda: raw_rgb, picture, timings_ms)
        return Rectified(functools.partial(self._decoder.image, image), picture, timings_ms)

    def steps(
        self, capture: Capture, shots: np.ndarray | None = None, image: Rectified | None = None
    ) -> Iterator[Any]:
        """A frame's way, in three steps that different threads may take.

        They give the `NetworkInput`, then the `Masking`, and then the `Outputs`.
        Only the second uses the backend. A camera's frames take the first in their order.

        With `shots`, only those of the first scan that are True count, and nothing is remembered.
        `image` is the capture's own, if that has been rectified already.
        """
        raw_rgb, picture, image_ms = image or self.rectified(capture.image, capture.view)
        timings_ms = {**dict.fromkeys(STAGES, 0.0), **image_ms}
        camera = capture.view.pinhole.resized(*picture.rgb.shape[1::-1])
        memory = capture.memory if capture.memory and shots is None else Memory()
        frame = complete(self.completer.backend, picture, capture.reading(camera, shots), memory)
        with timed(timings_ms, "returns"):
            prepared = next(frame)
            if shots is None:
                _report(capture, prepared, memory)
        yield prepared.network_input

        with timed(timings_ms, "network"):
            masking = next(frame)
        yield masking

        with timed(timings_ms, "mask"):
            completion = next(frame).completion
        # Cropping, padding and copying around the backend are not the network's time.
        timings_ms["mask"] += timings_ms["network"] - masking.network_ms
        timings_ms["network"] = masking.network_ms
        yield Outputs(capture, raw_rgb, prepared, completion, timings_ms)

    def process(self, capture: Capture, shots: np.ndarray | None = None) -> Outputs:
        """All `steps` in this thread."""
        *_, outputs = self.steps(capture, shots)
        if capture.memory:
            capture.memory.tidy()
        return outputs

    def close(self) -> None:
        """Release the backend."""
        self.completer.close()


def _report(capture: Capture, prepared: Prepared, memory: Memory) -> None:
    """Tell the user what the frame has found wrong with its inputs."""
    health = capture.health
    if health is None:
        return
    if prepared.rejected[0]:
        health.rejected(*prepared.rejected)
    if prepared.image_fault:
        said = f"the image is {prepared.image_fault}, so only the LiDAR's own returns are published"
        health.affected("blind_camera", f"{said} there")
    if capture.world_from_camera is not None and memory.tracker.odometry_keeps_failing:
        said = "the odometry does not fit the frames, so the motion is taken from those alone"
        health.warn("poses_misfit", said)


@contextlib.contextmanager
def timed(timings_ms: dict[str, float], stage: str) -> Iterator[None]:
    """Record how long the block takes."""
    start_s = time.perf_counter()
    yield
    timings_ms[stage] = 1000 * (time.perf_counter() - start_s)
