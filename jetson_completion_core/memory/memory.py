"""`Memory`: the returns of a camera's last seconds, less those that no longer hold."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Hashable, NamedTuple

import cv2
import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole, z_buffer
from ..geometry.visibility import Front, Parallax
from ..settings import Settings, setting
from . import blocks
from .appearance import exposure_gain, looks, replaced
from .fresh import Verdict, against_scan
from .poses import PoseCheck
from .returns import Returns
from .thinning import thinned
from .tracking import refined_motion, small_grey

_TRUSTED_M, _MOST_DOUBT_M = 0.08, 0.25
_DOUBT_PER_M, _DOUBT_PER_M_S = 0.01, 0.01  # Clocks and moving things err in step with the speed.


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
    pixels: np.ndarray  # Flat indices of those returns.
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
        rgba = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
        fresh = Returns.of_map(sparse_m, rgba)
        new = fresh if keep else fresh.only(np.arange(0))
        self._last = now = _Frame(camera, stamp_s, world_from_view, small_grey(rgba), fresh, new)
        if not (last and last.camera == camera and 0 < stamp_s - last.stamp_s <= seconds):
            return None

        # Move the returns into this view, by the odometry as the images correct it.
        odometry, elapsed_s = _odometry(last, now), float(stamp_s - last.stamp_s)
        tracked = refined_motion(last.fresh, (last.grey, now.grey), camera, odometry)
        motion = odometry if tracked is None else tracked
        step_m = math.hypot(*motion[:3, 3].tolist())
        old = _moved(last.returns, camera, motion, step_m, elapsed_s, seconds)
        if not (old.size and fresh.size):
            return None

        # The fresh scan says whether that was the motion, and which returns it has passed through.
        gain = exposure_gain(last.fresh, motion, camera, rgba)
        old = old._replace(colours=cv2.transform(old.colours[None], np.diag(gain))[0])
        shots = fresh if own_m is None else Returns.of_map(own_m, rgba)
        scan = against_scan(old, fresh, shots, parallax, step_m, elapsed_s)
        posed = last.world_from_view is not None and world_from_view is not None
        if not self.poses.fit(odometry, tracked, posed, elapsed_s, scan.agreeing):
            return None

        # The image says which are still there.
        recall, same, hidden = _confirmed(old, scan, camera, rgba, sparse_m)

        # One that has lost its colour may be behind something new. If it is in front, it has left.
        kept = ~scan.gone & (same | hidden | ~scan.in_front)
        occluded = hidden | (scan.behind & ~same)
        self._last = now._replace(
            returns=thinned(old.joined(new), kept, ~same, occluded, scan.outstanding, camera)
        )
        return recall


def _odometry(before: _Frame, now: _Frame) -> np.ndarray:
    if before.world_from_view is None or now.world_from_view is None:
        return np.eye(4)
    return transforms.inverse(now.world_from_view) @ before.world_from_view


def _moved(
    returns: Returns,
    camera: Pinhole,
    now_from_before: np.ndarray,
    step_m: float,
    elapsed_s: float,
    seconds: float,
) -> Returns:
    """One frame later, less those that are then out of view, too old or too uncertain."""
    doubt_m = step_m * (_DOUBT_PER_M + _DOUBT_PER_M_S * step_m / elapsed_s)
    moved = returns.seen_from(camera, now_from_before)
    moved = moved._replace(age_s=moved.age_s + elapsed_s, doubt_m=moved.doubt_m + doubt_m)
    alive = moved.in_view(camera) & (moved.age_s <= seconds) & (moved.doubt_m < _MOST_DOUBT_M)
    return moved.only(np.flatnonzero(alive))


def _confirmed(
    old: Returns, scan: Verdict, camera: Pinhole, rgba: np.ndarray, sparse_m: np.ndarray
) -> tuple[Recall, np.ndarray, np.ndarray]:
    """The returns that the image bears out. Then N bool twice: has its colour, and is hidden."""
    pixels, depth_m = old.cells(camera.width), 1 / old.inverse
    same, telling = looks(old.colours, rgba, pixels)
    held = np.flatnonzero(same & ~(scan.gone | scan.hidden))
    front = Front(Front.nearest_m(camera, scan.cells[held], depth_m[held]), (3, 3))
    hidden = scan.hidden | front.hides(scan.cells, depth_m)
    in_view = ~(hidden | scan.gone)

    block = old.cells(camera.width, blocks.BLOCK_PX, blocks.BLOCK_PX)
    failed = np.flatnonzero(in_view & ~same)
    # Where no beam would hit it, one return of quite another colour may be a small intruder.
    unseen = failed[~scan.between[failed]]
    stark = unseen[replaced(old.colours[unseen], rgba, pixels[unseen])]
    changed = blocks.changed(block[failed], block[held], block[stark], camera)

    # What stands before the fresh scan adds no free space. All else needs an image to vouch.
    vouched, trusted = telling & ~changed.ravel()[block], old.doubt_m < _TRUSTED_M
    needed = trusted | ~scan.between | scan.in_front
    used = same & in_view & needed & (vouched | (scan.in_front & telling.any()))
    free = np.flatnonzero(used & (sparse_m.ravel()[pixels] == 0))
    free_pixels = pixels[free]
    # One on a fresh ray says nothing new about what lies between the beams.
    news = used & trusted & ~scan.on_a_ray
    recall = Recall(
        z_buffer(free_pixels, depth_m[free], sparse_m.shape),
        free_pixels,
        blocks.around(block.compress(used), 2, changed, camera),
        blocks.around(block.compress(news), 1, changed, camera),
    )
    return recall, same, hidden
