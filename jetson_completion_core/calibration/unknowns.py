"""Which parts of the translation and the time offset a recording can show, given how the rig moved.

At a steady speed, a time offset moves every point along the direction of travel, exactly as a wrong
translation does. So that direction of the translation is kept, unless the rig turns both ways, which
tells the two apart. A tape measure is right to a few centimetres, and 20 ms at 5 m/s is ten, so on a
fast rig the time offset is refined. On a slow one, either may be at fault, and neither is changed.
"""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from .evidence import TIME, TRANSLATION
from .frames import Frame

_FAST_M_S = 2.0
_TURNING_DEG_S = 5.0
_LEAST_CHANGE_M, _LEAST_CHANGE_S = 0.04, 0.005
_TAPE_ERROR_M = 0.06
_ALONG_TRAVEL = 0.3  # The share of the speed from which an axis counts as one of travel.


class Unknowns(NamedTuple):
    """The keys are indices into a correction. One that is both fitted and kept is a nuisance."""

    fitted: dict[int, float]  # With the least change that is to be believed.
    kept: dict[int, str]  # With the reason.
    delays: tuple[int, ...]  # Those that a time offset shows in. They may be far from 0.


def unknowns(frames: Sequence[Frame]) -> Unknowns:
    """What can be refined besides the rotation."""
    x, y, z = range(7)[TRANSLATION]
    fitted = dict.fromkeys((x, y, z), _LEAST_CHANGE_M)
    velocities = [frame.velocity for frame in frames if frame.velocity is not None]
    if 2 * len(velocities) < len(frames):
        unsure = "the rig's motion is not known, so an error here looks the same as a time offset"
        no_source = "the rig's motion is not known; record odometry, or set motion.fixed_frame"
        return Unknowns(fitted, {x: unsure, z: unsure, TIME: no_source}, (x, z))
    twists = np.array(velocities)
    speeds_m_s = np.sqrt(((twists[:, :, 3] @ frames[0].view_from_lidar[:3, :3].T) ** 2).mean(0))
    speed_m_s = float(np.linalg.norm(speeds_m_s))
    # A steady turn with a time offset looks like a wrong rotation, so only its changes count.
    turning_deg_s = np.degrees(np.linalg.norm(twists[:, (2, 0, 1), (1, 2, 0)].std(axis=0)))
    if turning_deg_s >= _TURNING_DEG_S and speed_m_s < _FAST_M_S:
        return Unknowns({**fitted, TIME: _LEAST_CHANGE_S}, {}, (TIME,))
    travel = [x + int(axis) for axis in np.flatnonzero(speeds_m_s > _ALONG_TRAVEL * speed_m_s)]
    alike = "the rig travels this way, so an error here cannot be told apart from a time offset"
    kept = dict.fromkeys(travel, alike)
    # On a slow rig, the search in time covers so short a way that the rest would go into other axes.
    if speed_m_s >= _FAST_M_S:
        fitted = {axis: least for axis, least in fitted.items() if axis not in travel}
    fitted[TIME] = max(_LEAST_CHANGE_S, _TAPE_ERROR_M / max(speed_m_s, _TAPE_ERROR_M))
    if speed_m_s < _FAST_M_S:
        kept[TIME] = (
            "on a slow, straight drive it cannot be told apart from a wrong translation; drive at "
            f"over {_FAST_M_S:g} m/s, or turn both ways"
        )
    elif not frames[0].timed:
        skewed = "the scan has no point times, and a sweep's skew looks like an error here"
        kept = {x: skewed, z: skewed, **kept}
    return Unknowns(fitted, kept, (TIME,))
