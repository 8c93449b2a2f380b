"""Whether the image still looks as it did where a return was measured."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from .returns import Returns, colours_at

_SHARE, _LEVELS = 0.08, 4.0  # How far a colour may lie outside those around its pixel.
_DARK, _GLARE = 24, 250
_MOST_GAIN = 1.6
_SAMPLE = 256
_MOST_BY_CHANCE = 0.9


class Looks(NamedTuple):
    """N bool each."""

    same: np.ndarray  # The colour that it had is at its pixel, or next to it.
    telling: np.ndarray  # A change there would show: it is not in the dark, in glare or in fog.


def exposure_gain(
    scan: Returns, now_from_before: np.ndarray, camera: Pinhole, rgba: np.ndarray
) -> np.ndarray:
    """4 float32: how much brighter each channel has become, at the last scan's returns.

    Older returns would not do: something that fills the blind zone would pass for a new exposure.
    """
    moved = scan.only(np.arange(0, scan.size, scan.size // _SAMPLE + 1)).seen_from(
        camera, now_from_before
    )
    moved = moved.only(np.flatnonzero(moved.in_view(camera)))
    if not moved.size:
        return np.ones(4, np.float32)
    ratios = (colours_at(rgba, moved.cells(camera.width)) + np.float32(1)) / (moved.colours + 1)
    return np.sort(ratios, axis=0)[moved.size // 2].clip(1 / _MOST_GAIN, _MOST_GAIN)


def looks(colours: np.ndarray, rgba: np.ndarray, pixels: np.ndarray) -> Looks:
    """Compare N returns' colours with an HxWx4 image at their flat pixels."""
    low = high = colours_at(rgba, pixels)
    for step in (-rgba.shape[1], -1, 1, rgba.shape[1]):
        beside = colours_at(rgba, _beside(pixels, step, rgba))
        low, high = np.minimum(low, beside), np.maximum(high, beside)
    least = cv2.addWeighted(colours, 1 - _SHARE, colours, 0, -_LEVELS, dtype=cv2.CV_8U)
    most = cv2.addWeighted(colours, 1 + _SHARE, colours, 0, _LEVELS, dtype=cv2.CV_8U)
    same = _within(low, most) & _within(least, high)

    # If nearly any return would pass at another's pixel, passing says nothing.
    some = slice(None, None, len(pixels) // _SAMPLE + 1)
    others = np.arange(len(pixels))[some] * 7919 % len(pixels)
    by_chance = _within(low[others], most[some]) & _within(least[some], high[others])
    if np.count_nonzero(by_chance) > _MOST_BY_CHANCE * len(by_chance):
        return Looks(same, np.zeros_like(same))
    lit = _any_over(high, _DARK)
    return Looks(same, lit & _any_over(~low, 255 - _GLARE))


def alike(colours: np.ndarray, others: np.ndarray, tolerances: float = 2) -> np.ndarray:
    """N bool, of two Nx4: whether they could be of one surface, with its grain and its folds."""
    apart = np.abs(colours - others) > tolerances * (_SHARE * colours + _LEVELS)
    return apart.view(np.uint32)[:, 0] == 0


def replaced(colours: np.ndarray, rgba: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """N bool: nothing within two pixels is remotely like it, so no slip of the pose explains it."""
    if not len(pixels):
        return np.zeros(0, bool)
    steps = 2 * (np.arange(-1, 2)[:, None] * rgba.shape[1] + np.arange(-1, 2)).ravel()
    around = colours_at(rgba, (pixels[:, None] + steps).ravel().clip(0, rgba.size // 4 - 1))
    matches = alike(colours.repeat(len(steps), 0), around, 4)
    return matches.reshape(-1, len(steps)).sum(axis=1) == 0


def _beside(pixels: np.ndarray, step: int, rgba: np.ndarray) -> np.ndarray:
    """Flat pixels so many further on, within the image."""
    return (
        np.minimum(pixels + step, rgba.size // 4 - 1) if step > 0 else np.maximum(pixels + step, 0)
    )


def _within(smaller: np.ndarray, larger: np.ndarray) -> np.ndarray:
    """Of two Nx4 uint8: whether each channel of the first is at most that of the second."""
    return cv2.subtract(smaller, larger).view(np.uint32)[:, 0] == 0


def _any_over(colours: np.ndarray, level: int) -> np.ndarray:
    """Of Nx4 uint8, and its first three channels."""
    return (colours > level).view(np.uint32)[:, 0] & 0xFFFFFF != 0
