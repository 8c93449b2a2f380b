"""Finding flying pixels, which lie in the air between an object and its background.

This filter serves models that give only one depth per pixel, and the mean of those that give more.
"""

from __future__ import annotations

import cv2
import numpy as np

_EDGE_RATIO = 1.1  # Between neighbouring pixels.
_NEAR_A_RETURN = 1.04
_CLEAR_RATIO = 1.25
_MAX_RELATIVE_ERROR = 0.04
_WINDOWS_PX = (7, 25)


def on_surface(depth_m: np.ndarray, confidence: np.ndarray, sparse_m: np.ndarray) -> np.ndarray:
    """HxW bool: False for NaN, and for the flying pixels that a soft depth edge leaves.

    A pixel stays if returns close to it have its depth, or if it lies on a smooth surface that
    the network is sure of and that is not a ramp across a step between the returns.
    """
    known = depth_m > 0
    inverse = np.where(known, 1 / depth_m, np.float32(0))
    sparse_inverse = (sparse_m > 0) / np.maximum(sparse_m, np.float32(1e-3))
    measured = np.zeros_like(known)
    for window in _WINDOWS_PX:
        kernel = np.ones((window, window), np.uint8)
        to_near = cv2.dilate(sparse_inverse, kernel) * depth_m
        to_far = cv2.dilate(sparse_m, kernel) * inverse
        for ratio in (to_near, to_far):
            measured |= (ratio < _NEAR_A_RETURN) & (ratio > 1 / _NEAR_A_RETURN)
    # Inverse depth is linear across a plane, however slanted, and bends at both ends of a ramp.
    weight = cv2.blur(known.astype(np.float32), (9, 9))
    bend = np.abs(cv2.blur(inverse, (9, 9)) * depth_m - weight)
    steep = cv2.dilate(inverse, np.ones((3, 3), np.uint8)) * depth_m > _EDGE_RATIO
    between = (to_near > _CLEAR_RATIO) | (to_far > _CLEAR_RATIO)
    rough = cv2.blur(np.where(known, bend, np.float32(0)), (5, 5)) > 0.01
    # The expected error is 0.1 sqrt(depth) (1 / confidence - 1).
    doubtful = 0.1 * (1 - confidence) > _MAX_RELATIVE_ERROR * confidence * np.sqrt(depth_m)
    return known & (measured | ~(steep | doubtful | (between & rough)))
