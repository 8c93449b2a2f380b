"""What a network with surfaces learns beside its mean: where they are, and when to doubt."""

from __future__ import annotations

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from .model.cells import ROWS, pack, unpack
from .model.plane_fill import WIDE_NEAREST_CANDIDATE
from .model.surfaces import Mixture, SurfacePrediction, log_tolerance
from .recipe import LossSettings

_DOUBT_PIXELS = 512
_WRONG = 1.1
_URGENT_M = 8.5
_CLEARLY_NEARER = math.log(1.15)
_MIN_WIDTH = 0.012  # In log depth. Narrower surfaces would spend the training on range noise.
_FOCAL_PX = 700.0  # A typical one; it only turns a tolerance into a radius in the image.
_DENSE_SHARE = 0.04  # With more labels than this, no label nearby means that nothing is there.
_ONE_SURFACE = 1.12  # Neighbouring labels lie on one slanted surface, up to this ratio.
_STRAIGHTNESS = 0.95  # The least R squared of a plane. A step between even rows has about 0.8.


@functools.lru_cache(maxsize=None)
def _disc(device: torch.device) -> Tensor:
    """Nx2: where to look for a label, in tolerances."""
    steps = torch.arange(-2, 3) / 2
    square = torch.cartesian_prod(steps, steps)
    return (square[square.norm(dim=1) < 1.2] * 0.75).to(device)


def _drawn(allowed: Tensor, count: int) -> Tensor:
    """Of BxN bool: Bx`count` indices of True entries, evenly spread."""
    running = allowed.cumsum(1)
    total = running[:, -1:]
    steps = torch.arange(count, device=allowed.device) + torch.rand(count, device=allowed.device)
    indices = torch.searchsorted(running, (steps / count * total).long(), right=True)
    return indices.clamp(max=allowed.shape[1] - 1)


