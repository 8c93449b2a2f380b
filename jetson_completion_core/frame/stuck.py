"""Parts of the image that keep their pattern while the scene behind them changes or goes by.

Dirt or cloth on the lens does that. So does a frozen picture that never repeats exactly, because a
frame grabber or an encoder adds new noise to it, or a clock runs in its corner.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from .cover import Cover, CoverCheck
from .neighbours import Neighbours
from .outlines import keeps_pace
from .picture import Picture
from .returns import Returns, cell_shape, grown
from .tracking import Motion
from .tuning import (
    BLIND_SHARE,
    DEPTH_ERROR_SHARE,
    OTHER_PATTERN_SHARE,
    PATTERN_BLOCK_PX,
    PATTERN_LEVELS,
    RANGE_NOISE_M,
    SAME_MOMENT_S,
    SAME_PATTERN_SHARE,
    STEADY_S,
    STUCK_SHARE,
)

_FEWEST_BLOCKS = 6
_LEAST_COMPARED_SHARE = 0.05  # Of the cells in nine blocks. Fewer may move one way by chance.
_PROBES = 2000


class _Probes(NamedTuple):
    """Some returns of an earlier frame, in its view."""

    returns: Returns
    time_s: float
    now_from_then: np.ndarray


class _Reference(NamedTuple):
    pattern: np.ndarray
    contrast: np.ndarray  # By block: the pattern's mean strength, in levels.
    time_s: float
    cover: Cover | None = None  # If that is what made this image the reference.


class StuckCheck:
    """Compares one camera's images with a reference image, for as long as enough of that remains.

    The scans that it compares were all taken while the image stayed the same. Otherwise a passing
    vehicle, which a scan meets a moment before or after the camera does, would count as evidence.
    Its arrays are replaced and never changed, so that a shallow copy can go its own way.
    """

    def __init__(self) -> None:
        self.cells: np.ndarray | None = None  # Bool: where the present image is stuck, if it is.
        self._reference: _Reference | None = None
        self._first_scan_m: np.ndarray | None = None  # By cell.
        self._unchanged = np.zeros((0, 0), bool)  # By block: every image has had its pattern.
        self._moved = np.zeros((0, 0), bool)  # By block: the last scan differs from the first.
        self._probes: _Probes | None = None
        # By block: the rig's motion should have changed it, or it has replaced the scene's pattern.
        self._foreign = np.zeros((0, 0), bool)
        self._cover = CoverCheck()
        self._reached = np.zeros((1, 1), bool)  # By block: it has returns.

    @property
    def cause(self) -> str:
        """While there are `cells`: "frozen" if all of the scene's last picture has stayed."""
        assert self.cells is not None and self._reference
        is_whole = self.cells.mean() >= 1 - BLIND_SHARE
        return "frozen" if is_whole and not self._reference.cover else "covered"

    def add_image(self, picture: Picture, time_s: float) -> None:
        """Take in the next image, and judge it by the scans of the earlier frames."""
        reference, was_stuck, self.cells = self._reference, self.cells is not None, None
        present = _as_reference(picture, time_s)
        if reference:
            contrast, gain = reference.contrast, _gain(reference, present, self._unchanged)
            change = cv2.absdiff(picture.pattern / gain, reference.pattern)
            change = _by_block(change, contrast.shape)
            self._unchanged = self._unchanged & (change < SAME_PATTERN_SHARE * contrast)
            fixed = _without_lines(self._unchanged) & self._reached
            reached = np.count_nonzero(self._reached)
            fewest = max(STUCK_SHARE * reached, _FEWEST_BLOCKS)
            # A part of the robot also keeps its pattern while the floor goes by behind it, so the
            # rig's motion is evidence only against a large area, or one that is stuck already.
            is_large = was_stuck or np.count_nonzero(fixed) > BLIND_SHARE * reached
            proven = fixed & (self._moved | (self._foreign & is_large))
            if np.count_nonzero(proven) > fewest:
                stuck = self._unchanged | (change < PATTERN_LEVELS)  # The plain parts go with them.
                stuck &= ~reference.cover.intact if reference.cover else True
                self.cells = _with_their_rims(stuck, picture.pattern.shape)
                return
            # A reference of which little is left could not show that the other parts have frozen.
            outworn = time_s - reference.time_s > STEADY_S and (
                2 * np.count_nonzero(self._unchanged) < np.count_nonzero(contrast > PATTERN_LEVELS)
            )
            if np.count_nonzero(fixed) > fewest and not outworn:
                return
        self._start_from(present)

    def _start_from(self, reference: _Reference) -> None:
        self._reference, self._first_scan_m, self._probes = reference, None, None
        self._unchanged = reference.contrast > PATTERN_LEVELS
        if reference.cover:  # On a parked rig, the parts that show the scene do not change either.
            self._unchanged &= ~reference.cover.intact
        self._moved, self._foreign = np.zeros((2, *reference.contrast.shape), bool)

    def add_scan(
        self, scan: Neighbours, motion: Motion | None, time_s: float, picture: Picture | None
    ) -> np.ndarray | None:
        """Take in the fresh returns of the last image, and the step that led to it.

        `picture` is that image, unless it is known to be faulty. If it seems to have been covered,
        which the next images must still prove, this gives the cells that may show the cover.
        """
        if picture is None:
            self._cover = CoverCheck()
        cover = self._cover.add(picture, scan, motion) if picture and motion else None
        if picture and cover and not self._watches(cover):
            self._start_from(_as_reference(picture, time_s)._replace(cover=cover))
        self._compare_scans(scan, motion, time_s)
        if cover and self._first_scan_m is not None:
            self._foreign = self._foreign | cover.replaced
        return _with_their_rims(cover.replaced, scan.nearest_m.shape) if cover else None

    def _watches(self, cover: Cover) -> bool:
        """Whether the reference shows this cover already, in the place where it now lies."""
        stayed = 2 * np.count_nonzero(self._unchanged & cover.replaced) > cover.replaced.sum()
        return bool(stayed and self._reference and self._reference.cover)

    def _compare_scans(self, scan: Neighbours, motion: Motion | None, time_s: float) -> None:
        returns, shape = scan.returns, self._moved.shape
        if self._probes and motion and not motion.unmoved:
            now_from_then = motion.now_from_before @ self._probes.now_from_then
            self._probes = self._probes._replace(now_from_then=now_from_then)
        if not (self._reference and returns.size):
            return
        if self._probes:
            passed = _passed_blocks(self._probes, scan, self._reference) & self._unchanged
            if passed.any() and not keeps_pace(
                _without_lines(self._unchanged), scan, self._probes.returns
            ):
                self._foreign = self._foreign | passed
        # The errors of the motion add up, so the probes are renewed after a while.
        if not self._probes or time_s - self._probes.time_s > STEADY_S:
            self._probes = _Probes(returns.sample(_PROBES), time_s, np.eye(4))
        if self._first_scan_m is not None:
            self._moved = _moved_blocks(self._first_scan_m, scan.nearest_m, shape)
            return
        self._reached = returns.drawn(shape, cell_px=PATTERN_BLOCK_PX) > 0
        if time_s - returns.age_s.max() > self._reference.time_s - SAME_MOMENT_S:
            self._first_scan_m = scan.nearest_m


