"""One capture in, dense depth out. The node, replay, the demo and the benchmark all run this."""

from __future__ import annotations

import contextlib
import logging
import time
from typing import Any, Iterator

import numpy as np

from ..geometry.visibility import Parallax
from ..inference.completer import CompleterSettings, DepthCompleter
from ..inference.masks import completion_of
from ..sensors.decoder import Decoder
from .capture import Capture
from .outputs import Outputs

log = logging.getLogger(__name__)

STAGES = ("decode", "rectify", "project", "recall", "network", "mask")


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

    def steps(self, capture: Capture, shots: np.ndarray | None = None) -> Iterator[Any]:
        """A frame's way, in three steps that different threads may take.

        They give the network's image and scan, then the `NetworkRun`, and then the `Outputs`.
        Only the second uses the backend. A camera's frames take the first in their order.

        With `shots`, only those of the first scan that are True count, and nothing is remembered.
        """
        view, timings_ms = capture.view, dict.fromkeys(STAGES, 0.0)
        camera = view.pinhole.resized(
            *self.completer.working_size(view.pinhole.width, view.pinhole.height)
        )
        with timed(timings_ms, "decode"):
            raw_rgb = self._decoder.image(capture.image)
        with timed(timings_ms, "rectify"):
            rgb = view.rectify(raw_rgb, camera.width, camera.height)
        with timed(timings_ms, "project"):
            sparse_m = capture.sparse_m(camera, shots)
            parallaxes = [Parallax(camera, placed.viewpoint_m(view)) for placed in capture.scans]
        with timed(timings_ms, "recall"):
            recall = capture.recall(rgb, sparse_m, parallaxes[0]) if shots is None else None
        yield rgb, sparse_m

        with timed(timings_ms, "network"):
            run = self.completer.run_network(rgb, sparse_m, recall)
        yield run

        with timed(timings_ms, "mask"):
            completion = completion_of(run, capture.settings.support_radius_px, parallaxes)
        # Cropping, padding and copying around the backend are not the network's time.
        timings_ms["mask"] += timings_ms["network"] - run.network_ms
        timings_ms["network"] = run.network_ms
        yield Outputs(capture, raw_rgb, (rgb, sparse_m), completion, timings_ms)

    def process(self, capture: Capture, shots: np.ndarray | None = None) -> Outputs:
        """All `steps` in this thread."""
        *_, outputs = self.steps(capture, shots)
        return outputs

    def close(self) -> None:
        """Release the backend."""
        self.completer.close()


@contextlib.contextmanager
def timed(timings_ms: dict[str, float], stage: str) -> Iterator[None]:
    """Record how long the block takes."""
    start_s = time.perf_counter()
    yield
    timings_ms[stage] = 1000 * (time.perf_counter() - start_s)
