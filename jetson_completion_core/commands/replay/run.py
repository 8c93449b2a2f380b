"""`replay`: a bag through the node's own pipeline, into depth files, figures and a report."""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence, Tuple

import cv2
import numpy as np

from ...bags.judging import judge_recording
from ...bags.layout import storage_files
from ...bags.playback import Playback, captures_of
from ...bags.recorded_rig import offer_of
from ...bags.writer import BagWriter, remove_unpacked_copy
from ...depth_images import side_by_side, write_depth
from ...errors import DataError, SettingsError
from ...evaluation import blind_zone
from ...evaluation.rig_scale import RigScale, ScaleOptions, upward
from ...evaluation.series import Series
from ...files import Manifest, Results, plain_name, write_atomically, write_json
from ...pipeline.causes import BLOCKER
from ...pipeline.intake import Capture
from ...pipeline.outputs import TOPICS, Outputs
from ...pipeline.pipeline import STAGES
from ...pipeline.pool import PipelinePool
from ...rig.topics import IMAGES
from ...settings import Settings, setting
from ..check.printed import calibrate_advice
from .criteria import criteria_of
from .depth_bag import DepthBag
from .gallery import Gallery
from .report import CameraReport, doubted_overlays, render_cameras
from .scoring import DepthTopic, Scorer, cloud_of, network_camera
from .verdict import cameras_verdict, verdict

_SUMMARIES = ("metrics.json", "report.html")


@dataclass(frozen=True)
class ReplayOptions(Settings):
    """What to write besides the depth, the figures and the report, and how to score."""

    write_bag: bool = setting(False, "Also write the node's topics as a ROS 2 bag, DIR/bag")
    video: bool = setting(False, "Also write the input beside the depth as DIR/video.mp4")
    depth_topic: str = setting("", "Score against this depth Image, registered to the camera")
    score_every: int = setting(1, "Score every n-th frame", within=(1, 1e6))
    overwrite: bool = setting(False, "Replace what an earlier replay wrote in DIR")
    storage: str = setting("sqlite3", "The format of DIR/bag", choices=("sqlite3", "mcap"))
    bag_topics: Tuple[str, ...] = setting(
        (), "The topics under /depth that DIR/bag gets, if not all", choices=tuple(TOPICS)
    )
    uncompressed: bool = setting(False, "Do not compress DIR/bag")
    obstacles: ScaleOptions = ScaleOptions()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.write_bag and (
            self.storage != "sqlite3" or self.bag_topics or self.uncompressed
        ):
            raise SettingsError(
                "--storage, --bag-topics and --uncompressed are for the written bag; add --write-bag"
            )


def replay_cameras(
    playbacks: Sequence[Playback], out: Path, options: ReplayOptions
) -> dict[str, Any]:
    """All cameras of one bag in one pass; a named one gets a folder. Returns metrics.json's content.

    A failure leaves earlier results as they were. So does an interrupt. Where there are none, it
    leaves whole results of the part done, and a bag that gives no depth leaves a report of why.
    """
    if options.depth_topic and len(playbacks) > 1:
        raise SettingsError("--depth-topic is for one camera; choose it with --cameras NAME")
    with _checked_results(playbacks, out, options) as results:
        runs = _played(playbacks, results, options)
        for playback, run in zip(playbacks, runs):
            folder = f"{playback.name}/" if any(each.series.count for each in runs) else ""
            earlier = [] if run.series.count else _worth_keeping(results)
            if any(name.startswith(folder) for name in earlier):
                whose = f"the camera '{playback.name}'" if folder else "the bag"
                raise DataError(
                    f"the earlier results stay, since {whose} now produced no depth. For a report, "
                    f"choose another --out. Fix this first: {playback.findings()[0].message}"
                )
        metrics = _write_results(runs, results, finished=True)
    if not metrics["frames"]:
        raise DataError(
            f"the bag produced no depth; {out / 'report.html'} says more. Fix this first: "
            f"{playbacks[0].findings()[0].message}"
        )
    return metrics