def _as_reference(picture: Picture, time_s: float) -> _Reference:
    shape = cell_shape(len(picture.rgb), picture.rgb.shape[1], PATTERN_BLOCK_PX)
    return _Reference(picture.pattern, _by_block(np.abs(picture.pattern), shape), time_s)


def _gain(before: _Reference, now: _Reference, blocks: np.ndarray) -> np.float32:
    """How much stronger the pattern in these blocks has become, as when the exposure adapts."""
    ratios = np.sort(now.contrast[blocks] / before.contrast[blocks])
    return np.float32(max(ratios[len(ratios) // 2], 1e-3) if len(ratios) else 1)


def _without_lines(blocks: np.ndarray) -> np.ndarray:
    """Those that lie inside an area. The outline of the robot's body never changes either."""
    around = cv2.boxFilter(blocks.view(np.uint8), -1, (3, 3), normalize=False)
    return blocks & (around > 6)  # A line is at most two blocks wide.


def _with_their_rims(blocks: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """As cells. A block that is stuck only in part has changed, so the adjacent ones are included."""
    wider = grown(blocks, 1).view(np.uint8)
    return cv2.resize(wider, shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)


def _by_block(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(values, shape[::-1], interpolation=cv2.INTER_AREA)


def _moved_blocks(then_m: np.ndarray, now_m: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bool, by block, from two scans by cell: most cells around it are nearer, or most are farther.

    Rain and foliage also change from scan to scan, but not over a whole area in one direction.
    """
    compared, step_m = (then_m > 0) & (now_m > 0), now_m - then_m
    moved = compared & (np.abs(step_m) > RANGE_NOISE_M + DEPTH_ERROR_SHARE * now_m)
    shares, votes = (
        cv2.blur(_by_block(each, shape), (3, 3))
        for each in (compared.astype(np.float32), np.sign(step_m) * moved)
    )
    return (shares > _LEAST_COMPARED_SHARE) & (2 * np.abs(votes) > shares)


def _passed_blocks(probes: _Probes, scan: Neighbours, reference: _Reference) -> np.ndarray:
    """Bool, by block: the surfaces in it have gone to where the reference has another pattern.

    Along a floor or a wall, the ranges stay the same although the scene goes by. A vehicle ahead
    does not count, since the scan does not find it where the rig's motion would have put it.
    Nor do lines that run along the way, since their pattern is the same in both places.
    """
    then, now, shape = probes.returns, probes.returns.copy(), reference.contrast.shape
    now.move(probes.now_from_then, scan.camera)
    stands = scan.bears_out(now)
    before, after = then.look_up(reference.pattern), now.look_up(reference.pattern)
    change, contrast = (
        cv2.blur(then.summed(each, shape, PATTERN_BLOCK_PX), (3, 3))
        for each in (
            np.abs(after - before) * stands,
            then.look_up(reference.contrast, PATTERN_BLOCK_PX),
        )
    )
    return change > OTHER_PATTERN_SHARE * contrast + PATTERN_LEVELS
