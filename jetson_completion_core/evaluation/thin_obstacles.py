"""A model's care for things that lie between the beams, in generated halls with exact depth."""

from __future__ import annotations

import functools

import cv2
import numpy as np

from ..datasets import Frame, open_dataset
from ..frame.completer import DepthCompleter

_SCENES = "generated:halls:32:9000000"  # No recipe trains on these seeds.
_REACH_M, _BEAM_ROWS = 10.0, 12


@functools.lru_cache(maxsize=1)
def _cases() -> list[tuple[Frame, np.ndarray]]:
    """Each frame, with the exact depth of what is 20 % nearer than all the returns around it."""
    dataset, cases = open_dataset(_SCENES), []
    around = np.ones((2 * _BEAM_ROWS - 1, 7), np.uint8)
    for index, name in enumerate(dataset.names[::2]):
        frame = dataset.read(name)
        assert frame.truth_m is not None
        # Beams from the camera's own place: with parallax, large things would seem unmeasured too.
        beams, sparse_m = np.s_[index % 2 * _BEAM_ROWS // 2 :: _BEAM_ROWS, ::2], 0 * frame.truth_m
        sparse_m[beams] = frame.truth_m[beams]
        nearest_m = cv2.erode(np.where(sparse_m > 0, sparse_m, np.float32(np.inf)), around)
        between = (1.2 * frame.truth_m < nearest_m) & (cv2.dilate(sparse_m, around) > 0)
        thin_m = frame.truth_m * (between & (frame.truth_m < _REACH_M))
        if thin_m.any():
            cases.append((Frame(name, frame.rgb, sparse_m), thin_m))
    return cases


def score(completer: DepthCompleter) -> dict[str, float]:
    """The shares of those pixels that are published within 10 %, and over 10 % too far."""
    ratios = []
    for frame, thin_m in _cases():
        surface_m = completer.complete(frame.rgb, frame.sparse_m).surface_m
        ratios.append(np.nan_to_num(surface_m[thin_m > 0]) / thin_m[thin_m > 0])
    ratio = np.concatenate(ratios)
    return {
        "found": float((np.abs(ratio - 1) <= 0.1).mean()),
        "seen_through": float((ratio > 1.1).mean()),
    }


def clearest_frame() -> Frame:
    """The frame with the most such pixels."""
    return max(_cases(), key=lambda case: np.count_nonzero(case[1]))[0]
