"""The network's sparse input: a capture's returns as the camera sees them."""

from __future__ import annotations

import numpy as np

from ..sensors.occlusion import hidden
from ..sensors.projection import Pinhole, z_buffer
from .intake import Capture


def project(capture: Capture, camera: Pinhole, shots: np.ndarray | None = None) -> np.ndarray:
    """The capture's scan, or the `shots` that are True, as `camera` sees it."""
    indices, pixels, depth_m = camera.locate(capture.points_in_view_m())
    lidar_m = capture.view_from_lidar[:3, 3]
    kept = np.ones(len(indices), bool) if shots is None else shots[indices]
    # A shot without a return may be written as zeros, which land at the LiDAR itself.
    suspects = np.flatnonzero(depth_m < abs(lidar_m[2]) + (1 if capture.sweep is None else 20))
    kept[suspects] &= capture.scan.points_m[indices[suspects]].any(axis=1)
    if not kept.all():
        pixels, depth_m = pixels[kept], depth_m[kept]
    if capture.sweep:
        lidar_m = (capture.view_from_lidar @ capture.sweep.now_from_start)[:3, 3]
    seen = ~hidden(camera, pixels, depth_m, lidar_m)
    return z_buffer(pixels[seen], depth_m[seen], (camera.height, camera.width))
