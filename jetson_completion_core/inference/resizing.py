"""Enlarging maps from the network's size to the image's."""

from __future__ import annotations

import cv2
import numpy as np

_SMOOTH_RATIO = 0.02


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


def enlarged_surface(surface_m: np.ndarray, width: int, height: int) -> np.ndarray:
    """As `enlarged` on smooth surfaces, but no pixel gets a depth between the sides of an edge."""
    if surface_m.shape == (height, width):
        return surface_m
    linear_m, nearest_m = (
        enlarged(surface_m, width, height),
        resized_nearest(surface_m, width, height),
    )
    with np.errstate(invalid="ignore"):
        smooth = cv2.absdiff(linear_m, nearest_m) < _SMOOTH_RATIO * nearest_m
    return cv2.copyTo(linear_m, smooth.view(np.uint8), nearest_m)
