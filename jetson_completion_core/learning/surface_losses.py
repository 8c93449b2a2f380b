"""What the `surfaces` variant learns beside its mean: where the surfaces are, and when to doubt.

Both losses look at a random sample of each image's pixels, which costs far less than all.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

from .model import fill
from .model.surfaces import Mixture, SurfacePrediction, log_tolerance

_LIKELIHOOD_PIXELS, _DOUBT_PIXELS = 2048, 768
_MIN_WIDTH = 0.012  # In log depth. Narrower surfaces would spend the training on range noise.
_FOCAL_PX = 700.0  # A typical one; it only turns a tolerance into a radius in the image.
_DENSE_SHARE = 0.04  # With more labels than this, no label nearby means that nothing is there.
_TOO_FAR, _TOO_FAR_CREDIT = 1.2, 0.4
_ONE_SURFACE = 1.12  # Neighbouring labels lie on one slanted surface, up to this ratio.
_STRAIGHTNESS = 0.95  # The least R squared of a plane. A step between even rows has about 0.8.
_STEPS = torch.arange(-2, 3) / 2
_DISC = torch.cartesian_prod(_STEPS, _STEPS)
_DISC = _DISC[_DISC.norm(dim=1) < 1.2] * 0.75  # Where to look for a label, in tolerances.


def _drawn(allowed: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Of BxN bool: Bx`count` indices of True entries, evenly spread, and B: whether any is True."""
    running = allowed.cumsum(1)
    total = running[:, -1:]
    steps = torch.arange(count, device=allowed.device) + torch.rand(count, device=allowed.device)
    indices = torch.searchsorted(running, (steps / count * total).long(), right=True)
    return indices.clamp(max=allowed.shape[1] - 1), total[:, 0] > 0


def _flat(cells: Tensor) -> Tensor:
    """BxCxhxw to Bx(hwC)."""
    return cells.permute(0, 2, 3, 1).flatten(1).float()


def mixture_loss(mixture: Mixture, target_m: Tensor) -> Tensor:
    """The negative log-likelihood of the labels' log depth, with Student's t for each surface."""
    packed_m = _flat(fill.pack(target_m))
    pixels, labelled = _drawn(packed_m > 0, _LIKELIHOOD_PIXELS)
    cells = pixels // fill.PIXELS

    def of_pixels(values: Tensor) -> Tensor:
        return _flat(values).gather(1, pixels)

    def of_cells(values: Tensor) -> Tensor:
        return _flat(values).gather(1, cells)

    target = packed_m.gather(1, pixels).clamp(min=1e-3).log()
    target = target - of_cells(mixture.log_base)
    surfaces = torch.stack(
        [of_pixels(mixture.smooth), of_cells(mixture.near), of_cells(mixture.far)]
    )
    near, far = of_pixels(mixture.near_share), of_pixels(mixture.far_share)
    shares = torch.stack([(1 - near) * (1 - far), near * (1 - far), far])
    log_widths = torch.stack([of_cells(part) for part in mixture.log_widths.split(1, dim=1)])
    widths = _MIN_WIDTH + log_widths.clamp(max=1).exp()
    density = (
        shares * (_MIN_WIDTH / widths) / (1 + ((target - surfaces) / widths).square()).square()
    )
    return (-(density.sum(0) + 1e-6).log().mean(1) * labelled).mean()


def _on_a_plane(measured_m: Tensor) -> Tensor:
    """For each cell: whether inverse depth is linear down five cells, of which three have labels.

    The far ground is, although its beams lie as far apart in depth as the two sides of an edge.
    """
    known = (measured_m > 0).float()
    inverse = known / measured_m.clamp(min=1e-3)
    rows = known * torch.arange(known.shape[2], device=known.device)[:, None]
    products = [known, rows, inverse, rows * rows, inverse * inverse, rows * inverse]
    cells = F.avg_pool2d(torch.cat(products, dim=1), fill.CELL)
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
    packed_m = fill.pack(measured_m)
    near_m = torch.where(packed_m > 0, packed_m, 1e6).amin(1, keepdim=True)
    far_m = packed_m.amax(1, keepdim=True)
    window, plane = ((3, 1), 1, (1, 0)), _on_a_plane(measured_m)
    wide_near_m, wide_far_m = -F.max_pool2d(-near_m, *window), F.max_pool2d(far_m, *window)
    spans = plane | (far_m == 0) | (wide_far_m < _ONE_SURFACE * wide_near_m)
    near_m, far_m = torch.where(spans, wide_near_m, near_m), torch.where(spans, wide_far_m, far_m)
    return near_m, far_m, plane | (far_m < _ONE_SURFACE * near_m)


@torch.no_grad()
def rightness(surface_m: Tensor, measured_m: Tensor, pixels: Tensor) -> Tensor:
    """For BxN flat pixels: from 1 where the surface lies on a measured one in 3D, to 0 in the air.

    A real surface that lies far behind the pixel's own label gets only part of the credit.
    """
    ranges = _depth_range(measured_m)
    rows, columns = ranges[0].shape[2:]

    depth_m = surface_m.flatten(1).gather(1, pixels)[..., None]
    share, disc = log_tolerance(depth_m.log()).exp(), _DISC.to(depth_m.device)
    row, column = (
        (pixels // surface_m.shape[3])[..., None],
        (pixels % surface_m.shape[3])[..., None],
    )
    row = ((row + disc[:, 0] * share * _FOCAL_PX) / fill.CELL).long().clamp(0, rows - 1)
    column = ((column + disc[:, 1] * share * _FOCAL_PX) / fill.CELL).long().clamp(0, columns - 1)
    cells = (row * columns + column).flatten(1)
    near_m, far_m, joined = (m.flatten(1).gather(1, cells).view(row.shape) for m in ranges)
    gap_m = torch.minimum((near_m - depth_m).abs(), (far_m - depth_m).abs())
    within_a_slope = (near_m < depth_m) & (depth_m < far_m) & joined
    gap = gap_m * ~within_a_slope / (share * depth_m)
    distance = (gap.square() + disc.square().sum(1)).amin(2).sqrt()

    own_m = far_m[..., len(disc) // 2]
    too_far = (own_m > 0) & (depth_m[..., 0] > _TOO_FAR * own_m)
    return torch.sigmoid(8 * (1.1 - distance)) * torch.where(too_far, _TOO_FAR_CREDIT, 1.0)


def _near_labels(measured_m: Tensor) -> Tensor:
    """BxN bool: within three cells of a label. Farther out, the validity mask decides."""
    cells = F.max_pool2d(fill.pack(measured_m).amax(1, keepdim=True), 7, 1, 3)
    return F.interpolate(cells, scale_factor=fill.CELL).flatten(1) > 0


def doubt_loss(prediction: SurfacePrediction, measured_m: Tensor) -> Tensor:
    """The cross-entropy of the predicted odds that the most likely surface is right."""
    measured = measured_m.flatten(1) > 0
    dense = measured.float().mean(1, keepdim=True) > _DENSE_SHARE
    pixels, labelled = _drawn(measured | (dense & _near_labels(measured_m)), _DOUBT_PIXELS)
    target = rightness(prediction.surface_m, measured_m, pixels)
    logit = prediction.logit.flatten(1).gather(1, pixels)
    cost = F.binary_cross_entropy_with_logits(logit, target, reduction="none")
    return (cost.mean(1) * labelled).mean()
