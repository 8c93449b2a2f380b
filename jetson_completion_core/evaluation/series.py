"""Figures over time, in bounded memory."""

from __future__ import annotations

from typing import Mapping

import numpy as np


class Series:
    """Keeps every row at first, then every second, every fourth, and so on."""

    def __init__(self, capacity: int = 4096) -> None:
        self.count = 0
        self._capacity, self._stride = capacity, 1
        self._rows: list[Mapping[str, float]] = []

    def add(self, row: Mapping[str, float]) -> None:
        """Take in one frame's figures."""
        if self.count % self._stride == 0:
            self._rows.append(row)
        if len(self._rows) == self._capacity:
            self._rows, self._stride = self._rows[::2], self._stride * 2
        self.count += 1

    def column(self, name: str) -> np.ndarray:
        """One figure of the kept rows; NaN where a row lacks it."""
        return np.array([row.get(name, np.nan) for row in self._rows], float)

    def spread(self, name: str) -> dict[str, float]:
        """The median, 99th percentile and maximum of a figure; empty if no row has it."""
        values = self.column(name)
        values = values[np.isfinite(values)]
        levels = np.percentile(values, (50, 99, 100)).tolist() if len(values) else []
        return dict(zip(("median", "p99", "max"), levels))
