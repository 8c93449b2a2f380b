"""Checking a new engine against ONNX Runtime before it is trusted.

ONNX Runtime runs in a process of its own, since on Arm it can abort when cores are offline.
"""

from __future__ import annotations

import io
import subprocess
import sys
from pathlib import Path
from typing import Callable

import numpy as np

from ...errors import BackendError
from .base import BackendSettings

_TIMEOUT_S = 300
_MEAN_LIMIT, _TAIL_LIMIT, _CONFIDENCE_LIMIT = 0.002, 0.03, 0.02


def probe_frame(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A road, a wall at 90 m and some boxes, under a sky: the ranges at which FP16 goes wrong."""
    rng = np.random.default_rng(0)
    below_horizon = np.linspace(-0.2, 0.3, height, dtype=np.float32)[:, None]
    depth_m = np.tile(1.6 / np.maximum(below_horizon, 1.6 / 90), (1, width))
    for box, box_m in enumerate((6, 14, 35)):
        columns = np.s_[width * (2 * box + 1) // 7 : width * (2 * box + 2) // 7]
        depth_m[height // 3 :, columns] = np.minimum(depth_m[height // 3 :, columns], box_m)
    rgb = (np.log(depth_m)[..., None] * 45 + rng.uniform(0, 40, (height, width, 3))).astype(
        np.uint8
    )
    sparse_m = np.zeros_like(depth_m)
    sparse_m[height // 4 :: 5, ::3] = depth_m[height // 4 :: 5, ::3]
    return rgb, sparse_m


def check_engine(
    run: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]],
    model: Path,
    height: int,
    width: int,
) -> float:
    """The mean relative difference in depth, or an error if the engine disagrees."""
    expected_m, expected_confidence = _reference(model, height, width)[:2]
    depth_m, confidence = run(*probe_frame(height, width))[:2]
    difference = np.abs(depth_m / expected_m - 1)[height // 4 :]
    mean, tail = float(difference.mean()), np.percentile(difference, 99.5)
    drift = np.abs(confidence - expected_confidence).mean()
    if not (mean < _MEAN_LIMIT and tail < _TAIL_LIMIT and drift < _CONFIDENCE_LIMIT):
        raise BackendError(
            f"the new engine disagrees with ONNX Runtime (depth by {mean:.2%} on average and "
            f"{tail:.1%} at worst, confidence by {drift:.2f}) and was not kept; try precision fp32"
        )
    return mean


def _reference(model: Path, height: int, width: int) -> np.ndarray:
    command = [sys.executable, "-m", __name__, str(model.resolve()), str(height), str(width)]
    try:
        done = subprocess.run(
            command,
            cwd=Path(__file__).parents[3],
            capture_output=True,
            timeout=_TIMEOUT_S,
            check=True,
        )
    except subprocess.SubprocessError as error:
        last_words = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()[-300:]
        raise BackendError(
            f"the new engine cannot be checked, because ONNX Runtime failed: {last_words or error}. "
            "On a Jetson, bring all cores online (nvpmodel) and build again"
        ) from error
    return np.load(io.BytesIO(done.stdout))


def _print_reference(model: str, height: str, width: str) -> None:
    from .onnx_runtime import OnnxRuntimeBackend

    outputs = OnnxRuntimeBackend(BackendSettings(model)).run(*probe_frame(int(height), int(width)))
    content = io.BytesIO()
    np.save(content, np.stack(outputs))
    sys.stdout.buffer.write(content.getvalue())


if __name__ == "__main__":
    _print_reference(*sys.argv[1:])
