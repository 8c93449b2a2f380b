"""The mask file that marks the robot's own body in a camera's raw image."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from ..depth_images import read_picture
from ..errors import DataError

_TWO_TONE_SHARE = 0.95


def read_body_mask(path: Path) -> np.ndarray:
    """HxW bool: True where the picture is black. What is transparent is not black."""
    if not path.is_file():
        raise DataError(f"camera.mask_file: there is no file {path}")
    picture = np.atleast_3d(read_picture(path, cv2.IMREAD_UNCHANGED))
    level = picture[..., :3].max(axis=2)
    top = float(level.max())
    # In a black and white picture, JPEG and soft brushes leave greys along the outline. In a
    # photograph with the body painted over, dark things are not the body.
    two_tone = ((level <= top / 8) | (level >= top * 7 / 8)).mean() > _TWO_TONE_SHARE
    body = level <= (top / 2 if two_tone else 0)
    if picture.shape[2] == 4:
        body &= picture[..., 3] > picture[..., 3].max() / 2
    if body.all():
        raise DataError(
            f"camera.mask_file: {path} is black everywhere; only the robot's body must be black"
        )
    return body
