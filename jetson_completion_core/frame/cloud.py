"""A depth map as a thinned, coloured point cloud."""

from __future__ import annotations

import numpy as np

from ..geometry.projection import Pinhole
from . import _native
from .completion import Completion
from .network import NetworkInput
from .tuning import CLOUD_STEP_M, CLOUD_STEP_SHARE

RECORD = np.dtype([(name, np.float32) for name in ("x", "y", "z", "rgb")])


def cloud_of(
    depth_m: np.ndarray,
    completion: Completion,
    frame: NetworkInput,
    camera: Pinhole,
    origin_m: np.ndarray,
    stride: int,
) -> np.ndarray:
    """Nx4 float32: x, y and z from `origin_m`, and a packed colour.

    It has every return, and one confident pixel of each block of `stride` squared. On a fence that
    is seen at a grazing angle that would leave gaps, so a pixel at another depth is kept too.
    A pixel that has the depth of its remembered return counts as confident.
    """
    # Without remembered returns the fresh ones stand in, since those are kept anyway.
    remembered_m = frame.sparse_m if frame.remembered_m is None else frame.remembered_m
    points = np.empty((depth_m.size, 4), np.float32)
    maps = depth_m, completion.confidence, frame.sparse_m, remembered_m, frame.rgb
    limits = completion.cloud_confidence, stride, stride * CLOUD_STEP_M, stride * CLOUD_STEP_SHARE
    return points[: _native.make_cloud(*maps, camera, origin_m.astype(np.float32), *limits, points)]
