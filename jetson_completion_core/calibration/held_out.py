"""The network's opinion: it predicts held-out beams better when the image lines up with the scan."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..frame.completer import DepthCompleter
from ..geometry import transforms
from ..geometry.projection import z_buffer
from ..sensors.beams import find_beams
from .evidence import corrected_frame
from .frames import Frame

_INPUT_BEAMS = 12  # With more, the network has little need of the image.
_MAX_LOG_ERROR = 0.3
_MIN_RETURNS = 50


def held_out_errors(
    completer: DepthCompleter, frames: Sequence[Frame], corrections: Sequence[np.ndarray]
) -> np.ndarray:
    """The mean relative error on held-out beams: a row for each frame, a column for each correction.

    Only returns that are in view with every correction are used. Otherwise a correction could
    gain by moving the difficult ones out of the image. A frame with too few has no row.
    """
    rows = []
    for frame in frames:
        camera, count = frame.camera, len(frame.points_m)
        pixels, depths_m = (
            np.full((len(corrections), count), -1),
            np.ones((len(corrections), count)),
        )
        for index, correction in enumerate(corrections):
            moved = corrected_frame(frame, correction)
            seen, at, depth_m = camera.locate(
                transforms.apply(moved.view_from_lidar, moved.points_m)
            )
            pixels[index, seen], depths_m[index, seen] = at, depth_m
        common = (pixels >= 0).all(axis=0)
        beams = find_beams(frame.measured_m, frame.rings).numbers[common]
        given = beams % max(len(np.unique(beams)) // _INPUT_BEAMS, 2) == 0
        if min(given.sum(), (~given).sum()) < _MIN_RETURNS:
            continue
        row = []
        for at, depth_m in zip(pixels[:, common], depths_m[:, common]):
            sparse_m = z_buffer(at[given], depth_m[given], (camera.height, camera.width))
            predicted_m = completer.complete_checked(frame.rgb, sparse_m).depth_m.ravel()
            errors = np.abs(np.log(predicted_m[at[~given]] / depth_m[~given]))
            row.append(np.minimum(errors, _MAX_LOG_ERROR).mean())
        rows.append(row)
    return np.reshape(rows, (-1, len(corrections)))
