"""Watching the calibration while the rig runs, so that a knocked camera shows within seconds.

Most of the time the watch only makes spot checks. It keeps a few recent scenes, and tries the
cheapest hypotheses on them. If their answer changes, it opens an inquiry: for a few seconds it
collects fresh scenes, and judges those by the whole table. Only an inquiry changes the findings.
"""

from __future__ import annotations

import functools
import math
from collections import deque
from typing import Sequence

import cv2
import numpy as np

from ..frame.tracking import Motion
from ..geometry import transforms
from ..pipeline.capture import Capture
from ..pipeline.causes import BLOCKER, Finding
from ..pipeline.plausibility import same_scene
from ..rig.rig import Camera
from .evidence import COARSE_RAD, Scorer
from .findings import rig_findings
from .frames import CLIP_GAP_S, MIN_FRAMES, Frame, Sampler, spread
from .hypotheses import DOUBT, HYPOTHESES, KNOCKS, NEARBY
from .sampling import Evidence, LidarKey, rectified_image
from .trial import Trial, scorer_of
from .verdict import (
    RIGHT,
    UNVERIFIED,
    WRONG,
    Judgement,
    by_geometry,
    has_few_edges,
    judge,
    passes_screening,
)

_SPOT_GAP_S, _SPOT_SCENES = 1.5, 4
_INQUIRY_GAP_S, _INQUIRY_SCENES, _INQUIRY_S = 0.18, 16, 5.0
_FIRST_REST_S = 2.0  # A rig that stands still from the start is first judged after this long.
_PATIENCE_S = 15.0  # For this long, a doubt is no warning.
_FIRST_RETRY_S, _LAST_RETRY_S = 15.0, 600.0
_PLAIN = "plain"  # A fourth answer of a spot check.
_PENDING = Judgement("", "too few frames so far to judge the calibration")
_ADVICE = "Record a bag while the rig moves, and run `jetson-completion calibrate` on it"


