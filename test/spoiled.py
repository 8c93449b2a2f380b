"""Frames whose images have noise or a patterned cloth on them."""

import cv2
import numpy as np
from walks import changed, run

SPOTS = np.random.default_rng(0).integers(30, 120, (14, 20), np.uint8)
CLOTH = cv2.resize(SPOTS, (320, 224), interpolation=cv2.INTER_NEAREST)[..., None].repeat(3, axis=2)


def noisy(rgb, time_s, levels=3):
    noise = np.random.default_rng(round(100 * time_s)).normal(0, levels, rgb.shape)
    return (rgb + noise).clip(0, 255).round().astype(np.uint8)


def covered(frames, first, part):
    def with_cloth(frame):
        rgb = frame.rgb.copy()
        rgb[part] = noisy(CLOTH, frame.time_s)[part]
        return rgb

    return changed(frames, first, rgb=with_cloth)


def faults(frames):
    return [each.prepared.image_fault for each in run(frames)]
