"""Telling a camera that has frozen from a noise-free simulator whose rig stands still."""

from __future__ import annotations

import cv2
import numpy as np

from .picture import Picture
from .tracking import Motion
from .tuning import SAME_SURFACE


class FreezeCheck:
    """Follows one camera's images."""

    def __init__(self) -> None:
        self.repeats = 0  # How often the present image has come before.
        self._grey: np.ndarray | None = None
        self._before: np.ndarray | None = None
        self._nearest_m: np.ndarray | None = None  # The scan when the image first came.
        self._noisy = self._frozen = False

    def add(self, picture: Picture) -> None:
        """Take in the next image."""
        self._before, self._grey = self._grey, picture.grey
        same = self._before is not None and np.array_equal(self._before, self._grey)
        self.repeats = self.repeats + 1 if same else 0

    def is_frozen(self, nearest_m: np.ndarray, motion: Motion | None) -> bool:
        """Whether the image repeats, although this camera has noise or the scene has changed.

        `nearest_m` has the returns by cell.
        """
        if not self.repeats or self._nearest_m is None:
            self._nearest_m, self._frozen = nearest_m, False
            if motion and motion.unmoved and self._before is not None and self._grey is not None:
                # Noise makes pixels brighter and darker all over the image. Nothing else does.
                before, now = self._before[::4], self._grey[::4]
                changed = min(np.count_nonzero(now > before), np.count_nonzero(now < before))
                self._noisy = bool(changed > now.size // 10)
            return False
        rig_moves = bool(motion and not motion.at_rest)
        self._frozen = self._frozen or self._noisy or rig_moves or self._changed(nearest_m)
        return self._frozen and self.repeats > 1  # Some drivers send an image twice now and then.

    def _changed(self, now_m: np.ndarray) -> bool:
        assert self._nearest_m is not None
        then_m, window = self._nearest_m, np.ones((3, 3), np.uint8)
        farthest_m = cv2.dilate(then_m, window)
        nearest_m = cv2.erode(np.where(then_m > 0, then_m, np.float32(np.inf)), window)
        both = (now_m > 0) & (then_m > 0)
        other = both & ((now_m > SAME_SURFACE * farthest_m) | (SAME_SURFACE * now_m < nearest_m))
        return bool(other.sum() > 8 + both.sum() // 100)
