"""Accuracy on a bag: against later scans, against beams held out of the input, and against a depth topic."""

from __future__ import annotations

import dataclasses
from collections import deque
from typing import Any, Iterable, NamedTuple

import numpy as np

from ...errors import FrameError
from ...evaluation.cloud_scores import Cloud, CloudScores, FrameScore
from ...evaluation.later_scans import LaterScans, Moment
from ...evaluation.metrics import Averages, Scores, published_shares
from ...evaluation.rig_scale import Floor
from ...frame.completer import CompleterSettings, DepthCompleter
from ...geometry.projection import Pinhole, resize_sparse
from ...geometry.resizing import resized_nearest
from ...pipeline.health import Health
from ...pipeline.outputs import Outputs
from ...pipeline.pipeline import Pipeline
from ...sensors.beams import scan_beams
from ...sensors.clouds import stamp_ns
from ...sensors.images import decode_depth
from .gallery import Gallery

_SAME_MOMENT_NS = 10_000_000
_MIN_LATER_SHARE = 0.2  # Of the scored frames. Fewer do not speak for the bag.


class Scorer:
    """Scores one camera's frames in both ways that a bag allows without ground truth."""

    def __init__(self, settings: CompleterSettings, every: int, gallery: Gallery) -> None:
        self._classical = DepthCompleter.from_settings(settings.classical())
        self._every, self._count, self._pose = every, 0, np.eye(4)
        self._last_scan: object = None
        self._later, self._held_out = LaterScans(), _HeldOutBeams(self._classical)
        self._gallery, self._coverage = gallery, Averages()
        # Of the frames that wait for later scans. They stand in where those show nothing new.
        self._held_out_scores: deque[FrameScore | None] = deque()

    def add(self, outputs: Outputs, pipeline: Pipeline, time_s: float, cloud: Cloud) -> None:
        """Take in what `pipeline` has just published."""
        rgb, sparse_m = outputs.network_rgb, outputs.network_sparse_m
        scan, motion = outputs.capture.scans[0].scan, outputs.prepared.motion
        # The measured motion has the pitch that wheel odometry lacks, and needs no odometry at all.
        if motion is None:
            self._show(self._later.finish())
        else:
            self._pose = self._pose @ np.linalg.inv(motion.now_from_before)
        moment = Moment(time_s, network_camera(outputs), self._pose, rgb, sparse_m)
        moment = moment._replace(has_new_scan=scan is not self._last_scan)
        if self._count % self._every == 0:
            interpolated_m = self._classical.complete(rgb, sparse_m).masked_m
            depths_m = {"network": outputs.network_depth_m, "classical": interpolated_m}
            moment = moment._replace(depths_m=depths_m, cloud=cloud)
            covered = interpolated_m < cloud.floor.scale.range_m
            if covered.any():
                self._coverage.add({"known": float((outputs.network_depth_m[covered] > 0).mean())})
            self._held_out_scores.append(self._held_out.add(outputs, pipeline, cloud.floor))
        self._count, self._last_scan = self._count + 1, scan
        self._show(self._later.add(moment))

    def conclude(self) -> dict[str, Any]:
        """The figures for metrics.json. `scored_against` names the way that speaks for the bag.

        `known_between_beams` needs no reference: it is the share of the pixels that the LiDAR covers
        within the obstacles' range, and that have a published depth.
        """
        self._show(self._later.finish())
        later, held_out = self._later.summary(), self._held_out.summary()
        by_later = later["frames"] > _MIN_LATER_SHARE * held_out["frames"]
        way = "later_scans" if by_later else "held_out"
        scores = {"scored_against": way, "later_scans": later, "held_out": held_out}
        return {**scores, "known_between_beams": self._coverage.means().get("known")}

    def _show(self, done: Iterable[tuple[Moment, FrameScore | None]]) -> None:
        for moment, score in done:
            held_out = self._held_out_scores.popleft()
            self._gallery.add(moment, score or held_out, "later_scans" if score else "held_out")


