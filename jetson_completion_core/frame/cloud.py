"""A depth map as a thinned, coloured point cloud."""

from __future__ import annotations

import numpy as np

from ..geometry.projection import Pinhole
from . import _native
from .completion import Completion
from .tuning import CLOUD_STEP_M, CLOUD_STEP_SHARE

RECORD = np.dtype([(name, np.float32) for name in ("x", "y", "z", "rgb")])


def cloud_of(
    depth_m: np.ndarray,
    completion: Completion,
    network_input: tuple[np.ndarray, np.ndarray],
    camera: Pinhole,
    origin_m: np.ndarray,
    stride: int,
) -> np.ndarray:
    """Nx4 float32: x, y and z from `origin_m`, and a packed colour.

    It has every return, and one confident pixel of each block of `stride` squared. On a fence that
    is seen at a grazing angle that would leave gaps, so a pixel at another depth is kept too.
    """
    rgb, sparse_m = network_input
    points = np.empty((depth_m.size, 4), np.float32)
    maps = depth_m, completion.confidence, sparse_m, rgb
    limits = completion.cloud_confidence, stride, stride * CLOUD_STEP_M, stride * CLOUD_STEP_SHARE
    return points[: _native.make_cloud(*maps, camera, origin_m.astype(np.float32), *limits, points)]
