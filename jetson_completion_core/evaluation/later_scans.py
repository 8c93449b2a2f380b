"""Scores published depth against the scans that came after it, which it cannot have seen."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple, Sequence

import cv2
import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole, z_buffer
from ..pipeline.plausibility import same_scene, thumbnail
from .cloud_scores import Cloud, CloudScores, FrameScore, beam_spacing
from .metrics import Averages, Scores, published_shares
from .obstacles import Rays, back_projected, is_obstacle
from .rig_scale import level_axes

# Farther on, the scores would be those of the poses and of the things that have moved.
_SPAN_S, _SPAN_M, _MOST_SCANS = 1.05, 4.0, 10
_MOST_FRAMES = 64  # That wait in memory, however fast the camera is.
_MIN_RETURNS, _MIN_NEW_SHARE = 100, 0.1
# Of the later returns that land beside the frame's own, most agree unless the pose is wrong.
_MIN_OVERLAP, _MIN_AGREEMENT = 20, 0.6
_MOVED_RATIO = 1.1  # Of the depths of a return, and of a later surface that its beam went through.
_MOST_MISPLACED = 0.3  # Of a thing's returns. At the edges of a thing at rest, some always are.


class Moment(NamedTuple):
    """One frame, with HxW maps of its camera's size. It is scored if it has `depths_m`."""

    time_s: float
    camera: Pinhole
    world_from_camera: np.ndarray | None
    rgb: np.ndarray
    sparse_m: np.ndarray
    depths_m: dict[str, np.ndarray] | None = None  # As published by "network" and "classical".
    cloud: Cloud | None = None  # The published obstacles, if it is scored.
    has_new_scan: bool = True  # At the camera's rate, several frames share one scan.


class LaterScans:
    """Needs poses, or a rig at rest whose LiDAR does not repeat its pattern."""

    def __init__(self) -> None:
        self._waiting: deque[Moment] = deque()
        self._shares = {name: Averages() for name in ("network", "classical")}
        self._errors = {name: Scores() for name in self._shares}
        self._obstacles = CloudScores()

    def add(self, moment: Moment) -> list[tuple[Moment, FrameScore | None]]:
        """Take in the next frame. Returns the earlier ones with `depths_m` that are now done.

        One has no score if the later scans measured too little that is new.
        """
        done = []
        while self._waiting and (
            sum(each.has_new_scan for each in self._waiting) > _MOST_SCANS
            or len(self._waiting) > _MOST_FRAMES
            or not 0 <= moment.time_s - self._waiting[0].time_s < _SPAN_S
        ):
            done += self._score_first()
        if moment.has_new_scan or moment.depths_m:
            self._waiting.append(moment)
        return done

    def finish(self) -> list[tuple[Moment, FrameScore | None]]:
        """Score the frames that wait, since no later scan belongs with them."""
        return [each for _ in range(len(self._waiting)) for each in self._score_first()]

    def summary(self) -> dict[str, Any]:
        """Ready for JSON. The errors in mm are over the pixels that both methods have a depth in."""
        methods = {
            name: {**self._errors[name].summary(), **shares.means()}
            for name, shares in self._shares.items()
        }
        return {"frames": self._shares["network"].count, **methods, **self._obstacles.summary()}

    def _score_first(self) -> list[tuple[Moment, FrameScore | None]]:
        own = self._waiting.popleft()
        if own.depths_m is None or own.cloud is None:
            return []
        scans = [other for other in self._waiting if other.has_new_scan and own.sparse_m.any()]
        later = [rays for other in scans if (rays := _rays_for(own, other))]
        truth_m = _between_beams(own, later) if later else None
        if truth_m is None:
            return [(own, None)]
        common = np.all([each > 0 for each in own.depths_m.values()], axis=0)
        for name, depth_m in own.depths_m.items():
            self._shares[name].add(published_shares(depth_m, truth_m))
            self._errors[name].add(depth_m, truth_m * common)
        all_rays = [Rays(np.zeros(3), back_projected(own.sparse_m, own.camera)), *later]
        maps_m = own.depths_m["network"], own.sparse_m, truth_m
        return [(own, self._obstacles.add(own.cloud, *maps_m, own.camera, all_rays))]


