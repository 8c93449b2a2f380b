"""The training loop: one process or many, resumable at any step to the same result."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import logging
import math
import os
import shlex
from pathlib import Path
from typing import Any, Iterator, Sequence

import torch
from torch import distributed
from torch.utils.data import DataLoader

from ..errors import CompletionError, DataError, SettingsError
from ..settings import flattened, updated
from .data.batches import Batch, Batches
from .data.signature import same_data, signature
from .data.sources import OpenSource
from .losses import AdaptiveWeights
from .model.checkpoints import Checkpoint, save_checkpoint
from .model.networks import build_network
from .monitor import Monitor
from .recipe import Recipe
from .step import Stepper
from .validation import validate

log = logging.getLogger(__name__)

CHECKPOINT, BEST, FINAL = "checkpoint.safetensors", "best.safetensors", "final.safetensors"


def train(
    recipe: Recipe,
    data: Path,
    out: Path,
    init: Path | None = None,
    workers: int = 0,
    earlier: Sequence[Recipe] = (),
) -> Path:
    """Run the recipe, or resume the run that is in `out`. Returns the final weights' file.

    The `earlier` recipes run first, in folders under `out`. Each run starts from the one before.
    """
    runs = [(each, out / f"earlier_{number}") for number, each in enumerate(earlier, 1)]
    runs.append((recipe, out))
    for each, folder in runs:
        _check(each, folder)
    with _process_group() as device:
        for each, folder in runs:
            _Run(each, data, folder, Checkpoint(init) if init else None, device).finish(workers)
            gc.collect()  # This frees the run's CUDA graph, which lies in a cycle of references.
            init = folder / FINAL
    return out / FINAL


def _check(recipe: Recipe, out: Path) -> None:
    foreign = [out / name for name in (BEST, FINAL) if (out / name).exists()]
    if foreign and not (out / CHECKPOINT).exists():
        raise DataError(
            f"{foreign[0]} exists, but {out} holds no run to resume; choose another --out"
        )
    if not recipe.datasets or not recipe.schedule.steps:
        raise SettingsError("the recipe needs `datasets`, and a `schedule` with at least one step")
    has_teacher = any(source.completion_teacher != "none" for source in recipe.datasets)
    if recipe.schedule.stage(0) == "stage1" and not (has_teacher and recipe.loss.completion):
        raise SettingsError(
            "stage 1 learns from the completion teacher alone: give a dataset a "
            "completion_teacher, or set schedule.stage1_steps to 0"
        )


def _joined(*licences: str) -> str:
    """Each of their terms once."""
    return " AND ".join(dict.fromkeys(" AND ".join(licences).split(" AND ")))


@contextlib.contextmanager
def _process_group() -> Iterator[torch.device]:
    """This process's device, inside the group that torchrun describes, if it started us."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
        torch.backends.cudnn.allow_tf32 = False  # Its 10 bits are too few for the fill.
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


