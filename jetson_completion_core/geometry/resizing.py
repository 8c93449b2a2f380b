"""Enlarging maps from the network's size to the image's."""

from __future__ import annotations

import cv2
import numpy as np


def enlarged(depth_m: np.ndarray, width: int, height: int) -> np.ndarray:
    """The map at a larger size, by linear interpolation. NaN stays NaN."""
    if depth_m.shape == (height, width):
        return depth_m
    return cv2.resize(depth_m, (width, height), interpolation=cv2.INTER_LINEAR)


def resized_nearest(values: np.ndarray, width: int, height: int) -> np.ndarray:
    """Each new pixel takes the old one that its centre lies in.

    cv2.INTER_NEAREST is off by half a pixel, and OpenCV 4.2 has no INTER_NEAREST_EXACT.
    """
    if values.shape == (height, width):
        return values
    rows, columns = (
        ((np.arange(new) + 0.5) * (old / new)).astype(np.intp)
        for new, old in zip((height, width), values.shape)
    )
    return values.take(columns, 1).take(rows, 0)
