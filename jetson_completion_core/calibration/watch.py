"""The one loop that judges each pair of a camera and a LiDAR, in the node and for a recording."""

from __future__ import annotations

import functools
from typing import Callable, Iterator, NamedTuple, Sequence

import numpy as np

from ..errors import FrameError
from ..geometry import transforms
from ..geometry.projection import size_within
from ..pipeline.capture import Capture
from ..pipeline.causes import BLOCKER, OK, Finding, finding
from ..rig.rig import Camera, Lidar
from ..sensors.beams import scan_beams
from ..sensors.decoder import Decoder
from .frames import Frame, Sampler, spread
from .mistakes import covered_share
from .verdict import RIGHT, UNVERIFIED, WRONG, Judgement, judge

_PIXEL_BUDGET = 1216 * 384
_MAX_LIDARS = 9
_FEW_RETURNS, _LITTLE_COVERED = 200, 0.15
_BATCH = 8  # Scenes that the node judges at a time.
_FIRST_GAP_S, _GAP_S = 1.0, 30.0  # Between those scenes, at first or while blocked, and after that.
# Scenes this close are too alike to warn by. They can show a rig right, or far off if two batches agree.
_QUICK_GAP_S = 0.35
_PENDING = Judgement("", "too few frames so far to judge the calibration")
_LIVE_ADVICE = "Record a bag while the rig moves, and run `jetson-completion calibrate` on it"


class Verdict(NamedTuple):
    """On one LiDAR. `capture` is the first of the `frames`."""

    lidar: Lidar
    frame_id: str
    capture: Capture
    frames: list[Frame]
    judgement: Judgement | None  # None if the camera is not meant to see this LiDAR.


class Evidence:
    """Frames of different scenes, for each LiDAR of one camera."""

    def __init__(self) -> None:
        self.samplers: dict[tuple[Lidar, str], Sampler] = {}
        self.captures = 0

    @property
    def scenes(self) -> int:
        """The most frames that any LiDAR has."""
        return max((len(each.frames) for each in self.samplers.values()), default=0)

    def offer(self, capture: Capture, rgb: np.ndarray | None = None) -> None:
        """Consider a capture, with its rectified image if that is at hand. Most cost nothing."""
        self.captures += 1
        rectified = functools.lru_cache(None)(lambda: _rectified(capture) if rgb is None else rgb)
        for place, (lidar, placed) in enumerate(zip(capture.lidars, capture.scans)):
            key = lidar, placed.scan.frame_id.lstrip("/")
            if placed.scan.returned.any() and (
                key in self.samplers or len(self.samplers) < _MAX_LIDARS
            ):
                try:
                    self.samplers.setdefault(key, Sampler()).offer(capture, place, rectified)
                except FrameError:  # The pipeline reports the image.
                    return

    def verdicts(self, judging: Callable[[list[Frame]], Judgement]) -> list[Verdict]:
        """Judge each LiDAR. One that is out of view is no fault, as long as another is in view."""
        sampled = [(key, each) for key, each in sorted(self.samplers.items()) if each.capture]
        seen = [any(frame.sparse_m().any() for frame in each.frames) for _, each in sampled]
        return [
            Verdict(
                *key,
                each.capture,
                each.frames,
                judging(each.frames) if in_view or not any(seen) else None,
            )
            for (key, each), in_view in zip(sampled, seen)
            if each.capture
        ]


def rig_findings(verdicts: Sequence[Verdict], camera: Camera, advice: str) -> list[Finding]:
    """What the verdicts on one camera's LiDARs say. `advice` tells how to run `calibrate`."""
    if not verdicts:
        return [finding("view", "the scan has no points, so no depth is valid")]
    findings = []
    for verdict in verdicts:
        name = verdict.lidar.topic if len(camera.lidars) > 1 else verdict.frame_id
        prefix = f"the LiDAR '{name}': " if len(verdicts) > 1 or len(camera.lidars) > 1 else ""
        own = _calibration(verdict, camera, advice), _pattern(verdict)
        findings += [found._replace(message=prefix + found.message) for found in own]
    return [*findings, _view(verdicts)]


