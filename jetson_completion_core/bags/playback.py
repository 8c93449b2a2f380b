"""A bag fed to the node's own intake, in the order in which it was recorded."""

from __future__ import annotations

import functools
from typing import Any, Callable, Collection, Iterator, Mapping, Sequence

from tqdm import tqdm

from ..calibration.gauge import MotionGauge
from ..calibration.watch import LiveWatch
from ..errors import DataError, FrameError
from ..geometry.frames import FrameTree
from ..pipeline.causes import OK, Finding, finding, stops_depth, worst_first
from ..pipeline.health import Health
from ..pipeline.intake import Capture, Intake
from ..rig.rig import Camera, Rig
from ..rig.settings import PipelineSettings
from ..sensors.decoder import Decoder, SharedScans
from .bag import END_OF_TIME_NS, Bag, Entry
from .layout import Selection
from .recorded_rig import offer_of, rig_of

_LEAD_IN_NS = 10**9
_AFTER_THE_END_NS = 10**10
_CLOCK_STEP_NS, _MAX_CLOCK_STEPS = 30 * 10**9, 3
_INFOS_AHEAD, _IMAGES_AHEAD, _CLOUDS_AHEAD = 20, 3, 12_000
_WATCHED_FROM_NS = 8 * 10**9  # In a shorter bag, the watch would add nothing to the verdict.
_LONG_GAP_S = 0.5

Listeners = Mapping[str, Callable[[Any], None]]


def camera_playbacks(
    bag: Bag,
    selection: Selection,
    settings: PipelineSettings,
    settings_of: Callable[[str], PipelineSettings] | None = None,
) -> list[Playback]:
    """One for each camera of the rig. They share each decoded scan."""
    rig, decoder = rig_of(bag, selection, settings, settings_of), SharedScans(Decoder())
    return [Playback(bag, selection, settings, (rig, camera), decoder) for camera in rig.cameras]


