"""The network's sparse input: a capture's returns as the camera sees them."""

from __future__ import annotations

import numpy as np

from ..sensors import weather
from ..sensors.occlusion import hidden
from ..sensors.projection import Pinhole, z_buffer
from ..sensors.transforms import OPTICAL_FROM_BODY
from .capture import Capture, PlacedScan


def project(capture: Capture, camera: Pinhole, shots: np.ndarray | None = None) -> np.ndarray:
    """The capture's scans as `camera` sees them, or only the `shots` of `capture.scan`."""
    scans = capture.scans if shots is None else capture.scans[:1]
    returns = [_returns(capture, placed, camera, shots) for placed in scans]
    pixels, depth_m = returns[0]
    lidar_m = scans[0].viewpoint_m(capture.view)
    if len(scans) > 1:
        pixels, depth_m = map(np.concatenate, zip(*returns))
        viewpoints_m = [placed.viewpoint_m(capture.view) for placed in scans]
        lidar_m = np.repeat(viewpoints_m, [len(each) for each, _ in returns], axis=0)
    seen = ~hidden(camera, pixels, depth_m, lidar_m)
    return z_buffer(pixels[seen], depth_m[seen], (camera.height, camera.width))


def _returns(
    capture: Capture, placed: PlacedScan, camera: Pinhole, shots: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The flat pixels and the depths of one scan's true returns."""
    in_view_m = placed.points_in_view_m(capture.view)
    indices, pixels, depth_m = camera.locate(in_view_m)
    lidar_m, reach_m = placed.viewpoint_m(capture.view), capture.settings.lidar.weather_range_m
    kept = np.ones(len(indices), bool)
    # A shot without a return may be written as zeros, which land at the LiDAR itself.
    at_lidar = np.flatnonzero(depth_m < abs(lidar_m[2]) + (1 if placed.sweep is None else 20))
    kept[at_lidar] = placed.scan.points_m[indices[at_lidar]].any(axis=1)
    near = kept & (depth_m < lidar_m[2] + reach_m)
    if reach_m and near.any():
        shares, spacing_px = weather.against_background(pixels, depth_m, camera.width)
        suspects = np.flatnonzero(near & (shares < weather.IN_FRONT))
        own_m = placed.scan.points_m[indices[suspects]]
        within = np.linalg.norm(own_m, axis=1) < reach_m
        suspects, own_m = suspects[within], own_m[within]
        upright_m = (in_view_m[indices[suspects]] - lidar_m) @ OPTICAL_FROM_BODY[:3, :3]
        spacing_rad = spacing_px / camera.fx
        drops = suspects[weather.isolated([own_m, upright_m], shares[suspects], spacing_rad)]
        kept[drops] = False
        if len(drops) and capture.health and shots is None:
            capture.health.rejected(len(drops), len(indices))
    if shots is not None:
        kept &= shots[indices]
    return (pixels, depth_m) if kept.all() else (pixels[kept], depth_m[kept])
