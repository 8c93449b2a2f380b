"""What a training run tells: log lines, and TensorBoard's curves and pictures."""

from __future__ import annotations

import logging
import time
from pathlib import Path
from typing import Any, Mapping

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from ..datasets import Frame
from ..depth_images import side_by_side
from ..evaluation.metrics import Averages
from ..files import naming
from .recipe import LossSettings, Recipe

log = logging.getLogger(__name__)


class Monitor:
    """Averages the steps' figures, and reports them as often as the recipe says."""

    def __init__(self, folder: Path, recipe: Recipe, first_step: int, processes: int) -> None:
        self._schedule = recipe.schedule
        self._samples_per_step = recipe.optimiser.batch_size * processes
        folder.mkdir(parents=True, exist_ok=True)
        self._file = folder / f"events.out.tfevents.{time.time_ns()}"
        self._write(first_step + 1, file_version="brain.Event:2")
        # A resumed run repeats the steps since its checkpoint; this drops their first record.
        self._write(first_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._averages, self._since_s = Averages(), time.monotonic()

    def stepped(self, done: int, figures: Mapping[str, float]) -> None:
        """Take in the figures of the step that brought the count to `done`."""
        self._averages.add(figures)
        stage, steps = self._schedule.stage(done - 1), self._schedule.steps
        if done % self._schedule.log_every and done < steps and stage == self._schedule.stage(done):
            return
        means, seconds = self._averages.means(), time.monotonic() - self._since_s
        rate = self._averages.count * self._samples_per_step / seconds
        self._record("train", {**means, "samples_per_s": rate}, done)
        supervised = means.pop("supervised")
        terms = " ".join(f"{name} {value:.4g}" for name, value in means.items())
        log.info(
            "step %d/%d %s: %s; %.1f %% of pixels supervised; %.1f samples/s",
            *(done, steps, stage, terms, 100 * supervised, rate),
        )
        self._averages, self._since_s = Averages(), time.monotonic()

    def validated(
        self,
        done: int,
        scores: Mapping[str, float],
        example: tuple[Frame, np.ndarray],
        loss: LossSettings,
    ) -> None:
        """Report a validation, and the loss weights that follow from it."""
        self._record("validation", scores, done)
        self._record("weights", {"sparse": loss.sparse, "ssim": loss.ssim, "edge": loss.edge}, done)
        frame, depth_m = example
        picture = side_by_side(frame.rgb, frame.sparse_m, depth_m)
        image = summary.image("validation/input_and_depth", picture, dataformats="HWC")
        self._write(done, summary=image)
        errors = f"RMSE {scores['rmse_mm']:.0f} mm, MAE {scores['mae_mm']:.0f} mm"
        for name in ("known", "seen_through", "too_near"):
            if name in scores:
                errors += f", {name.replace('_', ' ')} {100 * scores[name]:.2f} %"
        log.info(
            "step %d validation: %s; weights: sparse %.3g, ssim %.3g, edge %.3g",
            *(done, errors, loss.sparse, loss.ssim, loss.edge),
        )

    def _record(self, group: str, figures: Mapping[str, float], done: int) -> None:
        for name, value in figures.items():
            self._write(done, summary=summary.scalar(f"{group}/{name}", value))

    def _write(self, step: int, **content: Any) -> None:
        """Not through SummaryWriter, whose thread answers a full disk with tracebacks."""
        event = Event(wall_time=time.time(), step=step, **content)
        with naming(self._file), self._file.open("ab") as stream:
            RecordWriter(stream).write(event.SerializeToString())
