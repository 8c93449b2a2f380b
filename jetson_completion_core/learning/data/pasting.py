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