def _log_ratio(mixture: Mixture, target_m: Tensor) -> tuple[Tensor, Tensor]:
    """The labels in the mixture's cells, as log ratios to its base, and where there is one."""
    packed_m = pack(target_m, mixture.smooth.shape[1] // ROWS)
    return packed_m.clamp(min=1e-3).log() - mixture.log_base, packed_m > 0


def within_reach(mixture: Mixture, target_m: Tensor) -> Tensor:
    """The labels, less those clearly nearer than every return around them.

    No input gives their depth. A mean that learned them would hedge on every mark on the road.
    """
    target, _ = _log_ratio(mixture, target_m)
    candidates = mixture.candidates.split(1, dim=1)
    nearest = candidates[0].minimum(candidates[1]).minimum(candidates[WIDE_NEAREST_CANDIDATE])
    return target_m * unpack(target > nearest - _CLEARLY_NEARER)


def no_farther(mixture: Mixture, target_m: Tensor, ratio: float) -> Tensor:
    """The labels, limited to `ratio` times the farthest return around each. 0 is no limit.

    In a rendered scene, a place without returns is mostly out of range. In a real one, it may as
    well be a dark thing close by, so the network must not learn to put such a place far away.
    """
    if not ratio:
        return target_m
    farthest = mixture.log_base + mixture.candidates.amax(1, keepdim=True).clamp(min=0)
    return target_m.minimum(unpack((farthest + math.log(ratio)).exp().expand_as(mixture.smooth)))


def mixture_loss(mixture: Mixture, target_m: Tensor) -> Tensor:
    """The negative log-likelihood of the labels' log depth, with Student's t for each surface."""
    target, labelled = _log_ratio(mixture, target_m)
    near, far = mixture.near_share.float(), mixture.far_share.float()
    shares = (1 - near) * (1 - far), near * (1 - far), far
    widths = (_MIN_WIDTH + mixture.log_widths.float().clamp(max=1).exp()).split(1, dim=1)
    density = torch.full_like(target, 1e-6)
    for surface, share, width in zip((mixture.smooth, mixture.near, mixture.far), shares, widths):
        falloff = 1 + ((target - surface) / width).square()
        density = density + share * (_MIN_WIDTH / width) / falloff.square()
    total = (density.log() * labelled).sum((1, 2, 3))
    return -(total / labelled.sum((1, 2, 3)).clamp(min=1)).mean()


def _on_a_plane(measured_m: Tensor) -> Tensor:
    """For each cell: whether inverse depth is linear down five cells, of which three have labels.

    The far ground is, although its beams lie as far apart in depth as the two sides of an edge.
    """
    known = (measured_m > 0).float()
    inverse = known / measured_m.clamp(min=1e-3)
    rows = known * torch.arange(known.shape[2], device=known.device)[:, None]
    products = [known, rows, inverse, rows * rows, inverse * inverse, rows * inverse]
    cells = F.avg_pool2d(torch.cat(products, dim=1), ROWS)
    cells = torch.cat([(cells[:, :1] > 0).float(), cells], dim=1)
    labelled, count, *sums = F.avg_pool2d(cells, (5, 1), 1, (2, 0)).split(1, dim=1)
    x, y, xx, yy, xy = (total / count.clamp(min=1e-6) for total in sums)
    straight = (xy - x * y).square() > _STRAIGHTNESS * (xx - x * x) * (yy - y * y)
    return straight & (labelled > 0.5)


def _depth_range(measured_m: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's nearest and farthest label, and whether one surface joins the two.

    A cell also spans the cells above and below it if it has no label, or if all three lie on one
    surface. Otherwise the ground between two beams would count as empty.
    """
    packed_m = pack(measured_m)
    near_m = torch.where(packed_m > 0, packed_m, 1e6).amin(1, keepdim=True)
    far_m = packed_m.amax(1, keepdim=True)
    window, plane = ((3, 1), 1, (1, 0)), _on_a_plane(measured_m)
    wide_near_m, wide_far_m = -F.max_pool2d(-near_m, *window), F.max_pool2d(far_m, *window)
    spans = plane | (far_m == 0) | (wide_far_m < _ONE_SURFACE * wide_near_m)
    near_m, far_m = torch.where(spans, wide_near_m, near_m), torch.where(spans, wide_far_m, far_m)
    return near_m, far_m, plane | (far_m < _ONE_SURFACE * near_m)


@torch.no_grad()
def rightness(surface_m: Tensor, measured_m: Tensor, pixels: Tensor) -> Tensor:
    """For BxN flat pixels: from 1 where the surface lies on a measured one in 3D, to 0 in the air."""
    ranges = _depth_range(measured_m)
    rows, columns = ranges[0].shape[2:]

    depth_m = surface_m.flatten(1).gather(1, pixels)[..., None]
    share, disc = log_tolerance(depth_m.log()).exp(), _disc(depth_m.device)
    row, column = (
        (pixels // surface_m.shape[3])[..., None],
        (pixels % surface_m.shape[3])[..., None],
    )
    row = ((row + disc[:, 0] * share * _FOCAL_PX) / ROWS).long().clamp(0, rows - 1)
    column = ((column + disc[:, 1] * share * _FOCAL_PX) / ROWS).long().clamp(0, columns - 1)
    cells = (row * columns + column).flatten(1)
    near_m, far_m, joined = (m.flatten(1).gather(1, cells).view(row.shape) for m in ranges)
    gap_m = torch.minimum((near_m - depth_m).abs(), (far_m - depth_m).abs())
    within_a_slope = (near_m < depth_m) & (depth_m < far_m) & joined
    gap = gap_m * ~within_a_slope / (share * depth_m)
    distance = (gap.square() + disc.square().sum(1)).amin(2).sqrt()
    return torch.sigmoid(8 * (1.1 - distance))


def _near_labels(measured_m: Tensor) -> Tensor:
    """BxN bool: within three cells of a label. Farther out, the validity mask decides."""
    cells = F.max_pool2d(pack(measured_m).amax(1, keepdim=True), 7, 1, 3)
    return F.interpolate(cells, scale_factor=ROWS).flatten(1) > 0


def _closed(values: Tensor, step_px: int = 1) -> Tensor:
    """The morphological closing with 5x5 taps that are so far apart."""
    reach = 2 * step_px
    for extreme in (torch.maximum, torch.minimum):
        for axis, padding in ((2, (0, 0, reach, reach)), (3, (reach, reach, 0, 0))):
            padded = F.pad(values, padding, mode="replicate")
            taps = (padded.narrow(axis, tap * step_px, values.shape[axis]) for tap in range(5))
            values = functools.reduce(extreme, taps)
    return values


def _unexplained(mixture: Mixture, measured_m: Tensor) -> Tensor:
    """BxN bool: labels in front of the fill, at a depth that the beams above and below lack."""
    target, _ = _log_ratio(mixture, measured_m)
    above, below = mixture.candidates[:, :2].split(1, dim=1)
    apart = torch.minimum((target - above).abs(), (target - below).abs()) > 0.06
    return unpack(apart & (target < mixture.smooth - math.log(_WRONG))).flatten(1)


def doubt_loss(prediction: SurfacePrediction, measured_m: Tensor, costs: LossSettings) -> Tensor:
    """The cross-entropy of the odds that the most likely surface does more good than harm.

    A right pixel does the good of 1. The recipe gives the good of one on a thin thing, the harm of
    a phantom, and that of a pixel that is too far or too near for its own label.
    """
    surface_m, logit = prediction.surface_m.detach(), prediction.logit.flatten(1)
    measured = measured_m.flatten(1) > 0
    with torch.no_grad():
        inverse = (measured_m > 0) / measured_m.clamp(min=1e-3)
        ratio = (surface_m * inverse).flatten(1)
        # What is far off matters less: there is time to see it again.
        urgency = (
            (_URGENT_M * torch.maximum(inverse, 1 / surface_m)).square().clamp(0.1, 1).flatten(1)
        )
        unexplained = _unexplained(prediction.mixture, measured_m)
        far_harm = (ratio > _WRONG) * (costs.too_far + unexplained * urgency * costs.seen_through)
        # The small gaps in fences and foliage may be published as solid.
        too_near = measured & ((surface_m * _closed(inverse)).flatten(1) < 1 / _WRONG)
        right = (ratio - 1).abs() < 0.8 * log_tolerance(surface_m.log()).exp().flatten(1)
        behind = -_closed(-inverse, 2)
        thin = ((behind > 0) & (inverse > 1.15 * behind)).flatten(1)
        good = right * (1 + thin * (costs.thin - 1))
    harm, rejected = far_harm + too_near * urgency * costs.too_near, F.softplus(logit)
    total = ((harm + good) * rejected - good * logit).sum(1)

    # Whether the others lie on any surface in 3D is costly to tell, so a sample stands for them.
    dense = measured.float().mean(1, keepdim=True) > _DENSE_SHARE
    judged = measured | (dense & _near_labels(measured_m))
    others = judged & ~right
    pixels = _drawn(others, _DOUBT_PIXELS)
    real, logit = rightness(surface_m, measured_m, pixels), logit.gather(1, pixels)
    good = real * ((far_harm == 0) * (1 - too_near * urgency)).gather(1, pixels)
    sampled = (good * F.softplus(-logit) + costs.phantom * (1 - real) * F.softplus(logit)).mean(1)
    return ((total + sampled * others.sum(1)) / judged.sum(1).clamp(min=1)).mean()
