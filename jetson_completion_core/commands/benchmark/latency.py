"""Timing the pipeline, message in to message out, for several models and backends in one run."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, Sequence

import cv2
from tqdm import tqdm

from ...errors import CompletionError
from ...evaluation.series import Series
from ...inference.backends import is_jetson
from ...inference.backends.base import NetworkBackend
from ...inference.model_file import SIZE_MULTIPLE, find_model
from ...pipeline.intake import Capture, Intake
from ...pipeline.outputs import TOPICS, Outputs
from ...pipeline.pipeline import STAGES, Pipeline, timed
from ...rig.settings import PipelineSettings
from ...sensors.cdr import write_message
from ...sensors.clouds import MAX_POINTS
from ...sensors.messages import VIEWS
from ...settings import Settings, setting
from ..make_bag.records import CAMERA_INFO, IMAGE, ODOMETRY, POINTS
from .agreement import Answer, agreement, parity
from .baseline import against_baseline
from .machine import available_memory_mb, describe_machine, peak_memory_mb
from .power import PowerMeter
from .workload import Case, Workload

log = logging.getLogger(__name__)

_PIPELINE_ROWS = ("pair", *STAGES, "messages", "all_but_network", "pipeline")
_ROWS = (*_PIPELINE_ROWS, "complete", "whole_frame_inference")
# What each of the node's threads does.
_THREADS = (("pair",), ("decode", "rectify"), ("returns",), ("network",), ("mask", "messages"))
_IMAGE_RATES_HZ = {"lidar": 10.0, "camera": 30.0}  # By the stamps, for each `sync.rate`.
_WARM_UP, _ROUND = 8, 10


@dataclass(frozen=True)
class BenchmarkSettings(Settings):
    """The load."""

    points: int = setting(120_000, "In the cloud", within=(64, MAX_POINTS))
    distorted: bool = setting(False, "The image needs rectifying, as it does without --size")
    frames: int = setting(100, "To time, for each model and backend", within=(1, 1e7))
    duration: float = setting(0.0, "Then run each for this many seconds at --rate", within=(0, 1e7))
    live: bool = setting(False, "Spend --duration on the real node over DDS; needs rclpy")
    no_baseline: bool = setting(False, "Do not time a network of the paper's shape beside ours")
    rate: float = setting(30.0, "Frames a second that --duration offers", within=(0.1, 1000))


class _Candidate:
    def __init__(self, settings: PipelineSettings, workload: Workload) -> None:
        start_s = time.monotonic()
        self.settings = workload.settings(settings)
        self.pipeline, self.series = Pipeline(self.settings), Series(2**16)
        self._intake, self._topics = Intake(self.settings), workload.case.topics
        self._records = workload.records(10**10)
        self._captures: deque[Capture] = deque()
        self.backend = self.pipeline.completer.backend
        try:
            self.first = self.frame()[0]
        except BaseException:
            self.pipeline.close()
            raise
        self._first_frame_s = time.monotonic() - start_s
        height, width = self.first.network_sparse_m.shape
        padding = (0, -height % SIZE_MULTIPLE, 0, -width % SIZE_MULTIPLE)
        self.whole_frame = [
            cv2.copyMakeBorder(values, *padding, cv2.BORDER_CONSTANT)
            for values in (self.first.network_rgb, self.first.network_sparse_m)
        ]

    def frame(self) -> tuple[Outputs, dict[str, float]]:
        """Every backend waits for its device before it returns, so the clock may stop."""
        pair_ms = 0.0
        while not self._captures:
            pair_ms += self._take_message()
        capture, row = self._captures.popleft(), {"pair": pair_ms}
        with timed(row, "pipeline"):
            outputs = self.pipeline.process(capture)
            with timed(row, "messages"):
                for topic in self._topics:
                    write_message(TOPICS[topic], outputs.message(topic, VIEWS, capture.stamp_ns))
        row["pipeline"] += pair_ms
        return outputs, {
            **row,
            **outputs.timings_ms,
            "all_but_network": row["pipeline"] - outputs.timings_ms["network"],
        }

    def _take_message(self) -> float:
        """Returns the ms that the intake took for it."""
        intake, (time_ns, topic, message) = self._intake, next(self._records)
        takers: dict[str, Any] = {
            CAMERA_INFO: intake.camera_info,
            IMAGE: intake.image,
            POINTS: intake.cloud,
            ODOMETRY: intake.odometry,
        }
        start_s = time.perf_counter()
        self._captures += takers[topic](message, time_ns)
        taken_ms = 1000 * (time.perf_counter() - start_s)
        if intake.health.drops:
            raise CompletionError(f"the rig gives no depth: {intake.health.findings()[0].message}")
        return taken_ms

    def measure(self, frames: int) -> None:
        """Time the pipeline, then `complete`, and then the network with no rows skipped."""
        self.frame()  # Each kind of work first runs once untimed, to fill the CPU's caches.
        rows = [self.frame()[1] for _ in range(frames)]
        for row in rows:
            with timed(row, "complete"):
                self.complete()
        self.backend.infer(*self.whole_frame)
        for row in rows:
            with timed(row, "whole_frame_inference"):
                self.backend.infer(*self.whole_frame)
            self.series.add(row)

    def complete(self) -> None:
        """`DepthCompleter.complete` on the first frame."""
        self.pipeline.completer.complete(self.first.network_rgb, self.first.network_sparse_m)

    def answer(self) -> Answer | None:
        """The network's own maps for the first frame. Interpolation has none to compare."""
        if not isinstance(self.backend, NetworkBackend):
            return None
        height, width = self.first.network_sparse_m.shape
        maps = [each[:height, :width].copy() for each in self.backend.infer(*self.whole_frame)]
        return Answer(str(find_model(self.settings.model).resolve()), self.backend.precision, maps)

    def figures(self) -> dict[str, Any]:
        """What `measure` found, and the backend's parity."""
        column = self.series.column
        slowest_ms = max(sum(float(column(name).mean()) for name in names) for names in _THREADS)
        figures = {
            "backend": self.backend.description,
            "timings_ms": {name: self.series.spread(name) for name in _ROWS},
            "fps": 1000 / float(column("pipeline").mean()),
            "overlapped_fps": 1000 / slowest_ms,
            "remembered_returns": self._intake.memory.size,
            "first_frame_s": self._first_frame_s,
            **parity(self.backend, self.settings.model, *self.whole_frame[1].shape),
        }
        if hasattr(self.backend, "uses_cuda_graph"):
            figures["cuda_graph"] = self.backend.uses_cuda_graph
        return figures

    def soak_test(self, seconds: float, rate_hz: float) -> dict[str, Any]:
        """Offer frames by the clock. As in the node, a frame is dropped once a newer one is due."""
        offered, index, latencies = max(round(seconds * rate_hz), 1), 0, Series(2**16)
        start_s = time.monotonic()
        with PowerMeter() as meter, tqdm(total=offered, unit="frame", disable=None) as bar:
            while index < offered:
                time.sleep(max(start_s + index / rate_hz - time.monotonic(), 0))
                self.frame()
                elapsed_s = time.monotonic() - start_s
                latencies.add({"ms": 1000 * (elapsed_s - index / rate_hz)})
                index = max(index + 1, math.floor(elapsed_s * rate_hz))
                bar.update(min(index, offered) - bar.n)
        dropped = offered - latencies.count
        return {
            "offered": offered,
            "dropped": dropped,
            "latency_ms": latencies.spread("ms"),
            "power": meter.summary(),
        }


