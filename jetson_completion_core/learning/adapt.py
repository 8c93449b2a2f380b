"""Adapting a model to one bag, and finding out whether that helped."""

from __future__ import annotations

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from ..bags.layout import Selection
from ..datasets import open_dataset
from ..errors import DataError
from ..evaluation.accuracy import Protocol, evaluate
from ..inference.completer import DepthCompleter
from .model.checkpoints import Checkpoint
from .model.export import export_onnx
from .recipe import Recipe, Source

# The frames between the two are left out, so that the test does not see the same few metres.
_TRAINED_SHARE, _TESTED_SHARE = 0.7, 0.2
_MIN_FRAMES = 5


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

    def compare(self, before: Path, after: Path) -> dict[str, Any]:
        """Scores of a checkpoint and of the adapted ONNX model, with a verdict in words."""
        with tempfile.TemporaryDirectory() as scratch:
            export_onnx(Checkpoint(before).network(), Path(scratch) / "before.onnx")
            old, new = self._scores(Path(scratch) / "before.onnx"), self._scores(after)
        better = new["mae_mm"] < old["mae_mm"] and new["rmse_mm"] < 1.02 * old["rmse_mm"]
        verdict = (
            f"On the last {new['frames']} frames, which were not trained on, MAE went "
            f"from {old['mae_mm']:.0f} "
            f"to {new['mae_mm']:.0f} mm and RMSE from {old['rmse_mm']:.0f} to {new['rmse_mm']:.0f} mm. "
        )
        verdict += (
            f"Better: use model:={after}"
            if better
            else "That is worse: keep the model that you have."
        )
        return {"verdict": verdict, "better": better, "before": old, "after": new}

    def _scores(self, model: Path) -> dict[str, Any]:
        with DepthCompleter(model, "onnxruntime") as completer:
            return evaluate(self._tested, completer, Protocol(limit=200))
