"""One capture in, dense depth out. The node, replay, the demo and the benchmark all run this."""

from __future__ import annotations

import contextlib
import time
from typing import Iterator

import numpy as np

from ..inference.completer import CompleterSettings, DepthCompleter
from ..sensors.decoder import Decoder
from .intake import Capture
from .outputs import Outputs
from .sparse_input import project

STAGES = ("decode", "rectify", "project", "network", "mask")


class Pipeline:
    """Holds the backend. Use it from one thread at a time, and close it."""

    def __init__(self, settings: CompleterSettings, decoder: Decoder | None = None) -> None:
        self.completer = DepthCompleter.from_settings(settings)
        self._decoder = decoder or Decoder()
        # Once glibc has freed a block this large it reuses smaller ones. Otherwise it returns each
        # frame's arrays to the kernel, and the page faults cost a third of all but the network.
        np.empty(30 << 20, np.uint8)

    def process(self, capture: Capture, shots: np.ndarray | None = None) -> Outputs:
        """Complete a capture, from all of its scan or from the `shots` that are True."""
        timings_ms: dict[str, float] = {}
        self.completer.settings = capture.settings
        view = capture.view
        camera = view.pinhole.resized(
            *self.completer.working_size(view.pinhole.width, view.pinhole.height)
        )
        with timed(timings_ms, "decode"):
            raw_rgb = self._decoder.image(capture.image)
        with timed(timings_ms, "rectify"):
            rgb = view.rectify(raw_rgb, camera.width, camera.height)
        with timed(timings_ms, "project"):
            sparse_m = project(capture, camera, shots)
        with timed(timings_ms, "mask"):
            completion = self.completer.complete_checked(rgb, sparse_m)
        timings_ms["network"] = self.completer.network_ms
        timings_ms["mask"] -= self.completer.network_ms
        return Outputs(capture, raw_rgb, (rgb, sparse_m), completion, timings_ms)

    def close(self) -> None:
        """Release the backend."""
        self.completer.close()


@contextlib.contextmanager
def timed(timings_ms: dict[str, float], stage: str) -> Iterator[None]:
    """Record how long the block takes."""
    start_s = time.perf_counter()
    yield
    timings_ms[stage] = 1000 * (time.perf_counter() - start_s)
