"""Adapting a model to one bag, and finding out whether that helped."""

from __future__ import annotations

import dataclasses
import shlex
import tempfile
from pathlib import Path
from typing import Any, Mapping, NamedTuple

import cv2
import numpy as np

from ..bags.layout import Selection
from ..datasets import Frame, open_dataset
from ..depth_images import colourise, depth_range, overlay
from ..errors import DataError
from ..evaluation import thin_obstacles
from ..evaluation.accuracy import Protocol, evaluate
from ..evaluation.views import titled
from ..frame.completer import DepthCompleter
from .model.checkpoints import Checkpoint
from .model.export import export_onnx
from .recipe import Recipe, Source

# The frames between the two are left out, so that the test does not see the same few metres.
_TRAINED_SHARE, _TESTED_SHARE = 0.7, 0.2
_MIN_FRAMES = 5
_PICTURE_WIDTH = 1800


class _Figure(NamedTuple):
    title: str
    path: tuple[str, ...]  # In `evaluate`'s result.
    form: str
    rises: bool  # Whether more is better.
    least: float  # A change counts if it is over this, and over `least_share` of the figure.
    least_share: float = 0.0

    def of(self, scores: Any) -> float | None:
        for key in self.path:
            scores = scores and scores.get(key)
        return None if scores == {} else scores

    def noise(self, value: float) -> float:
        return max(self.least, self.least_share * value)


_FIGURES = (
    _Figure("MAE in mm", ("mae_mm",), ".0f", False, 1, 0.02),
    _Figure("RMSE in mm", ("rmse_mm",), ".0f", False, 1, 0.05),
    _Figure("within 5 %", ("published", "right"), ".1%", True, 0.01),
    _Figure("known", ("published", "known"), ".1%", True, 0.02),
    _Figure("seen through", ("published", "seen_through"), ".1%", False, 0.002, 0.1),
    _Figure("phantoms a frame", ("obstacles", "published", "phantoms"), ".0f", False, 5, 0.1),
    _Figure("thin obstacles found", ("thin_obstacles", "found"), ".1%", True, 0.03),
    _Figure("thin obstacles seen through", ("thin_obstacles", "seen_through"), ".1%", False, 0.03),
)


class Adaptation:
    """Trains on the first part of a bag, and compares on its last."""

    def __init__(self, bag: Path, selection: Selection) -> None:
        self._bag, self._selection = bag.resolve(), selection
        self._tested = open_dataset(bag, selection)
        names = self._tested.names
        if len(names) < _MIN_FRAMES:
            raise DataError(
                f"{bag} gives {len(names)} frames; adapting needs {_MIN_FRAMES}, and "
                "does better with hundreds"
            )
        self._tested.names = names[-round(len(names) * _TESTED_SHARE) :]

    def recipe(self, template: Recipe) -> Recipe:
        """The recipe, with the bag in each dataset that has no path."""
        own: dict[str, Any] = {
            "path": str(self._bag),
            "bag": self._selection,
            "first_share": _TRAINED_SHARE,
        }
        datasets = tuple(
            s if s.path else dataclasses.replace(s, **own) for s in template.datasets or (Source(),)
        )
        return dataclasses.replace(template, datasets=datasets)

    def compare(self, before: Path, after: Path) -> tuple[dict[str, Any], np.ndarray]:
        """Scores of a checkpoint and of the adapted ONNX model, with a verdict, and a picture."""
        with tempfile.TemporaryDirectory() as scratch:
            export_onnx(Checkpoint(before).network(), Path(scratch) / "before.onnx")
            old, old_maps_m = self._scores(Path(scratch) / "before.onnx")
        new, new_maps_m = self._scores(after)
        rows = [
            np.hstack([titled(panel, title) for title, panel in _panels(frame, *maps_m).items()])
            for frame, *maps_m in zip(self._shown(), old_maps_m, new_maps_m)
        ]
        width = min(max(row.shape[1] for row in rows), _PICTURE_WIDTH)
        sized = [
            cv2.resize(row, (width, len(row) * width // row.shape[1]), interpolation=cv2.INTER_AREA)
            for row in rows
        ]
        return {**judged(old, new, after), "before": old, "after": new}, np.vstack(sized)

    def _shown(self) -> list[Frame]:
        tested = self._tested
        return [tested.read(tested.names[-1]), thin_obstacles.clearest_frame()]

    def _scores(self, model: Path) -> tuple[dict[str, Any], list[np.ndarray]]:
        with DepthCompleter(model, "onnxruntime") as completer:
            scores = evaluate(self._tested, completer, Protocol(limit=200))
            scores["thin_obstacles"] = thin_obstacles.score(completer)
            return scores, [completer.complete(f.rgb, f.sparse_m).surface_m for f in self._shown()]


def _panels(frame: Frame, before_m: np.ndarray, after_m: np.ndarray) -> dict[str, np.ndarray]:
    range_m = depth_range(frame.sparse_m)
    return {
        "Input": overlay(frame.rgb, frame.sparse_m, range_m),
        "Before": colourise(before_m, range_m),
        "After": colourise(after_m, range_m),
    }


def judged(old: Mapping[str, Any], new: Mapping[str, Any], model: Path) -> dict[str, Any]:
    """`better` means that something is clearly better, and nothing is clearly worse."""
    gains: list[tuple[_Figure, str]] = []
    losses: list[tuple[_Figure, str]] = []
    for figure in _FIGURES:
        before, after = figure.of(old), figure.of(new)
        if before is not None and after is not None and abs(after - before) > figure.noise(before):
            improved = (after > before) == figure.rises
            change = f"{figure.title} went from {before:{figure.form}} to {after:{figure.form}}"
            (gains if improved else losses).append((figure, change))
    better = not losses and any(figure.path[0] != "thin_obstacles" for figure, _ in gains)
    if better:
        verdict = f"Better: use {shlex.quote(f'model:={model.absolute()}')}"
    elif losses:
        verdict = f"Keep the model that you have: {'; '.join(change for _, change in losses)}."
        if any(figure.path[0] == "thin_obstacles" for figure, _ in losses):
            verdict += " Adapting has undone some of the model's care for thin obstacles."
    else:
        verdict = "Keep the model that you have: adapting made no clear difference."
    return {"verdict": verdict, "better": better}


def table(comparison: Mapping[str, Any]) -> str:
    """The result of `compare`, to print."""
    lines = [
        f"On the bag's end, which was not trained on (frames: {comparison['after']['frames']}), with "
        "every other beam held out; thin obstacles are in generated halls:",
        f"{'':<30}{'before':>10}{'after':>10}",
    ]
    for figure in _FIGURES:
        values = [figure.of(comparison[when]) for when in ("before", "after")]
        if None not in values:
            cells = "".join(f"{value:>10{figure.form}}" for value in values)
            lines.append(f"{figure.title:<30}{cells}")
    return "\n".join(lines)
