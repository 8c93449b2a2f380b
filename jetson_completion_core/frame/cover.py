"""A new pattern that suddenly takes the scene's place in the image, while the scans stay the same.

That is a splash of mud, a cloth, or something so close to the lens that the beams pass over it.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from .neighbours import Neighbours
from .picture import Picture
from .returns import Returns, cell_shape
from .tracking import Motion
from .tuning import (
    BLIND_SHARE,
    CELL_PX,
    COVERING_S,
    OUTLINED,
    PATTERN_BLOCK_PX,
    PATTERN_LEVELS,
    RELATED_PATTERNS,
    SAME_SURFACE,
    STUCK_SHARE,
    TRACKS,
)

_PROBES = 1500
_FEWEST_IN_A_WINDOW = 12  # Fewer may lose their correlation by chance.


class Cover(NamedTuple):
    """Bool, by block."""

    replaced: np.ndarray  # The surfaces are still there, but the image shows another pattern.
    intact: np.ndarray  # The image still shows their own.


class _Before(NamedTuple):
    """An earlier image, and some of its returns that no scan since has contradicted."""

    picture: Picture
    then: Returns  # In its own view.
    now: Returns  # The same, in the present view.
    age_s: float
    steady: bool  # It was like the image before it, which the side of a passing lorry is not.


class CoverCheck:
    """Give it one camera's frames in their order."""

    def __init__(self) -> None:
        self._before: _Before | None = None
        self._last_returns = Returns.blank()

    def add(self, picture: Picture, scan: Neighbours, motion: Motion) -> Cover | None:
        """Take in the next frame. Gives the blocks if a large part of its image is replaced."""
        last, self._last_returns = self._last_returns, scan.returns.sample(_PROBES)
        before, cover, steady = self._before, None, False
        if before:
            before.now.move(motion.now_from_before, scan.camera)
            # An older scan lacks the returns whose colour has changed, and says nothing there.
            kept = scan.bears_out(before.now, unknown=True)
            then, now = before.then.only(kept), before.now.only(kept)
            before = before._replace(then=then, now=now, age_s=before.age_s + motion.elapsed_s)
            cover = _compared(before, picture, scan)
            steady = cover is None
            if cover and (
                not before.steady
                or _has_slid(before, picture, cover.replaced)
                or _is_uncovered(before.picture, picture, scan, cover.replaced)
            ):
                cover = None
        if not (before and cover and before.age_s < COVERING_S):
            # A return counts only if the scans before and after the image both have it.
            # Otherwise the image may show a passer-by in its place.
            last.move(motion.now_from_before, scan.camera)
            probes = last.only(scan.bears_out(last))
            before = _Before(picture, probes, probes.copy(), 0.0, steady)
        self._before = before
        return cover


def _compared(before: _Before, picture: Picture, scan: Neighbours) -> Cover | None:
    """The blocks, if enough of them are replaced.

    Other light makes a pattern stronger or weaker, so only its correlation is judged.
    """
    then, now = before.then.look_up(before.picture.pattern), before.now.look_up(picture.pattern)
    shape = cell_shape(scan.camera.height, scan.camera.width, PATTERN_BLOCK_PX)
    counts, old, new, both = (
        cv2.boxFilter(before.now.summed(each, shape, PATTERN_BLOCK_PX), -1, (3, 3), normalize=False)
        for each in (np.ones_like(then), then * then, now * now, then * now)
    )
    faint = counts * PATTERN_LEVELS**2
    judged = (counts >= _FEWEST_IN_A_WINDOW) & (new > faint)
    related = both > RELATED_PATTERNS * np.sqrt(np.abs(old * new))
    reached = before.now.drawn(shape, cell_px=PATTERN_BLOCK_PX) > 0
    replaced, area = judged & ~related & reached, np.count_nonzero(reached)
    if np.count_nonzero(replaced) <= BLIND_SHARE * area:
        return None
    # A lamp throws new shadows, but the old pattern is still there under them.
    patterned = replaced & (old > faint)
    remains = both[patterned].sum() > RELATED_PATTERNS * old[patterned].sum()
    if remains or np.count_nonzero(patterned) <= STUCK_SHARE * area:
        return None
    return Cover(replaced, judged & related)


def _has_slid(before: _Before, picture: Picture, replaced: np.ndarray) -> bool:
    """Whether optical flow finds the old pattern again, as on a sliding door or a swaying person."""
    then = before.then.only(before.now.look_up(replaced, PATTERN_BLOCK_PX) > 0).sample(TRACKS)
    start = np.ascontiguousarray(then.pixels.T) / 2
    found = cv2.calcOpticalFlowPyrLK(before.picture.grey, picture.grey, start, start.copy())[0]
    now = then.copy()
    now.pixels[:] = 2 * found.T
    old, new = then.look_up(before.picture.pattern), now.look_up(picture.pattern)
    return bool(old @ new > RELATED_PATTERNS * np.sqrt((old @ old) * (new @ new)))


def _is_uncovered(before: Picture, now: Picture, scan: Neighbours, replaced: np.ndarray) -> bool:
    """Whether the new pattern outlines the scan's objects, so that the old one was the cover."""
    left_m, right_m = scan.nearest_m[:, :-1], scan.nearest_m[:, 1:]
    rows, columns = np.nonzero((left_m > 0) & (right_m > 0))
    cells = PATTERN_BLOCK_PX // CELL_PX
    inside = replaced[rows // cells, columns // cells]
    rows, columns = rows[inside], columns[inside]
    at_edges = np.abs(np.log(left_m[rows, columns] / right_m[rows, columns])) > np.log(SAME_SURFACE)
    if np.count_nonzero(at_edges) < _FEWEST_IN_A_WINDOW:
        return False
    old, new = (np.abs(each.pattern[rows, columns]) for each in (before, now))
    # Each image's contrast at the edges is taken relative to its contrast at all the returns.
    return bool(new[at_edges].sum() * old.sum() > OUTLINED * old[at_edges].sum() * new.sum())
