"""The baseline: interpolation, with no network and no use of the image."""

from __future__ import annotations

import cv2
import numpy as np

from ...geometry.coverage import Coverage
from .base import Backend


class ClassicalBackend(Backend):
    """Each pixel takes its nearest return; a blur one beam gap wide then makes the steps ramps.

    The blur is of inverse depth, so that between evenly spaced beams a plane comes out flat.
    """

    name = "classical"
    description = "classical interpolation"
    reuses_outputs = False

    def __init__(self) -> None:
        self.input_names, self.metadata = ("sparse_m",), {}

    def infer(
        self, rgb: np.ndarray, sparse_m: np.ndarray, remembered_m: np.ndarray | None = None
    ) -> tuple[np.ndarray, ...]:
        empty = sparse_m <= 0
        _, numbers = cv2.distanceTransformWithLabels(
            empty.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        labels = numbers.astype(np.int32, copy=False)
        inverses = np.ones(labels.max() + 1, np.float32)
        inverses[labels[~empty]] = 1 / sparse_m[~empty]
        nearest = inverses[labels]
        gap_px = int(2 * Coverage.of_map(sparse_m).half_gap_px) | 1
        inverse = cv2.blur(nearest, (gap_px, gap_px))
        roughness = cv2.blur(np.abs(nearest / inverse - 1), (gap_px, gap_px))
        return 1 / inverse, 1 / (1 + 30 * np.abs(roughness))
