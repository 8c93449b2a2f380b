"""Noticing that two publishers disagree about one transform. TF itself silently mixes them."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple, Sequence

_APART_M, _APART_RAD = 0.05, math.radians(1)
_REVERSALS, _REVERSALS_WITHIN_NS = 3, 10**9
_MEMORY_NS = 2 * 10**9
_LATCHED_WITHIN_S = 5.0


class _Sample(NamedTuple):
    time_ns: int
    parent: str
    pose: Sequence[float]  # x y z qx qy qz qw


def _distance(first: _Sample, second: _Sample) -> float:
    """How far apart two poses are, where 1 is the least that counts as a disagreement."""
    if first.parent != second.parent:
        return math.inf
    a, b = first.pose, second.pose
    chord = min(math.dist(a[3:], b[3:]), math.dist(a[3:], [-value for value in b[3:]]))
    return max(math.dist(a[:3], b[:3]) / _APART_M, 2 * chord / _APART_RAD)


class _Link:
    def __init__(self) -> None:
        self.static: _Sample | None = None
        self.static_since_s = 0.0
        self.static_conflict = False
        self.recent: deque[_Sample] = deque(maxlen=3)
        self.reversals_ns: deque[int] = deque(maxlen=_REVERSALS)
        self.conflict_ns: int | None = None

    def add_static(self, sample: _Sample, now_s: float) -> None:
        # Latched publishers all deliver at the start. A later value is an update.
        if self.static is None:
            self.static_since_s = now_s
        elif _distance(self.static, sample) > 1:
            self.static_conflict = now_s - self.static_since_s < _LATCHED_WITHIN_S
        self.static = sample

    def add_moving(self, sample: _Sample) -> None:
        recent = self.recent
        recent.append(sample)
        step = _distance(recent[-2], sample) if len(recent) > 1 else 0
        conflict = step > 1 and recent[-2].time_ns == sample.time_ns
        if step > 1 and len(recent) == 3 and 2 * _distance(recent[0], sample) < step:
            # Real motion seldom goes straight back to where it was, and never again and again.
            self.reversals_ns.append(sample.time_ns)
            span_ns = abs(sample.time_ns - self.reversals_ns[0])
            conflict |= len(self.reversals_ns) == _REVERSALS and span_ns <= _REVERSALS_WITHIN_NS
        if conflict or (self.static and _distance(self.static, sample) > 1):
            self.conflict_ns = sample.time_ns
        elif self.conflict_ns is not None and abs(sample.time_ns - self.conflict_ns) > _MEMORY_NS:
            self.conflict_ns = None


class Conflict(NamedTuple):
    """`flickers` is whether the transform changes to and fro, or just has one of two values."""

    message: str
    flickers: bool


class TransformWatch:
    """Sees every published transform."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        self._parents: dict[str, str] = {}

    def add(
        self,
        parent: str,
        child: str,
        pose: Sequence[float],
        time_ns: int | None,
        now_s: float = 0.0,
    ) -> None:
        """Take in x y z qx qy qz qw. A static transform has no time, but arrives at `now_s`."""
        parent, child = parent.lstrip("/"), child.lstrip("/")
        self._parents[child] = parent
        link = self._links.get(child) or self._links.setdefault(child, _Link())
        if time_ns is None:
            link.add_static(_Sample(0, parent, pose), now_s)
        else:
            link.add_moving(_Sample(time_ns, parent, pose))

    @property
    def frames(self) -> list[str]:
        """All that it has seen."""
        return sorted({*self._parents, *self._parents.values()})

    def lineage(self, frame: str) -> list[str]:
        """The frame, its parent, and so on."""
        return path_to_root(self._parents, frame)

    def conflict(self, target: str, source: str) -> Conflict | None:
        """A disagreement about one of the links between two frames."""
        paths = [set(self.lineage(frame)) for frame in (target, source)]
        for child in sorted((paths[0] ^ paths[1]) & set(self._links)):
            link = self._links[child]
            if link.static_conflict or link.conflict_ns is not None:
                return Conflict(
                    f"two publishers disagree about the transform from '{self._parents[child]}' "
                    f"to '{child}'",
                    link.conflict_ns is not None,
                )
        return None


def path_to_root(parents: dict[str, str], frame: str) -> list[str]:
    """The frame, its parent, and so on. A loop ends the path."""
    path = [frame]
    while path[-1] in parents and parents[path[-1]] not in path:
        path.append(parents[path[-1]])
    return path
