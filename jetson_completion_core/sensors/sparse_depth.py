"""The network's sparse input: the returns of one or more LiDARs as a camera sees them."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

import numpy as np

from ..geometry import transforms
from ..geometry.motion import Sweep, size_of
from ..geometry.projection import Pinhole, z_buffer
from ..geometry.visibility import hidden
from . import weather
from .camera import CameraView
from .clouds import Scan

WEATHER_RANGE_M = 5.0


class PlacedScan(NamedTuple):
    """One LiDAR's scan, with its extrinsic calibration and its motion up to the image's time."""

    scan: Scan
    camera_from_lidar: np.ndarray
    sweep: Sweep | None = None

    def points_in_view_m(self, view: CameraView) -> np.ndarray:
        """Every shot, in the rectified view's frame at the image's time."""
        view_from_lidar = view.view_from_camera @ self.camera_from_lidar
        if self.sweep is None:
            return transforms.apply(view_from_lidar, self.scan.points_m)
        return self.sweep.moved(view_from_lidar, self.scan.points_m, self.scan.offsets_s)

    def ahead(self, view: CameraView, camera: Pinhole) -> tuple[np.ndarray, np.ndarray]:
        """The shots that may be in view: their indices, and their `points_in_view_m`."""
        view_from_lidar = view.view_from_camera @ self.camera_from_lidar
        points_m, sweep = self.scan.points_m, self.sweep
        start = view_from_lidar if sweep is None else view_from_lidar @ sweep.now_from_start
        in_view_m = transforms.apply(start, points_m)
        if sweep is None or self.scan.offsets_s is None:
            shots = camera.ahead(in_view_m)
            return shots, in_view_m.take(shots, axis=0)
        # Only they are deskewed. Twice the sweep's motion allows for the view's corners.
        step_m, step_rad = size_of(view_from_lidar @ sweep.now_from_end @ transforms.inverse(start))
        shots = camera.ahead(in_view_m, 2 * step_rad, 2 * step_m)
        offsets_s = self.scan.offsets_s[shots]
        return shots, sweep.moved(view_from_lidar, points_m.take(shots, axis=0), offsets_s)

    def viewpoint_m(self, view: CameraView) -> np.ndarray:
        """Where the LiDAR was when its sweep began, in the same frame."""
        now_from_start = np.eye(4) if self.sweep is None else self.sweep.now_from_start
        return (view.view_from_camera @ self.camera_from_lidar @ now_from_start)[:3, 3]


def sparse_depth(
    scans: Sequence[PlacedScan],
    view: CameraView,
    camera: Pinhole,
    weather_range_m: float = WEATHER_RANGE_M,
    shots: np.ndarray | None = None,
    rejected: Callable[[int, int], None] | None = None,
) -> np.ndarray:
    """HxW metres at the size of `camera`, without weather, hidden returns and the robot's body.

    `shots` chooses among the shots of a single scan. `rejected` is told how many returns were
    taken for weather, and how many were in view.
    """
    returns = [_returns(each, view, camera, weather_range_m, shots, rejected) for each in scans]
    pixels, depth_m = returns[0]
    lidar_m = scans[0].viewpoint_m(view)
    if len(scans) > 1:
        pixels, depth_m = map(np.concatenate, zip(*returns))
        viewpoints_m = [placed.viewpoint_m(view) for placed in scans]
        lidar_m = np.repeat(viewpoints_m, [len(each) for each, _ in returns], axis=0)
    seen = np.flatnonzero(~hidden(camera, pixels, depth_m, lidar_m))
    return z_buffer(pixels[seen], depth_m[seen], (camera.height, camera.width))


def enlarged_returns(
    scans: Sequence[PlacedScan], view: CameraView, depth_m: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The returns that a small map holds: their flat pixels at a larger `size`, and their depths."""
    points_m = np.vstack([placed.points_in_view_m(view) for placed in scans])
    indices, pixels, return_m = view.pinhole.resized(*depth_m.shape[::-1]).locate(points_m)
    held = indices[depth_m.ravel()[pixels] == return_m]
    return view.pinhole.resized(*size).locate(points_m[held])[1:]


def _returns(
    placed: PlacedScan,
    view: CameraView,
    camera: Pinhole,
    reach_m: float,
    shots: np.ndarray | None,
    rejected: Callable[[int, int], None] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The flat pixels and the depths of one scan's true returns."""
    (ahead, in_view_m), lidar_m = placed.ahead(view, camera), placed.viewpoint_m(view)
    seen, pixels, depth_m = camera.projected(in_view_m)
    body = view.body(camera.width, camera.height)
    if body is not None:
        clear = ~body.ravel()[pixels]
        seen, pixels, depth_m = seen[clear], pixels[clear], depth_m[clear]
    indices = ahead[seen]
    kept = np.ones(len(indices), bool)
    # A shot without a return may be written as zeros, which land at the LiDAR itself.
    at_lidar = np.flatnonzero(depth_m < abs(lidar_m[2]) + (1 if placed.sweep is None else 20))
    at_lidar = at_lidar[placed.scan.points_m[:, 0][indices[at_lidar]] == 0]
    kept[at_lidar] = placed.scan.points_m[indices[at_lidar]].any(axis=1)
    near = kept & (depth_m < lidar_m[2] + reach_m)
    if reach_m and near.any():
        shares, spacing_px = weather.against_background(pixels, depth_m, camera.width)
        suspects = np.flatnonzero(near & (shares < weather.IN_FRONT))
        own_m = placed.scan.points_m[indices[suspects]]
        within = np.linalg.norm(own_m, axis=1) < reach_m
        suspects, own_m = suspects[within], own_m[within]
        upright_m = (in_view_m[seen[suspects]] - lidar_m) @ transforms.OPTICAL_FROM_BODY[:3, :3]
        spacing_rad = spacing_px / camera.fx
        drops = suspects[weather.isolated([own_m, upright_m], shares[suspects], spacing_rad)]
        kept[drops] = False
        if len(drops) and rejected:
            rejected(len(drops), len(indices))
    if shots is not None:
        kept &= shots[indices]
    return (pixels, depth_m) if kept.all() else (pixels[kept], depth_m[kept])
