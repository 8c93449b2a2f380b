"""A bag fed to the node's own intake, in the order in which it was recorded."""

from __future__ import annotations

import contextlib
import itertools
import logging
from typing import Any, Callable, Iterator, Mapping

from tqdm import tqdm

from ..errors import DataError, FrameError
from ..pipeline.intake import Capture, Intake
from ..pipeline.settings import PipelineSettings
from ..sensors.frames import FrameTree
from ..settings import updated
from .bag import Bag
from .layout import Selection
from .topics import ODOMETRY, TRANSFORMS, find_topics, named, of_kind

log = logging.getLogger(__name__)

_LEAD_IN_NS = 10**9
_AFTER_THE_END_NS = 10**10


class Playback:
    """Finds the topics and the static transforms, wherever in the bag those are."""

    def __init__(self, bag: Bag, selection: Selection, settings: PipelineSettings) -> None:
        self.bag, self.settings = bag, _without_ros(bag, settings)
        self.topics = find_topics(bag, selection, not settings.camera.info_file)
        self.start_ns = bag.start_ns + round(selection.start * 1e9)
        self.end_ns = bag.end_ns + 1
        if self.start_ns >= self.end_ns:
            raise DataError(
                f"the start is past the end of the bag, at {(bag.end_ns - bag.start_ns) / 1e9:.1f} s"
            )
        if selection.duration:
            self.end_ns = min(self.end_ns, self.start_ns + round(selection.duration * 1e9))
        self._frames = FrameTree()
        self.intake = Intake(self.settings, self._frames)
        self.health = self.intake.health

    def captures(
        self, listeners: Mapping[str, Callable[[Any], None]] | None = None
    ) -> Iterator[Capture]:
        """Every capture, with a progress bar. `listeners` get the messages of further topics."""
        intake, sensors = self.intake, (self.topics.image, self.topics.points)
        handlers = self._context_handlers()
        handlers[self.topics.image], handlers[self.topics.points] = intake.image, intake.cloud
        for topic, listener in (listeners or {}).items():
            handlers[topic] = lambda message, _, listener=listener: listener(message)
        span_s = (self.end_ns - self.start_ns) / 1e9
        with tqdm(
            total=span_s,
            bar_format="{l_bar}{bar}| {n:.1f}/{total:.1f} s [{remaining}]",
            disable=None,
        ) as bar:
            for entry in self.bag.read(handlers, self.start_ns - _LEAD_IN_NS, self.end_ns):
                if entry.time_ns < self.start_ns and entry.topic in sensors:
                    continue
                bar.update(max((entry.time_ns - self.start_ns) / 1e9 - bar.n, 0))
                try:
                    message = self.bag.message(entry)
                except FrameError as error:
                    self.health.dropped(error.cause, str(error))
                    continue
                yield from handlers[entry.topic](message, entry.time_ns) or ()
        last_ns = self.health.now_ns
        yield from intake.poll(last_ns + _AFTER_THE_END_NS)
        self.health.now_ns = last_ns

    def _context_handlers(self) -> dict[str, Callable[..., Any]]:
        """Those of all but the two sensors, after reading ahead for what is published only once."""
        bag, frames, handlers = self.bag, self._frames, {}
        static = [topic for topic in of_kind(bag, TRANSFORMS) if topic.endswith("tf_static")]
        for entry in bag.read(static):
            with contextlib.suppress(FrameError):
                frames.add(bag.message(entry), static=True)
        for topic in set(of_kind(bag, TRANSFORMS)) - set(static):
            handlers[topic] = lambda message, _: frames.add(message, static=False)
        if self.topics.camera_info:
            handlers[self.topics.camera_info] = lambda message, _: self.intake.camera_info(message)
            for entry in itertools.islice(bag.read([self.topics.camera_info]), 1):
                with contextlib.suppress(FrameError):
                    self.intake.camera_info(bag.message(entry))
        if self.settings.motion.odometry_topic:
            return {
                **handlers,
                named(bag, self.settings.motion.odometry_topic, ODOMETRY): self.intake.odometry,
            }
        return handlers


def _without_ros(bag: Bag, settings: PipelineSettings) -> PipelineSettings:
    if settings.sync.policy == "exact":
        settings = updated(settings, {"sync.tolerance_s": 0})
    if settings.sync.policy == "approximate":
        log.warning("sync.policy approximate needs ROS; each scan is paired with its nearest image")
    odometry, motion = of_kind(bag, ODOMETRY), settings.motion
    if (
        settings.sync.rate == "camera"
        and len(odometry) == 1
        and not (motion.odometry_topic or motion.fixed_frame)
    ):
        log.info("using %s; for the node to do the same, set motion.odometry_topic", odometry[0])
        settings = updated(settings, {"motion.odometry_topic": odometry[0]})
    return settings
