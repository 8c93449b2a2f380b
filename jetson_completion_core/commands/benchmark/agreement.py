"""Whether the benchmark's candidates give the depth that they should."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from ...inference.backends.base import Backend, NetworkBackend
from ...inference.model_file import find_model

_MAX_DIFFERENCE, _MAX_INT8_DIFFERENCE = 0.005, 0.01


class Answer(NamedTuple):
    """One candidate's maps for the frame that all were given."""

    model: str
    precision: str
    maps: Sequence[np.ndarray]


def agreement(answer: Answer, answers: Sequence[Answer], valid: np.ndarray) -> dict[str, Any]:
    """How far it is from the other runs of its model, on the `valid` pixels. Empty if none."""
    peers = [peer for peer in answers if peer.model == answer.model and peer is not answer]
    if not peers:
        return {}
    from ...inference.backends.engine_check import compare_in, limits_for

    differences, agrees = [], True
    for peer in peers:
        int8 = "int8" in (answer.precision, peer.precision)
        precision = "int8" if int8 else "fp16"
        maps, expected = answer.maps, peer.maps
        if peer.precision == "int8":  # The more exact run is the reference.
            maps, expected = expected, maps
        difference = compare_in(precision, maps, expected, valid)
        differences.append(difference)
        agrees &= difference.mean < (_MAX_INT8_DIFFERENCE if int8 else _MAX_DIFFERENCE)
        agrees &= difference.surface < limits_for(precision).surface
    return {
        "difference": max(difference.mean for difference in differences),
        "surface_difference": max(difference.surface for difference in differences),
        "agrees": agrees,
    }


def parity(backend: Backend, model: str, height: int, width: int) -> dict[str, Any]:
    """The check that a new engine must pass, made again, since this one may be from the cache."""
    if not isinstance(backend, NetworkBackend):
        return {}
    if (backend.name, backend.precision) == ("onnxruntime", "fp32"):
        return {}  # It runs the model file as it is.
    from ...inference.backends.engine_check import difference_from_fp32, limits_for

    precision = backend.precision
    difference = difference_from_fp32(backend.infer, find_model(model), height, width, precision)
    return {"parity": {**difference._asdict(), "passes": difference.within(limits_for(precision))}}
