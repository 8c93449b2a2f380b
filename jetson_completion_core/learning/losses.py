"""Eq. 8 to 14. Every map is Bx1xHxW; each term is a mean per image, then over the batch."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from .data.batches import Batch
from .model.networks import Prediction
from .model.surfaces import SurfacePrediction
from .recipe import LossSettings
from .surface_losses import doubt_loss, mixture_loss, no_farther, within_reach

_SSIM_WINDOW = 7
_RIPPLE_ROWS = 8
_MAX_GAIN = 2.0


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean of each image, Bx1x1x1; 0 for one without weight."""
    total = weights.sum((1, 2, 3), keepdim=True).clamp(min=1e-6)
    return (values * weights).sum((1, 2, 3), keepdim=True) / total


def metric_loss(depth_m: Tensor, target_m: Tensor, settings: LossSettings) -> Tensor:
    """Eq. 8 and 10, over the pixels where the target is not 0."""
    known = (target_m > 0).float()
    error_m = depth_m - target_m
    absolute = error_m.abs()
    if settings.relative:
        absolute = absolute + settings.relative * (depth_m / target_m.clamp(min=1e-3)).log().abs()
    if settings.farther:
        absolute = absolute * (1 + settings.farther * (error_m > 0))
    squared = _mean(error_m.square(), known)
    root = settings.root * (squared + 1e-12).sqrt()
    return (_mean(absolute, known) + settings.squared * squared + root).mean()


