"""Figures over the whole bag in bounded memory. Each stretch keeps its worst, so no fault is lost."""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple

from .criteria import percent

_MOST_STRETCHES = 400
_FIRST_STRETCH_S = 0.01


class _Row(NamedTuple):
    title: str
    worse: Callable[[float, float], float]
    least_top: float  # The axis reaches at least this far, so that noise looks small.
    written: Callable[[float], str] = percent


ROWS = {
    "seen_through": _Row("Obstacles seen through", max, 0.1),
    "phantoms": _Row("Phantoms", max, 0.1),
    "right": _Row("Scored pixels that are right", min, 1),
    "valid_share": _Row("Share of the image with depth", min, 1),
    "gap_ms": _Row("Time between image and scan", max, 50, "{:.0f} ms".format),
}


class Timeline:
    """Whenever there are too many stretches, they become twice as long."""

    def __init__(self) -> None:
        self._stretch_s = _FIRST_STRETCH_S
        self._stretches: dict[int, dict[tuple[str, str], float]] = {}

    def add(self, time_s: float, figures: Mapping[str, float], way: str = "") -> None:
        """Take in a frame's figures, of `ROWS`. Those from scoring name their `way`."""
        self._merge(int(time_s / self._stretch_s), {(way, name): figures[name] for name in figures})
        while len(self._stretches) > _MOST_STRETCHES:
            halves, self._stretches, self._stretch_s = self._stretches, {}, 2 * self._stretch_s
            for index, values in halves.items():
                self._merge(index // 2, values)

    def drawn(self, way: str) -> dict[str, Any] | None:
        """For the page: the span in seconds, and each row's bars as an SVG path in a unit square."""
        if not self._stretches:
            return None
        first, count = min(self._stretches), max(self._stretches) - min(self._stretches) + 1
        rows = []
        for name, row in ROWS.items():
            bars = {
                (index - first + 0.5) / count: values[key]
                for index, values in self._stretches.items()
                for key in ((way, name), ("", name))
                if key in values
            }
            if bars:
                top = max(row.least_top, *bars.values())
                # A bar of height 0 still shows, so that a blank means that there is no figure.
                path = "".join(f"M{x:.4f} 1V{0.97 * (1 - y / top):.3f}" for x, y in bars.items())
                rows.append({"title": row.title, "top": row.written(top), "path": path})
        return {
            "start_s": first * self._stretch_s,
            "span_s": count * self._stretch_s,
            "bar_width": 0.8 / len(self._stretches),
            "rows": rows,
        }

    def _merge(self, index: int, figures: Mapping[tuple[str, str], float]) -> None:
        values = self._stretches.setdefault(index, {})
        for key, value in figures.items():
            values[key] = ROWS[key[1]].worse(value, values.get(key, value))
