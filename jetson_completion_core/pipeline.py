"""One capture in, dense depth out. The node, replay, the demo and the benchmark all run this."""

from __future__ import annotations

import contextlib
import time
from typing import Iterator

import numpy as np

from .completer import CompleterSettings, DepthCompleter
from .intake import Capture
from .outputs import Outputs
from .sensors.decoder import Decoder
from .sensors.occlusion import hidden
from .sensors.projection import Pinhole, z_buffer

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


def project(capture: Capture, camera: Pinhole, shots: np.ndarray | None = None) -> np.ndarray:
    """The capture's scan, or the `shots` that are True, as `camera` sees it."""
    indices, pixels, depth_m = camera.locate(capture.points_in_view_m())
    lidar_m = capture.view_from_lidar[:3, 3]
    kept = np.ones(len(indices), bool) if shots is None else shots[indices]
    # A shot without a return may be written as zeros, which land at the LiDAR itself.
    suspects = np.flatnonzero(depth_m < abs(lidar_m[2]) + (1 if capture.sweep is None else 20))
    kept[suspects] &= capture.scan.points_m[indices[suspects]].any(axis=1)
    if not kept.all():
        pixels, depth_m = pixels[kept], depth_m[kept]
    if capture.sweep:
        lidar_m = (capture.view_from_lidar @ capture.sweep.now_from_start)[:3, 3]
    seen = ~hidden(camera, pixels, depth_m, lidar_m)
    return z_buffer(pixels[seen], depth_m[seen], (camera.height, camera.width))


@contextlib.contextmanager
def timed(timings_ms: dict[str, float], stage: str) -> Iterator[None]:
    """Record how long the block takes."""
    start_s = time.perf_counter()
    yield
    timings_ms[stage] = 1000 * (time.perf_counter() - start_s)