class _Run:
    def __init__(
        self, recipe: Recipe, data: Path, out: Path, init: Checkpoint | None, device: torch.device
    ) -> None:
        resumed = Checkpoint(out / CHECKPOINT) if (out / CHECKPOINT).exists() else None
        start = resumed or init
        recipe = recipe.starting_from(start.network_settings if start else None)
        self.recipe, self.out, self.device = recipe, out, device
        self.grouped = distributed.is_initialized()
        self.rank = distributed.get_rank() if self.grouped else 0
        self.processes = distributed.get_world_size() if self.grouped else 1
        self.batches = Batches(recipe, data, self.rank)
        self.data = [signature(source) for source in self.batches.sources]
        self.validation = [OpenSource(source, data) for source in recipe.validation]

        torch.manual_seed(recipe.seed)
        self.network = start.untrained(recipe.network) if start else build_network(recipe.network)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.stepper = Stepper(self.network, recipe, device)
        self.done, self.best_rmse_mm, self.weights = 0, math.inf, AdaptiveWeights()
        self.init_fingerprint: str | None = init.fingerprint if init else ""
        if resumed:
            self._resume(resumed)
        else:
            if init:
                init.initialise(self.network)
            # New weights fall under the terms of the weights before, their teachers and their data.
            taught = [each for source in self.batches.sources for each in source.teacher_licences()]
            before = [init.licence] if init else []
            self.network.licence = _joined(*before, *taught, recipe.licence or "unknown")
        if self.grouped:
            if len(set(self._gathered(self.done))) > 1:
                raise SettingsError(f"the machines see different checkpoints in {out}; share it")
            self.stepper.share_gradients()

    def finish(self, workers: int) -> None:
        schedule = self.recipe.schedule
        steps = range(self.done, schedule.steps)
        pinned = self.device.type == "cuda"
        loader = DataLoader(
            self.batches, None, sampler=steps, num_workers=workers, pin_memory=pinned
        )
        monitor = None
        if self.rank == 0:
            monitor = Monitor(self.out / "tensorboard", self.recipe, self.done, self.processes)
        for batch in loader:
            figures = self._step(batch)
            self.done += 1
            last = self.done == schedule.steps
            if monitor:
                monitor.stepped(self.done, figures)
            if self.validation and (last or self.done % schedule.validate_every == 0):
                self._validate(monitor)
            if last or self.done % schedule.checkpoint_every == 0:
                self._save(CHECKPOINT)
        self._save(FINAL)
        if self.grouped:  # The next run reads that file.
            distributed.barrier()

    def _step(self, batch: Batch) -> dict[str, float]:
        torch.manual_seed(hash((self.recipe.seed, self.done, self.rank)))
        figures = self.stepper.step(batch, self.done, self.weights.applied(self.recipe.loss))
        if figures is None:
            raise CompletionError(
                f"the loss is not finite at step {self.done + 1}; the last good checkpoint in "
                f"{self.out} is untouched. Lower optimiser.learning_rate, and continue from it with --init"
            )
        return figures

    def _validate(self, monitor: Monitor | None) -> None:
        scores, example = validate(self.network, self.validation)
        scores = self._gathered(scores)[0]  # Batch statistics differ by process; decisions may not.
        if self.recipe.loss.adapt and self.recipe.schedule.stage(self.done) == "stage2":
            self.weights.observe(scores)
        if monitor:
            monitor.validated(self.done, scores, example, self.weights.applied(self.recipe.loss))
        if scores["rmse_mm"] < self.best_rmse_mm:
            self.best_rmse_mm = scores["rmse_mm"]
            if not (self.out / CHECKPOINT).exists():  # It marks the folder's files as this run's.
                self._save(CHECKPOINT)
            self._save(BEST)

    def _gathered(self, value: Any) -> list[Any]:
        values = [value] * self.processes
        if self.grouped:
            distributed.all_gather_object(values, value)
        return values

    def _save(self, name: str) -> None:
        if self.rank:
            return
        if not all(tensor.isfinite().all() for tensor in self.network.state_dict().values()):
            raise CompletionError(
                f"the weights are not finite at step {self.done}; nothing was saved"
            )
        recipe = dataclasses.asdict(self.recipe)
        notes = {"step": self.done, "recipe": recipe, "init": self.init_fingerprint}
        notes["data"] = self.data
        optimisers = []
        if name == CHECKPOINT:
            optimisers = self.stepper.optimisers
            notes["progress"] = {
                "best_rmse_mm": self.best_rmse_mm,
                "weights": dataclasses.asdict(self.weights),
                "scaler": self.stepper.scaler.state_dict(),
            }
        save_checkpoint(self.out / name, self.network, notes, optimisers)

    def _resume(self, checkpoint: Checkpoint) -> None:
        recipes = updated(Recipe(), checkpoint.notes["recipe"]), self.recipe
        before, now = (flattened(dataclasses.asdict(recipe)) for recipe in recipes)
        changed = [name for name in now if before[name] != now[name] and name != "licence"]
        started_from = checkpoint.notes.get("init")  # Version 1 did not record it.
        if self.init_fingerprint and started_from not in (None, self.init_fingerprint):
            changed.append("--init")
        if self.init_fingerprint and started_from is None:
            log.warning("--init is ignored: %s holds a run, which is resumed", self.out)
        if not (changed or same_data(checkpoint.notes.get("data", self.data), self.data)):
            paths = ", ".join(source.path for source in self.recipe.datasets)
            raise SettingsError(
                f"{self.out} holds a run on other data than is now in {paths}. Choose a new --out; "
                f"to start from that run's weights, add --init {shlex.quote(str(checkpoint.path))}"
            )
        if changed:
            raise SettingsError(
                f"{self.out} holds a run with another {', '.join(changed)}. Choose a new --out; "
                f"to start from that run's weights, add --init {shlex.quote(str(checkpoint.path))}. "
                "To resume it, give the recipe and --init that it was started with"
            )
        checkpoint.restore(self.network, self.stepper.optimisers)
        self.init_fingerprint, progress = started_from, checkpoint.notes["progress"]
        self.done, self.best_rmse_mm = checkpoint.notes["step"], progress["best_rmse_mm"]
        self.weights = AdaptiveWeights(**progress["weights"])
        if progress["scaler"]:
            self.stepper.scaler.load_state_dict(progress["scaler"])
        licence = _joined(checkpoint.licence, self.recipe.licence or checkpoint.licence)
        if licence != checkpoint.licence and checkpoint.notes["format_version"] > 1:
            self.network.licence = licence
            self._save(CHECKPOINT)
            log.warning("a run keeps the terms that it began with, so its licence is %s", licence)
        log.info("resuming at step %d", self.done)
