"""Augmented batches. A batch depends on the seed, the step and the process, and on nothing else."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ...frame.low_light import enhanced
from ...geometry.projection import resize_sparse
from ...geometry.resizing import resized_nearest
from ..recipe import Augmentation, Recipe
from .faults import with_camera_fault, with_mixed_returns, with_stray_returns
from .pasting import with_obstacle, with_unhit_bar
from .remembered import half_plane, remembered_returns, with_range_noise
from .sources import LoadedFrame, OpenSource, Sample

_MOST_SKY_ROWS = 20
_OUTER_MARGIN_PX = 14  # The node publishes about so far past the outermost returns.


class Batch(NamedTuple):
    """A `Sample` as tensors: Bx3xHxW uint8 colour, and Bx1xHxW maps.

    If no dataset of the recipe has a teacher, the teachers' maps are empty.
    """

    rgb: Tensor
    sparse_m: Tensor
    labels_m: Tensor
    completion_m: Tensor
    monocular: Tensor
    remembered_m: Tensor


class Batches(Dataset[Batch]):
    """The batch of each step."""

    def __init__(self, recipe: Recipe, data: Path, rank: int = 0) -> None:
        self.recipe = recipe
        self.rank = rank
        self.sources = [OpenSource(source, data) for source in recipe.datasets]
        self._cumulative = np.cumsum([source.weight for source in recipe.datasets])

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, step, self.rank])
        size, settings = self.recipe.optimiser.batch_size, self.recipe.augmentation
        starts = range(0, size, settings.crops_per_frame)
        # Evenly spaced draws give each batch close to the recipe's mix.
        draws = (np.arange(len(starts)) + rng.random()) / len(starts) * self._cumulative[-1]
        taught = size if self.recipe.has_teacher else 0
        rgb = torch.empty(size, *settings.crop, 3, dtype=torch.uint8)
        maps = [torch.empty(count, *settings.crop) for count in (size, size, taught, taught, size)]
        for start, index in zip(starts, rng.permutation(np.searchsorted(self._cumulative, draws))):
            loaded = self.sources[index].draw(rng)
            for place in range(start, min(start + settings.crops_per_frame, size)):
                image, *values = augment(loaded, settings, rng)
                # The node enhances a dim or grainy image, so the network must learn on that too.
                rgb.numpy()[place] = enhanced(image)
                for stack, each in zip(maps, values):
                    stack.numpy()[place : place + 1] = each
        return Batch(rgb.permute(0, 3, 1, 2), *(stack[:, None] for stack in maps))


def augment(loaded: LoadedFrame, settings: Augmentation, rng: np.random.Generator) -> Sample:
    """A random crop of a frame."""
    source = loaded.source
    gain = settings.typical_depth_m / loaded.median_m or 1.0
    sample = _cropped(loaded, settings, rng)
    if source.remembered and rng.random() < source.remembered:
        sample = sample._replace(remembered_m=remembered_returns(sample.labels_m, rng))
        if rng.random() < 0.3:  # The blind zone, which only earlier scans have reached.
            blind = half_plane(sample.sparse_m.shape, rng, 0.1)
            sample = sample._replace(sparse_m=sample.sparse_m * ~blind)
    if settings.clutter and not source.exact_edges and rng.random() < settings.clutter:
        sample = sample._replace(rgb=_cluttered(sample.rgb, rng))
    if source.obstacles and rng.random() < source.obstacles:
        for _ in range(1 + rng.integers(settings.most_pasted)):
            sample = with_obstacle(sample, rng)
    # Mixed returns come before the unhit bar, whose depth they would otherwise give away.
    if settings.mixed_returns and rng.random() < settings.mixed_returns:
        sample = sample._replace(sparse_m=with_mixed_returns(sample.sparse_m, sample.labels_m, rng))
    if source.unhit_bars and rng.random() < source.unhit_bars:
        for _ in range(1 + rng.integers(settings.most_pasted)):
            sample = with_unhit_bar(sample, rng, settings.remembered_bars)
    rgb, sparse_m, *targets, remembered_m = sample
    if settings.stray_returns and rng.random() < settings.stray_returns:
        sparse_m = with_stray_returns(sparse_m, rng)
    if rng.random() < settings.dropout:
        sparse_m = sparse_m * (rng.random(sparse_m.shape, np.float32) > rng.uniform(0, 0.8))
    remembered_m = remembered_m * (sparse_m == 0)
    if settings.remembered_noise_m:
        remembered_m = with_range_noise(remembered_m, settings.remembered_noise_m, rng)
    if source.max_gap_px:
        near = _near_returns(sparse_m + remembered_m, source.max_gap_px)
        targets = [target * near for target in targets]
    if settings.outer_beams and rng.random() < settings.outer_beams:
        kept = ~half_plane(sparse_m.shape, rng, 0.1)
        sparse_m, remembered_m = sparse_m * kept, remembered_m * kept
        near = cv2.dilate(kept.view(np.uint8), np.ones((2 * _OUTER_MARGIN_PX + 1, 1), np.uint8))
        targets = [target * near for target in targets]
    if settings.holes and rng.random() < settings.holes:
        kept = _with_hole(np.ones_like(sparse_m), rng)
        sparse_m, remembered_m = sparse_m * kept, remembered_m * kept
    labels_m, completion_m, monocular = targets
    if settings.image_shift_px and not source.exact_edges:
        rgb = _shifted(rgb, rng.normal(0, settings.image_shift_px, 2))
    rgb = _recoloured(rgb, settings, rng)
    if settings.camera_faults and rng.random() < settings.camera_faults:
        rgb = with_camera_fault(rgb, rng)
    parts = (
        rgb,
        sparse_m * gain,
        labels_m * gain,
        completion_m * gain,
        monocular,
        remembered_m * gain,
    )
    mirrored = settings.flip and rng.random() < 0.5
    return Sample(*(cv2.flip(part, 1) if mirrored else part for part in parts))


def _cropped(loaded: LoadedFrame, settings: Augmentation, rng: np.random.Generator) -> Sample:
    shape, zoom = loaded.frame.sparse_m.shape, rng.choice(loaded.source.zooms)
    crop, centre = settings.crop, _centre(loaded, settings, zoom, rng)
    window, size = [], []
    for middle, wanted, available in zip(centre, crop, shape):
        length = min(round(wanted / zoom), available)
        start = min(max(middle - length // 2, 0), available - length)
        window.append(slice(start, start + length))
        size.append(min(wanted, round(length * zoom)))
    rgb, *maps = loaded.cut((window[0], window[1]), rng)
    height, width = size
    if zoom != 1:
        rgb, maps = cv2.resize(rgb, (width, height)), [_resized(m, width, height) for m in maps]
    border = (0, crop[0] - height, 0, crop[1] - width)
    rgb = cv2.copyMakeBorder(rgb, *border, cv2.BORDER_REPLICATE)
    return Sample(rgb, *(cv2.copyMakeBorder(part, *border, cv2.BORDER_CONSTANT) for part in maps))


def _centre(
    loaded: LoadedFrame, settings: Augmentation, zoom: float, rng: np.random.Generator
) -> tuple[int, int]:
    """The row and column of a return, so that little of the work goes on sky."""
    sparse_m, returns = loaded.frame.sparse_m, loaded.returns
    if not len(returns):
        return 0, 0
    if not settings.far_crops:
        return divmod(rng.choice(returns), sparse_m.shape[1])
    # Most edges and most of the error are in the distance; the road nearby is soon learned.
    pair = rng.choice(returns, 2)
    row, column = divmod(pair[sparse_m.flat[pair].argmax()], sparse_m.shape[1])
    first_row = returns[0] // sparse_m.shape[1] - rng.integers(_MOST_SKY_ROWS)
    return max(row, first_row + round(settings.crop[0] / zoom / 2)), column


def _resized(values: np.ndarray, width: int, height: int) -> np.ndarray:
    if np.count_nonzero(values) < values.size * 0.4:
        return resize_sparse(values, width, height)
    return resized_nearest(values, width, height)


def _near_returns(sparse_m: np.ndarray, gap_px: int) -> np.ndarray:
    """Between returns that are up to `gap_px` apart, or a few pixels beyond the last."""
    grown = cv2.dilate((sparse_m > 0).astype(np.uint8), np.ones((gap_px | 1,) * 2, np.uint8))
    return cv2.erode(grown, np.ones((max(1, gap_px - 12) | 1,) * 2, np.uint8))


def _with_hole(sparse_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As black paint and glass leave: no returns in an ellipse of 20 to 110 pixels across."""
    height, width = sparse_m.shape
    centre, size = rng.uniform(0, (width, height)).tolist(), rng.uniform(20, (110, 70)).tolist()
    return cv2.ellipse(sparse_m.copy(), (centre, size, rng.normal(0, 20)), (0,), -1)


def _shifted(rgb: np.ndarray, offset_px: np.ndarray) -> np.ndarray:
    """As on a real rig, whose image and returns never quite line up."""
    move = np.column_stack([np.eye(2), offset_px.round()])
    return cv2.warpAffine(rgb, move, rgb.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _cluttered(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With its own mirror image laid over it, as real shadows and reflections have no depth."""
    share = rng.uniform(0.2, 0.6)
    other = cv2.flip(rgb, int(rng.integers(-1, 2)))
    return cv2.addWeighted(rgb, 1 - share / 2, other, share, -share / 2 * float(rgb[::8].mean()))


def _recoloured(rgb: np.ndarray, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < settings.blank_image:
        return np.full(rgb.shape, rng.choice((0, 0, 255)), np.uint8)
    brightness, saturation, offset = rng.uniform(-1, 1, 3) * settings.colour
    mixing = np.eye(3) + 3 * saturation * (np.eye(3) - 1 / 3)
    gains = np.exp(1.5 * brightness + rng.normal(0, settings.colour / 4, 3))
    matrix = np.column_stack([mixing * gains[:, None], np.full(3, 60 * offset)])
    return cv2.transform(rgb, matrix)
