"""Telling a camera that has frozen from a noise-free simulator whose rig stands still."""

from __future__ import annotations

import cv2
import numpy as np

from .picture import Picture
from .returns import cell_shape
from .tuning import BLIND_SHARE, GRAIN_SHARE, MOST_BUFFERS, SAME_SURFACE

_TILE_PX = 16  # In the grey image, which has half the size.


class FreezeCheck:
    """Follows one camera's images."""

    def __init__(self) -> None:
        self.repeats = 0  # For how many frames the whole image has been an earlier one.
        self.stale = np.zeros((0, 0), bool)  # By cell: the image is an earlier one there.
        self._greys: tuple[np.ndarray, ...] = ()  # The last few, with the newest first.
        self._cycle = 0  # How many frames ago the present image came before, or 0 if it is new.
        self._stale_frames = 0  # For how many frames a large part has been stale.
        self._nearest_m: np.ndarray | None = None  # The scan when the image first came.
        self._noisy = self._frozen = False

    @property
    def is_new(self) -> bool:
        """Whether neither the present image nor a large part of it is an earlier one."""
        return not self._cycle and bool(self.stale.mean() <= BLIND_SHARE)

    def add(self, picture: Picture) -> None:
        """Take in the next image."""
        grey, last_cycle = picture.grey, self._cycle
        self._greys = greys = (grey, *self._greys[:MOST_BUFFERS])
        self._cycle = next((ago for ago in range(1, len(greys)) if _same(greys[ago], grey)), 0)
        # A stuck driver may go round its buffers. A simulated rig that turns back also brings earlier
        # images, but each from longer ago.
        if self._cycle == 1:
            self.repeats += 1
        else:
            self.repeats = max(self.repeats, 1) + 1 if self._cycle == last_cycle > 0 else 0
        shape = cell_shape(*picture.rgb.shape[:2])
        if self.repeats or len(greys) < 2:
            self.stale = np.full(shape, self.repeats > 0)
        else:
            self.stale = _stale_cells(greys[1], grey, shape)

    def frozen_cells(
        self, nearest_m: np.ndarray, rig_moves: bool, unmoved: bool
    ) -> np.ndarray | None:
        """Where the image repeats, although this camera has noise or the scene has changed.

        `nearest_m` has the returns by cell. Compressed video keeps parts of a still scene exactly,
        so a part counts as frozen only while the rig moves. `unmoved` is as in `Motion`.
        """
        returned = nearest_m > 0
        is_large = np.count_nonzero(self.stale & returned) > BLIND_SHARE * returned.sum()
        self._stale_frames = self._stale_frames + 1 if is_large else 0
        if not self.repeats or self._nearest_m is None:
            self._nearest_m, self._frozen = nearest_m, False
            if unmoved and len(self._greys) > 1:
                # Noise makes pixels brighter and darker all over the image. Nothing else does.
                now, before = self._greys[0][::4], self._greys[1][::4]
                changed = min(np.count_nonzero(now > before), np.count_nonzero(now < before))
                self._noisy = bool(changed > now.size // 10)
            return self.stale if rig_moves and self._stale_frames > 1 else None
        self._frozen = self._frozen or self._noisy or rig_moves or self._changed(nearest_m)
        # Some drivers send an image twice now and then.
        return self.stale if self._frozen and self.repeats > 1 else None

    def _changed(self, now_m: np.ndarray) -> bool:
        assert self._nearest_m is not None
        then_m, window = self._nearest_m, np.ones((3, 3), np.uint8)
        farthest_m = cv2.dilate(then_m, window)
        nearest_m = cv2.erode(np.where(then_m > 0, then_m, np.float32(np.inf)), window)
        both = (now_m > 0) & (then_m > 0)
        other = both & ((now_m > SAME_SURFACE * farthest_m) | (SAME_SURFACE * now_m < nearest_m))
        return bool(other.sum() > 8 + both.sum() // 100)


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    middle = len(first) // 2  # Nearly always, one row shows a difference.
    return first[middle].tobytes() == second[middle].tobytes() and np.array_equal(first, second)


def _stale_cells(before: np.ndarray, now: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The tiles in which nothing has changed, though they have grain. A flat one says nothing."""

    def shares(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        differs = cv2.compare(first[::4], second[::4], cv2.CMP_NE)
        return cv2.resize(differs, tiles, interpolation=cv2.INTER_AREA) / 255

    tiles = cell_shape(len(now), now.shape[1], _TILE_PX)[::-1]
    stale = shares(before, now) == 0
    if not stale.any():
        return np.zeros(shape, bool)
    stale &= shares(now, np.roll(now, 1, axis=1)) > GRAIN_SHARE
    return cv2.resize(stale.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