def _played(
    playbacks: Sequence[Playback], results: Results, options: ReplayOptions
) -> list[_Replay]:
    """Writes all but the figures and the report, and those too if it is interrupted."""
    bag = playbacks[0].bag
    truth_topic = options.depth_topic and offer_of(bag).named(options.depth_topic, IMAGES[:1])
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(contextlib.closing(PipelinePool()))
        written = None
        if options.write_bag:
            folder, compressed = results.staging / "bag", not options.uncompressed
            writer = stack.enter_context(BagWriter(folder, options.storage, compressed=compressed))
            written = DepthBag(bag, writer, list(dict.fromkeys(options.bag_topics or TOPICS)))
        runs = {
            each: _Replay(each, pool, results, written, options, stack, Gallery(len(playbacks)))
            for each in playbacks
        }
        listeners = dict(written.listeners if written else {})
        if truth_topic:
            listeners[truth_topic] = runs[playbacks[0]].truth.add_truth
        try:
            advice = calibrate_advice(playbacks[0])
            overlays = list(map(doubted_overlays, judge_recording(playbacks, advice)))
            for run, own in zip(runs.values(), overlays):
                run.overlays = own
            for playback, capture in captures_of(playbacks, listeners):
                runs[playback].process(capture)
        except KeyboardInterrupt:
            if any(run.series.count for run in runs.values()):
                _write_results(list(runs.values()), results, finished=False)
            else:
                results.keep_interrupted = False  # There is only an empty bag.
            raise
    if written and not any(run.series.count for run in runs.values()):
        shutil.rmtree(results.staging / "bag")
    return list(runs.values())


def _worth_keeping(results: Results) -> list[str]:
    """The earlier results, unless they only tell why a bag gave no depth."""
    had_depth = set(Manifest(results.folder, "replay").files) - set(_SUMMARIES)
    return results.earlier() if had_depth else []


def _write_results(runs: Sequence[_Replay], results: Results, finished: bool) -> dict[str, Any]:
    reports = [run.report(finished) for run in runs]
    metrics = dict(reports[0].metrics)
    if reports[0].name:
        metrics = {
            **cameras_verdict({report.name: report.metrics for report in reports}),
            "bag": metrics["bag"],
            "finished": finished,
            "frames": sum(report.metrics["frames"] for report in reports),
            "cameras": {report.name: report.metrics for report in reports},
        }
    write_json(results.path("metrics.json"), metrics)
    write_atomically(
        results.path("report.html"), render_cameras(reports, metrics).encode(errors="replace")
    )
    return metrics


def _checked_results(playbacks: Sequence[Playback], out: Path, options: ReplayOptions) -> Results:
    """Refuse, before any work, what could not be written in the end."""
    results = Results(out, "replay", overwrite=True, keep_interrupted=True)
    # A report of why there was no depth does not stand in the way of the next try.
    if not options.overwrite and _worth_keeping(results):
        raise DataError(f"{out} holds earlier results; choose another place, or add --overwrite")
    if playbacks[0].bag.path.resolve().is_relative_to((out / "bag").resolve()):
        if options.write_bag or "bag/metadata.yaml" in results.earlier():
            raise DataError(f"this would replace the input, {out / 'bag'}; choose another --out")
    results.check(_SUMMARIES)
    if options.video:
        results.check(str(Path(playback.name, "video.mp4")) for playback in playbacks)
    for name in results.earlier():
        if name.endswith(".zstd"):
            remove_unpacked_copy(out / name)
    if options.write_bag:
        present = [f"bag/{file.name}" for file in storage_files(out / "bag")]
        results.check(["bag/metadata.yaml", *present])
    return results


