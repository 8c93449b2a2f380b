"""`Table`: the returns of a camera's last seconds, and the evidence for and against each."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from . import _native
from .neighbours import Between, Neighbours, front_of
from .returns import Returns, cell_shape, in_cells
from .tracking import Motion
from .tuning import (
    AGEING_PER_S,
    CELL_PX,
    CHANGED_SHARE,
    COLOUR_LEVELS,
    COLOUR_SHARE,
    DEPTH_ERROR_SHARE,
    DIM_LEVEL,
    GLARE_LEVEL,
    MOST_RETURNS,
    MOST_SIGMA_M,
    ON_THE_SCAN_AT_REST,
    ON_THE_SCAN_SHARE,
    OTHER_SURFACE,
    RANGE_NOISE_M,
    REPLACED_COLOUR,
    SAME_SURFACE,
    SIGMA_PER_M,
    SIGMA_PER_M_S,
    SLOWEST_M_S,
    TRUSTED_SIGMA_M,
    WALKING_M_S,
)

_BLOCK_PX = 2 * CELL_PX
_MOST_SPARED = 3000


class Recall(NamedTuple):
    """What a frame takes from the table."""

    returns: Returns
    used: np.ndarray  # N bool.
    confirmed: np.ndarray  # N bool: used, well placed, and between the fresh beams.
    changed: np.ndarray  # Bool, by cell: the image shows something other than what is remembered.


class _Verdict(NamedTuple):
    """N bool each."""

    kept: np.ndarray
    failed: np.ndarray  # It is in view, and has lost its colour.
    occluded: np.ndarray
    matched: np.ndarray  # The image has confirmed it.
    thin: np.ndarray  # It stands out in front of the beams above and below it.


class Table:
    """Where there is no evidence, a return stays as it is until it is too old or too uncertain."""

    def __init__(self, returns: Returns | None = None) -> None:
        self.returns = returns or Returns.blank()
        self._alive = np.ones(self.returns.size, bool)
        self._compared = np.zeros((3, 0), np.float32)  # With the present image.
        self._verdict: _Verdict | None = None
        self._newest = 0  # So many returns, at the end, have come with the last frame.

    def carried(self, motion: Motion, camera: Pinhole, seconds: float) -> Table:
        """A copy in the next image's view."""
        table, step_m = Table(self.returns.copy()), motion.step_m
        old = table.returns
        if motion.acceleration is not None and self._newest:
            newest = Returns(old.table[:, -self._newest :])
            _deskew_again(newest, motion.acceleration, motion.deskewing.elapsed_s)
        old.age_s += motion.elapsed_s
        old.sigma_m += step_m * (SIGMA_PER_M + SIGMA_PER_M_S * step_m / motion.elapsed_s)
        in_view = old.move(motion.now_from_before, camera)
        table._alive = in_view & (old.age_s <= seconds) & (old.sigma_m < MOST_SIGMA_M)
        if motion.lost:  # The scan would not notice, since a floor fits any motion along it.
            table._alive[:] = False
        return table

    def meet_image(self, rgb: np.ndarray, gain: np.ndarray) -> None:
        """Bring the colours to the image's exposure by a 3x1 gain, and compare them with it."""
        self.returns.colours *= gain
        self._compared = self.returns.compared(rgb)

    def recall(
        self,
        fresh: Neighbours,
        new_scans: Sequence[Returns],
        rgb: np.ndarray,
        unconfirmed: np.ndarray,
        motion: Motion,
    ) -> Recall | None:
        """Weigh each return against the scans and the image, and give those that still hold.

        `unconfirmed` marks the cells in which the image cannot confirm anything.
        """
        old, alive, camera, depth_m = self.returns, self._alive, fresh.camera, self.returns.depth_m
        if not (alive.any() and fresh.returns.size):
            return None

        # The scan says whether the motion was right, and which returns its shots passed through.
        beams = fresh.between(old)
        margin_m = DEPTH_ERROR_SHARE * depth_m + 2 * old.sigma_m + np.float32(RANGE_NOISE_M)
        between = alive & (beams.nearer_m > 0)
        off_m, ahead_m = np.abs(beams.plane_m - depth_m), beams.nearer_m - depth_m
        smooth = between & (beams.farther_m < OTHER_SURFACE * beams.nearer_m)
        least = ON_THE_SCAN_AT_REST if motion.source == "rest" else ON_THE_SCAN_SHARE
        if np.count_nonzero(smooth & (off_m < margin_m)) + 25 < least * np.count_nonzero(smooth):
            alive[:] = False
            return None
        in_front = between & (ahead_m > margin_m)
        gone = between & _left_behind(old, beams, margin_m, motion)
        if new_scans:
            # At rest the same beams come again, so one that misses by a rounding would miss for ever.
            beyond_m = np.minimum.reduce(
                [old.passed_by_m(each, camera, spread=int(motion.at_rest)) for each in new_scans]
            )
            old.between_beams[:] = untouched = beyond_m == np.inf
            gone |= ~untouched & (beyond_m > margin_m + (SAME_SURFACE - 1) / 2 * depth_m)
        alive &= ~gone

        # The image says which are still there.
        misfit, darkest, brightest = self._compared
        usable = old.look_up(unconfirmed) == 0
        same, shape = (misfit <= 1) | ~usable, fresh.nearest_m.shape
        # What lies behind both of its beams may be the earlier place of someone who comes nearer.
        hidden = fresh.hides(old) | (between & (depth_m > beams.farther_m + margin_m))
        held = alive & same & ~hidden
        own_front = front_of(old.drawn(shape, held, CELL_PX), (3, 3))
        hidden |= old.look_up(own_front) * depth_m > OTHER_SURFACE
        failed = alive & ~(same | hidden)
        # Where no beam would hit it, one return of quite another colour may be a small intruder.
        unseen = old.only(failed & ~between & (misfit > REPLACED_COLOUR))
        intruded = unseen.only(unseen.compared(rgb, reach_px=3)[0] > REPLACED_COLOUR)
        changed = _changed(old, failed, held, intruded, camera)

        # A return that is no farther than the scan adds no free space. Any other needs a colour
        # that is reliable, which one in glare or in a deep shadow is not.
        well_lit = usable & (brightest > DIM_LEVEL) & (darkest < GLARE_LEVEL)
        on_the_scan = usable & between & (ahead_m > -margin_m)
        trusted = old.sigma_m < TRUSTED_SIGMA_M
        borne_out = (well_lit | on_the_scan) & (trusted | ~between) & (old.look_up(changed) == 0)
        used = held & ~hidden & (in_front | borne_out)
        confirmed = used & trusted & (old.between_beams > 0)

        # One that has lost its colour may be behind something new. If it is in front, it has left.
        self._verdict = _Verdict(
            alive & ~(failed & in_front),
            failed,
            hidden | (between & (ahead_m < -margin_m) & ~same),
            used & well_lit,
            between & (off_m > margin_m) & (OTHER_SURFACE * depth_m < beams.farther_m),
        )
        return Recall(old, used, confirmed, changed)

    def tidy(self, new: Returns, camera: Pinhole, rgb: np.ndarray) -> None:
        """Add new returns, and keep one in each small cell: the nearest, unless it is much older."""
        old, verdict, nothing = self.returns, self._verdict, np.zeros(self.returns.size, bool)
        kept, failed, occluded, matched, thin = verdict or (self._alive, *[nothing] * 4)
        if not new.size:
            self.returns = old.only(kept)
        else:
            # A surface's colour changes slowly with the angle from which it is seen.
            colours = old.colours.copy()
            old.take_colours(rgb)
            old.colours[:] = np.where(matched, (colours + old.colours) / 2, colours)
            # Few beams ever hit a thin thing, so its returns are spared. Occluded ones have cells of
            # their own, so that a bar is still there when a walker has passed.
            spared = np.flatnonzero(kept & thin & ~(failed | occluded))
            spared = spared[:: len(spared) // _MOST_SPARED + 1]
            both = Returns.joined([old, new])
            front, back = np.ones(both.size, bool), np.zeros(both.size, bool)
            front[: old.size], back[: old.size] = kept & ~occluded, kept & occluded
            front[spared] = False
            ranks = (1 + np.float32(AGEING_PER_S) * both.age_s) * both.depth_m
            ranks[: old.size] += np.float32(1e4) * (failed & ~occluded)
            for layer in front, back:
                _native.thin(both.table, ranks, camera, *_cell_size_px(both, camera), layer)
            front[spared] = True
            self.returns = both.only(front | back)
            self._newest = int(np.count_nonzero(front[old.size :]))
        self._alive, self._verdict = np.ones(self.returns.size, bool), None


def _deskew_again(returns: Returns, acceleration: np.ndarray, period_s: float) -> None:
    """Correct a scan that was deskewed at the speed before its image, by the speed after it.

    Without this, a rig that pitches quickly remembers its floor too low.
    """
    age_s, rows = returns.age_s.clip(-period_s, period_s), acceleration.astype(np.float32)
    shifts = np.einsum("ij,jk->ik", rows[:, :3], returns.points_m) + rows[:, 3:]
    returns.points_m += shifts * (age_s * (period_s - age_s) / 2)


def _left_behind(old: Returns, beams: Between, margin_m: np.ndarray, motion: Motion) -> np.ndarray:
    """N bool: it may lie on something that has since moved away along the ray, as a car ahead does.

    At a walking pace it must also have that thing's colour, or a bar near a wall would be lost.
    Without this rule, traffic has more phantoms, and a vehicle that is followed is too near.
    """
    speed_m_s = motion.step_m / motion.elapsed_s
    reach_m = old.age_s * np.float32(1.3 * speed_m_s + SLOWEST_M_S)

    def trails(beam_m: np.ndarray) -> np.ndarray:
        ahead_m = beam_m - old.depth_m
        return (ahead_m > margin_m) & (ahead_m < reach_m)

    if speed_m_s > WALKING_M_S:  # The beam below a bumper meets the road, which is nearer.
        off_the_plane = np.abs(beams.plane_m - old.depth_m) > margin_m
        return trails(beams.nearer_m) | (trails(beams.farther_m) & off_the_plane)
    alike = beams.colour_levels < 2 * (COLOUR_SHARE * old.colours[1] + COLOUR_LEVELS)
    return trails(beams.nearer_m) & alike


def _changed(
    old: Returns, failed: np.ndarray, held: np.ndarray, intruded: Returns, camera: Pinhole
) -> np.ndarray:
    """Bool, by cell. Without this rule, what enters the blind zone is seen through."""
    shape = cell_shape(camera.height, camera.width, _BLOCK_PX)
    votes = failed * np.float32(1 - CHANGED_SHARE) - held * np.float32(CHANGED_SHARE)
    changed = cv2.blur(old.summed(votes, shape, _BLOCK_PX), (3, 3)) > 0.2
    changed |= intruded.drawn(shape, cell_px=_BLOCK_PX) > 0
    changed = cv2.dilate(changed.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    return in_cells(changed, camera)


def _cell_size_px(returns: Returns, camera: Pinhole) -> tuple[int, int]:
    """Across and down. The cells are flat, since what lies between beams is flat."""
    some = returns.rows[:: returns.size // 512 + 1]
    some = some[(some > -1) & (some < camera.height)]
    height_px = float(np.ptp(some)) + 1 if len(some) else camera.height
    area_px = max(height_px * camera.width / MOST_RETURNS, 2)
    down_px = int(math.sqrt(area_px / 1.5))
    return math.ceil(area_px / down_px), down_px