class Playback:
    """One camera's part of a bag: the rig's first, unless one is `chosen`. Play it once."""

    def __init__(
        self,
        bag: Bag,
        selection: Selection,
        settings: PipelineSettings,
        chosen: tuple[Rig, Camera] | None = None,
        decoder: Decoder | None = None,
    ) -> None:
        self.bag, self.selection, self._decoder = bag, selection, decoder
        self.rig = chosen[0] if chosen else rig_of(bag, selection, settings)
        self.camera = chosen[1] if chosen else self.rig.cameras[0]
        self.name, self.settings = self.camera.name, self.camera.settings
        self.start_ns = bag.start_ns + round(selection.start * 1e9)
        self.end_ns = bag.end_ns + 1
        if self.start_ns >= self.end_ns:
            raise DataError(
                f"the start is past the end of the bag, at {(bag.end_ns - bag.start_ns) / 1e9:.1f} s"
            )
        if selection.duration:
            self.end_ns = min(self.end_ns, self.start_ns + round(selection.duration * 1e9))
        self.frames = FrameTree()
        self.intake = Intake(self.settings, self.frames, decoder)
        self.intake.camera, self.health = self.camera, self.intake.health
        self._lidars = {lidar.topic: lidar.number for lidar in self.camera.lidars}
        self._streams = dict(zip(self._lidars, self.health.lidars))
        self._streams[self.topics["image"]] = self.health.images
        self._has_read_ahead = False
        self.gauge = MotionGauge()
        self._watch: LiveWatch | None = None
        self._whole_bag: list[Finding] = []  # On the calibration.
        self._stops: dict[str, Finding] = {}  # The first of each cause that the watch has found.

    @property
    def topics(self) -> dict[str, str]:
        """By the node's names for them. `camera_info` is empty where a file gives the calibration."""
        camera, points = self.settings.camera, self.settings.lidar.topic
        return {"image": camera.image_topic, "camera_info": camera.info_topic, "points": points}

    def again(self, camera: Camera | None = None) -> Playback:
        """A playback of the same stretch that logs nothing, if wanted with another calibration."""
        chosen = self.rig, camera or self.camera
        playback = Playback(self.bag, self.selection, self.rig.given, chosen, self._decoder)
        playback.health.logs = False
        return playback

    def watch_calibration(self, findings: list[Finding]) -> None:
        """Start from the verdict on the whole bag. If that lets depth through, watch it as it plays."""
        self.health.calibration = self._whole_bag = findings
        if self.end_ns - self.start_ns > _WATCHED_FROM_NS and not any(map(stops_depth, findings)):
            self._watch = LiveWatch()

    def captures(self, listeners: Listeners | None = None) -> Iterator[Capture]:
        """Every capture, with a progress bar. `listeners` get the messages of further topics."""
        return (capture for _, capture in captures_of([self], listeners))

    def findings(self) -> list[Finding]:
        """What the node would have reported at any time, and what only a whole recording shows."""
        calibration = self.topics["camera_info"] or self.settings.camera.info_file
        said = f"image {self.topics['image']}, points {' and '.join(self._lidars)}"
        findings = [Finding(OK, "topics", f"{said}, calibration {calibration}")]
        findings += self.health.findings(ever=True)
        if self._stops:
            replaced = {"alignment", *self._stops}
            findings = [each for each in findings if each.subject not in replaced]
            findings += self._stops.values()
        for name, stream in ("images", self.health.images), ("scans", self.health.scans):
            if stream.jumps_back:
                said = f"the {name}' stamps jump back {stream.jumps_back} times"
                findings.append(finding("time_jump", f"{said}; pairing restarts there"))
            if stream.longest_gap_s > max(_LONG_GAP_S, 1.5e-9 * stream.period_ns):
                said = f"the {name} have a gap of {stream.longest_gap_s:.1f} s, without depth"
                findings.append(finding("time_jump", said))
        return worst_first([*findings, *(finding("file", damage) for damage in self.bag.damage)])

    def _withholds(self, capture: Capture) -> bool:
        """Show the watch a capture. Returns whether the calibration forbids its depth."""
        watch = self._watch
        measured = self.gauge.measure(capture) if watch else (None, None)
        if watch and watch.wants(capture):
            watch.add(capture, *measured)
            stops = list(filter(stops_depth, watch.findings))
            self.health.calibration = stops or self._whole_bag
            since = f"from {(capture.arrival_ns - self.bag.start_ns) / 1e9:.0f} s into the bag"
            for found in stops:
                timed = found._replace(message=f"{since}, {found.message}")
                self._stops.setdefault(found.subject, timed)
        return self.health.withholds(capture.settings)

    def _take(self, entry: Entry, message: Any) -> list[Capture]:
        """Give the intake a message, or the error with which reading it failed."""
        if not isinstance(message, FrameError):
            return self._handlers[entry.topic](message, entry.time_ns) or []
        if entry.topic in self._streams:  # It did arrive, so the topic is not silent.
            self.health.now_ns = entry.time_ns
            self._streams[entry.topic].add(entry.time_ns)
        self.health.dropped(message.cause, str(message))
        return []

    def _read_ahead(self, start_ns: int) -> None:
        """Find what is published only once, and which topics carry several sensors."""
        if self._has_read_ahead:
            return
        self._has_read_ahead, bag = True, self.bag
        for message, *_ in bag.readable(offer_of(bag).transform_topics(static=True), 0, None):
            self.frames.add(message, static=True)
        infos = bag.readable([self.topics["camera_info"]], 0, _INFOS_AHEAD)
        images = bag.readable([self.topics["image"]], start_ns, _IMAGES_AHEAD)
        clouds = bag.readable(list(self._lidars), start_ns, _CLOUDS_AHEAD)
        self.intake.read_ahead(
            (message for message, *_ in infos),
            ((message, time_ns) for message, time_ns, _ in images),
            ((message, time_ns, self._lidars[topic]) for message, time_ns, topic in clouds),
        )

    @functools.cached_property
    def _handlers(self) -> dict[str, Callable[..., Any]]:
        """What takes each topic's messages and their times."""
        handlers: dict[str, Callable[..., Any]] = {
            self.topics["image"]: self.intake.image,
            self.topics["camera_info"]: self.intake.camera_info,
            self.camera.motion.odometry_topic: self.intake.odometry,
        }
        for topic, number in self._lidars.items():
            handlers[topic] = functools.partial(self.intake.cloud, number=number)
        for topic in offer_of(self.bag).transform_topics(static=False):
            handlers[topic] = lambda message, _: self.frames.add(message, static=False)
        return {topic: handler for topic, handler in handlers.items() if topic}


def captures_of(
    playbacks: Sequence[Playback], listeners: Listeners | None = None
) -> Iterator[tuple[Playback, Capture]]:
    """The captures of several cameras from one pass over their bag, with a progress bar."""
    start_ns, end_ns = playbacks[0].start_ns, playbacks[0].end_ns
    span_s = (end_ns - start_ns) / 1e9
    form = "{l_bar}{bar}| {n:.1f}/{total:.1f} s [{remaining}]"
    with tqdm(total=span_s, bar_format=form, disable=None) as bar:
        for playback, capture in stretch_of(playbacks, start_ns, end_ns, listeners):
            done_s = (playback.health.now_ns - start_ns) / 1e9
            bar.update(min(max(done_s, bar.n), span_s) - bar.n)
            if not playback._withholds(capture):
                yield playback, capture


def stretch_of(
    playbacks: Sequence[Playback], start_ns: int, end_ns: int, listeners: Listeners | None = None
) -> Iterator[tuple[Playback, Capture]]:
    """The captures between two of the recorder's times. Later stretches may follow."""
    bag, listeners = playbacks[0].bag, listeners or {}
    takers: dict[str, list[Playback]] = {topic: [] for topic in listeners}
    for playback in playbacks:
        playback._read_ahead(start_ns)
        for topic in playback._handlers:
            takers.setdefault(topic, []).append(playback)
    healths = [playback.health for playback in playbacks]
    for entry in _entries(bag, takers, start_ns, end_ns, healths):
        if entry.time_ns < start_ns and any(entry.topic in each._streams for each in playbacks):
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
                    "paused for that long, and the bag is read as if there were no gap",
                )
        if entry.time_ns - sum(steps_ns) >= end_ns:
            return
        yield entry._replace(time_ns=entry.time_ns - sum(steps_ns))
