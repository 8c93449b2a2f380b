"""Maps of 8x8 pixel blocks: where the memory has returns, and where the image has changed."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.projection import Pinhole

BLOCK_PX = 8
_CHANGED_SHARE = 0.4


def changed(failed: np.ndarray, held: np.ndarray, stark: np.ndarray, camera: Pinhole) -> np.ndarray:
    """Bool: around which many returns have lost their colour, or a `stark` one has.

    Each argument holds the flat blocks of some returns.
    """
    shape = _shape(camera)
    counts = np.bincount(np.concatenate([2 * failed, 2 * held + 1]), None, 2 * shape[0] * shape[1])
    failures, successes = cv2.split(cv2.blur(counts.astype(np.float32).reshape(*shape, 2), (3, 3)))
    result = failures > _CHANGED_SHARE * (failures + successes) + 0.2
    result.ravel()[stark] = True
    return _grown(result, 1)


def around(blocks: np.ndarray, reach: int, but: np.ndarray, camera: Pinhole) -> np.ndarray:
    """HxW bool: within `reach` blocks of these flat ones, and not where the map `but` is True."""
    marked = np.zeros(but.shape, bool)
    marked.ravel()[blocks] = True
    # Each of a product's 8 bytes is a pixel.
    wide = ((_grown(marked, reach) & ~but) * np.uint64(0x0101010101010101)).view(bool)
    return wide[:, : camera.width].repeat(BLOCK_PX, 0)[: camera.height]


def _shape(camera: Pinhole) -> tuple[int, int]:
    return -(-camera.height // BLOCK_PX), -(-camera.width // BLOCK_PX)


def _grown(blocks: np.ndarray, reach: int) -> np.ndarray:
    return cv2.dilate(blocks.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)
