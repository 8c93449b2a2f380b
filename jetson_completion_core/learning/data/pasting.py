"""Thin obstacles pasted into a sample, since real recordings hold few that have labels."""

from __future__ import annotations

import cv2
import numpy as np

from .sources import Sample


def with_obstacle(sample: Sample, rng: np.random.Generator) -> Sample:
    """With a bar, a bent rod or a small thing in front, which the beams that cross it now hit.

    It is new to the scene, so all but a few of the remembered returns behind it are gone.
    """
    cover = _shape(sample.sparse_m.shape, rng)
    on = cover > 127
    behind_m = np.maximum(sample.labels_m[on], sample.sparse_m[on])
    if not behind_m.any():
        return sample
    slant = np.exp(np.nonzero(on)[1] * rng.normal(0, 0.0006))
    depth_m = slant / slant.max() * behind_m[behind_m > 0].min() * rng.uniform(0.35, 0.85)

    def covered(values: np.ndarray, by: np.ndarray) -> np.ndarray:
        values = values.copy()
        values[on] = by * (values[on] > 0)
        return values

    leaked = sample.remembered_m[on] * (rng.random(len(depth_m)) < 0.3 * rng.random() ** 3)
    return Sample(
        _painted(sample.rgb, cover, rng),
        covered(sample.sparse_m, depth_m),
        covered(sample.labels_m, depth_m),
        covered(sample.completion_m, depth_m),
        np.zeros_like(sample.monocular),
        covered(sample.remembered_m, leaked),
    )


def with_unhit_bar(
    sample: Sample, rng: np.random.Generator, remembered_share: float = 0.0
) -> Sample:
    """With a level bar in front that no beam hits, although returns may land on its pixels.

    A LiDAR above or below the camera looks past such a bar, so that it looks like paint on the wall.
    In a sample with remembered returns, this share of the bars has some of its own.
    """
    cover, centre = np.zeros(sample.sparse_m.shape, np.uint8), rng.random(2)
    centre, angle_rad = centre * cover.shape[::-1], rng.normal(0, 0.04)
    span = np.array([np.cos(angle_rad), np.sin(angle_rad)]) * np.exp(rng.uniform(3.6, 6))
    ends = np.array([centre - span, centre + span], np.int32)
    cv2.polylines(cover, [ends], False, (255,), int(rng.integers(2, 8)))
    on = cover > 0
    behind_m = sample.labels_m[on]
    if not behind_m.any():
        return sample
    depth_m = min(behind_m[behind_m > 0].min() * rng.uniform(0.3, 0.8), rng.uniform(2, 10))
    labels_m, completion_m = (
        np.where(on & (values > 0), np.float32(depth_m), values)
        for values in (sample.labels_m, sample.completion_m)
    )
    rgb = _painted(sample.rgb, cv2.GaussianBlur(cover, (3, 3), rng.uniform(0.4, 1)), rng)
    remembered_m = sample.remembered_m * ~on
    if remembered_share and remembered_m.any() and rng.random() < remembered_share:
        hit = on & (rng.random(on.shape, np.float32) < np.exp(rng.uniform(-3.5, -1.5)))
        remembered_m[hit] = depth_m * rng.normal(1, 0.004, np.count_nonzero(hit))
    return Sample(rgb, sample.sparse_m, labels_m, completion_m, 0 * sample.monocular, remembered_m)


def _shape(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """HxW uint8: how much of each pixel it covers."""
    cover, centre = np.zeros(shape, np.uint8), rng.uniform(0, shape[::-1])
    kind = rng.random()
    if kind < 0.65:
        angle_rad = rng.normal(0, 0.1 if kind < 0.4 else 1)
        span = np.array([np.cos(angle_rad), np.sin(angle_rad)]) * rng.uniform(25, 200)
        knots = [centre - span, centre + rng.normal(0, 6, 2) * (kind > 0.3), centre + span]
        width_px = int(np.exp(rng.uniform(0.2, 2.7)))
        cv2.polylines(cover, [np.array(knots, np.int32)], False, (255,), width_px)
    else:
        size = (np.exp(rng.uniform(2, 4.2) + rng.normal(0, 0.3, 2)) * (1, 0.7)).tolist()
        box = centre.tolist(), size, rng.normal(0, 10)
        if kind < 0.85:
            cv2.fillConvexPoly(cover, cv2.boxPoints(box).astype(np.int32), (255,))
        else:
            cv2.ellipse(cover, box, (255,), -1)
    return cv2.GaussianBlur(cover, (3, 3), rng.uniform(0.4, 1))


def _painted(rgb: np.ndarray, cover: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The obstacle has a colour of its own, and the grain of another part of the image."""
    grain, colour = (
        rng.uniform(0.1, 0.9),
        rng.uniform(10, 240) + rng.normal(0, rng.uniform(0, 60), 3),
    )
    mixing = np.column_stack([np.eye(3) * grain, colour * (1 - grain)])
    share = cover * np.float32(1 / 255)
    return cv2.blendLinear(cv2.transform(cv2.flip(rgb, -1), mixing), rgb, share, 1 - share)
