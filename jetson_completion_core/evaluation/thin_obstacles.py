"""A model's care for things that lie between the beams, in generated halls with exact depth."""

from __future__ import annotations

import functools

import numpy as np

from ..datasets import Frame, open_dataset
from ..inference.completer import DepthCompleter

_SCENES = "generated:halls:16:9000000"  # No recipe trains on these seeds.
_REACH_M = 10.0


@functools.lru_cache(maxsize=1)
def _cases() -> list[tuple[Frame, np.ndarray]]:
    """Each frame, with the exact depth of what interpolation would put 20 % too far."""
    cases = []
    with DepthCompleter(backend="classical") as classical:
        for frame in open_dataset(_SCENES):
            assert frame.truth_m is not None
            if frame.sparse_m.any():
                interpolated_m = classical.complete(frame.rgb, frame.sparse_m).masked_m
                missed = (np.nan_to_num(interpolated_m) > 1.2 * frame.truth_m) & (
                    frame.truth_m < _REACH_M
                )
                cases.append((frame, frame.truth_m * missed))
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
