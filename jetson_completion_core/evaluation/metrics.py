"""Depth errors as the KITTI devkit defines them: each computed per image, then averaged."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Mapping

import numpy as np

BAND_EDGES_M = (0, 5, 10, 20, 40, 80, np.inf)
SEEN_THROUGH_RATIO, TOO_NEAR_RATIO = 1.1, 0.9  # Of a published depth to the true one.


def depth_errors(depth_m: np.ndarray, truth_m: np.ndarray) -> dict[str, float]:
    """One image's scores over the pixels that have a truth; empty if none has."""
    scored = truth_m > 0
    if not scored.any():
        return {}
    depth_m, truth_m = depth_m[scored].astype(float), truth_m[scored].astype(float)
    error_m, inverse_error = np.abs(depth_m - truth_m), np.abs(1 / depth_m - 1 / truth_m)
    ratio = np.maximum(depth_m / truth_m, truth_m / depth_m)
    scores = {
        "rmse_mm": 1000 * np.sqrt(np.mean(error_m**2)),
        "mae_mm": 1000 * error_m.mean(),
        "irmse_per_km": 1000 * np.sqrt(np.mean(inverse_error**2)),
        "imae_per_km": 1000 * inverse_error.mean(),
        "rel": np.mean(error_m / truth_m),
        "within_5_percent": np.mean(error_m < 0.05 * truth_m),
        **{f"delta{power}": np.mean(ratio < 1.25**power) for power in (1, 2, 3)},
    }
    return {name: float(score) for name, score in scores.items()}


def published_shares(depth_m: np.ndarray, truth_m: np.ndarray) -> dict[str, float]:
    """Shares of the pixels that have a truth, for a map in which NaN or 0 is unknown.

    `right` is within 5 %. `seen_through` is over 10 % too far, so a mapper would clear something
    real. `too_near` is over 10 % too near.
    """
    ratio = np.nan_to_num(depth_m[truth_m > 0]) / truth_m[truth_m > 0]
    flags = {
        "known": ratio > 0,
        "right": np.abs(ratio - 1) < 0.05,
        "seen_through": ratio > SEEN_THROUGH_RATIO,
        "too_near": (ratio > 0) & (ratio < TOO_NEAR_RATIO),
    }
    return {name: float(values.mean()) for name, values in flags.items() if len(values)}


class Averages:
    """Running means of named figures, in constant memory."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()

    def add(self, figures: Mapping[str, float]) -> None:
        """Count one value of each figure."""
        for name, value in figures.items():
            self._sums[name] += value
            self._counts[name] += 1

    @property
    def count(self) -> int:
        """How many times figures were added."""
        return max(self._counts.values(), default=0)

    def means(self) -> dict[str, float]:
        """Each figure's mean over the times it was given."""
        return {name: total / self._counts[name] for name, total in self._sums.items()}


class Scores:
    """Errors over many images, overall and by the truth's distance."""

    def __init__(self) -> None:
        self.overall = Averages()
        self._bands = {band: Averages() for band in zip(BAND_EDGES_M, BAND_EDGES_M[1:])}

    def add(self, depth_m: np.ndarray, truth_m: np.ndarray) -> dict[str, float]:
        """Score one image, and return its errors."""
        scored = truth_m > 0
        depth_m, truth_m = depth_m[scored], truth_m[scored]
        for (near_m, far_m), averages in self._bands.items():
            averages.add(depth_errors(depth_m, truth_m * ((truth_m >= near_m) & (truth_m < far_m))))
        errors = depth_errors(depth_m, truth_m)
        self.overall.add(errors)
        return errors

    def summary(self) -> dict[str, object]:
        """The means, with `frames` and `bands`, ready for JSON."""
        bands = {
            f"{near_m}-{far_m} m".replace("-inf", "+"): {
                **averages.means(),
                "frames": averages.count,
            }
            for (near_m, far_m), averages in self._bands.items()
            if averages.count
        }
        return {**self.overall.means(), "frames": self.overall.count, "bands": bands}
