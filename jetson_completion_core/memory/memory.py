"""`Memory`: the returns of a camera's last seconds, less those that no longer hold."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Hashable, NamedTuple

import cv2
import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole, z_buffer
from ..geometry.visibility import CELL_PX, Front, Parallax
from ..settings import Settings, setting
from .appearance import alike, exposure_gain, looks, replaced
from .fresh import Between, between, on_the_same_ray
from .poses import PoseCheck
from .returns import Returns
from .tracking import refined_motion, small_grey

MOST_RETURNS = 32_000  # What they cover is divided into about so many cells, and each keeps one.

_AT_REST_M, _TRUSTED_M, _MOST_DOUBT_M = 0.005, 0.08, 0.25
_DOUBT_PER_M, _DOUBT_PER_M_S = 0.01, 0.01  # Clocks and moving things err in step with the speed.
_AWAY_M_S, _WALKING_M_S = 0.5, 3.0
_AGEING_PER_S = 0.1  # In a cell, a return a second older must be so much nearer to stay.
_FAILED, _HELD, _OCCLUDED = range(3)
_BLOCK_PX, _CHANGED_SHARE = 8, 0.4


@dataclass(frozen=True)
class MemorySettings(Settings):
    """Returns of earlier scans."""

    seconds: float = setting(
        4.0,
        "How long a return may be remembered; 0 completes each scan alone",
        within=(0, 60),
        live=True,
    )


class Recall(NamedTuple):
    """What a frame takes from the memory."""

    remembered_m: np.ndarray  # HxW metres: 0 for no return, and wherever there is a fresh one.
    covered: np.ndarray  # HxW bool: near a remembered return, and near no change in the image.
    confirmed: np.ndarray  # HxW bool: of that, close to a well-placed one between the beams.


class _Frame(NamedTuple):
    camera: Pinhole
    stamp_s: float
    world_from_view: np.ndarray | None
    grey: np.ndarray
    fresh: Returns
    returns: Returns


class Memory:
    """One camera's. Give it the frames in their order, from one thread at a time."""

    def __init__(self) -> None:
        self.poses = PoseCheck()
        self._last: _Frame | None = None
        self._timeline: Hashable = None

    @property
    def size(self) -> int:
        """How many returns it holds."""
        return self._last.returns.size if self._last else 0

    def clear(self) -> None:
        """Forget every earlier frame."""
        self.poses, self._last = PoseCheck(), None

    def follow(self, timeline: Hashable) -> None:
        """Clear the memory if this is not what was given last, as after a new calibration."""
        if timeline != self._timeline:
            self._timeline = timeline
            self.clear()

    def recall(
        self,
        rgb: np.ndarray,
        sparse_m: np.ndarray,
        parallax: Parallax,
        stamp_s: float,
        world_from_view: np.ndarray | None,
        seconds: float,
        keep: bool = True,
        own_m: np.ndarray | None = None,
    ) -> Recall | None:
        """The earlier returns that still hold in this frame, if any. Then `keep` its own.

        Without a pose the camera is taken to be at rest, for as long as the frames bear that out.
        If `sparse_m` holds several LiDARs' returns, `own_m` holds those that `parallax` is true for.
        """
        camera, last = parallax.camera, self._last
        if not seconds:
            self.clear()
            return None
        rgba, grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), small_grey(rgb)
        fresh = Returns.of_map(sparse_m, rgba)
        new = fresh if keep else fresh.only(np.arange(0))
        self._last = now = _Frame(camera, stamp_s, world_from_view, grey, fresh, new)
        if not (last and last.camera == camera and 0 < stamp_s - last.stamp_s <= seconds):
            return None

        # Move the returns into this view, by the odometry as the images correct it.
        odometry, elapsed_s = _odometry(last, now), float(stamp_s - last.stamp_s)
        tracked = refined_motion(last.fresh, (last.grey, grey), camera, odometry)
        posed = last.world_from_view is not None and world_from_view is not None
        motion = odometry if tracked is None else tracked
        step_m = float(np.linalg.norm(motion[:3, 3]))
        doubt_m = step_m * (_DOUBT_PER_M + _DOUBT_PER_M_S * step_m / elapsed_s)
        old = last.returns.seen_from(camera, motion)
        old = old._replace(age_s=old.age_s + elapsed_s, doubt_m=old.doubt_m + doubt_m)
        alive = old.in_view(camera) & (old.age_s <= seconds) & (old.doubt_m < _MOST_DOUBT_M)
        old = old.only(np.flatnonzero(alive))
        if not (old.size and fresh.size):
            return None

        # The fresh scan says whether that was the motion, and which returns it has passed through.
        beams = between(fresh, old, camera.width, camera.height)
        margin = 0.02 + (0.05 + 2 * old.doubt_m) * old.inverse
        agrees = np.abs(beams.expected / old.inverse - 1) < margin
        if not self.poses.fit(odometry, tracked, posed, elapsed_s, agrees[beams.smooth]):
            return None
        shots = fresh if own_m is None else Returns.of_map(own_m, rgba)
        measured = on_the_same_ray(shots, old, parallax, at_rest=step_m < _AT_REST_M)
        gone = (measured > 0) & (measured * (1.05 + margin) < old.inverse)
        cells, depth_m = old.cells(camera.width, CELL_PX, CELL_PX), 1 / old.inverse
        fresh_cells = fresh.cells(camera.width, CELL_PX, CELL_PX)
        hidden = Front(Front.nearest_m(camera, fresh_cells, 1 / fresh.inverse)).hides(
            cells, depth_m
        )

        # The image says which are still there.
        pixels = old.cells(camera.width)
        gain = exposure_gain(last.fresh, motion, camera, rgba)
        old = old._replace(colours=cv2.transform(old.colours[None], np.diag(gain))[0])
        same, telling = looks(old.colours, rgba, pixels)
        in_front = beams.covered & (old.inverse > beams.nearer * (1 + margin))
        gone |= _left_behind(old, in_front, beams, fresh, step_m / elapsed_s)
        held = same & ~gone & ~hidden
        hidden |= Front(Front.nearest_m(camera, cells[held], depth_m[held]), (3, 3)).hides(
            cells, depth_m
        )
        blocks = old.cells(camera.width, _BLOCK_PX, _BLOCK_PX)
        failed = np.flatnonzero(~same & ~hidden & ~gone)
        # Where no beam would hit it, one return of quite another colour may be a small intruder.
        unseen = failed[~beams.covered[failed]]
        stark = unseen[replaced(old.colours[unseen], rgba, pixels[unseen])]
        changed = _changed(blocks[failed], blocks[held], blocks[stark], camera)

        # What stands before the fresh scan adds no free space. All else needs an image to vouch.
        vouched = telling & ~changed.take(blocks)
        needed = (old.doubt_m < _TRUSTED_M) | ~beams.covered | in_front
        used = np.flatnonzero(held & ~hidden & needed & (vouched | (in_front & telling.any())))
        free = used[sparse_m.take(pixels[used]) == 0]
        remembered_m = z_buffer(pixels[free], depth_m[free], sparse_m.shape)

        # One that has lost its colour may be behind something new. If it is in front, it has left.
        left = np.flatnonzero(~gone & ~(in_front & ~same & ~hidden))
        occluded = hidden | (~held & beams.covered & (old.inverse * (1 + margin) < beams.nearer))
        states = np.append(
            np.select([occluded, held], [_OCCLUDED, _HELD], _FAILED)[left], np.full(new.size, _HELD)
        )
        self._last = now._replace(returns=_thinned(old.only(left).joined(new), states, camera))
        # One on a fresh ray says nothing new about what lies between the beams.
        news = used[(measured[used] == 0) & (old.doubt_m[used] < _TRUSTED_M)]
        covered = _around(_around(_counted(blocks[used], camera) > 0)) & ~changed
        confirmed = _around(_counted(blocks[news], camera) > 0) & ~changed
        return Recall(remembered_m, _in_pixels(covered, camera), _in_pixels(confirmed, camera))


