"""Accuracy on a bag: against beams held out of the input, and against a depth topic."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ...errors import FrameError
from ...evaluation.metrics import Scores
from ...evaluation.obstacles import ObstacleScores
from ...geometry.projection import Pinhole, resize_sparse
from ...inference.resizing import resized_nearest
from ...pipeline.health import Health
from ...pipeline.outputs import Outputs
from ...pipeline.pipeline import Pipeline
from ...sensors.beams import scan_beams
from ...sensors.clouds import stamp_ns
from ...sensors.images import decode_depth

_SAME_MOMENT_NS = 10_000_000


class HeldOutBeams:
    """Completes each capture from every other beam, and scores that on the beams between."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline  # May be replaced between frames.
        self._classical = Pipeline(pipeline.completer.settings.classical())
        self._scores = {"network": Scores(), "classical": Scores()}
        self._method = ""
        self.obstacles = ObstacleScores()

    def add(self, outputs: Outputs) -> dict[str, float]:
        """This frame's MAE for each method, in mm; empty if it has too few points in view."""
        capture = outputs.capture
        beams = scan_beams(capture.scan)
        kept, self._method = beams.numbers % 2 == 0, beams.method
        camera = capture.view.pinhole.resized(*outputs.network_sparse_m.shape[::-1])
        labels_m, figures = capture.sparse_m(camera, ~kept), {}
        for name, pipeline in ("network", self.pipeline), ("classical", self._classical):
            half = pipeline.process(capture, kept)
            truth_m = labels_m * (half.network_sparse_m == 0)
            if half.network_sparse_m.any() and truth_m.any():
                figures[f"{name}_mae_mm"] = self._scores[name].add(
                    half.completion.depth_m, truth_m
                )["mae_mm"]
                if name == "network":
                    self.obstacles.add(half.network_depth_m, half.network_sparse_m, truth_m, camera)
        return figures

    def summary(self) -> dict[str, Any]:
        """For metrics.json."""
        held_out = "time" if self._method == "time" else f"beams, found by {self._method}"
        return {
            "held_out_by": held_out,
            **{name: scores.summary() for name, scores in self._scores.items()},
            "obstacles": self.obstacles.summary(),
        }


class _Result(NamedTuple):
    time_ns: int
    camera: Pinhole
    depth_m: np.ndarray
    sparse_m: np.ndarray


class DepthTopic:
    """Scores published depth against depth images of the same moment, registered to the camera."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._truths: deque[tuple[int, Any]] = deque(maxlen=12)
        self._results: deque[_Result] = deque(maxlen=12)
        self._scores, self.obstacles = Scores(), ObstacleScores()

    def add_truth(self, message: Any) -> None:
        """Take in a depth Image."""
        self._truths.append((stamp_ns(message), message))
        self._match()

    def add(self, outputs: Outputs) -> None:
        """Take in a result."""
        capture, maps = outputs.capture, (outputs.depth_m, outputs.network_sparse_m)
        self._results.append(_Result(capture.stamp_ns, capture.view.pinhole, *maps))
        self._match()

    def summary(self) -> dict[str, Any]:
        """For metrics.json. Only pixels that both have a depth in are scored."""
        return {**self._scores.summary(), "obstacles": self.obstacles.summary()}

    def _match(self) -> None:
        for _ in range(len(self._results)):
            result = self._results.popleft()
            time_ns, camera, depth_m, sparse_m = result
            truths = [
                message for at_ns, message in self._truths if abs(at_ns - time_ns) < _SAME_MOMENT_NS
            ]
            if not truths:
                self._results.append(result)
                continue
            try:
                truth_m = decode_depth(truths[0])
            except FrameError as error:
                self._health.warn("depth_topic", str(error))
                continue
            if (
                abs(truth_m.shape[1] / truth_m.shape[0] * depth_m.shape[0] / depth_m.shape[1] - 1)
                > 0.02
            ):
                self._health.warn("depth_topic", "the depth topic has another shape than the image")
                continue
            size = truth_m.shape[::-1]
            depth_m, sparse_m = resized_nearest(depth_m, *size), resize_sparse(sparse_m, *size)
            self._scores.add(depth_m, truth_m * (depth_m > 0))
            self.obstacles.add(depth_m, sparse_m, truth_m, camera.resized(*size))