def benchmark(
    candidates: Sequence[PipelineSettings], case: Case, load: BenchmarkSettings
) -> dict[str, Any]:
    """The figures, ready for JSON. Candidates take turns, so that a busy moment hits all alike."""
    workload = Workload(case, load.points, _IMAGE_RATES_HZ[case.sync_rate])
    figures = {
        "machine": describe_machine(),
        **dataclasses.asdict(load),
        **case._asdict(),
        "size": "{}x{}".format(*case.size),
    }
    before_mb = available_memory_mb()
    with contextlib.ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(0)  # As in the node.
        running = []
        for settings in candidates:
            running.append(_Candidate(settings, workload))
            stack.callback(running[-1].pipeline.close)
            for _ in range(_WARM_UP):
                running[-1].frame()
        with PowerMeter() as meter:
            for done in tqdm(range(0, load.frames, _ROUND), unit="round", disable=None):
                for each in running:
                    each.measure(min(_ROUND, load.frames - done))
        soaked = load.duration and not load.live
        soak_tests = [each.soak_test(load.duration, load.rate) for each in running if soaked]
        # Memory is read before the checks below, whose FP32 reference takes some of its own.
        figures.update(peak_memory_mb=peak_memory_mb(), power=meter.summary())
        after_mb = available_memory_mb()
        if is_jetson() and before_mb and after_mb:
            figures["system_memory_mb"] = before_mb - after_mb
        results = [each.figures() for each in running]
        for each, result in zip(running, results):
            if not load.no_baseline and isinstance(each.backend, NetworkBackend):
                try:
                    result["baseline"] = against_baseline(
                        each.settings, each.complete, each.whole_frame, load.frames
                    )
                except CompletionError as error:  # Our own figures stand without it.
                    log.warning("the paper's network could not be timed: %s", error)
        answers = [each.answer() for each in running]
    for result, soak_test in zip(results, soak_tests):
        result["endurance"] = soak_test
    networks = [answer for answer in answers if answer]
    for each, result, answer in zip(running, results, answers):
        if answer:
            result.update(agreement(answer, networks, each.first.completion.valid))
    return {**figures, "results": results}
