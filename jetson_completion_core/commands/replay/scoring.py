"""Accuracy on a bag: against later scans, against beams held out of the input, and against a depth topic."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ...depth_images import side_by_side
from ...errors import FrameError
from ...evaluation.later_scans import LaterScans, Moment
from ...evaluation.metrics import Averages, Scores, published_shares
from ...evaluation.obstacles import ObstacleScores
from ...evaluation.series import Series
from ...frame.completer import CompleterSettings, DepthCompleter
from ...geometry.projection import Pinhole, resize_sparse
from ...geometry.resizing import resized_nearest
from ...pipeline.health import Health
from ...pipeline.outputs import Outputs
from ...pipeline.pipeline import Pipeline
from ...sensors.beams import scan_beams
from ...sensors.clouds import stamp_ns
from ...sensors.images import decode_depth

_SAME_MOMENT_NS = 10_000_000
_EXAMPLES = 2
_MIN_LATER_SHARE = 0.2  # Of the scored frames. Fewer do not speak for the bag.


class Example(NamedTuple):
    """A frame to show, with the share of it that was right."""

    right: float
    time_s: float
    picture: np.ndarray


class Trace:
    """One way of scoring over time, with the frames that did best and worst, the best first."""

    def __init__(self) -> None:
        self.series = Series()
        self.examples: list[Example] = []

    def add(self, moment: Moment, figures: dict[str, float]) -> None:
        """Take in a scored frame."""
        assert moment.depths_m is not None
        self.series.add({"time_s": moment.time_s, **figures})
        kept, right = self.examples, figures["network"]
        if (
            len(kept) < 2 * _EXAMPLES
            or not kept[_EXAMPLES].right <= right <= kept[_EXAMPLES - 1].right
        ):
            picture = side_by_side(moment.rgb, moment.sparse_m, moment.depths_m["network"])
            kept.append(Example(right, moment.time_s, picture))
            kept.sort(key=lambda example: -example.right)
            del kept[_EXAMPLES:-_EXAMPLES]


class Scorer:
    """Scores one camera's frames in both ways that a bag allows without ground truth."""

    def __init__(self, settings: CompleterSettings, every: int) -> None:
        self._classical = DepthCompleter.from_settings(settings.classical())
        self._every, self._count, self._timeline = every, 0, 0
        self._last_scan: object = None
        self._later, self._held_out = LaterScans(), _HeldOutBeams(self._classical)
        self._traces = {"later_scans": Trace(), "held_out": Trace()}

    def add(self, outputs: Outputs, pipeline: Pipeline, time_s: float) -> None:
        """Take in what `pipeline` has just published."""
        capture, rgb, sparse_m = outputs.capture, outputs.network_rgb, outputs.network_sparse_m
        camera = capture.view.pinhole.resized(*sparse_m.shape[::-1])
        pose = capture.world_from_camera
        if pose is not None:
            pose = pose @ np.linalg.inv(capture.view.view_from_camera)
        if capture.timeline != self._timeline:
            self._score_waiting()
        moment, self._timeline = Moment(time_s, camera, pose, rgb, sparse_m), capture.timeline
        if self._count % self._every == 0 and sparse_m.any():
            interpolated_m = self._classical.complete(rgb, sparse_m).masked_m
            depths_m = {"network": outputs.network_depth_m, "classical": interpolated_m}
            moment = moment._replace(depths_m=depths_m)
            figures = self._held_out.add(outputs, pipeline, camera)
            if figures:
                self._traces["held_out"].add(moment, figures)
        self._count += 1
        scan = capture.scans[0].scan
        if scan is not self._last_scan:  # At the camera's rate, several frames share one.
            for scored in self._later.add(moment):
                self._traces["later_scans"].add(*scored)
        self._last_scan = scan

    def conclude(self) -> tuple[dict[str, Any], Trace, ObstacleScores]:
        """The figures for metrics.json, and the details of the way that `scored_against` names."""
        self._score_waiting()
        later, held_out = (trace.series.count for trace in self._traces.values())
        way = "later_scans" if later > _MIN_LATER_SHARE * held_out else "held_out"
        figures = {
            "scored_against": way,
            "later_scans": self._later.summary(),
            "held_out": self._held_out.summary(),
        }
        scores = self._later if way == "later_scans" else self._held_out
        return figures, self._traces[way], scores.obstacles

    def _score_waiting(self) -> None:
        for scored in self._later.finish():
            self._traces["later_scans"].add(*scored)


class _HeldOutBeams:
    """Completes a capture again from every other beam, and scores that on the beams between."""

    def __init__(self, classical: DepthCompleter) -> None:
        self._classical, self._method = classical, ""
        self._errors = {"network": Scores(), "classical": Scores()}
        self._shares = {name: Averages() for name in self._errors}
        self.obstacles = ObstacleScores()

    def add(self, outputs: Outputs, pipeline: Pipeline, camera: Pinhole) -> dict[str, float]:
        """The share that each method has right; empty if too few points are in view."""
        capture = outputs.capture
        beams = scan_beams(capture.scans[0].scan)
        kept, self._method = beams.numbers % 2 == 0, beams.method
        half = pipeline.process(capture, kept)
        sparse_m = half.network_sparse_m
        truth_m = capture.sparse_m(camera, ~kept) * (sparse_m == 0)
        if not (sparse_m.any() and truth_m.any()):
            return {}
        interpolated, figures = self._classical.complete(half.network_rgb, sparse_m), {}
        for name, mean_m, published_m in (
            ("network", half.completion.depth_m, half.network_depth_m),
            ("classical", interpolated.depth_m, interpolated.masked_m),
        ):
            self._errors[name].add(mean_m, truth_m)
            self._shares[name].add(shares := published_shares(published_m, truth_m))
            figures[name] = shares["right"]
        self.obstacles.add(half.network_depth_m, sparse_m, truth_m, camera)
        return figures

    def summary(self) -> dict[str, Any]:
        """The errors in mm are those of the mean depth, which every pixel has."""
        held_out = "time" if self._method == "time" else f"beams, found by {self._method}"
        methods = {
            name: {**errors.summary(), **self._shares[name].means()}
            for name, errors in self._errors.items()
        }
        frames = self._shares["network"].count
        obstacles = self.obstacles.summary()
        return {"held_out_by": held_out, "frames": frames, **methods, "obstacles": obstacles}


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
        self._scores, self._shares, self.obstacles = Scores(), Averages(), ObstacleScores()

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
        """For metrics.json. The errors in mm are over the pixels that both have a depth in."""
        obstacles = self.obstacles.summary()
        return {**self._scores.summary(), **self._shares.means(), "obstacles": obstacles}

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
            self._shares.add(published_shares(depth_m, truth_m))
            self.obstacles.add(depth_m, sparse_m, truth_m, camera.resized(*size))
