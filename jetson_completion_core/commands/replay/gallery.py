"""The frames that the report shows: an even sample within a budget of bytes, and the worst moments."""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from typing import Any, Callable, NamedTuple

from ...evaluation.cloud_scores import FrameScore
from ...evaluation.later_scans import Moment
from .criteria import percent
from .pictures import frame_pictures
from .timeline import ROWS, Timeline

_PAGE_BYTES = 14_000_000  # For the frames of all cameras. The rest of the page is small.
_WORST_MOMENTS = 3  # Of each figure.
_APART_S = 2.0  # Frames that are closer in time belong to one moment.
_WAYS = {"later_scans": "Against later scans", "held_out": "With half of the scan held out"}
_CAPTIONS = {
    "seen_through": "of the obstacles are seen through",
    "phantoms": "of the cloud is phantoms",
    "right": "of the scored pixels are right",
}

Slide = dict  # What the page's script shows of one frame.


class _Worst(NamedTuple):
    badness: float
    time_s: float
    share: float
    slide: Slide


class Gallery:
    """One of `cameras` that share a page."""

    def __init__(self, cameras: int = 1) -> None:
        self.timeline = Timeline()
        self._budget = _PAGE_BYTES // cameras
        self._count, self._stride, self._bytes = 0, 1, 0
        self._sample: list[Slide] = []
        self._worst: dict[tuple[str, str], list[_Worst]] = defaultdict(list)

    def add(self, moment: Moment, score: FrameScore | None, way: str) -> None:
        """Take in the next frame. It is drawn only if it is kept."""
        slide = functools.lru_cache(None)(lambda: _slide(moment, score, way))
        if self._count % self._stride == 0:
            self._sample.append(slide())
            self._bytes += _size(slide())
        self._count += 1
        while self._bytes > self._budget and len(self._sample) > 1:
            self._sample, self._stride = self._sample[::2], 2 * self._stride
            self._bytes = sum(map(_size, self._sample))
        if score:
            self.timeline.add(moment.time_s, score.shares, way)
            for name, share in score.shares.items():
                self._offer(way, name, share, moment.time_s, slide)

    def worst_moments(self, way: str) -> list[dict[str, Any]]:
        """For metrics.json. Each figure's worst moment comes first."""
        return [
            {
                "figure": name,
                "time_s": each.time_s,
                "share": each.share,
                "said": _said(name, each.share),
            }
            for name in _CAPTIONS
            for each in self._worst[way, name]
        ]

    def slides(self, way: str) -> list[Slide]:
        """In the order of time. The worst moments come first in the budget, rank by rank."""
        worst = [self._worst[way, name] for name in _CAPTIONS]
        ranked = [
            each[rank].slide for rank in range(_WORST_MOMENTS) for each in worst if each[rank:]
        ]
        sample = self._sample
        while len(sample) > 1 and sum(map(_size, ranked + sample)) > self._budget:
            sample = sample[::2]
        kept, free = {}, self._budget
        for slide in ranked + sample:
            free -= _size(slide)
            if free >= 0:
                kept[slide["time_s"]] = slide
        return [kept[time_s] for time_s in sorted(kept)]

    def _offer(
        self, way: str, name: str, share: float, time_s: float, slide: Callable[[], Slide]
    ) -> None:
        badness, kept = share if ROWS[name].worse is max else 1 - share, self._worst[way, name]
        rivals = [each for each in kept if abs(each.time_s - time_s) < _APART_S]
        rivals = rivals or kept[_WORST_MOMENTS - 1 :]
        if badness > max((each.badness for each in rivals), default=0):
            kept[:] = [each for each in kept if all(each is not rival for rival in rivals)]
            kept.append(_Worst(badness, time_s, share, slide()))
            kept.sort(key=lambda each: -each.badness)


def _said(name: str, share: float) -> str:
    return f"{percent(share)} {_CAPTIONS[name]}"


def _slide(moment: Moment, score: FrameScore | None, way: str) -> Slide:
    caption = "Nothing in this frame could be scored."
    if score and score.shares:
        said = [_said(name, score.shares[name]) for name in _CAPTIONS if name in score.shares]
        caption = f"{_WAYS[way]}: {'; '.join(said)}."
    return {"time_s": moment.time_s, "caption": caption, **frame_pictures(moment, score)}


def _size(slide: Slide) -> int:
    return len(json.dumps(slide))
