"""The overlapping stages, with a real pipeline whose stages can be held. It needs no ROS."""

import contextlib
import functools
import queue
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from rigs import SECOND, START_NS

from jetson_completion_core.lazy import Later
from jetson_completion_core.pipeline.health import Health
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_ros.lookahead import EarlyWork
from jetson_completion_ros.stages import Stages, job_worker

TIMEOUT_S = 20


def number_of(capture):
    return (capture.stamp_ns - START_NS) // SECOND


class Gate:
    """Reports each frame that reaches it, and holds it until the test lets it pass."""

    def __init__(self):
        self._reached, self._passes = queue.Queue(), threading.Semaphore(0)

    def hold(self, capture):
        self._reached.put(number_of(capture))
        assert self._passes.acquire(timeout=TIMEOUT_S)

    def reached(self):
        return self._reached.get(timeout=TIMEOUT_S)

    def open(self, frames=1):
        for _ in range(frames):
            self._passes.release()


class Bench:
    def __init__(self, rig, stack):
        self._rig, self._stack, self._intake = rig, stack, rig.intake(backend="classical")
        self.pipeline, self.network = Pipeline(self._intake.settings), job_worker()
        stack.callback(self.network.stop, TIMEOUT_S)

    def capture(self, number):
        stamp_ns = START_NS + number * SECOND
        self._intake.image(self._rig.image(stamp_ns), stamp_ns)
        (capture,) = self._intake.cloud(self._rig.cloud(stamp_ns), stamp_ns)
        return capture

    def camera(self, publish):
        health = Health()
        stages = Stages(self.pipeline, self.network, health, lambda done: publish(done.capture))
        self._stack.callback(stages.stop, TIMEOUT_S)
        return stages, health

    def gate(self):
        gate = Gate()
        self._stack.callback(gate.open, 100)
        return gate

    def before(self, *hooks):
        """Call each hook with the capture, before the step of its place."""
        steps = functools.partial(Pipeline.steps, self.pipeline)

        def hooked(capture, image):
            frame = steps(capture, image=image)
            for hook in (*hooks, None, None, None)[:3]:
                if hook:
                    hook(capture)
                yield next(frame)

        self.pipeline.steps = hooked


@pytest.fixture
def bench(rig):
    with contextlib.ExitStack() as stack:
        yield Bench(rig, stack)


def wait_until(condition):
    end_s = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < end_s
        time.sleep(0.002)


def test_three_frames_are_in_work_at_once_and_the_newest_waiting_one_wins(bench):
    published = Gate()
    stages, health = bench.camera(published.hold)
    network, prepared = bench.gate(), queue.Queue()
    bench.before(lambda capture: prepared.put(number_of(capture)), network.hold)
    for number in 0, 1:
        stages.offer(bench.capture(number))
        assert prepared.get(timeout=TIMEOUT_S) == network.reached() == number
        network.open(1 - number)
        if not number:
            assert published.reached() == 0
    for number in 2, 3, 4:  # Frame 0 is still being published, and frame 1 is in the network.
        stages.offer(bench.capture(number))
        assert prepared.get(timeout=TIMEOUT_S) == number
    wait_until(lambda: health.drops == {"superseded": 2})
    published.open(100)
    network.open()
    assert (published.reached(), network.reached()) == (1, 4)
    network.open()
    assert published.reached() == 4


def test_the_next_image_is_rectified_while_a_frame_is_being_prepared(bench):
    stages, _ = bench.camera(id)
    preparing, rectified = bench.gate(), queue.Queue()
    bench.before(preparing.hold)
    stages.offer(bench.capture(0))
    assert preparing.reached() == 0
    stages.offer(bench.capture(1), Later(lambda: rectified.put(1)))
    assert rectified.get(timeout=TIMEOUT_S) == 1


