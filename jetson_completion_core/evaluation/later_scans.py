"""Scores published depth against the scans that came after it, which it cannot have seen."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple, Sequence

import cv2
import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole, z_buffer
from ..pipeline.plausibility import same_scene, thumbnail
from .metrics import Averages, Scores, published_shares
from .obstacles import ObstacleScores, Rays, back_projected

# Farther on, the scores would be those of the poses and of the things that have moved.
_SPAN_S, _SPAN_M, _MOST_SCANS = 1.05, 4.0, 10
_MIN_RETURNS, _MIN_NEW_SHARE = 100, 0.1
# Of the later returns that land beside the frame's own, most agree unless the pose is wrong.
_MIN_OVERLAP, _MIN_AGREEMENT = 20, 0.6
_WIDEST_GAP = np.ones((61, 61), np.uint8)


class Moment(NamedTuple):
    """One frame, with HxW maps of its camera's size. It is scored if it has `depths_m`."""

    time_s: float
    camera: Pinhole
    world_from_camera: np.ndarray | None
    rgb: np.ndarray
    sparse_m: np.ndarray
    depths_m: dict[str, np.ndarray] | None = None  # As published by "network" and "classical".


class LaterScans:
    """Needs poses, or a rig at rest whose LiDAR does not repeat its pattern."""

    def __init__(self) -> None:
        self._waiting: deque[Moment] = deque()
        self._shares = {name: Averages() for name in ("network", "classical")}
        self._errors = {name: Scores() for name in self._shares}
        self.obstacles = ObstacleScores()

    def add(self, moment: Moment) -> list[tuple[Moment, dict[str, float]]]:
        """Take in the next frame. Returns earlier ones that are now scored, with the shares right."""
        scored = []
        while self._waiting and (
            len(self._waiting) > _MOST_SCANS
            or not 0 <= moment.time_s - self._waiting[0].time_s < _SPAN_S
        ):
            scored += self._score_first()
        self._waiting.append(moment)
        return scored

    def finish(self) -> list[tuple[Moment, dict[str, float]]]:
        """Score the frames that wait, since no later scan belongs with them."""
        return [each for _ in range(len(self._waiting)) for each in self._score_first()]

    def summary(self) -> dict[str, Any]:
        """Ready for JSON. The errors in mm are over the pixels that both methods have a depth in."""
        methods = {
            name: {**self._errors[name].summary(), **shares.means()}
            for name, shares in self._shares.items()
        }
        frames = self._shares["network"].count
        return {"frames": frames, **methods, "obstacles": self.obstacles.summary()}

    def _score_first(self) -> list[tuple[Moment, dict[str, float]]]:
        own = self._waiting.popleft()
        if own.depths_m is None or not own.sparse_m.any():
            return []
        later = [rays for other in self._waiting if (rays := _rays_for(own, other))]
        truth_m = _between_beams(own, later) if later else None
        if truth_m is None:
            return []
        figures, common = {}, np.all([each > 0 for each in own.depths_m.values()], axis=0)
        for name, depth_m in own.depths_m.items():
            shares = published_shares(depth_m, truth_m)
            self._shares[name].add(shares)
            self._errors[name].add(depth_m, truth_m * common)
            figures[name] = shares["right"]
        scans = [Rays(np.zeros(3), back_projected(own.sparse_m, own.camera)), *later]
        self.obstacles.add(own.depths_m["network"], own.sparse_m, truth_m, own.camera, scans)
        return [(own, figures)]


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
    _, pixels, depth_m = own.camera.locate(np.vstack([rays.ends_m for rays in later]))
    returned = (own.sparse_m > 0).view(np.uint8)
    apart_px = cv2.distanceTransform(1 - returned, cv2.DIST_L2, 3)
    covered = cv2.morphologyEx(returned, cv2.MORPH_CLOSE, _WIDEST_GAP) > 0
    gap_px = 4 * float(np.median(apart_px[covered]))  # From one beam to the next.
    # What lies behind all of the frame's own returns around it was hidden then, or has moved away.
    around = np.ones((2 * round(gap_px) + 3, 2 * round(gap_px / 4) + 3), np.uint8)
    farthest_m = cv2.dilate(own.sparse_m, around).flat[pixels]
    visible = (depth_m < 1.1 * farthest_m) | (farthest_m == 0)
    new = visible & (apart_px.flat[pixels] > max(1.5, gap_px / 8))
    if new.sum() < max(_MIN_RETURNS, _MIN_NEW_SHARE * len(new)):
        return None
    return z_buffer(pixels[new], depth_m[new], own.sparse_m.shape)