class LiveWatch:
    """One camera's watch. Now and then `add` takes a second or more, so give it its own thread."""

    def __init__(self) -> None:
        self._last: Capture | None = None
        self._restart()

    def _restart(self) -> None:
        self.findings: list[Finding] = []
        self._pairs: dict[LidarKey, _Pair] = {}
        self._inquiry: Evidence | None = None
        self._inquiry_s = self._now_s = 0.0
        self._gap_s = _SPOT_GAP_S

    def wants(self, capture: Capture) -> bool:
        """Whether this capture is worth its cost."""
        return self._last is None or self._since_s(capture) >= self._gap_s

    def knows(self, capture: Capture) -> bool:
        """Whether `findings` are about this capture's calibration."""
        last = self._last
        if last is None or not _same_parameters(last, capture):
            return False
        poses = {placed.scan.frame_id: placed.camera_from_lidar for placed in last.scans}
        return all(
            transforms.differ_by(poses.get(scan.frame_id, pose), pose) <= 0.003
            for scan, pose, *_ in capture.scans
        )

    def add(self, capture: Capture, rgb: np.ndarray | None, motion: Motion | None = None) -> None:
        """Take in a capture with its rectified image and its measured motion.

        It starts afresh with a new calibration.
        """
        if not self.knows(capture):
            pans = self._last is not None and _same_parameters(self._last, capture)
            self._restart()
            if pans:  # Perhaps all the time, so wait until it rests.
                self._last = capture
                return
        self._now_s += min(self._since_s(capture), _INQUIRY_S)
        self._last = capture
        rgb = _reduced(rectified_image(capture) if rgb is None else rgb, capture)
        if self._inquiry is None and self._spot_check(capture, rgb, motion):
            self._inquiry, self._inquiry_s = Evidence(_INQUIRY_GAP_S), self._now_s
        if self._inquiry is not None:
            self._inquire(self._inquiry, capture, rgb, motion)
        # Only frames that follow one another closely can show by how much a clock is wrong.
        needs_clip = not all(pair.spot_answer == RIGHT for pair in self._pairs.values())
        inquiry_gap_s = CLIP_GAP_S if needs_clip and self._moves else _INQUIRY_GAP_S
        self._gap_s = _SPOT_GAP_S if self._inquiry is None else inquiry_gap_s

    @property
    def _moves(self) -> bool:
        return self._inquiry is not None and self._inquiry.scenes > 1

    def _since_s(self, capture: Capture) -> float:
        return abs(capture.arrival_ns - (self._last or capture).arrival_ns) / 1e9

    def _spot_check(self, capture: Capture, rgb: np.ndarray | None, motion: Motion | None) -> bool:
        """Returns whether there is reason for an inquiry."""
        if not self.findings or self._is_unsettled:
            return True
        latest = Evidence()
        latest.offer(capture, rgb, motion)
        if any(found.subject == "coverage" for found in self.findings):
            self._report(latest, capture, is_over=False)
        return any(
            key not in self._pairs or self._pairs[key].is_suspect(sampler, self._now_s)
            for key, sampler in latest.samplers.items()
        )

    @property
    def _is_unsettled(self) -> bool:
        """A fault that is mended must go, even while the rig stands still."""
        return any(pair.shown is _PENDING and pair.in_view for pair in self._pairs.values()) or any(
            found.level == BLOCKER for found in self.findings
        )

    def _inquire(
        self, inquiry: Evidence, capture: Capture, rgb: np.ndarray | None, motion: Motion | None
    ) -> None:
        rested = inquiry.scenes < 2
        inquiry.offer(capture, rgb, motion)
        for key, sampler in inquiry.samplers.items():
            if key in self._pairs:
                self._pairs[key].prepare(sampler.frames)
        if rested and self._moves:
            self._inquiry_s = self._now_s
        elapsed_s = self._now_s - self._inquiry_s
        if inquiry.scenes >= MIN_FRAMES:
            is_over = inquiry.scenes >= _INQUIRY_SCENES or elapsed_s >= _INQUIRY_S
        else:
            is_first = self._now_s < _INQUIRY_S and not any(p.judged for p in self._pairs.values())
            is_over = self._is_unsettled and elapsed_s >= (
                _FIRST_REST_S if is_first else _INQUIRY_S
            )
        if is_over or not self.findings or inquiry.samplers.keys() - self._pairs.keys():
            self._report(inquiry, capture, is_over)
        if is_over:
            self._inquiry = None

    def _report(self, evidence: Evidence, capture: Capture, is_over: bool) -> None:
        for key in evidence.samplers:
            self._pairs.setdefault(key, _Pair(self._now_s))
        verdicts = evidence.verdicts(functools.partial(self._judge, is_over))
        for verdict in verdicts:
            self._pairs[verdict[:2]].in_view = verdict.judgement is not None
        self.findings = rig_findings(verdicts, Camera(capture.settings), _ADVICE)

    def _judge(self, is_over: bool, key: LidarKey, sampler: Sampler) -> Judgement:
        """Before an inquiry is over, only a mistake that shows without the image is looked into."""
        pair = self._pairs[key]
        if is_over or (not pair.judged and by_geometry(sampler.frames[0])):
            pair.judge(sampler, self._now_s)
        return pair.shown