def network_camera(outputs: Outputs) -> Pinhole:
    """The camera of the maps that have the network's size."""
    return outputs.capture.view.pinhole.resized(*outputs.network_sparse_m.shape[::-1])


def cloud_of(outputs: Outputs, floor: Floor) -> Cloud:
    """`depth/obstacles`, in the frame of the rectified camera."""
    points_m = np.column_stack([outputs.obstacles[axis] for axis in "xyz"])
    return Cloud(points_m + outputs.capture.view.view_from_camera[:3, 3], floor)


class _HeldOutBeams:
    """Completes a capture again from every other beam, and scores that on the beams between."""

    def __init__(self, classical: DepthCompleter) -> None:
        self._classical, self._method = classical, ""
        self._errors = {"network": Scores(), "classical": Scores()}
        self._shares = {name: Averages() for name in self._errors}
        self._obstacles = CloudScores()

    def add(self, outputs: Outputs, pipeline: Pipeline, floor: Floor) -> FrameScore | None:
        """None if too few points are in view."""
        if not outputs.network_sparse_m.any():
            return None
        # What goes wrong with half of a scan is no finding about the rig.
        capture, camera = dataclasses.replace(outputs.capture, health=None), network_camera(outputs)
        beams = scan_beams(capture.scans[0].scan)
        kept, self._method = beams.numbers % 2 == 0, beams.method
        half = pipeline.process(capture, kept)
        sparse_m = half.network_sparse_m
        truth_m = capture.sparse_m(camera, ~kept) * (sparse_m == 0)
        if not (sparse_m.any() and truth_m.any()):
            return None
        interpolated = self._classical.complete(half.network_rgb, sparse_m)
        for name, mean_m, published_m in (
            ("network", half.completion.depth_m, half.network_depth_m),
            ("classical", interpolated.depth_m, interpolated.masked_m),
        ):
            self._errors[name].add(mean_m, truth_m)
            self._shares[name].add(published_shares(published_m, truth_m))
        cloud = cloud_of(half, floor)
        return self._obstacles.add(cloud, half.network_depth_m, sparse_m, truth_m, camera)

    def summary(self) -> dict[str, Any]:
        """The errors in mm are those of the mean depth, which every pixel has."""
        held_out = "time" if self._method == "time" else f"beams, found by {self._method}"
        methods = {
            name: {**errors.summary(), **self._shares[name].means()}
            for name, errors in self._errors.items()
        }
        frames = self._shares["network"].count
        return {"held_out_by": held_out, "frames": frames, **methods, **self._obstacles.summary()}


class _Result(NamedTuple):
    time_ns: int
    camera: Pinhole
    depth_m: np.ndarray
    sparse_m: np.ndarray
    cloud: Cloud


class DepthTopic:
    """Scores published depth against depth images of the same moment, registered to the camera."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._truths: deque[tuple[int, Any]] = deque(maxlen=12)
        self._results: deque[_Result] = deque(maxlen=12)
        self._scores, self._shares, self._obstacles = Scores(), Averages(), CloudScores()

    def add_truth(self, message: Any) -> None:
        """Take in a depth Image."""
        self._truths.append((stamp_ns(message), message))
        self._match()

    def add(self, outputs: Outputs, cloud: Cloud) -> None:
        """Take in a result."""
        capture, maps = outputs.capture, (outputs.depth_m, outputs.network_sparse_m)
        self._results.append(_Result(capture.stamp_ns, capture.view.pinhole, *maps, cloud))
        self._match()

    def summary(self) -> dict[str, Any]:
        """For metrics.json. The errors in mm are over the pixels that both have a depth in."""
        return {**self._scores.summary(), **self._shares.means(), **self._obstacles.summary()}

    def _match(self) -> None:
        for _ in range(len(self._results)):
            result = self._results.popleft()
            time_ns, camera, depth_m, sparse_m, cloud = result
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
            self._obstacles.add(cloud, depth_m, sparse_m, truth_m, camera.resized(*size))
