"""Enhancing an image for the network, which overlooks thin things that are faint or lost in noise."""

from __future__ import annotations

import cv2
import numpy as np

from .returns import cell_shape
from .tuning import BLIND_SHARE, LIFTED_LEVEL, MOST_LIFT, MOST_NOISE_LEVELS

_TILE_PX = 16
_WINDOW = 5, 5  # In tiles. The gain must vary so slowly that it draws no edges of its own.


def enhanced(rgb: np.ndarray) -> np.ndarray:
    """An HxWx3 uint8 image, brightened and denoised if it needs that. Otherwise it is the same array."""
    rgb = _lifted(rgb)
    return cv2.GaussianBlur(rgb, (3, 3), 0) if _noise_levels(rgb) > MOST_NOISE_LEVELS else rgb


def _noise_levels(rgb: np.ndarray) -> float:
    """The standard deviation of the pixels' noise, from their second differences in some rows."""
    green = rgb[:: len(rgb) // 16 + 1, :, 1].astype(np.int16)
    bends = np.abs(np.diff(green, 2, axis=1))
    # In white noise, the median of these is 1.65 standard deviations.
    return float(np.median(bends)) / 1.65 if bends.size else 0.0


def _lifted(rgb: np.ndarray) -> np.ndarray:
    """With its dim regions amplified, if a large part of it is dim."""
    height, width = rgb.shape[:2]
    rows, columns = cell_shape(height, width, _TILE_PX)
    samples = cv2.resize(rgb, (4 * columns, 4 * rows), interpolation=cv2.INTER_NEAREST)
    grey = cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY)
    tiles = cv2.resize(grey, (columns, rows), interpolation=cv2.INTER_AREA).astype(np.float32)
    level = cv2.blur(cv2.blur(tiles, _WINDOW), _WINDOW)
    if np.mean(level < LIFTED_LEVEL / 2) < BLIND_SHARE:  # The gain would not be worth its time.
        return rgb
    unit = 255 // MOST_LIFT  # The gain is held in 8 bits, since that multiplies fastest.
    gain = LIFTED_LEVEL / level.clip(LIFTED_LEVEL / MOST_LIFT, LIFTED_LEVEL)
    gain = cv2.resize(cv2.convertScaleAbs(gain, alpha=unit), (width, height))
    return cv2.multiply(rgb, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), scale=1 / unit)
