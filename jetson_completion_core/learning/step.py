"""One step of training: a batch's loss, its gradients, and the change of the weights."""

from __future__ import annotations

import functools
from typing import Callable, Dict, Sequence

import torch
from torch import Tensor, distributed

from .cuda_graph import Replayed
from .data.batches import Batch
from .losses import objective
from .model.blocks import freeze_norms
from .model.networks import Network
from .optimisers import build_optimisers
from .recipe import LossSettings, Recipe

_Work = Callable[[Sequence[Tensor]], Dict[str, Tensor]]


class Stepper:
    """Holds the optimisers, and trains a network on one batch at a time."""

    def __init__(self, network: Network, recipe: Recipe, device: torch.device) -> None:
        self._network, self._recipe, self._device = network, recipe, device
        self._rate = torch.zeros((), device=device)
        self.optimisers = build_optimisers(network, recipe.optimiser)
        precision = recipe.optimiser.precision
        self._mixed = precision == "mixed" or (precision == "auto" and device.type == "cuda")
        self._half = torch.float16 if device.type == "cuda" else torch.bfloat16
        scaled = self._mixed and self._half == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, 1024.0, enabled=scaled)
        self._model: torch.nn.Module = network
        self._phase: tuple[str, bool, LossSettings] | None = None
        self._work: _Work

    def share_gradients(self) -> None:
        """From now on, average the gradients with those of the other processes."""
        self._model = torch.nn.parallel.DistributedDataParallel(self._network)

    def step(self, batch: Batch, done: int, weights: LossSettings) -> dict[str, float] | None:
        """The figures to log, or None if the loss is not finite. The weights are then unchanged."""
        schedule = self._recipe.schedule
        phase = schedule.stage(done), done >= schedule.freeze_norms_at * schedule.steps, weights
        if phase != self._phase:
            self._phase, self._work = phase, self._prepared(*phase)
        rate = self._recipe.optimiser.learning_rate * schedule.rate_share(done)
        self._rate.fill_(rate)
        results = self._work(batch)
        figures = dict(zip(results, torch.stack(list(results.values())).tolist()))
        return {**figures, "learning_rate": rate} if figures.pop("sound") else None

    def _prepared(self, stage: str, frozen: bool, weights: LossSettings) -> _Work:
        if frozen:
            freeze_norms(self._network)
        work = functools.partial(self._learn, stage, weights)
        # Which losses a teacher adds depends on the batch, so those steps are not all alike.
        alike = not self._recipe.has_teacher
        if alike and self._device.type == "cuda" and not distributed.is_initialized():
            return Replayed(work, self._device)
        return work

    def _learn(
        self, stage: str, weights: LossSettings, parts: Sequence[Tensor]
    ) -> dict[str, Tensor]:
        """Only the teachers' losses may branch on a tensor's value. A CUDA graph cannot do that."""
        batch, kind = Batch(*(part.to(self._device) for part in parts)), self._device.type
        inputs = self._network.inputs(batch.rgb.float(), batch.sparse_m, batch.remembered_m)
        with torch.autocast(kind, self._half, enabled=self._mixed, cache_enabled=False):
            prediction = self._model(*inputs)
        loss, figures = objective(prediction, batch, stage, weights)
        self._network.zero_grad()
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        parameters = [each for each in self._network.parameters() if each.grad is not None]
        norm = torch.nn.utils.clip_grad_norm_(parameters, self._recipe.optimiser.clip_norm)

        # In float16 an infinite gradient is routine: the weights stay, and the scale is lowered.
        health = loss.detach() + (0 if self.scaler.is_enabled() else norm)
        if distributed.is_initialized():
            distributed.all_reduce(health)
        for parameter in parameters:
            torch.nan_to_num_(parameter.grad, 0, 0, 0)  # type: ignore[arg-type]
        # A step is skipped by giving it a learning rate of 0, which needs no branch.
        rate = self._rate * (health + norm).isfinite()
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
            with torch.autocast(kind, torch.bfloat16, enabled=self._mixed and kind == "cpu"):
                optimiser.step()
        self.scaler.update()
        return {**figures, "sound": health.isfinite().float()}
