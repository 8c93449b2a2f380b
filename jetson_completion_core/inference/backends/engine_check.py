"""The parity check: an engine or an INT8 model must agree with the FP32 model before it is used.

The FP32 reference is computed with NumPy. ONNX Runtime is not needed, since it can abort on Arm
when a power mode has taken cores offline.
"""

from __future__ import annotations

from pathlib import Path
from typing import Callable, NamedTuple, Sequence

import numpy as np

from ...errors import BackendError
from .inputs import feeds
from .numpy_ops import run_model
from .precision import input_names_of, load_graph

Run = Callable[[np.ndarray, np.ndarray, np.ndarray], Sequence[np.ndarray]]

_UNSURE_SHARE = 0.25
_OTHER_SURFACE = 0.05  # A pixel whose surface_m differs by more has chosen another surface.


class ParityError(BackendError):
    """A build gives other maps than the model does, as it would if it were made again."""


class Difference(NamedTuple):
    """How far one run's maps are from another's. All are fractions."""

    mean: float  # The mean relative difference in depth.
    tail: float  # Its 99.5th percentile.
    confidence: float  # The mean absolute difference in confidence.
    surface: float = 0.0  # The share of pixels whose surface_m disagrees.

    def within(self, limits: Difference) -> bool:
        """Whether every figure is under its limit. NaN is not."""
        return all(value < limit for value, limit in zip(self, limits))

    def __str__(self) -> str:
        return (
            f"depth by {self.mean:.3%} on average and {self.tail:.2%} at the 99.5th percentile, "
            f"confidence by {self.confidence:.3f}, and the surface in {self.surface:.2%} of pixels"
        )


FLOAT_LIMITS = Difference(0.002, 0.03, 0.02, 0.01)
INT8_LIMITS = Difference(0.01, 0.15, 0.05, 0.03)


def limits_for(precision: str) -> Difference:
    """How far a trunk of this precision may be from FP32."""
    return INT8_LIMITS if precision == "int8" else FLOAT_LIMITS


def probe_frame(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The image and the scan of `probe_inputs`."""
    return probe_inputs(height, width)[:2]


def probe_inputs(height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A road, a wall at 90 m and some boxes, under a sky: the ranges at which FP16 goes wrong.

    Only the right half has remembered returns, so that both kinds of frame are checked.
    """
    rng = np.random.default_rng(0)
    below_horizon = np.linspace(-0.2, 0.3, height, dtype=np.float32)[:, None]
    depth_m = np.tile(1.6 / np.maximum(below_horizon, 1.6 / 90), (1, width))
    for box, box_m in enumerate((6, 14, 35)):
        columns = np.s_[width * (2 * box + 1) // 7 : width * (2 * box + 2) // 7]
        depth_m[height // 3 :, columns] = np.minimum(depth_m[height // 3 :, columns], box_m)
    shades = np.log(depth_m)[..., None] * 45 + rng.uniform(0, 40, (height, width, 3))
    sparse_m = np.zeros_like(depth_m)
    sparse_m[height // 4 :: 5, ::3] = depth_m[height // 4 :: 5, ::3]
    remembered = rng.random((height, width)) < 0.15
    remembered[: height // 4] = remembered[:, : width // 2] = False
    return shades.astype(np.uint8), sparse_m, depth_m * remembered


def compare(maps: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> Difference:
    """The difference between two results of `Backend.infer`, or the same pixels of each."""
    depth = np.abs(maps[0] / expected[0] - 1)
    surface = 0.0
    if len(maps) > 2:
        # Rounding flips a few pixels to another surface, so the size of the change means nothing.
        same = np.isclose(maps[2], expected[2], rtol=_OTHER_SURFACE, equal_nan=True)
        surface = 1 - float(same.mean())
    confidence = float(np.abs(maps[1] - expected[1]).mean())
    return Difference(float(depth.mean()), float(np.percentile(depth, 99.5)), confidence, surface)


def compare_in(
    precision: str, maps: Sequence[np.ndarray], expected: Sequence[np.ndarray], pixels: np.ndarray
) -> Difference:
    """`compare` on the `pixels` that are True, of which INT8 is spared the least confident.

    Where the model itself cannot decide between an object and its background, the noise of
    8 bits moves the depth by many metres, in a sound build too.
    """
    if precision == "int8":
        pixels = pixels & (expected[1] >= np.quantile(expected[1][pixels], _UNSURE_SHARE))
    return compare([each[pixels] for each in maps], [each[pixels] for each in expected])


def difference_from_fp32(
    run: Run, model: Path, height: int, width: int, precision: str
) -> Difference:
    """How far `run` is from the model file on the probe frame, below its sky."""
    frame, graph = probe_inputs(height, width), load_graph(model)
    expected = run_model(graph, feeds(input_names_of(graph), *frame))
    ground = np.zeros((height, width), bool)
    ground[height // 4 :] = True
    return compare_in(precision, run(*frame), [each[0, 0] for each in expected], ground)


def check_engine(run: Run, model: Path, height: int, width: int, precision: str = "fp16") -> float:
    """The mean relative difference in depth, or an error if `run` disagrees with FP32."""
    difference = difference_from_fp32(run, model, height, width, precision)
    if not difference.within(limits_for(precision)):
        hint = "please report this" if precision == "fp32" else "try precision fp32"
        raise ParityError(
            f"the {precision} build of {model.name} disagrees with the FP32 reference "
            f"({difference}) and was not kept; {hint}"
        )
    return difference.mean
