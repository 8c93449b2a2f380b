"""Remembered returns for training: a sample's own labels, misplaced and stale as real ones are."""

from __future__ import annotations

import numpy as np


def remembered_returns(labels_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """HxW metres, with 0 for no return."""
    height, width = labels_m.shape
    remembered_m = np.zeros(labels_m.shape, np.float32)
    shift_px, scale = rng.random() ** 3 * 2, rng.random() ** 2 * 0.02
    count = int(labels_m.size * np.exp(rng.uniform(np.log(0.004), np.log(0.12))))
    in_lines, slope = rng.random() < 0.5, rng.normal(0, 0.06)

    def seen_m(offset_px: np.ndarray) -> np.ndarray:
        down, across = offset_px.round().astype(int)
        return labels_m[
            np.clip(rows + down, 0, height - 1), np.clip(columns + across, 0, width - 1)
        ]

    for _ in range(3):  # Each stands for some scans that share the error of their pose.
        rows, columns = rng.integers((height, width), size=(count // 3, 2)).T
        if in_lines:
            lines = rng.uniform(0, height, 1 + count // width)
            rows = (lines[rows % len(lines)] + slope * columns).astype(int) % height
        depth_m = seen_m(rng.normal(0, shift_px, 2))
        if rng.random() < 0.25:  # What an object has since come to hide.
            wrong = rng.random(len(rows)) < rng.random() ** 2
            depth_m = np.where(wrong, np.maximum(depth_m, seen_m(rng.normal(0, 5, 2))), depth_m)
        if rng.random() < 0.1:  # The trail of what has moved.
            trail_m = seen_m(rng.normal(0, (1.5, 14)))
            wrong = (rng.random(len(rows)) < rng.random() ** 2) & (trail_m < 0.8 * depth_m)
            depth_m = np.where(wrong, trail_m, depth_m)
        remembered_m[rows, columns] = depth_m * rng.normal(rng.normal(1, scale), 0.003, len(rows))

    if rng.random() < 0.3:  # All at one distance is new, or moves, so that it is not remembered.
        new_m = labels_m[rng.integers(height, size=3), rng.integers(width, size=3)].min()
        remembered_m[np.abs(labels_m - new_m) < 0.12 * new_m] = 0
    if rng.random() < 0.25:  # A part of the view is new.
        remembered_m[half_plane(labels_m.shape, rng, np.pi)] = 0
    return remembered_m


def with_range_noise(returns_m: np.ndarray, most_m: float, rng: np.random.Generator) -> np.ndarray:
    """With one spread for all returns, as a LiDAR's noise hardly depends on the range."""
    noisy_m, pixels = returns_m.copy(), np.flatnonzero(returns_m > 0)
    depth_m = returns_m.flat[pixels]
    noise_m = rng.normal(0, rng.uniform(0, most_m), len(pixels))
    noisy_m.flat[pixels] = np.maximum(depth_m + noise_m, depth_m / 2)
    return noisy_m


def half_plane(shape: tuple[int, ...], rng: np.random.Generator, tilt_rad: float) -> np.ndarray:
    """HxW bool: above or below a random line, whose tilt has this spread."""
    rows, columns = (np.arange(n, dtype=np.float32) - rng.uniform(0.1, 0.9) * n for n in shape)
    angle_rad = rng.normal(0, tilt_rad) + np.pi * rng.integers(2)
    return rows[:, None] * np.cos(angle_rad) > columns * np.sin(angle_rad)
