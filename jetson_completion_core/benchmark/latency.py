"""Timing the pipeline, message in to message out, for several models and backends in one run."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import platform
import resource
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Sequence

import cv2
import numpy as np
from tqdm import tqdm

from ..evaluation.series import Series
from ..pipeline.intake import Intake
from ..pipeline.outputs import Outputs
from ..pipeline.pipeline import STAGES, Pipeline, timed
from ..pipeline.settings import PipelineSettings
from ..sensors.limits import MAX_POINTS
from ..sensors.messages import Messages
from ..settings import Settings, setting
from .power import PowerMeter, describe_power
from .workload import Workload

_ROWS = ("pair", *STAGES, "messages", "all_but_network", "pipeline", "whole_frame_inference")
_WARM_UP, _ROUND = 3, 10
_MAX_DIFFERENCE = 0.005


@dataclass(frozen=True)
class BenchmarkSettings(Settings):
    """The load."""

    points: int = setting(120_000, "In the cloud", within=(64, MAX_POINTS))
    distorted: bool = setting(False, "The image needs rectifying")
    frames: int = setting(100, "To time, for each model and backend", within=(1, 1e7))
    duration: float = setting(0.0, "Then run each for this many seconds at --rate", within=(0, 1e7))
    live: bool = setting(False, "Spend --duration on the real node over DDS; needs rclpy")
    rate: float = setting(30.0, "Frames a second that --duration offers", within=(0.1, 1000))


class _Candidate:
    def __init__(self, settings: PipelineSettings, workload: Workload) -> None:
        self.settings = dataclasses.replace(settings, camera_from_lidar=workload.camera_from_lidar)
        self.pipeline, self.series = Pipeline(self.settings), Series(2**16)
        self._workload, self._intake, self._stamp_ns = workload, Intake(self.settings), 10**9
        self._intake.camera_info(workload.camera_info)

    def frame(self) -> tuple[Outputs, dict[str, float]]:
        """Every backend waits for its device before it returns, so the clock may stop."""
        self._stamp_ns += 10**8
        image, cloud = self._workload.stamped(self._stamp_ns)
        row: dict[str, float] = {}
        with timed(row, "pipeline"):
            with timed(row, "pair"):
                self._intake.image(image, self._stamp_ns)
                captures = self._intake.cloud(cloud, self._stamp_ns)
                # The first scan may wait for a nearer image, since the camera's rate is unknown.
                (capture,) = captures or self._intake.poll(self._stamp_ns + 10**9)
            outputs = self.pipeline.process(capture)
            with timed(row, "messages"):
                for topic in ("camera_info", "dense"):
                    outputs.message(topic, Messages(), self._stamp_ns)
        return outputs, {
            **row,
            **outputs.timings_ms,
            "all_but_network": row["pipeline"] - outputs.timings_ms["network"],
        }

    def measure(self, frames: int) -> None:
        """Time the pipeline, and then the network alone with no rows skipped."""
        rows = [self.frame()[1] for _ in range(frames)]
        outputs = self.frame()[0]
        height, width = outputs.network_sparse_m.shape
        padding = (0, -height % 32, 0, -width % 32)
        inputs = [
            cv2.copyMakeBorder(a, *padding, cv2.BORDER_CONSTANT)
            for a in (outputs.network_rgb, outputs.network_sparse_m)
        ]
        self.pipeline.completer.backend.run(*inputs)
        for row in rows:
            with timed(row, "whole_frame_inference"):
                self.pipeline.completer.backend.run(*inputs)
            self.series.add(row)
        self.frame()

    def soak_test(self, seconds: float, rate_hz: float) -> dict[str, Any]:
        """Offer frames by the clock. As in the node, one that a newer overtakes is dropped."""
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
    candidates: Sequence[PipelineSettings], size: tuple[int, int], load: BenchmarkSettings
) -> dict[str, Any]:
    """The figures, ready for JSON. Candidates take turns, so that a busy moment hits all alike."""
    workload, results = Workload(*size, load.points, load.distorted, Messages()), []
    with contextlib.ExitStack() as stack:
        running = []
        for settings in candidates:
            running.append(_Candidate(settings, workload))
            stack.callback(running[-1].pipeline.close)
        depths_m = [[each.frame() for _ in range(_WARM_UP)][-1][0].depth_m for each in running]
        with PowerMeter() as meter:
            for done in tqdm(range(0, load.frames, _ROUND), unit="round", disable=None):
                for each in running:
                    each.measure(min(_ROUND, load.frames - done))
        for each, depth_m in zip(running, depths_m):
            timings = {name: each.series.spread(name) for name in _ROWS}
            result: dict[str, Any] = {
                "backend": each.pipeline.completer.backend.description,
                "timings_ms": timings,
            }
            result["fps"] = 1000 / float(each.series.column("pipeline").mean())
            peers = [
                m
                for peer, m in zip(running, depths_m)
                if _same_network(peer.settings, each.settings)
            ]
            if len(peers) > 1:
                difference = max(
                    float(np.nanmean(np.abs(depth_m / peer_m - 1))) for peer_m in peers
                )
                result.update(difference=difference, agrees=difference < _MAX_DIFFERENCE)
            if load.duration and not load.live:
                result["endurance"] = each.soak_test(load.duration, load.rate)
            results.append(result)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if platform.system() == "Darwin" else 2**10
    )
    setup = {"machine": _machine(), "size": "{}x{}".format(*size), **dataclasses.asdict(load)}
    return {**setup, "peak_memory_mb": peak_mb, "power": meter.summary(), "results": results}


def report(figures: Mapping[str, Any]) -> str:
    """The result of `benchmark` as Markdown."""
    results = figures["results"]
    lines = [
        figures["machine"],
        f"{figures['size']}{', distorted' * figures['distorted']}, "
        f"{figures['points']} points, {figures['frames']} frames",
        "",
        "| Median / p99, ms | " + " | ".join(result["backend"] for result in results) + " |",
        "|---" * (1 + len(results)) + "|",
    ]
    for name in _ROWS:
        cells = (
            "{median:.2f} / {p99:.2f}".format(**result["timings_ms"][name]) for result in results
        )
        lines.append(f"| {name.replace('_', ' ')} | {' | '.join(cells)} |")
    lines += [
        "| frames a second | " + " | ".join(f"{result['fps']:.1f}" for result in results) + " |",
        "",
    ]
    lines.append(
        f"Peak memory of this process: {figures['peak_memory_mb']:.0f} MB. "
        f"Power: {describe_power(figures['power'])}."
    )
    for result in results:
        if "agrees" in result:
            verb = "agrees" if result["agrees"] else "DISAGREES"
            lines.append(
                f"{result['backend']} {verb} with the others: {result['difference']:.3%} apart on average."
            )
        if "endurance" in result:
            run = result["endurance"]
            lines.append(
                f"{result['backend']}, {figures['duration']:g} s at "
                f"{figures['rate']:g} Hz: {run['dropped']} of "
                f"{run['offered']} frames dropped; p99 latency "
                f"{run['latency_ms']['p99']:.1f} ms; power: {describe_power(run['power'])}."
            )
    return "\n".join(lines)


def _same_network(one: PipelineSettings, other: PipelineSettings) -> bool:
    return one.model == other.model and "classical" not in (one.backend, other.backend)


def _machine() -> str:
    board = Path("/proc/device-tree/model")
    name = board.read_text().strip("\0\n") if board.exists() else platform.machine()
    versions = (
        f"Python {platform.python_version()}, NumPy {np.__version__}, OpenCV {cv2.__version__}"
    )
    return f"{name}, {cv2.getNumberOfCPUs()} cores; {versions}"
