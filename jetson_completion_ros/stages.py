"""The pipeline's four stages, each in its own thread, so that the CPU works while the GPU does.

The rate then follows the slowest stage and not the sum of all. Each stage takes the newest frame
that the stage before it has finished, so frames never queue and never change their order.
"""

from __future__ import annotations

import contextlib
import functools
import time
from typing import Any, Callable, Iterator

from jetson_completion_core.errors import BackendError, FrameError
from jetson_completion_core.frame.memory import Memory
from jetson_completion_core.frame.network import NetworkInput
from jetson_completion_core.lazy import Later
from jetson_completion_core.pipeline.health import UNEXPECTED, Health
from jetson_completion_core.pipeline.intake import Capture
from jetson_completion_core.pipeline.outputs import Outputs
from jetson_completion_core.pipeline.pipeline import Pipeline, Rectified

from .heap import touch_free_memory
from .lookahead import EarlyWork
from .threads import IMAGE, NETWORK, PREPARE, PUBLISH
from .worker import Worker

Job = Callable[[], None]

_MAX_BAD_OUTPUTS = 10
_MAPS_TO_FINISH = 8  # What the last stage needs is about as large as this many depth maps.


def job_worker(name: str = NETWORK) -> Worker[Job]:
    """A worker whose items are functions to call."""
    return Worker(lambda job: job(), name)


def _quietly(job: Callable[[], object]) -> None:
    """For work that is done ahead of its frame, which meets any error again and counts it."""
    with contextlib.suppress(FrameError, *UNEXPECTED):
        job()


def _before_finishing(frame: NetworkInput) -> None:
    frame.least_confidence()
    # Larger blocks would not fit into the heap's gaps, and so make it grow.
    touch_free_memory(frame.sparse_m.nbytes, blocks=_MAPS_TO_FINISH)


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
        self._workers = [job_worker(name) for name in (IMAGE, PREPARE, PUBLISH)]
        self._images, self._before, self._after = self._workers
        self._bad_outputs = self._network_ns = 0
        self.network_due_ns = 0  # When this camera's last frame should leave the network.

    def use(self, pipeline: Pipeline, network: Worker[Job]) -> None:
        """Change the pipeline, with its thread, for the frames that are offered from now on."""
        self._route = pipeline, network

    def offer(self, capture: Capture, image: Later[Rectified] | None = None) -> None:
        """Start on a capture, whose image may have been offered early. This returns at once."""
        pipeline, network = self._route
        image = image or Later(functools.partial(pipeline.rectified, capture.image, capture.view))
        if image.is_done and self._images.is_idle:  # So it overtakes no other frame.
            self._rectify(capture, image, pipeline, network)
        else:
            self._hand_to(self._images, self._rectify, capture, image, pipeline, network)

    def offer_early(self, work: EarlyWork) -> None:
        """Work for a coming frame, in those threads that have nothing else to do."""

        def rectify() -> None:
            work.image()
            if self._before.is_idle:
                self._before.offer(functools.partial(_quietly, work.track))

        if self._images.is_idle:
            self._images.offer(functools.partial(_quietly, rectify))

    @property
    def busy_s(self) -> float:
        """The longest that one of this camera's own threads has spent on its present frame."""
        return max(worker.busy_s for worker in self._workers)

    def check(self) -> None:
        """Raise the error that ended one of this camera's own threads, if one has."""
        for worker in self._workers:
            worker.check()

    def stop(self, timeout_s: float) -> bool:
        """Returns whether this camera's own threads ended in time."""
        return all(worker.stop(timeout_s) for worker in self._workers)

    def _rectify(
        self, capture: Capture, image: Later[Rectified], pipeline: Pipeline, network: Worker[Job]
    ) -> None:
        steps = pipeline.steps(capture, image=image())
        self._hand_to(self._before, self._prepare, capture, steps, network)

    def _prepare(self, capture: Capture, steps: Iterator[Any], network: Worker[Job]) -> None:
        self._hand_to(network, self._infer, capture, next(steps), steps, network)

    def _infer(
        self, capture: Capture, frame: NetworkInput, steps: Iterator[Any], network: Worker[Job]
    ) -> None:
        # The CPU is free while a GPU works. Any sooner, this would delay the network's start.
        if capture.memory:
            job = functools.partial(self._guarded, self._meanwhile, capture.memory, frame)
            self._before.offer(job, capture.memory)
        self.network_due_ns = time.monotonic_ns() + self._network_ns
        masking = next(steps)
        self._network_ns = round(masking.network_ms * 1e6)
        self._hand_to(self._after, self._finish, steps)
        if not network.has_backlog:
            _quietly(masking.take_a_share)

    def _meanwhile(self, memory: Memory, frame: NetworkInput) -> None:
        memory.tidy()
        # Preparing limits the rate, so the last stage gets the work that needs no memory.
        self._after.offer(functools.partial(self._guarded, _before_finishing, frame), memory)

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