def test_a_frame_whose_image_is_ready_does_not_overtake_one_whose_image_is_not(bench):
    stages, _ = bench.camera(id)
    rectifying, prepared = bench.gate(), queue.Queue()
    bench.before(lambda capture: prepared.put(number_of(capture)))
    first, second = bench.capture(0), bench.capture(1)
    ready = Later(lambda: bench.pipeline.rectified(second.image, second.view))
    ready()
    stages.offer(first, Later(lambda: rectifying.hold(first)))
    assert rectifying.reached() == 0
    stages.offer(second, ready)
    with pytest.raises(queue.Empty):
        prepared.get(timeout=0.1)
    rectifying.open()
    wait_until(lambda: prepared.get(timeout=TIMEOUT_S) == 1)


def test_a_damaged_image_that_was_offered_early_is_counted_once_by_its_frame(bench):
    stages, health = bench.camera(id)
    capture = bench.capture(0)
    capture.image.data = capture.image.data[:100]
    image = Later(lambda: bench.pipeline.rectified(capture.image, capture.view))
    stages.offer_early(EarlyWork(image, list))
    stages.offer(capture, image)
    wait_until(lambda: health.drops)
    stages.check()
    assert health.drops == {"short_data": 1}


def test_the_rate_follows_the_slowest_stage_when_each_waits_20_ms(bench):
    """The stages only sleep, so a busy machine slows them little, and in a row they need 60 ms."""
    published = []
    bench.pipeline.steps = lambda capture, image: (
        time.sleep(0.02)
        or SimpleNamespace(
            capture=capture,
            least_confidence=list,
            sparse_m=np.zeros(1),
            take_a_share=list,
            network_ms=20,
        )
        for _ in range(3)
    )
    stages, health = bench.camera(lambda c: published.append((number_of(c), time.monotonic())))
    for capture in [bench.capture(number) for number in range(1, 61)]:
        stages.offer(capture)
        time.sleep(0.008)
    wait_until(lambda: published and published[-1][0] == 60)
    numbers, times_s = zip(*published)
    assert list(numbers) == sorted(set(numbers))
    wait_until(lambda: len(numbers) + health.drops["superseded"] == 60)
    assert min(later - earlier for earlier, later in zip(times_s, times_s[1:])) < 0.04


def test_cameras_share_the_network_in_turn_and_a_stuck_one_stalls_no_other(bench):
    stuck, published = Gate(), queue.Queue()
    first, _ = bench.camera(stuck.hold)
    second, _ = bench.camera(lambda capture: published.put(number_of(capture)))
    network = bench.gate()
    bench.before(None, network.hold)
    first.offer(bench.capture(0))
    network.open()
    assert network.reached() == stuck.reached() == 0
    first.offer(bench.capture(1))
    assert network.reached() == 1
    offer, waiting = bench.network.offer, queue.Queue()
    bench.network.offer = lambda job, source: waiting.put(offer(job, source))
    for number, stages in enumerate((first, second, first), 2):
        stages.offer(bench.capture(number))
        assert waiting.get(timeout=TIMEOUT_S) == (number == 4)
    network.open(100)
    assert (network.reached(), network.reached()) == (4, 3)  # The first keeps its place in line.
    assert published.get(timeout=TIMEOUT_S) == 3
    second.offer(bench.capture(500))
    wait_until(lambda: published.get(timeout=TIMEOUT_S) == 500)
    stuck.open(100)


@pytest.mark.parametrize("stage", range(3))
def test_a_bug_in_any_stage_costs_one_frame_and_is_logged_with_its_traceback(bench, stage, caplog):
    def add_wrongly(capture):
        return capture + 1

    published = queue.Queue()
    stages, health = bench.camera(lambda capture: published.put(number_of(capture)))
    bench.before(*[None] * stage, add_wrongly)
    for number in 1, 2:
        stages.offer(bench.capture(number))
        wait_until(lambda number=number: health.drops == {"unexpected": number})
    bench.before()
    stages.offer(bench.capture(3))
    assert published.get(timeout=TIMEOUT_S) == 3 and sum(health.drops.values()) == 2
    assert caplog.text.count("Traceback") == caplog.text.count("in add_wrongly") == 1
    assert "a bug in this package raised TypeError" in caplog.text