def _odometry(before: _Frame, now: _Frame) -> np.ndarray:
    if before.world_from_view is None or now.world_from_view is None:
        return np.eye(4)
    return transforms.inverse(now.world_from_view) @ before.world_from_view


def _left_behind(
    old: Returns, in_front: np.ndarray, beams: Between, fresh: Returns, speed_m_s: float
) -> np.ndarray:
    """N bool: returns on what has since moved away from the camera, such as a car ahead.

    Their pixels still show it. They lie in front of its fresh returns, by no more than it may have
    gone. At a walking pace they must also have its colour, or a bar near a wall would be lost.
    """
    reach_m = old.age_s * np.float32(1.3 * speed_m_s + _AWAY_M_S)
    suspects = np.flatnonzero(in_front & (1 / beams.nearer - 1 / old.inverse < reach_m))
    colours = old.colours[suspects]
    above, below = (alike(colours, fresh.colours[each[suspects] - 1]) for each in beams.numbers)
    result = np.zeros(old.size, bool)
    result[suspects] = above | below | (speed_m_s > _WALKING_M_S)
    return result


def _changed(
    failed: np.ndarray, held: np.ndarray, stark: np.ndarray, camera: Pinhole
) -> np.ndarray:
    """Blocks, bool: around which many returns have lost their colour, or a `stark` one has."""
    failures, successes = (cv2.blur(_counted(blocks, camera), (3, 3)) for blocks in (failed, held))
    changed = failures > _CHANGED_SHARE * (failures + successes) + 0.2
    changed.ravel()[stark] = True
    return _around(changed)


def _counted(blocks: np.ndarray, camera: Pinhole) -> np.ndarray:
    shape = -(-camera.height // _BLOCK_PX), -(-camera.width // _BLOCK_PX)
    return np.bincount(blocks, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float32)


def _around(blocks: np.ndarray) -> np.ndarray:
    return cv2.dilate(blocks.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def _in_pixels(blocks: np.ndarray, camera: Pinhole) -> np.ndarray:
    wide = (blocks * np.uint64(0x0101010101010101)).view(bool)  # Each of its 8 bytes is a pixel.
    return wide[:, : camera.width].repeat(_BLOCK_PX, 0)[: camera.height]


def _thinned(returns: Returns, states: np.ndarray, camera: Pinhole) -> Returns:
    """One return of each cell: the nearest that holds, unless it is much older.

    Occluded returns have cells of their own, so that a bar is still there when a walker has passed.
    """
    if not returns.size:
        return returns
    area_px = max((np.ptp(returns.rows) + 1) * (np.ptp(returns.columns) + 1) / MOST_RETURNS, 2)
    down_px = int(math.sqrt(area_px / 1.5))  # Flat cells, since what lies between beams is flat.
    across_px = math.ceil(area_px / down_px)
    cells = returns.cells(camera.width, across_px, down_px)
    shape = 2, -(-camera.height // down_px) * -(-camera.width // across_px)
    cells += shape[1] * (states == _OCCLUDED)
    weights = np.where(states == _FAILED, np.float32(1e-3), np.float32(1))
    rank = (1 + _AGEING_PER_S * returns.age_s) / (returns.inverse * weights)
    numbers = np.full(shape[0] * shape[1], -1, np.intp)
    won = np.flatnonzero(z_buffer(cells, rank, shape).take(cells) == rank)
    numbers[cells[won]] = won
    return returns.only(numbers[numbers >= 0])