def _rays_for(own: Moment, other: Moment) -> Rays | None:
    """The other frame's returns in this one's camera frame, if it is known where they lie."""
    if own.world_from_camera is not None and other.world_from_camera is not None:
        own_from_other = np.linalg.inv(own.world_from_camera) @ other.world_from_camera
    elif _look_alike(own.rgb, other.rgb):
        own_from_other = np.eye(4)
    else:
        return None
    if np.linalg.norm(own_from_other[:3, 3]) > _SPAN_M:
        return None
    ends_m = transforms.apply(own_from_other, back_projected(other.sparse_m, other.camera))
    _, pixels, depth_m = own.camera.locate(ends_m)
    beside_m = cv2.dilate(own.sparse_m, np.ones((3, 3), np.uint8)).ravel()[pixels]
    agree = np.abs(beside_m / depth_m - 1)[beside_m > 0] < 0.1
    enough = len(agree) >= _MIN_OVERLAP
    placed = agree.mean() >= _MIN_AGREEMENT if enough else _look_alike(own.rgb, other.rgb)
    return Rays(own_from_other[:3, 3], ends_m) if placed else None


def _look_alike(first: np.ndarray, second: np.ndarray) -> bool:
    return same_scene(thumbnail(first), thumbnail(second))


def _between_beams(own: Moment, later: Sequence[Rays]) -> np.ndarray | None:
    """HxW: the later returns that this camera could see, away from its own. None if they are few.

    Beside a return any method is right, and a spinning LiDAR at rest measures nothing else.
    """
    apart_px, gap_px = beam_spacing(own.sparse_m)
    around = np.ones((2 * round(gap_px) + 3, 2 * round(gap_px / 4) + 3), np.uint8)
    farthest_m, own_surface = cv2.dilate(own.sparse_m, around), _surface(own.sparse_m, around)
    kept = []
    for rays in later:
        indices, pixels, depth_m = own.camera.locate(rays.ends_m)
        # What lies behind all of the frame's own returns around it was hidden, or has moved away.
        hidden = (depth_m > _MOVED_RATIO * farthest_m.flat[pixels]) & (farthest_m.flat[pixels] > 0)
        unfit = hidden | _moved_in(own, pixels, depth_m, around)
        behind = depth_m * own_surface.flat[pixels] > _MOVED_RATIO
        unfit |= _on_moving_things(own, rays.ends_m[indices], unfit | behind)
        new = ~unfit & (apart_px.flat[pixels] > max(1.5, gap_px / 8))
        kept.append((pixels, depth_m, new))
    pixels, depth_m, new = (np.concatenate(parts) for parts in zip(*kept))
    if new.sum() < max(_MIN_RETURNS, _MIN_NEW_SHARE * len(new)):
        return None
    return z_buffer(pixels[new], depth_m[new], own.sparse_m.shape)


def _surface(sparse_m: np.ndarray, around: np.ndarray) -> np.ndarray:
    """HxW inverse depth, in which each gap between two beams has the farther of their depths."""
    nearness = np.divide(1, sparse_m, out=np.zeros_like(sparse_m), where=sparse_m > 0)
    return cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, around[: len(around) * 3 // 4 | 1])


def _moved_in(
    own: Moment, pixels: np.ndarray, depth_m: np.ndarray, around: np.ndarray
) -> np.ndarray:
    """N bool: the later return is on a surface that the frame's own beams passed through.

    That takes two later beams, one on each side. So a thin thing, which only one hits, is kept.
    """
    surface = _surface(z_buffer(pixels, depth_m, own.sparse_m.shape), around)
    pierced = cv2.dilate(surface * (own.sparse_m * surface > _MOVED_RATIO), around)
    return np.abs(pierced.flat[pixels] * depth_m - 1) < 2 * (_MOVED_RATIO - 1)


def _on_moving_things(own: Moment, points_m: np.ndarray, misplaced: np.ndarray) -> np.ndarray:
    """N bool: seen from above, the return is part of a thing that has many `misplaced` returns."""
    assert own.cloud is not None
    plane, up, scale, _ = own.cloud.floor
    moving = np.zeros(len(points_m), bool)
    standing = moving if plane is None else is_obstacle(points_m, plane, scale)
    if standing.any():
        cells = ((points_m[standing] @ level_axes(up))[:, ::2] // (2 * scale.voxel_m)).astype(int)
        cells -= cells.min(0)
        occupied = np.zeros(cells.max(0) + 1, np.uint8)
        occupied[tuple(cells.T)] = 1
        things = cv2.connectedComponents(occupied)[1][tuple(cells.T)]
        shares = np.bincount(things, misplaced[standing]) / np.maximum(np.bincount(things), 1)
        moving[standing] = shares[things] > _MOST_MISPLACED
    return moving