class _Pair:
    """What is known about the camera and one LiDAR."""

    def __init__(self, now_s: float) -> None:
        self.shown = _PENDING
        self.in_view = True
        self.judged: Judgement | None = None  # By the last inquiry.
        self.spot_answer = RIGHT
        self._expected = ""  # The spot checks' answer that the last inquiry accounts for.
        self._recent: deque[Scorer] = deque(maxlen=_SPOT_SCENES)
        self._prepared: dict[int, Scorer] = {}  # By the id of the scene, which each keeps alive.
        self._found_in_motion = False  # Whether `shown` is from enough different scenes.
        self._doubted_s = now_s  # Since when it has not been found right.
        self._retry, self._wide_search = _Backoff(), _Backoff()

    def is_suspect(self, sampler: Sampler, now_s: float) -> bool:
        """Take in the sampler's one scene. Returns whether the recent ones call for an inquiry."""
        (scene,), recent = sampler.frames, self._recent
        if not self.in_view:
            return bool(scene.sparse_m().any())
        if any(same_scene(scene.thumbnail, each.edges.frame.thumbnail) for each in recent):
            return False
        recent.append(scorer_of(scene))
        if not self._expected:
            return True
        given = Trial([each.edges.frame for each in recent], scorers=[*recent])
        fitted = self.shown.correction
        if self.shown.answer == RIGHT and fitted is not None and passes_screening(given.at(fitted)):
            return False
        self.spot_answer = _gist(judge(given, (), KNOCKS))
        return self.spot_answer != _PLAIN and self._is_news(now_s)

    def prepare(self, scenes: Sequence[Frame]) -> list[Scorer]:
        """Make each scene's scorer as it comes, which leaves less for the end of an inquiry."""
        known = self._prepared
        self._prepared = {id(each): known.get(id(each)) or scorer_of(each) for each in scenes}
        return list(self._prepared.values())

    def judge(self, sampler: Sampler, now_s: float) -> None:
        """Conclude an inquiry."""
        scenes = spread(sampler.frames, _INQUIRY_SCENES)
        given = Trial(scenes, scorers=self.prepare(scenes))
        self._prepared = {}
        moved = len(given.scenes) >= MIN_FRAMES
        self._recent.extend(spread(given.scorers, _SPOT_SCENES))
        self.spot_answer = _gist(judge(given, (), KNOCKS))
        if not self.judged or self._is_news(now_s):
            self._expected = self.spot_answer if moved else ""
            self.judged = self._by_whole_table(given, sampler, now_s)
            self._retry = _Backoff() if self.judged.answer == RIGHT else self._retry
            self._retry.postpone(now_s)
        self._show(self.judged, moved, now_s)

    def _is_news(self, now_s: float) -> bool:
        is_due = self.shown.answer != RIGHT and self._retry.is_due(now_s)
        return is_due or self.spot_answer != self._expected

    def _by_whole_table(self, given: Trial, sampler: Sampler, now_s: float) -> Judgement:
        """The searches that take seconds are made seldom, and not where they can find nothing."""
        plain = has_few_edges(given) and bool(given.scenes[0].sparse_m().any())
        wide = not plain and self._wide_search.is_due(now_s)
        new = judge(given, () if plain else sampler.clip, HYPOTHESES if wide else NEARBY)
        if wide and new.is_inconclusive and not new.plain:
            self._wide_search.postpone(now_s)
        return new

    def _show(self, new: Judgement, moved: bool, now_s: float) -> None:
        shown = self.shown
        if shown.answer == WRONG and new.is_inconclusive and self._found_in_motion:
            return  # Standing still or facing a wall mends nothing.
        if shown.cause == "time_offset" and not moved:
            return
        if new.answer == RIGHT or (shown.answer == RIGHT and new.plain):
            self._doubted_s = math.inf
        else:
            self._doubted_s = min(self._doubted_s, now_s)
        if (
            new.answer == UNVERIFIED
            and new.cause == DOUBT
            and now_s - self._doubted_s < _PATIENCE_S
        ):
            new = shown if shown.answer == RIGHT and new.plain else _PENDING
        self.shown, self._found_in_motion = new, moved


class _Backoff:
    """Spaces out work that has been fruitless."""

    def __init__(self) -> None:
        self._due_s, self._wait_s = 0.0, _FIRST_RETRY_S

    def is_due(self, now_s: float) -> bool:
        return now_s >= self._due_s

    def postpone(self, now_s: float) -> None:
        self._due_s, self._wait_s = now_s + self._wait_s, min(3 * self._wait_s, _LAST_RETRY_S)


def _reduced(rgb: np.ndarray, capture: Capture) -> np.ndarray:
    """At half the size, if that is still finer than the searches. An inquiry keeps dozens."""
    height, width = rgb.shape[:2]
    if capture.view.pinhole.resized(width, height).fx * COARSE_RAD < 2:
        return rgb
    return cv2.resize(rgb, (width // 2, height // 2), interpolation=cv2.INTER_AREA)


def _gist(judgement: Judgement) -> str:
    return _PLAIN if judgement.plain else judgement.answer


def _same_parameters(first: Capture, second: Capture) -> bool:
    return first.view is second.view and (
        first.settings is second.settings
        or Camera(first.settings).lidars == Camera(second.settings).lidars
    )
