"""`Picture`: a rectified image, and where it shows nothing of the scene."""

from __future__ import annotations

import cv2
import numpy as np

from .low_light import enhanced
from .returns import Returns, cell_shape
from .tuning import (
    BLIND_SHARE,
    DARK_LEVEL,
    DETAIL_LEVELS,
    DIM_LEVEL,
    GLARE_LEVEL,
    GRAIN_LEVELS,
    MOST_EXPOSURE_GAIN,
    NOISE_STRUCTURE,
    OTHER_SURFACE,
    RELATED_PATTERNS,
    SHADOW_STRUCTURE_LEVELS,
    SHARP_EDGE,
    SHARP_SHARE,
    STUCK_SHARE,
    VISIBLE_LEVELS,
)

_SQUARE = np.ones((3, 3), np.uint8)


class Picture:
    """It needs no scan, so it can be made while the scan is still on its way."""

    def __init__(self, rgb: np.ndarray) -> None:
        self.rgb = rgb = np.ascontiguousarray(rgb)
        self.enhanced = enhanced(rgb)  # What the network is shown.
        height, width = rgb.shape[:2]
        size = max(width // 2, 1), max(height // 2, 1)
        half = cv2.resize(rgb[: 2 * size[1], : 2 * size[0]], size, interpolation=cv2.INTER_LINEAR)
        self.grey = cv2.cvtColor(half, cv2.COLOR_RGB2GRAY)  # At half the size, for tracking.
        cells = cv2.resize(half, cell_shape(height, width)[::-1], interpolation=cv2.INTER_LINEAR)
        smooth = cv2.blur(cells, (5, 5))
        self._level = cv2.cvtColor(smooth, cv2.COLOR_RGB2GRAY)
        level = cv2.cvtColor(cells, cv2.COLOR_RGB2GRAY)
        self._is_blurred = _is_blurred(level)
        detail = cv2.cvtColor(cv2.absdiff(cells, smooth), cv2.COLOR_RGB2GRAY)
        level = level.astype(np.float32)
        around = cv2.blur(level, (5, 5))
        self.pattern = level - around  # By cell: how much brighter it is than its surroundings.
        self._plain = (detail < DETAIL_LEVELS) | (self._level < DARK_LEVEL)
        self._plain |= _only_noise(self.pattern, around)

    def blind(self, nearest_m: np.ndarray) -> tuple[np.ndarray, str]:
        """The cells in which the image cannot show the scene, and the reason in a word or two.

        `nearest_m` has the returns by cell. A large plain region is blind if it is black or white,
        or if the LiDAR finds several surfaces in it. A plain wall is one surface.
        """
        returned, blind, reason = nearest_m > 0, np.zeros(nearest_m.shape, bool), ""
        fewest = BLIND_SHARE * np.count_nonzero(returned)
        if self._is_blurred:  # A single surface may have nothing but soft shadows on it.
            rows, columns = np.nonzero(returned)
            if _several_surfaces(rows, columns, nearest_m[rows, columns]):
                return ~blind, "blurred"
        if np.count_nonzero(self._plain & returned) <= fewest:
            return blind, reason
        # Eroding closes the small gaps in a faint edge, through which two regions would join.
        plain = cv2.erode(self._plain.view(np.uint8), _SQUARE)
        # The default algorithm of OpenCV 4.5.5 crashes on some images.
        regions = cv2.connectedComponentsWithAlgorithm(plain, 4, cv2.CV_32S, cv2.CCL_WU)[1]
        for number in np.flatnonzero(np.bincount(regions[returned])[1:] > fewest) + 1:
            region = regions == number
            rows, columns = np.nonzero(region & returned)
            level = np.median(self._level[rows, columns])
            if level < DIM_LEVEL and self._structure(rows, columns) > SHADOW_STRUCTURE_LEVELS:
                continue
            if level < DARK_LEVEL or level > GLARE_LEVEL:
                reason = "dark" if level < DARK_LEVEL else "blinded"
            elif _several_surfaces(rows, columns, nearest_m[rows, columns]):
                reason = "dark" if level < DIM_LEVEL else "covered"
            else:
                continue
            blind |= cv2.dilate(region.view(np.uint8), _SQUARE, iterations=4).view(bool)
        return blind, reason

    def _structure(self, rows: np.ndarray, columns: np.ndarray) -> float:
        """How much the brightness of these cells varies over tens of pixels, where noise averages out."""
        level = self._level.astype(np.float32)
        return float(np.median(np.abs(level - cv2.blur(level, (13, 13)))[rows, columns]))

    def shows_something(self, returns: Returns) -> np.ndarray:
        """N bool: there is an edge or a line at each one's pixel."""
        contrast = cv2.morphologyEx(self.grey, cv2.MORPH_GRADIENT, _SQUARE)
        return returns.look_up(contrast, 2) > VISIBLE_LEVELS

    @staticmethod
    def gain_between(returns: Returns, rgb: np.ndarray) -> np.ndarray:
        """3x1 float32: how much brighter each channel is in an image than these returns' colours."""
        now = returns.copy()
        now.take_colours(rgb)
        ratios = (now.colours + 1) / (returns.colours + 1)
        ratios = np.sort(ratios[:, np.isfinite(ratios[0])])
        quarter = ratios.shape[1] // 4
        if not quarter:
            return np.ones((3, 1), np.float32)
        gain = ratios[:, quarter:-quarter].mean(axis=1, keepdims=True)
        return gain.clip(1 / MOST_EXPOSURE_GAIN, MOST_EXPOSURE_GAIN)


def _only_noise(pattern: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Bool, by cell: the brightness varies from one cell to the next, but forms no larger shapes.

    A dark or covered camera turns up its gain, and that noise must not pass for texture.
    A railing forms no larger shapes either, but it has more contrast than a sensor's banding or
    coarse grain, and unlike static its pattern continues along its bars.
    """
    detail, shapes = np.abs(pattern), cv2.absdiff(around, cv2.blur(around, (13, 13)))
    noise = cv2.blur(cv2.scaleAdd(detail, -NOISE_STRUCTURE, shapes), (9, 9)) < 0
    if np.count_nonzero(noise) > STUCK_SHARE * noise.size:  # Less could not make the image blind.
        least = RELATED_PATTERNS * cv2.blur(pattern * pattern, (9, 9))
        strong = cv2.blur(detail, (9, 9)) > GRAIN_LEVELS
        for shift in (0, 1), (1, 0), (1, 1), (1, -1):
            noise &= ~strong | (cv2.blur(pattern * np.roll(pattern, shift, (0, 1)), (9, 9)) < least)
    return noise


def _is_blurred(level: np.ndarray) -> bool:
    """Whether the cells' brightness has plenty of edges, but hardly one that is sharp."""
    steps = cv2.max(
        cv2.absdiff(level[1:, 1:], level[:-1, 1:]), cv2.absdiff(level[1:, 1:], level[1:, :-1])
    )
    spans = cv2.morphologyEx(level, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))[1:, 1:]
    near_edges = spans > VISIBLE_LEVELS
    count, sharp = np.count_nonzero(near_edges), near_edges & (steps > SHARP_EDGE * spans)
    return bool(count > BLIND_SHARE * spans.size and np.count_nonzero(sharp) < SHARP_SHARE * count)


def _several_surfaces(rows: np.ndarray, columns: np.ndarray, depth_m: np.ndarray) -> bool:
    """Whether a good share of these returns lies well off the plane that fits them best."""
    step = len(rows) // 200 + 1
    places = np.column_stack([rows[::step], columns[::step], np.ones_like(rows[::step])])
    # On a plane, the inverse depth is linear in the pixel's position.
    terms = places * depth_m[::step, None].astype(float)
    if len(terms) < 20:
        return False
    plane = cv2.solve(terms, np.ones((len(terms), 1)), flags=cv2.DECOMP_SVD)[1]
    off = np.abs((terms * plane.T).sum(axis=1) - 1) > (OTHER_SURFACE - 1) / 2
    return bool(off.mean() > BLIND_SHARE / 2)
