"""The returns of the newest scans that the present image can see, and still bears out."""

from __future__ import annotations

import copy
from typing import NamedTuple, Sequence

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from .held_scan import HeldScan
from .neighbours import Neighbours, front_of
from .returns import Returns, grown
from .tuning import CELL_PX, CHANGED_SHARE, DIM_LEVEL, REPLACED_COLOUR, SAME_SURFACE


class Fresh(NamedTuple):
    """What a frame takes from its scans."""

    scan: Neighbours  # Its `returns` are the fresh ones.
    still: np.ndarray  # N bool: those that do not move.
    new: np.ndarray  # N bool: those that have come with this frame, and may be remembered.
    in_doubt: np.ndarray  # Bool, by cell: a return here was left out, or may be false.


def fresh_returns(
    scans: Sequence[HeldScan], camera: Pinhole, rgb: np.ndarray, blind: np.ndarray, travel_m: float
) -> Fresh:
    """`blind` marks the cells in which the image says nothing for or against a return.

    `travel_m` is the length of the rig's last step.
    """
    returns = scans[0].returns if len(scans) == 1 else Returns.joined([s.returns for s in scans])
    moving = np.concatenate([each.moving for each in scans])
    index = scans[0].index
    if index.returns is not returns or not scans[0].is_new or moving.any():
        index = Neighbours(returns, camera)
    kept = (returns.columns >= -0.5) & (returns.columns < camera.width - 0.5)
    kept &= (returns.rows >= -0.5) & (returns.rows < camera.height - 0.5) & (returns.depth_m > 0)
    kept &= ~index.hidden()
    shape = index.nearest_m.shape
    in_doubt, unproven = np.zeros((2, *shape), bool)
    for each in scans:
        if each.in_doubt.size:
            in_doubt |= each.in_doubt.drawn(shape, cell_px=CELL_PX) > 0
        if each.unproven.size:
            unproven |= each.unproven.drawn(shape, cell_px=CELL_PX) > 0

    # What may be a wire or a few drops is published, but it is neither spread nor remembered.
    new = np.repeat([each.is_new for each in scans], [each.returns.size for each in scans])
    if unproven.any():
        new &= returns.look_up(unproven) == 0
        # A wire may run at any slant, and the network may continue it past its last return.
        in_doubt |= grown(unproven, index.gap_cells + 1)

    # What has moved covers the returns behind its new place.
    covered = np.zeros(shape, bool)
    if moving.any():
        front = front_of(returns.drawn(shape, moving, CELL_PX), (2 * index.gap_cells + 1, 3))
        kept &= moving | (returns.look_up(front) * returns.depth_m < SAME_SURFACE)
        covered = front > 0

    # A return whose place now shows something else is out of date.
    if any(each.coloured_earlier for each in scans):
        misfit, _, brightest = returns.compared(rgb, reach_px=2)
        asked = kept & (brightest > DIM_LEVEL) & (returns.look_up(blind) == 0)
        failed, window = asked & (misfit > 1), (3, 1)
        # The farther the rig has gone, the less sure is a return's pixel.
        reach_px = min(2 + round(4 * travel_m), 8)
        if reach_px > 2:
            misfit[failed] = returns.only(failed).compared(rgb, reach_px)[0]
            failed &= misfit > 1
        failures, trials = (
            cv2.blur(returns.summed(each, shape), window) for each in (failed, asked)
        )
        failed &= (
            returns.look_up(failures > CHANGED_SHARE * trials + 0.4) + (misfit > REPLACED_COLOUR)
            > 0
        )
        kept &= ~failed
        around = np.ones((index.gap_cells + 1 | 1, 1), np.uint8)
        changed = cv2.dilate(returns.drawn(shape, failed, CELL_PX), around) > 0
        in_doubt |= changed & ~covered
    # The frame gets a copy, since the held scans move on while it is still in the network.
    if kept.all():
        index = copy.copy(index)
        index.returns = returns.copy()
    else:
        index = Neighbours(returns.only(kept), camera)
    return Fresh(index, ~moving[kept], new[kept], in_doubt)
