"""A bag fed to the node's own intake, in the order in which it was recorded."""

from __future__ import annotations

import functools
import itertools
import logging
from typing import Any, Callable, Collection, Iterator, Mapping, Sequence

from tqdm import tqdm

from ..errors import DataError, FrameError
from ..geometry.frames import FrameTree
from ..pipeline.health import Health
from ..pipeline.intake import Capture, Intake
from ..rig.settings import PipelineSettings
from ..sensors.decoder import Decoder
from ..settings import updated
from .bag import END_OF_TIME_NS, Bag, Entry
from .layout import Selection
from .topics import CLOUDS, ODOMETRY, find_topics, named, of_kind, transform_topics

log = logging.getLogger(__name__)

_LEAD_IN_NS = 10**9
_AFTER_THE_END_NS = 10**10
_CLOCK_STEP_NS, _MAX_CLOCK_STEPS = 30 * 10**9, 3
_INFOS_AHEAD, _CLOUDS_AHEAD = 20, 400

Listeners = Mapping[str, Callable[[Any], None]]


class Playback:
    """Finds the topics and the static transforms, wherever in the bag those are."""

    def __init__(
        self,
        bag: Bag,
        selection: Selection,
        settings: PipelineSettings,
        decoder: Decoder | None = None,
    ) -> None:
        self.bag, self.settings = bag, _without_ros(bag, settings)
        self.selection = selection
        self.robot = selection, settings  # As the user gave them, for all cameras and LiDARs.
        self.name = settings.cameras[0] if settings.cameras else ""  # As one of several cameras.
        camera, lidar = settings.camera, settings.lidar
        named_topics = {
            "image": selection.image or camera.image_topic,
            "camera_info": selection.camera_info or camera.info_topic,
            "points": selection.points or lidar.topic,
        }
        self.topics = find_topics(
            bag, updated(selection, named_topics), not camera.info_file, lidar.extra_topics
        )
        # Each cloud topic in the bag, with the name by which the intake knows it.
        self.lidars = {self.topics.points: ""}
        self.lidars.update({named(bag, topic, CLOUDS): topic for topic in lidar.extra_topics})
        self.start_ns = bag.start_ns + round(selection.start * 1e9)
        self.end_ns = bag.end_ns + 1
        if self.start_ns >= self.end_ns:
            raise DataError(
                f"the start is past the end of the bag, at {(bag.end_ns - bag.start_ns) / 1e9:.1f} s"
            )
        if selection.duration:
            self.end_ns = min(self.end_ns, self.start_ns + round(selection.duration * 1e9))
        self._frames = FrameTree()
        self.intake = Intake(self.settings, self._frames, decoder)
        self.health = self.intake.health
        self.health.name = self.name
        self._has_read_ahead = False

    def of_lidar(self, topic: str) -> Playback:
        """The same camera with only one of `lidars`."""
        if len(self.lidars) == 1:
            return self
        changes: dict[str, Any] = {"lidar.extra_topics": []}
        selection = updated(self.selection, {"points": topic})
        if self.lidars[topic]:  # The parameters' transforms, and their file, are the main LiDAR's.
            changes.update({"camera_from_lidar": [], "motion.body_from_lidar": []})
            changes["lidar.topic"] = ""
            selection = updated(selection, {"params": "", "node": ""})
        alone = Playback(self.bag, selection, updated(self.settings, changes))
        alone.robot = self.robot
        return alone

    def hangs_on(self, frame: str, ancestor: str) -> bool:
        """Whether TF, as far as it has been read, has `frame` beneath `ancestor`."""
        return self._frames.hangs_on(frame, ancestor)

    def captures(self, listeners: Listeners | None = None) -> Iterator[Capture]:
        """Every capture, with a progress bar. `listeners` get the messages of further topics."""
        return (capture for _, capture in captures_of([self], listeners))

    def stretch(
        self, start_ns: int, end_ns: int, listeners: Listeners | None = None
    ) -> Iterator[Capture]:
        """The captures between two of the recorder's times. Later stretches may follow."""
        return (capture for _, capture in _stretch([self], start_ns, end_ns, listeners))

    def _take(self, entry: Entry, message: Any) -> list[Capture]:
        """Give the intake a message, or the error with which reading it failed."""
        if not isinstance(message, FrameError):
            return self._handlers[entry.topic](message, entry.time_ns) or []
        health = self.health
        if self._is_sensor(entry.topic):  # It did arrive, so the topic is not silent.
            health.now_ns = entry.time_ns
            lidar = self.lidars.get(entry.topic)
            (health.images if lidar is None else health.scans_of(lidar)).add(entry.time_ns)
        health.dropped(message.cause, str(message))
        return []

    def _is_sensor(self, topic: str) -> bool:
        return topic == self.topics.image or topic in self.lidars

    def _read_ahead(self, start_ns: int) -> None:
        """Find what is published only once, and how the CameraInfo and cloud topics are shared."""
        if self._has_read_ahead:
            return
        self._has_read_ahead = True
        for message, *_ in self._messages(transform_topics(self.bag, static=True), 0, None):
            self._frames.add(message, static=True)
        infos = self._messages([self.topics.camera_info], 0, _INFOS_AHEAD)
        clouds = self._messages(list(self.lidars), start_ns, _CLOUDS_AHEAD)
        self.intake.read_ahead(
            (message for message, *_ in infos),
            ((message, time_ns, self.lidars[topic]) for message, time_ns, topic in clouds),
        )

    def _messages(
        self, topics: list[str], start_ns: int, most: int | None
    ) -> Iterator[tuple[Any, int, str]]:
        """Messages with their times and topics. With `most`, three unreadable ones end them."""
        unreadable = 0
        for entry in itertools.islice(self.bag.read(topics, start_ns), most):
            try:
                yield self.bag.message(entry), entry.time_ns, entry.topic
            except FrameError:
                unreadable += 1
                if most and unreadable == 3:
                    return

    @functools.cached_property
    def _handlers(self) -> dict[str, Callable[..., Any]]:
        """What takes each topic's messages and their times."""
        handlers: dict[str, Callable[..., Any]] = {self.topics.image: self.intake.image}
        for topic, lidar in self.lidars.items():
            take = self.intake.cloud
            handlers[topic] = functools.partial(take, topic=lidar) if lidar else take
        for topic in transform_topics(self.bag, static=False):
            handlers[topic] = lambda message, _: self._frames.add(message, static=False)
        if self.topics.camera_info:
            handlers[self.topics.camera_info] = lambda message, _: self.intake.camera_info(message)
        if self.settings.motion.odometry_topic:
            topic = named(self.bag, self.settings.motion.odometry_topic, ODOMETRY)
            handlers[topic] = self.intake.odometry
        return handlers