class _Replay:
    """One camera's part."""

    def __init__(
        self,
        playback: Playback,
        pool: PipelinePool,
        results: Results,
        bag: DepthBag | None,
        options: ReplayOptions,
        stack: contextlib.ExitStack,
        gallery: Gallery,
    ) -> None:
        self._playback, self._results, self._options = playback, results, options
        self._pool, self._bag, self._stack = pool, bag, stack
        self._folder = f"{playback.name}/" if playback.name else ""
        self._pipeline = pool.for_settings(playback.settings)
        self._gallery, self._scorer = (
            gallery,
            Scorer(playback.settings, options.score_every, gallery),
        )
        self._scale = RigScale(options.obstacles, playback.settings)
        self._blind_zone, self.truth = blind_zone.BlindZone(), DepthTopic(playback.health)
        self.series = Series()
        self.overlays: dict[str, np.ndarray] = {}
        self._video: tuple[cv2.VideoWriter, tuple[int, int]] | None = None

    def process(self, capture: Capture) -> None:
        time_s = (capture.arrival_ns - self._playback.bag.start_ns) / 1e9
        scored = False
        with self._playback.health.guard():
            self._pipeline = self._pool.for_capture(self, capture)
            outputs = self._pipeline.process(capture)
            floor = self._scale.add(
                outputs.network_sparse_m, network_camera(outputs), upward(capture)
            )
            cloud = cloud_of(outputs, floor)
            self._scorer.add(outputs, self._pipeline, time_s, cloud)
            scored = True
        if not scored:
            return
        if self._options.video and not self._video:
            self._open_video(outputs)
        stamp_ns = capture.stamp_ns or capture.arrival_ns
        path = self._results.path(f"{self._folder}depth/{stamp_ns}.png")
        if path.exists():
            self._playback.health.warn(
                "repeated_stamp", "stamps repeat; each depth file is its stamp's first"
            )
        else:
            write_depth(path, outputs.depth_m)
        self._playback.health.published(bool(outputs.network_sparse_m.any()))
        if self._options.depth_topic:
            self.truth.add(outputs, cloud)
        self._blind_zone.offer(capture)
        valid_share = float((outputs.network_depth_m > 0).mean())
        row = {"valid_share": valid_share, "gap_ms": 1000 * abs(capture.offset_s)}
        self.series.add({**row, **outputs.timings_ms})
        self._gallery.timeline.add(time_s, row)
        if self._bag:
            self._bag.add(self._playback.name, outputs, stamp_ns)
        if self._video:
            self._video[0].write(cv2.resize(_picture(outputs)[..., ::-1].copy(), self._video[1]))

    def report(self, finished: bool) -> CameraReport:
        playback, series, findings = self._playback, self.series, self._playback.findings()
        scores, side = self._scorer.conclude(), self._blind_zone.typical
        side = side if findings[0].level < BLOCKER else None  # A wrong pose makes it wrong too.
        metrics = {
            "bag": str(playback.bag.path),
            "topics": playback.topics,
            "backend": self._pipeline.completer.backend.description,
            "finished": finished,
            "frames": series.count,
            "images": playback.health.images.count,
            "scans": playback.health.scans.count,
            "drops": playback.health.drops,
            "rejected_returns": playback.health.rejected_returns,
            "affected": playback.health.affected_frames,
            "scale": self._scale.summary(),
            **scores,
            "blind_zone": side and blind_zone.summary(side),
            **({"depth_topic": self.truth.summary()} if self._options.depth_topic else {}),
            "valid_share": float(series.column("valid_share").mean()) if series.count else 0.0,
            "pairing_offset_ms": series.spread("gap_ms") if series.count else {},
            "timings_ms": {stage: series.spread(stage) for stage in STAGES if series.count},
            "findings": [
                {"level": f.label, "subject": f.subject, "message": f.message} for f in findings
            ],
            "settings": dataclasses.asdict(playback.settings),
        }
        metrics["worst_moments"] = self._gallery.worst_moments(scores["scored_against"])
        metrics = {**verdict(criteria_of(metrics, findings), findings), **metrics}
        return CameraReport(playback.name, metrics, self._gallery, side, self.overlays)

    def _open_video(self, outputs: Outputs) -> None:
        height, width = (side & ~1 for side in _picture(outputs).shape[:2])
        bag, topics = self._playback.bag, self._playback.topics
        leader = (
            topics["image"] if self._playback.settings.sync.rate == "camera" else topics["points"]
        )
        rate_hz = round(bag.topics[leader].messages * 1e9 / (bag.end_ns - bag.start_ns + 1))
        path = self._results.path(f"{self._folder}video.mp4")
        path = self._stack.enter_context(plain_name(path))
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        video = cv2.VideoWriter(str(path), codec, float(np.clip(rate_hz, 1, 60)), (width, height))
        if not video.isOpened():
            raise DataError("OpenCV cannot write video.mp4; leave out --video")
        self._video = video, (width, height)
        self._stack.callback(video.release)


def _picture(outputs: Outputs) -> np.ndarray:
    return side_by_side(outputs.network_rgb, outputs.network_sparse_m, outputs.network_depth_m)
