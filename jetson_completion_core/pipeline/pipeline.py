"""One capture in, dense depth out. The node, replay, the demo and the benchmark all run this."""

from __future__ import annotations

import contextlib
import time
from typing import Iterator, NamedTuple

import numpy as np

from ..geometry.visibility import Parallax
from ..inference.completer import CompleterSettings, DepthCompleter, NetworkRun
from ..sensors.decoder import Decoder
from .intake import Capture
from .outputs import Outputs

STAGES = ("decode", "rectify", "project", "network", "mask")


class PreparedFrame(NamedTuple):
    """A capture as the network takes it: `rgb` and `sparse_m` are of the working size."""

    capture: Capture
    raw_rgb: np.ndarray
    rgb: np.ndarray
    sparse_m: np.ndarray
    timings_ms: dict[str, float]


class Pipeline:
    """Holds the backend, so close it. `process` is `prepare`, `run_network` and `finish` in a row.

    Those three may work on different frames in different threads, but only one thread at a time
    may call `run_network` or `process`.
    """

    def __init__(self, settings: CompleterSettings, decoder: Decoder | None = None) -> None:
        self.completer = DepthCompleter.from_settings(settings)
        self._decoder = decoder or Decoder()
        # Once glibc has freed a block this large it reuses smaller ones. Otherwise it returns each
        # frame's arrays to the kernel, and the page faults cost a third of all but the network.
        np.empty(30 << 20, np.uint8)

    def process(self, capture: Capture, shots: np.ndarray | None = None) -> Outputs:
        """Complete a capture, from all of its scan or from the `shots` that are True."""
        self.completer.settings = capture.settings
        frame = self.prepare(capture, shots)
        run = self.run_network(frame)
        self.completer.network_ms = run.network_ms
        return self.finish(frame, run)

    def prepare(self, capture: Capture, shots: np.ndarray | None = None) -> PreparedFrame:
        """Decode and rectify the image, and project the scan."""
        timings_ms: dict[str, float] = {}
        view = capture.view
        camera = view.pinhole.resized(
            *self.completer.working_size(view.pinhole.width, view.pinhole.height)
        )
        with timed(timings_ms, "decode"):
            raw_rgb = self._decoder.image(capture.image)
        with timed(timings_ms, "rectify"):
            rgb = view.rectify(raw_rgb, camera.width, camera.height)
        with timed(timings_ms, "project"):
            sparse_m = capture.sparse_m(camera, shots)
        return PreparedFrame(capture, raw_rgb, rgb, sparse_m, timings_ms)

    def run_network(self, frame: PreparedFrame) -> NetworkRun:
        """The only stage that uses the backend."""
        with timed(frame.timings_ms, "network"):
            return self.completer.run_network(frame.rgb, frame.sparse_m)

    def finish(self, frame: PreparedFrame, run: NetworkRun) -> Outputs:
        """Mask the network's maps."""
        timings_ms = dict(frame.timings_ms)
        with timed(timings_ms, "mask"):
            capture, view = frame.capture, frame.capture.view
            camera = view.pinhole.resized(*frame.sparse_m.shape[::-1])
            parallaxes = [Parallax(camera, placed.viewpoint_m(view)) for placed in capture.scans]
            completion = self.completer.finish(run, capture.settings, parallaxes)
        # Cropping, padding and copying around the backend are not the network's time.
        timings_ms["mask"] += timings_ms["network"] - run.network_ms
        timings_ms["network"] = run.network_ms
        network_input = frame.rgb, frame.sparse_m
        return Outputs(frame.capture, frame.raw_rgb, network_input, completion, timings_ms)

    def close(self) -> None:
        """Release the backend."""
        self.completer.close()


@contextlib.contextmanager
def timed(timings_ms: dict[str, float], stage: str) -> Iterator[None]:
    """Record how long the block takes."""
    start_s = time.perf_counter()
    yield
    timings_ms[stage] = 1000 * (time.perf_counter() - start_s)
