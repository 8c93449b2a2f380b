"""A model's scores on a dataset, beside a baseline's."""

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
from .views import TITLES, top_view

_COLUMNS = {
    "rmse_mm": "RMSE mm:.0f",
    "mae_mm": "MAE mm:.0f",
    "irmse_per_km": "iRMSE/km:.2f",
    "imae_per_km": "iMAE/km:.2f",
    "rel": "REL:.4f",
    "delta1": "delta1:.4f",
    "delta2": "delta2:.4f",
    "delta3": "delta3:.4f",
}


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
    classical = DepthCompleter.from_settings(completer.settings.classical())
    scores, baseline, extras = Scores(), Scores(), Averages()
    obstacles, published = ObstacleScores(), Averages()
    count, held_out = min(protocol.limit or len(dataset), len(dataset)), False
    for index in tqdm(range(count), unit="frame", disable=None):
        whole = dataset.read(dataset.names[index * len(dataset) // count])
        frame, held_out = whole.for_scoring(), whole.truth_m is None
        assert frame.truth_m is not None
        result = completer.complete(
            np.zeros_like(frame.rgb) if protocol.black else frame.rgb, frame.sparse_m
        )
        if scores.add(result.depth_m, frame.truth_m):
            extras.add(_extras(result, frame.truth_m))
            published.add(published_shares(result.surface_m, frame.truth_m))
        if protocol.baseline == "linear":
            from .linear import linear_depth

            baseline.add(linear_depth(frame.sparse_m, frame.truth_m > 0), frame.truth_m)
        else:
            baseline.add(classical.complete(frame.rgb, frame.sparse_m).depth_m, frame.truth_m)
        camera, voxels = _camera(frame, protocol.focal_px), {}
        if camera:
            voxels = obstacles.add(result.surface_m, frame.sparse_m, frame.truth_m, camera)
        if pictures:
            picture = _error_picture(frame, frame.truth_m, result)
            if voxels:
                picture = _stacked(picture, top_view(voxels))
            write_rgb(pictures / f"{frame.name}.png", picture)
    if not scores.overall.count:
        raise DataError(f"no frame of {dataset.root} has a pixel to score")
    return {
        **scores.summary(),
        **extras.means(),
        "labels": "held-out beams" if held_out else "ground truth",
        "backend": completer.backend.description,
        "baseline": {"name": protocol.baseline, **baseline.summary()},
        "published": published.means(),
        "obstacles": obstacles.summary(),
    }


def table(results: Mapping[str, Any]) -> str:
    """The result of `evaluate`, to print."""
    rows = {"model": results, results["baseline"]["name"]: results["baseline"]}
    for band, scores in results["bands"].items():
        rows.update(
            {f"model, {band}": scores, f"baseline, {band}": results["baseline"]["bands"][band]}
        )
    columns = {key: column.split(":") for key, column in _COLUMNS.items()}
    lines = [f"{results['frames']} frames against {results['labels']}; {results['backend']}"]
    lines.append(" " * 18 + "".join(f"{title:>10}" for title, _ in columns.values()))
    for label, scores in rows.items():
        lines.append(
            f"{label:<18}"
            + "".join(f"{scores[key]:>10{form}}" for key, (_, form) in columns.items())
        )
    lines.append(
        f"{results['valid_share']:.2%} of the scored pixels are valid. Without the least confident "
        f"tenth, RMSE is {results['confident_rmse_mm']:.0f} mm."
    )
    lines.append(
        "What the node publishes: {known:.1%} known, {right:.1%} within 5 %, {seen_through:.1%} over "
        "10 % too far, {too_near:.1%} over 10 % too near.".format(**results["published"])
    )
    if "edge_mae_mm" in results:
        lines.append(f"Within 2 px of a depth edge, MAE is {results['edge_mae_mm']:.0f} mm.")
    lines += _obstacle_table(results["obstacles"])
    return "\n".join(lines)


def _obstacle_table(obstacles: Mapping[str, Any]) -> list[str]:
    if not obstacles["frames"]:
        return [
            "There is no score in 3D. It needs a calibration or --focal-px, and ground in view."
        ]
    shares = ("found", "lost", "known")
    lines = [f"Obstacles in 3D, over {obstacles['frames']} frames; phantoms are voxels a frame:"]
    lines.append(" " * 18 + "".join(f"{name:>11}" for name in ("phantoms", "unverified", *shares)))
    for name, title in TITLES.items():
        row = obstacles[name]
        cells = [f"{row['phantoms']:.0f}", f"{row['unverified']:.0f}"]
        cells += [f"{row[share]:.1%}" if share in row else "" for share in shares]
        lines.append(f"{title:<18}" + "".join(f"{cell:>11}" for cell in cells))
    return lines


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