def align(monocular: Tensor, inverse: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Scale and shift each monocular map onto the `known` inverse depths, by least squares.

    Also says for each image whether that worked: a flat or inverted fit teaches nothing.
    """
    weights = known
    for _ in range(3):  # Reweighted, because some returns belong to what is behind an object.
        centred = monocular - _mean(monocular, weights)
        spread = _mean(centred.square(), weights)
        scale = _mean(centred * inverse, weights) / spread.clamp(min=1e-20)
        aligned = centred * scale + _mean(inverse, weights)
        misfit = (aligned - inverse).abs()
        weights = known / (1 + (misfit / (2 * _mean(misfit, known) + 1e-9)).square())
    return aligned, (scale > 0) & (known.sum((1, 2, 3), keepdim=True) >= 8)


def _local_mean(values: Tensor) -> Tensor:
    return F.avg_pool2d(F.avg_pool2d(values, (_SSIM_WINDOW, 1), 1), (1, _SSIM_WINDOW), 1)


def ssim_loss(student: Tensor, teacher: Tensor, known: Tensor) -> Tensor:
    """Eq. 11, in 7x7 windows that are wholly known, for values of about 1."""
    mean_s, mean_t = _local_mean(student), _local_mean(teacher)
    variances = _local_mean(student.square() + teacher.square()) - mean_s.square() - mean_t.square()
    covariance = _local_mean(student * teacher) - mean_s * mean_t
    level = (2 * mean_s * mean_t + 0.01**2) / (mean_s.square() + mean_t.square() + 0.01**2)
    shape = (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return _mean(1 - level * shape, (_local_mean(known) > 0.999).float()).mean()


def edge_loss(student: Tensor, teacher: Tensor, known: Tensor) -> Tensor:
    """Eq. 12, between neighbours that are both known."""
    difference = student - teacher
    across = _mean(difference.diff(dim=3).abs(), known[..., 1:] * known[..., :-1])
    down = _mean(difference.diff(dim=2).abs(), known[..., 1:, :] * known[..., :-1, :])
    return (across + down).mean()


def _ripple(depth_m: Tensor) -> Tensor:
    """How far log depth goes to and fro, down each run of rows. A lone edge has none."""
    steps = depth_m.clamp(min=1e-3).log().diff(dim=2)
    travelled, net = (F.avg_pool2d(s, (_RIPPLE_ROWS, 1), 1) for s in (steps.abs(), steps))
    return (travelled - net.abs()) * _RIPPLE_ROWS


def ripple_loss(depth_m: Tensor, teacher_m: Tensor) -> Tensor:
    """The ripple beyond the teacher's, in runs of rows that it wholly knows.

    Held-out beams and a teacher put edges in different places. Without this term the network
    obeys each on its own rows, which combs the edges and flatters the held-out score.
    """
    known = F.avg_pool2d((teacher_m > 0).float(), (_RIPPLE_ROWS + 1, 1), 1) > 0.999
    return _mean(F.relu(_ripple(depth_m) - _ripple(teacher_m)), known.float()).mean()


def structure_losses(
    depth_m: Tensor, monocular: Tensor, measured_m: Tensor
) -> tuple[Tensor, Tensor]:
    """Eq. 11 and 12 against the monocular teacher, once it is aligned to the measured depth.

    They compare inverse depth in units of its mean, where the teacher's sky is 0, not infinite.
    """
    measured = ((measured_m > 0) & (monocular > 0)).float()
    inverse = measured / measured_m.clamp(min=1e-3)
    unit = _mean(inverse, measured).clamp(min=1e-3)
    teacher, usable = align(monocular, inverse / unit, measured)
    known = ((monocular > 0) & usable).float()
    student, teacher = known / (depth_m * unit), known * teacher
    return ssim_loss(student, teacher, known), edge_loss(student, teacher, known)


def confidence_loss(prediction: Prediction, target_m: Tensor) -> Tensor:
    """The negative log-likelihood of the error, if Laplace-distributed as predicted."""
    depth_m = prediction.depth_m.detach()
    error = (depth_m - target_m).abs() * depth_m.rsqrt() + 3e-3
    # Past 8 times the predicted error the cost grows with its logarithm, or outliers rule the step.
    excess = error.log() - prediction.log_error
    cost = excess.clamp(max=2.08).exp() + 8 * F.relu(excess - 2.08) - excess - 1
    return _mean(cost, (target_m > 0).float()).mean()


def objective(
    prediction: Prediction, batch: Batch, stage: str, settings: LossSettings
) -> tuple[Tensor, dict[str, Tensor]]:
    """Eq. 14: the loss to minimise, and figures to log: each term, and the supervised share."""
    depth_m, terms = prediction.depth_m, {}
    target_m = torch.zeros_like(depth_m)

    def error(labels_m: Tensor) -> Tensor:
        if isinstance(prediction, SurfacePrediction):
            labels_m = within_reach(prediction.mixture, labels_m)
            labels_m = no_farther(prediction.mixture, labels_m, settings.farthest)
        return metric_loss(depth_m, labels_m, settings)

    with_teachers = stage == "stage2" and batch.completion_m.numel() > 0
    has_teacher = stage == "stage1" or (with_teachers and batch.completion_m.any())
    if has_teacher and settings.completion:
        terms["completion"] = settings.completion, error(batch.completion_m)
        target_m = batch.completion_m
        if settings.ripple:
            terms["ripple"] = settings.ripple, ripple_loss(depth_m, batch.completion_m)
    if stage != "stage1" and settings.sparse:
        terms["sparse"] = settings.sparse, error(batch.labels_m)
        target_m = torch.where(batch.labels_m > 0, batch.labels_m, target_m)
    supervised = target_m > 0
    if with_teachers and settings.structure:
        taught = batch.monocular.flatten(1).any(1)
        if taught.any():
            measured_m = torch.where(batch.labels_m > 0, batch.labels_m, batch.sparse_m)
            ssim, edge = structure_losses(
                depth_m[taught], batch.monocular[taught], measured_m[taught]
            )
            terms["ssim"] = settings.structure * settings.ssim, ssim * taught.float().mean()
            terms["edge"] = settings.structure * settings.edge, edge * taught.float().mean()
            supervised = supervised | (batch.monocular > 0)
    if isinstance(prediction, SurfacePrediction):
        # A teacher blends objects' edges, so it shows the surfaces only where no labels do.
        has_labels = (batch.labels_m > 0).flatten(1).any(1)[:, None, None, None]
        exact_m = torch.where(has_labels & (stage != "stage1"), batch.labels_m, target_m)
        measured_m = torch.where(exact_m > 0, exact_m, batch.sparse_m)
        surfaces_m = no_farther(prediction.mixture, exact_m, settings.farthest)
        terms["mixture"] = settings.mixture, mixture_loss(prediction.mixture, surfaces_m)
        terms["doubt"] = settings.doubt, doubt_loss(prediction, measured_m, settings)
    else:
        terms["confidence"] = settings.confidence, confidence_loss(prediction, target_m)
    total = torch.stack([weight * term for weight, term in terms.values()]).sum()
    figures = {name: term.detach() for name, (_, term) in terms.items()}
    return total, {"total": total.detach(), **figures, "supervised": supervised.float().mean()}


@dataclass
class AdaptiveWeights:
    """Gains on alpha, lambda_edge and lambda_SSIM, each tied to one validation figure.

    MAE steers the labels' weight; RMSE, which edges dominate, the edge term's; and RMSE over
    MAE the SSIM term's. A figure that got worse raises its gain by a quarter, and one that got
    better takes it halfway back to 1, in the logarithm. No gain leaves 1 to 2.
    """

    gains: dict[str, float] = field(default_factory=dict)
    previous: dict[str, float] = field(default_factory=dict)

    def observe(self, scores: Mapping[str, float]) -> None:
        """Take in one validation's scores."""
        mae, rmse = scores["mae_mm"], scores["rmse_mm"]
        figures = {"sparse": mae, "edge": rmse, "ssim": rmse / max(mae, 1e-9)}
        for name, before in self.previous.items():
            gain = self.gains.get(name, 1.0)
            gain = gain * 1.25 if figures[name] > before else gain**0.5
            self.gains[name] = min(gain, _MAX_GAIN)
        self.previous = figures

    def applied(self, settings: LossSettings) -> LossSettings:
        """The recipe's weights times the gains."""
        weights = {name: getattr(settings, name) * gain for name, gain in self.gains.items()}
        return dataclasses.replace(settings, **weights)
