"""What real cameras and LiDARs do to a sample, and rendered scenes lack."""

from __future__ import annotations

import cv2
import numpy as np

# A smaller step is lost in the range noise, and across a larger one a LiDAR tells the two echoes apart.
_MIXED_GAP_M = (0.3, 2.0)


def with_camera_fault(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An HxWx3 uint8 image, with one of blur, noise, dim light, glare and compression."""
    faults = _defocused, _smeared, _noisy, _dim, _glaring, _compressed
    return faults[rng.integers(len(faults))](rgb, rng).clip(0, 255).astype(np.uint8)


def with_stray_returns(sparse_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Some shots return early, from a raindrop or a speck of dust that the image does not show."""
    returns = np.flatnonzero(sparse_m > 0)
    stray = returns[rng.random(len(returns)) < np.exp(rng.uniform(-6, -3))]
    result_m = sparse_m.copy()
    result_m.flat[stray] *= rng.uniform(0.08, 0.7, len(stray))
    return result_m


def with_mixed_returns(
    sparse_m: np.ndarray, labels_m: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Some shots that graze an edge return from between the edge and its background."""
    window = np.ones((3, 3), np.uint8)
    near_m = cv2.erode(np.where(labels_m > 0, labels_m, np.float32(1e6)), window)
    far_m = cv2.dilate(labels_m, window)
    # Far ground also comes nearer from one row to the next, but it recedes as fast on the other side.
    behind_edge = labels_m - near_m > np.maximum(_MIXED_GAP_M[0], 4 * (far_m - labels_m))
    gap_m = sparse_m - near_m
    mixed = np.flatnonzero(behind_edge & (gap_m > _MIXED_GAP_M[0]) & (gap_m < _MIXED_GAP_M[1]))
    mixed = mixed[rng.random(len(mixed)) < rng.uniform(0.1, 0.6)]
    result_m = sparse_m.copy()
    result_m.flat[mixed] -= gap_m.flat[mixed] * rng.uniform(0.1, 0.9, len(mixed))
    return result_m


def _defocused(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(rgb, (0, 0), 0.6 * 6 ** rng.random())


def _smeared(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By the camera's motion, which is mostly a turn."""
    return cv2.blur(rgb, (2 * int(rng.integers(1, 5)) + 1, 2 * int(rng.integers(2)) + 1))


def _noisy(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rgb + rng.standard_normal(rgb.shape, np.float32) * np.float32(rng.uniform(3, 20))


def _dim(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(rgb.shape, np.float32) * np.float32(rng.uniform(0.5, 3))
    return (rgb * np.float32(rng.uniform(0.12, 0.5)) + noise).round()


def _glaring(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A lamp or the sun veils the image around it."""
    spread_px, peak = rng.uniform(15, 90), rng.uniform(60, 300)
    down, across = (
        np.exp(-0.5 * ((np.arange(side) - rng.uniform(0, side)) / spread_px) ** 2)
        for side in rgb.shape[:2]
    )
    return rgb + (peak * np.outer(down, across)).astype(np.float32)[..., None]


def _compressed(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    _, content = cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 70))))
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR))
