"""A network of the paper's shape, timed in turns with ours.

paper_shape.onnx is the exported `paper` variant less its weights, so no torch is needed here.
test/core/commands/benchmark/test_baseline.py writes it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import tempfile
import time
from pathlib import Path
from typing import Callable, Sequence

import numpy as np

from ...inference.backends import BackendSettings, open_backend

SHAPE_FILE = Path(__file__).with_name("paper_shape.onnx")
_ROUND = 5


def paper_model() -> bytes:
    """With random weights, which keep the activations at an ordinary size."""
    import onnx  # Late, so that it is not in the memory that the benchmark reports.

    model, rng = onnx.load(SHAPE_FILE), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if not tensor.raw_data:
            weights = rng.standard_normal(tuple(tensor.dims), np.float32)
            spread = 0.7 / np.sqrt(weights[0].size) if weights.ndim > 1 else 0.1
            tensor.raw_data = (weights * np.float32(spread)).tobytes()
    return model.SerializeToString()


def against_baseline(
    settings: BackendSettings,
    complete: Callable[[], None],
    inputs: Sequence[np.ndarray],
    frames: int,
) -> dict[str, float]:
    """The median ms of `complete`, and of the baseline's inference alone on the same backend."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "paper.onnx")
        path.write_bytes(paper_model())
        precision = "auto" if settings.precision == "int8" else settings.precision
        paper = dataclasses.replace(settings, model=str(path), precision=precision)
        with contextlib.closing(open_backend(paper)) as backend:
            ours_ms, paper_ms = [], []
            for done in range(0, frames, _ROUND):
                ours_ms += _times_ms(complete, min(_ROUND, frames - done))
                paper_ms += _times_ms(lambda: backend.infer(*inputs), min(_ROUND, frames - done))
    ours, theirs = float(np.median(ours_ms)), float(np.median(paper_ms))
    return {"complete_ms": ours, "paper_ms": theirs, "ratio": theirs / ours}


def _times_ms(work: Callable[[], object], count: int) -> list[float]:
    work()  # It fills the CPU's caches.
    marks_s = [time.perf_counter()]
    for _ in range(count):
        work()
        marks_s.append(time.perf_counter())
    return (1000 * np.diff(marks_s)).tolist()
