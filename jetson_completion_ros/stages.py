"""The pipeline's three stages, each in its own thread, so that the CPU works while the GPU does.

The rate then follows the slowest stage and not the sum of all. Each stage takes the newest frame
that the stage before it has finished, so frames never queue and never change their order.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator

from jetson_completion_core.errors import BackendError, FrameError
from jetson_completion_core.frame.memory import Memory
from jetson_completion_core.frame.network import NetworkInput
from jetson_completion_core.pipeline.health import Health
from jetson_completion_core.pipeline.intake import Capture
from jetson_completion_core.pipeline.outputs import Outputs
from jetson_completion_core.pipeline.pipeline import Pipeline

from .threads import NETWORK, PREPARE, PUBLISH
from .worker import Worker

Job = Callable[[], None]

_MAX_BAD_OUTPUTS = 10


def job_worker(name: str = NETWORK) -> Worker[Job]:
    """A worker whose items are functions to call."""
    return Worker(lambda job: job(), name)


class Stages:
    """One camera's frames, from a capture to `publish`.

    `network` is the one thread that uses the pipeline's backend, and its owner checks and stops it.
    Cameras that share a pipeline share that thread too, and it serves them in turn.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        network: Worker[Job],
        health: Health,
        publish: Callable[[Outputs], None],
    ) -> None:
        self._route, self._health, self._publish = (pipeline, network), health, publish
        self._before, self._after = job_worker(PREPARE), job_worker(PUBLISH)
        self._bad_outputs = 0

    def use(self, pipeline: Pipeline, network: Worker[Job]) -> None:
        """Change the pipeline, with its thread, for the frames that are offered from now on."""
        self._route = pipeline, network

    def offer(self, capture: Capture) -> None:
        """Start on a capture. This returns at once."""
        pipeline, network = self._route
        self._hand_to(self._before, self._prepare, capture, pipeline.steps(capture), network)

    def offer_early(self, job: Job) -> None:
        """Run a job for a coming frame in the first stage's thread, unless that is busy."""
        if not self._before.busy_s:
            self._before.offer(job)

    @property
    def busy_s(self) -> float:
        """The longest that one of this camera's own threads has spent on its present frame."""
        return max(self._before.busy_s, self._after.busy_s)

    def check(self) -> None:
        """Raise the error that ended one of this camera's own threads, if one has."""
        self._before.check()
        self._after.check()

    def stop(self, timeout_s: float) -> bool:
        """Returns whether this camera's own threads ended in time."""
        return self._before.stop(timeout_s) and self._after.stop(timeout_s)

    def _prepare(self, capture: Capture, steps: Iterator[Any], network: Worker[Job]) -> None:
        self._hand_to(network, self._infer, capture, next(steps), steps)

    def _infer(self, capture: Capture, frame: NetworkInput, steps: Iterator[Any]) -> None:
        # The CPU is free while a GPU works. Any sooner, this would delay the network's start.
        if capture.memory:
            job = functools.partial(self._guarded, self._meanwhile, capture.memory, frame)
            self._before.offer(job, capture.memory)
        next(steps)
        self._hand_to(self._after, self._finish, steps)

    def _meanwhile(self, memory: Memory, frame: NetworkInput) -> None:
        memory.tidy()
        # The first stage limits the rate, so the last one gets the work that needs no memory.
        self._after.offer(functools.partial(self._guarded, frame.least_confidence), memory)

    def _finish(self, steps: Iterator[Any]) -> None:
        outputs = next(steps)
        self._bad_outputs = 0
        self._publish(outputs)

    def _hand_to(self, worker: Worker[Job], stage: Callable[..., None], *arguments: Any) -> None:
        if worker.offer(functools.partial(self._guarded, stage, *arguments), source=self):
            self._health.dropped("superseded", "a newer frame came before this one's turn")

    def _guarded(self, stage: Callable[..., object], *arguments: Any) -> None:
        """A bad frame costs that frame. Only a failing backend ends the thread."""
        with self._health.guard():
            try:
                stage(*arguments)
            except FrameError as error:
                self._bad_outputs += error.cause == "bad_output"
                if self._bad_outputs >= _MAX_BAD_OUTPUTS:
                    raise BackendError(f"{error}, {_MAX_BAD_OUTPUTS} times in a row") from error
                raise
