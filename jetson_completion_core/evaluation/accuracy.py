"""Models' scores on a dataset, beside a baseline's."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

import cv2
import numpy as np
from tqdm import tqdm

from ..datasets import Dataset, Frame
from ..depth_images import colourise, depth_range, overlay, write_rgb
from ..errors import DataError
from ..frame.completer import Completion, DepthCompleter
from ..geometry.projection import Pinhole
from ..settings import Settings, setting
from .metrics import Averages, Scores, published_shares
from .obstacles import ObstacleScores
from .views import titled, top_view


@dataclass(frozen=True)
class Protocol(Settings):
    """How to score."""

    baseline: str = setting(
        "classical", "The classical backend, or a Delaunay mesh", choices=("classical", "linear")
    )
    black: bool = setting(False, "Give the network a black image, to see what colour adds")
    limit: int = setting(
        0, "Score at most this many frames, evenly spread; 0 for all", within=(0, 1e9)
    )
    focal_px: float = setting(
        0.0,
        "The focal length, to score in 3D where the dataset has no calibration",
        within=(0, 1e6),
    )


def evaluate(
    dataset: Dataset, completer: DepthCompleter, protocol: Protocol, pictures: Path | None = None
) -> dict[str, Any]:
    """The scores, ready for JSON. Without ground truth, every other beam is held out as that."""
    return evaluate_all(dataset, {"": completer}, protocol, pictures)[""]


def evaluate_all(
    dataset: Dataset,
    completers: Mapping[str, DepthCompleter],
    protocol: Protocol,
    pictures: Path | None = None,
) -> dict[str, dict[str, Any]]:
    """As `evaluate` for each named model, on the same frames. Their pictures stand side by side."""
    classical = DepthCompleter.from_settings(next(iter(completers.values())).settings.classical())
    models = {name: _ModelScores(completer, protocol) for name, completer in completers.items()}
    baseline = Scores()
    count, held_out = min(protocol.limit or len(dataset), len(dataset)), False
    for index in tqdm(range(count), unit="frame", disable=None):
        whole = dataset.read(dataset.names[index * len(dataset) // count])
        frame, held_out = whole.for_scoring(), whole.truth_m is None
        assert frame.truth_m is not None
        scored = {name: model.add(frame, frame.truth_m) for name, model in models.items()}
        if protocol.baseline == "linear":
            from .linear import linear_depth

            baseline.add(linear_depth(frame.sparse_m, frame.truth_m > 0), frame.truth_m)
        else:
            baseline.add(classical.complete(frame.rgb, frame.sparse_m).depth_m, frame.truth_m)
        if pictures:
            columns = [_picture(frame, frame.truth_m, name, *each) for name, each in scored.items()]
            write_rgb(pictures / f"{frame.name}.png", np.hstack(columns))
    if not baseline.overall.count:
        raise DataError(f"no frame of {dataset.root} has a pixel to score")
    shared = {
        "labels": "held-out beams" if held_out else "ground truth",
        "baseline": {"name": protocol.baseline, **baseline.summary()},
    }
    return {name: {**model.summary(), **shared} for name, model in models.items()}


class _ModelScores:
    def __init__(self, completer: DepthCompleter, protocol: Protocol) -> None:
        self._completer, self._protocol = completer, protocol
        self._scores, self._obstacles = Scores(), ObstacleScores()
        self._extras, self._published = Averages(), Averages()

    def add(self, frame: Frame, truth_m: np.ndarray) -> tuple[Completion, dict[str, Any]]:
        """Score a frame. Returns its depth, and its obstacle voxels if it has a calibration."""
        rgb = np.zeros_like(frame.rgb) if self._protocol.black else frame.rgb
        result = self._completer.complete(rgb, frame.sparse_m)
        if self._scores.add(result.depth_m, truth_m):
            self._extras.add(_extras(result, truth_m))
            self._published.add(published_shares(result.surface_m, truth_m))
        camera = _camera(frame, self._protocol.focal_px)
        if camera is None:
            return result, {}
        return result, self._obstacles.add(result.surface_m, frame.sparse_m, truth_m, camera)

    def summary(self) -> dict[str, Any]:
        return {
            **self._scores.summary(),
            **self._extras.means(),
            "backend": self._completer.backend.description,
            "published": self._published.means(),
            "obstacles": self._obstacles.summary(),
        }


def _picture(
    frame: Frame, truth_m: np.ndarray, name: str, result: Completion, voxels: dict[str, Any]
) -> np.ndarray:
    picture = _error_picture(frame, truth_m, result)
    if voxels:
        picture = _stacked(picture, top_view(voxels))
    return titled(picture, name) if name else picture


def _camera(frame: Frame, focal_px: float) -> Pinhole | None:
    if frame.camera or not focal_px:
        return frame.camera
    height, width = frame.sparse_m.shape
    return Pinhole(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)


def _stacked(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    width = upper.shape[1]
    return np.vstack([upper, cv2.resize(lower, (width, len(lower) * width // lower.shape[1] + 1))])


def _extras(result: Completion, truth_m: np.ndarray) -> dict[str, float]:
    scored = truth_m > 0
    error_mm = 1000 * np.abs(result.depth_m - truth_m)
    by_confidence = error_mm[scored][np.argsort(result.confidence[scored], kind="stable")]
    figures = {
        "valid_share": result.valid[scored].mean(),
        "confident_rmse_mm": np.sqrt(np.mean(by_confidence[len(by_confidence) // 10 :] ** 2)),
    }
    edges = (
        scored
        & result.valid
        & (
            cv2.dilate(truth_m, np.ones((5, 5)))
            > 1.25 * cv2.erode(np.where(scored, truth_m, np.float32(1e9)), np.ones((5, 5)))
        )
    )
    if scored.mean() > 0.5 and edges.any():  # Only dense truth shows where the edges are.
        figures["edge_mae_mm"] = error_mm[edges].mean()
    return {name: float(value) for name, value in figures.items()}


def _error_picture(frame: Frame, truth_m: np.ndarray, result: Completion) -> np.ndarray:
    """The input, the published depth, and the mean's error from blue (0.3 % of the depth) to red (30 %)."""
    error = (truth_m > 0) * np.clip(
        np.abs(result.depth_m / np.maximum(truth_m, 1e-3) - 1), 0.003, 0.3
    )
    error, range_m = cv2.dilate(error, np.ones((2, 2))), depth_range(frame.sparse_m)
    errors = colourise((error > 0) / np.maximum(error, 0.003), (1 / 0.3, 1 / 0.003))
    return np.vstack(
        [overlay(frame.rgb, frame.sparse_m, range_m), colourise(result.surface_m, range_m), errors]
    )
