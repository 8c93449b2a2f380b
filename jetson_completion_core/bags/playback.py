"""A bag fed to the node's own intake, in the order in which it was recorded."""

from __future__ import annotations

import itertools
import logging
from typing import Any, Callable, Collection, Iterator, Mapping

from tqdm import tqdm

from ..errors import DataError, FrameError
from ..pipeline.intake import Capture, Intake
from ..pipeline.settings import PipelineSettings
from ..sensors.frames import FrameTree
from ..settings import updated
from .bag import END_OF_TIME_NS, Bag, Entry
from .layout import Selection
from .topics import ODOMETRY, TRANSFORMS, find_topics, named, of_kind

log = logging.getLogger(__name__)

_LEAD_IN_NS = 10**9
_AFTER_THE_END_NS = 10**10
_CLOCK_STEP_NS, _MAX_CLOCK_STEPS = 30 * 10**9, 3
_INFOS_AHEAD, _CLOUDS_AHEAD = 20, 400


class Playback:
    """Finds the topics and the static transforms, wherever in the bag those are."""

    def __init__(self, bag: Bag, selection: Selection, settings: PipelineSettings) -> None:
        self.bag, self.settings = bag, _without_ros(bag, settings)
        self.selection = selection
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
        self._has_read_ahead = False

    def captures(
        self, listeners: Mapping[str, Callable[[Any], None]] | None = None
    ) -> Iterator[Capture]:
        """Every capture, with a progress bar. `listeners` get the messages of further topics."""
        span_s = (self.end_ns - self.start_ns) / 1e9
        form = "{l_bar}{bar}| {n:.1f}/{total:.1f} s [{remaining}]"
        with tqdm(total=span_s, bar_format=form, disable=None) as bar:
            for capture in self.stretch(self.start_ns, self.end_ns, listeners):
                bar.update(
                    min(max((self.health.now_ns - self.start_ns) / 1e9, bar.n), span_s) - bar.n
                )
                yield capture

    def stretch(
        self,
        start_ns: int,
        end_ns: int,
        listeners: Mapping[str, Callable[[Any], None]] | None = None,
    ) -> Iterator[Capture]:
        """The captures between two of the recorder's times. Later stretches may follow."""
        self._read_ahead(start_ns)
        intake, health = self.intake, self.health
        sensors = {self.topics.image: health.images, self.topics.points: health.scans}
        handlers = self._context_handlers()
        handlers[self.topics.image], handlers[self.topics.points] = intake.image, intake.cloud
        for topic, listener in (listeners or {}).items():
            handlers[topic] = lambda message, _, listener=listener: listener(message)
        for entry in self._entries(handlers, start_ns, end_ns):
            if entry.time_ns < start_ns and entry.topic in sensors:
                continue
            try:
                message = self.bag.message(entry)
            except FrameError as error:
                if entry.topic in sensors:  # It did arrive, so the topic is not silent.
                    health.now_ns = entry.time_ns
                    sensors[entry.topic].add(entry.time_ns)
                health.dropped(error.cause, str(error))
                continue
            yield from handlers[entry.topic](message, entry.time_ns) or ()
        last_ns = health.now_ns
        yield from intake.poll(last_ns + _AFTER_THE_END_NS)
        health.now_ns = last_ns

    def _entries(self, topics: Collection[str], start_ns: int, end_ns: int) -> Iterator[Entry]:
        """The entries, on a clock from which the steps of the recorder's clock are taken out."""
        before_ns = start_ns
        steps_ns: list[int] = []
        for entry in self.bag.read(topics, start_ns - _LEAD_IN_NS, END_OF_TIME_NS):
            gap_ns, before_ns = entry.time_ns - before_ns, max(entry.time_ns, before_ns)
            if gap_ns > _CLOCK_STEP_NS and len(steps_ns) < _MAX_CLOCK_STEPS:
                steps_ns.append(gap_ns - _LEAD_IN_NS // 10)
                self.health.warn(
                    "recorder_clock",
                    f"the recorder's clock steps by {gap_ns / 1e9:.0f} s, or the recording was "
                    "paused for that long; the bag is read as if there were no gap",
                )
            if entry.time_ns - sum(steps_ns) >= end_ns:
                return
            yield entry._replace(time_ns=entry.time_ns - sum(steps_ns))

    def _read_ahead(self, start_ns: int) -> None:
        """Find what is published only once, and how the CameraInfo and cloud topics are shared."""
        if self._has_read_ahead:
            return
        self._has_read_ahead = True
        for message, _ in self._messages(self._transform_topics(static=True), 0, None):
            self._frames.add(message, static=True)
        infos = self._messages([self.topics.camera_info], 0, _INFOS_AHEAD)
        clouds = self._messages([self.topics.points], start_ns, _CLOUDS_AHEAD)
        self.intake.read_ahead((message for message, _ in infos), clouds)

    def _messages(
        self, topics: list[str], start_ns: int, most: int | None
    ) -> Iterator[tuple[Any, int]]:
        """Messages with their times, up to the third that is unreadable if `most` is given."""
        unreadable = 0
        for entry in itertools.islice(self.bag.read(topics, start_ns), most):
            try:
                yield self.bag.message(entry), entry.time_ns
            except FrameError:
                unreadable += 1
                if most and unreadable == 3:
                    return

    def _transform_topics(self, static: bool) -> list[str]:
        topics = of_kind(self.bag, TRANSFORMS)
        return [topic for topic in topics if topic.endswith("tf_static") == static]

    def _context_handlers(self) -> dict[str, Callable[..., Any]]:
        """The handlers of all topics but the two sensors'."""
        handlers: dict[str, Callable[..., Any]] = {}
        for topic in self._transform_topics(static=False):
            handlers[topic] = lambda message, _: self._frames.add(message, static=False)
        if self.topics.camera_info:
            handlers[self.topics.camera_info] = lambda message, _: self.intake.camera_info(message)
        if self.settings.motion.odometry_topic:
            topic = named(self.bag, self.settings.motion.odometry_topic, ODOMETRY)
            handlers[topic] = self.intake.odometry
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