def captures_of(
    playbacks: Sequence[Playback], listeners: Listeners | None = None
) -> Iterator[tuple[Playback, Capture]]:
    """The captures of several cameras from one pass over their bag, with a progress bar."""
    start_ns, end_ns = playbacks[0].start_ns, playbacks[0].end_ns
    span_s = (end_ns - start_ns) / 1e9
    form = "{l_bar}{bar}| {n:.1f}/{total:.1f} s [{remaining}]"
    with tqdm(total=span_s, bar_format=form, disable=None) as bar:
        for playback, capture in _stretch(playbacks, start_ns, end_ns, listeners):
            done_s = (playback.health.now_ns - start_ns) / 1e9
            bar.update(min(max(done_s, bar.n), span_s) - bar.n)
            yield playback, capture


def _stretch(
    playbacks: Sequence[Playback], start_ns: int, end_ns: int, listeners: Listeners | None
) -> Iterator[tuple[Playback, Capture]]:
    bag, listeners = playbacks[0].bag, listeners or {}
    takers: dict[str, list[Playback]] = {topic: [] for topic in listeners}
    for playback in playbacks:
        playback._read_ahead(start_ns)
        for topic in playback._handlers:
            takers.setdefault(topic, []).append(playback)
    healths = [playback.health for playback in playbacks]
    for entry in _entries(bag, takers, start_ns, end_ns, healths):
        if entry.time_ns < start_ns and any(each._is_sensor(entry.topic) for each in playbacks):
            continue
        try:
            message = bag.message(entry)
        except FrameError as error:
            message = error
            for health in () if takers[entry.topic] else healths:
                health.dropped(error.cause, str(error))
        else:
            if entry.topic in listeners:
                listeners[entry.topic](message)
        for playback in takers[entry.topic]:
            yield from ((playback, capture) for capture in playback._take(entry, message))
    for playback in playbacks:
        last_ns = playback.health.now_ns
        for capture in playback.intake.poll(last_ns + _AFTER_THE_END_NS):
            yield playback, capture
        playback.health.now_ns = last_ns


def _entries(
    bag: Bag, topics: Collection[str], start_ns: int, end_ns: int, healths: Sequence[Health]
) -> Iterator[Entry]:
    """The entries, on a clock from which the steps of the recorder's clock are taken out."""
    before_ns = start_ns
    steps_ns: list[int] = []
    for entry in bag.read(topics, start_ns - _LEAD_IN_NS, END_OF_TIME_NS):
        gap_ns, before_ns = entry.time_ns - before_ns, max(entry.time_ns, before_ns)
        if gap_ns > _CLOCK_STEP_NS and len(steps_ns) < _MAX_CLOCK_STEPS:
            steps_ns.append(gap_ns - _LEAD_IN_NS // 10)
            for health in healths:
                health.warn(
                    "recorder_clock",
                    f"the recorder's clock steps by {gap_ns / 1e9:.0f} s, or the recording was "
                    "paused for that long; the bag is read as if there were no gap",
                )
        if entry.time_ns - sum(steps_ns) >= end_ns:
            return
        yield entry._replace(time_ns=entry.time_ns - sum(steps_ns))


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