class LiveWatch:
    """The running node's watch: a batch of scenes at a time, so that a knocked camera shows too.

    It leaves out the network and the fine fit. `add` takes seconds, so call it in its own thread.
    """

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self._last: Capture | None = None
        self._restart()

    def _restart(self) -> None:
        self.findings, self._evidence = [], Evidence()
        self._batches = self._quick_batches = 0
        self._spaced = 0  # The batch's captures that came after a gap that is not a quick one.
        self._moves = False  # The last capture showed a new scene.
        self._judged: dict[tuple[Lidar, str], Judgement] = {}  # By the batch before.
        self._hunches: dict[tuple[Lidar, str], Judgement] = {}  # Its stops that await a second.

    def wants(self, capture: Capture) -> bool:
        """Whether this capture is worth its cost: many at first, then one now and then."""
        if self._last is None:
            return True
        judged = list(self._judged.values())  # The thread that calls `add` may change it.
        suspect = self._faulty or any(each.answer == WRONG for each in judged)
        gap_s = _FIRST_GAP_S if suspect or not self._batches or not self.knows(capture) else _GAP_S
        if self._moves and self._hurries and self.knows(capture):
            gap_s = _QUICK_GAP_S
        return self._since_s(capture) >= gap_s

    def knows(self, capture: Capture) -> bool:
        """Whether `findings` are about this capture's calibration."""
        last = self._last
        if last is None or not _same_parameters(last, capture):
            return False
        poses = {placed.scan.frame_id: placed.camera_from_lidar for placed in last.scans}
        return all(
            np.allclose(poses.get(scan.frame_id, pose), pose, atol=0.003)
            for scan, pose, *_ in capture.scans
        )

    def add(self, capture: Capture, rgb: np.ndarray) -> None:
        """Take in a capture with its rectified image. It starts afresh with a new calibration."""
        if not self.knows(capture):
            pans = self._last is not None and _same_parameters(self._last, capture)
            self._restart()
            if pans:  # Perhaps all the time, so wait until it rests.
                self._last = capture
                return
        spaced = not self._evidence.captures or self._since_s(capture) >= _FIRST_GAP_S
        self._last, self._moves, evidence = capture, False, self._evidence
        self._spaced += spaced
        lidars, scenes = len(evidence.samplers), evidence.scenes
        evidence.offer(capture, rgb)
        # A rig at rest has no new scenes, but a fault that is mended must go all the same.
        full = evidence.scenes >= _BATCH or (self._faulty and evidence.captures >= _BATCH)
        # One scene is enough to show an inverted transform.
        glance = len(evidence.samplers) > lidars and not self._quick_batches
        glance = glance or (spaced and self._spaced == 2 * _BATCH)
        if full or (glance and not self._batches):
            quick = full and self._hurries and self._spaced < _BATCH
            settled = self._judge(capture, full or self._spaced > _BATCH, quick)
            if full:
                self._evidence, self._spaced = Evidence(), 0
                self._batches += settled
                self._quick_batches += quick
        self._moves = evidence.scenes > scenes

    def _since_s(self, capture: Capture) -> float:
        return abs(capture.arrival_ns - (self._last or capture).arrival_ns) / 1e9

    @property
    def _hurries(self) -> bool:
        """In the first batch, and in one that has a hunch to test."""
        first = not (self._batches or self._quick_batches)
        return (first or bool(self._hunches)) and not self._faulty

    @property
    def _faulty(self) -> bool:
        return any(found.level == BLOCKER or found.subject == "coverage" for found in self.findings)

    def _judge(self, capture: Capture, patient: bool, quick: bool) -> bool:
        """Renew the findings. Returns False if a quick batch has left a LiDAR to a slower one."""
        hunches, self._hunches = self._hunches, {}
        earlier = {**self._judged, **hunches}
        starts = [each.start for each in earlier.values() if each.start is not None]
        judging = functools.partial(judge, completer=None, refine=False, suspected=starts)
        verdicts, settled = [], True
        for verdict in self._evidence.verdicts(judging):
            key, new = verdict[:2], verdict.judgement
            if new and new.confirms(earlier.get(key, _PENDING)):
                self._judged[key] = new
            elif new and quick and new.answer != RIGHT and not new.evident:
                verdict, settled = verdict._replace(judgement=_PENDING), False
            else:
                verdict = self._tempered(verdict, patient)
            if new and new.stops and verdict.judgement is _PENDING and not (quick and hunches):
                self._hunches[key] = new
            verdicts.append(verdict)
        self.findings = rig_findings(verdicts, Camera(capture.settings), _LIVE_ADVICE)
        return settled

    def _tempered(self, verdict: Verdict, patient: bool) -> Verdict:
        """A few scenes can mislead, so a change for the worse counts once it is seen twice."""
        new, before = verdict.judgement, self._judged.get(verdict[:2], _PENDING)
        if new is None:
            return verdict
        if before.answer == WRONG and not before.evident and new.answer == UNVERIFIED:
            if any(found.subject == before.cause for found in self.findings):
                return verdict._replace(judgement=before)  # Standing still mends nothing.
        self._judged[verdict[:2]] = new
        found_by_search = new.stops and not new.evident
        doubtful = before.answer == RIGHT or (found_by_search and before.answer != WRONG)
        if new.answer != RIGHT and (doubtful or (new.cause == "alignment" and not patient)):
            return verdict._replace(judgement=_PENDING)
        return verdict


def _same_parameters(first: Capture, second: Capture) -> bool:
    return (
        first.view is second.view
        and Camera(first.settings).lidars == Camera(second.settings).lidars
    )


def _rectified(capture: Capture) -> np.ndarray:
    pinhole = capture.view.pinhole
    size = size_within(pinhole.width, pinhole.height, _PIXEL_BUDGET)
    return capture.view.rectify(Decoder().image(capture.image), *size)


def _calibration(verdict: Verdict, camera: Camera, advice: str) -> Finding:
    """One of the three answers, with what to do next."""
    judgement = verdict.judgement
    if judgement is None:
        return Finding(OK, "view", "this camera sees none of its points")
    if not judgement.answer:
        return Finding(OK, "alignment", judgement.reason)
    said = f"the calibration is {judgement.answer}: {judgement.reason}"
    if judgement.answer == RIGHT:
        return Finding(OK, "alignment", said)
    if judgement.start is not None:
        tried = camera.calibrated(verdict.lidar.number, judgement.start).settings
        name, pose = "camera_from_lidar", tried.camera_from_lidar
        if verdict.lidar.number:
            name, pose = "lidar.extra_poses", tried.lidar.extra_poses
        said += f". Try {name}: [{', '.join(f'{value:.6f}' for value in pose)}]"
    if judgement.fit or judgement.cause in ("misaligned", "transform"):
        said += f". {advice}"
    return finding(judgement.cause, said)


def _pattern(verdict: Verdict) -> Finding:
    (scan,) = [
        placed.scan
        for lidar, placed in zip(verdict.capture.lidars, verdict.capture.scans)
        if (lidar, placed.scan.frame_id.lstrip("/")) == verdict[:2]
    ]
    beams = scan_beams(scan)
    pattern = f"{beams.total} beams (found by {beams.method})"
    if beams.method == "time":
        # Deskewing, or a frame that is not the LiDAR's own, hides a spinning LiDAR's beams too.
        pattern = "no beams that can be told apart (if the LiDAR has beams, publish `ring`)"
    times = "no point times" if scan.offsets_s is None else "a time for each"
    return Finding(
        OK, "lidar", f"a scan has {scan.returned.sum()} points in {pattern}, with {times}"
    )


def _view(verdicts: Sequence[Verdict]) -> Finding:
    """How much of the image all the LiDARs cover, each in the best of a few frames."""
    frames = [max(spread(verdict.frames, 3), key=_in_view) for verdict in verdicts]
    in_view, total = sum(map(_in_view, frames)), sum(len(frame.points_m) for frame in frames)
    if not in_view:
        return finding("view", "no point of the scan is in the camera's view, so no depth is valid")
    camera = frames[0].camera
    covered = covered_share(camera.project(np.vstack(list(_seen_m(frames)))))
    said = f"{in_view / total:.1%} of the points are in view, and they cover {covered:.0%} of the image"
    if in_view < _FEW_RETURNS or covered < _LITTLE_COVERED:
        return finding("coverage", f"only {said}")
    return Finding(OK, "view", said)


def _seen_m(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    return (transforms.apply(frame.view_from_lidar, frame.points_m) for frame in frames)


def _in_view(frame: Frame) -> int:
    return len(frame.camera.locate(*_seen_m([frame]))[0])
