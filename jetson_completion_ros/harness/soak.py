"""`benchmark --live`: the real node, fed over DDS on loopback by the clock."""

from __future__ import annotations

import functools
import time
from collections import Counter
from typing import Any, Iterable, Mapping, NamedTuple

from tqdm import tqdm

from jetson_completion_core.commands.benchmark.power import PowerMeter, describe_power
from jetson_completion_core.commands.benchmark.workload import Workload
from jetson_completion_core.commands.make_bag.records import (
    CAMERA_INFO,
    IMAGE,
    ODOMETRY,
    POINTS,
    Record,
)
from jetson_completion_core.evaluation.series import Series
from jetson_completion_core.pipeline.outputs import TOPICS
from jetson_completion_core.pipeline.stream import RECENT_NS
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.cdr import read_message, write_message
from jetson_completion_core.sensors.clouds import stamp_ns

from .. import threads
from ..messages import message_class
from . import usage
from .loopback import FIRST_DEPTH_S, Player, node_and_player

_KINDS = {
    CAMERA_INFO: "sensor_msgs/CameraInfo",
    IMAGE: "sensor_msgs/Image",
    POINTS: "sensor_msgs/PointCloud2",
    ODOMETRY: "nav_msgs/Odometry",
}
_BESIDE = "all_but_network"
_DROPPED, _TRAFFIC = "dropped.", ("images", "scans", "outputs")  # Keys in the diagnostics.
_PARTS = 3
_WARM_UP = 10  # Frames.
_MEMORY_SAMPLES = 60
_AWAITED_FRAMES = 1000  # Depth that comes later than this many frames is not counted.
# Until a scan whose image was lost has been given up, and earlier warnings have expired.
_SETTLE_S = RECENT_NS / 1e9


class _Mark(NamedTuple):
    """What the node has used by a moment."""

    time_s: float
    cpu_ms: dict[str, float]
    memory_mb: float

    @classmethod
    def now(cls, pid: int) -> _Mark:
        return cls(time.monotonic(), usage.cpu_ms(pid), usage.memory_mb(pid))


class _Part:
    """A third of the run."""

    def __init__(self, pid: int) -> None:
        self.start = self.end = _Mark.now(pid)
        self.latencies = Series()

    def figures(self) -> dict[str, Any]:
        frames, start, end = self.latencies.count, self.start, self.end
        used_ms = {name: end.cpu_ms[name] - before for name, before in start.cpu_ms.items()}
        used_ms[_BESIDE] = used_ms[usage.ALL] - used_ms[threads.NETWORK]
        return {
            "rate_hz": frames / (end.time_s - start.time_s),
            "latency_ms": self.latencies.spread("ms"),
            "cpu_ms": {name: total / frames for name, total in used_ms.items() if frames},
            "memory_mb": end.memory_mb,
        }


class _Rig:
    """Sends the sensors' messages, and hears the node's outputs and its diagnostics."""

    def __init__(self, player: Player, workload: Workload) -> None:
        self._player, self._workload = player, workload
        self.latencies = Series()  # Of the frames whose outputs have all arrived.
        self.values: dict[str, str] = {}  # Those of the last diagnostic.
        self.problems: dict[str, str] = {}  # The last message for each warning or blocker.
        self.remembered = Series()
        self._sent_s: dict[int, float] = {}  # By the image's stamp.
        self._arrived: Counter[int] = Counter()
        self._read = [topic for topic in workload.case.topics if topic != "camera_info"]
        for topic, kind in _KINDS.items():
            player.advertise(topic, message_class(kind), 100 if topic == ODOMETRY else 10)
        for topic in self._read:
            kind = f"sensor_msgs/{TOPICS[topic]}"
            take = functools.partial(self._output, kind)
            player.node.create_subscription(
                message_class(kind), f"/depth/{topic}", take, 5, raw=True
            )
        report_type = message_class("diagnostic_msgs/DiagnosticArray")
        player.node.create_subscription(report_type, "/diagnostics", self._report, 5)

    def records(self, frames: int) -> Iterable[Record]:
        """Starting in a moment, which leaves time for the messages before the first image."""
        return self._workload.records(time.time_ns() + 300_000_000, frames)

    def send(self, record: Record) -> None:
        """When it is due."""
        serialised = write_message(_KINDS[record.topic], record.message)
        # A sender that runs late must still hear the outputs, so it always listens for a moment.
        self._player.spin(max((record.time_ns - time.time_ns()) / 1e9, 1e-4))
        last = IMAGE if self._workload.case.sync_rate == "camera" else POINTS
        if record.topic == last:
            self._sent_s[stamp_ns(record.message)] = time.monotonic()
            if len(self._sent_s) > _AWAITED_FRAMES:
                oldest_ns = next(iter(self._sent_s))
                del self._sent_s[oldest_ns], self._arrived[oldest_ns]
        self._player.publishers[record.topic].publish(serialised)

    def counts(self) -> Counter[str]:
        """The node's own counts since its start, once it has dealt with every frame that was sent."""
        self._player.spin(_SETTLE_S)
        self.values = {}
        self._player.wait_for(lambda: self.values, "a diagnostic")
        names = [name for name in self.values if name.startswith(_DROPPED)]
        return Counter({name: int(self.values[name]) for name in (*names, *_TRAFFIC)})

    def _output(self, kind: str, serialised: bytes) -> None:
        frame_ns = stamp_ns(read_message(kind, serialised))
        if frame_ns in self._sent_s:
            self._arrived[frame_ns] += 1
            if self._arrived[frame_ns] == len(self._read):
                self.latencies.add({"ms": 1000 * (time.monotonic() - self._sent_s[frame_ns])})

    def _report(self, report: Any) -> None:
        self.values = {entry.key: entry.value for entry in report.status[0].values}
        self.remembered.add({"returns": int(self.values["remembered_returns"])})
        for key, value in self.values.items():
            level, _, cause = key.partition(".")
            if level in ("warning", "blocker") and cause != "output":  # That is overdue at the end.
                self.problems[cause] = value


def soak_test(
    settings: PipelineSettings, workload: Workload, seconds: float, rate_hz: float
) -> dict[str, Any]:
    """The node's rate, latency, CPU time and memory, for each third of the run."""
    start_s, count = time.monotonic(), max(round(seconds * rate_hz / _PARTS), 1)
    with node_and_player(workload.settings(settings)) as player:
        assert player.watched is not None
        rig, pid = _Rig(player, workload), player.watched.pid
        ready_s = time.monotonic() - start_s

        def warm() -> bool:
            for record in rig.records(_WARM_UP):
                rig.send(record)
            player.spin(0.3)
            return rig.latencies.count >= _WARM_UP

        player.wait_for(warm, "the first depth", FIRST_DEPTH_S + _WARM_UP / rate_hz)
        before = rig.counts()
        rig.problems, rig.remembered = {}, Series()
        with PowerMeter() as meter:
            parts, memory_mb = _run(rig, pid, count)
        counts = rig.counts() - before
        thirds = [part.figures() for part in parts]
        # The kernel's own peak is approximate, and can be a little under a value that was sampled.
        peak_mb = max(usage.memory_mb(pid, peak=True), *(each["memory_mb"] for each in thirds))
    return {
        "ready_s": ready_s,
        "offered": count * _PARTS,
        "heard": counts["images" if workload.case.sync_rate == "camera" else "scans"],
        "published": counts["outputs"],
        "received": sum(part.latencies.count for part in parts),
        "drops": {key[len(_DROPPED) :]: n for key, n in counts.items() if key.startswith(_DROPPED)},
        "thirds": thirds,
        "memory_mb_over_time": memory_mb,
        "peak_memory_mb": peak_mb,
        "network_ms": float(rig.values["network_ms"]),
        "motion": rig.values.get("ok.motion", "unknown"),
        "remembered_returns": rig.remembered.spread("returns")["median"],
        "problems": rig.problems,
        "power": meter.summary(),
    }


def _run(rig: _Rig, pid: int, count: int) -> tuple[list[_Part], list[tuple[float, float]]]:
    """Send `count` frames for each part, without a break. Also returns (seconds, MB) samples."""
    parts, memory_mb, frames = [], [], count * _PARTS
    start_s, number = time.monotonic(), 0
    with tqdm(total=frames, unit="frame", disable=None) as bar:
        for record in rig.records(frames):
            if record.topic == IMAGE:
                if number % count == 0:
                    parts.append(_Part(pid))
                    rig.latencies = parts[-1].latencies
                if number % -(-frames // _MEMORY_SAMPLES) == 0:
                    memory_mb.append((time.monotonic() - start_s, usage.memory_mb(pid)))
                number += 1
                bar.update()
            rig.send(record)
    for part, end in zip(parts, [*(part.start for part in parts[1:]), _Mark.now(pid)]):
        part.end = end
    return parts, memory_mb


def report(figures: Mapping[str, Any]) -> str:
    """The result of `soak_test`, to print."""
    drops = ", ".join(f"{count} as {cause}" for cause, count in figures["drops"].items()) or "none"
    thirds = figures["thirds"]

    def cpu(name: str) -> list[str]:
        return [f"{part['cpu_ms'][name]:.1f}" if part["cpu_ms"] else "no depth" for part in thirds]

    rows = {
        "frames a second": [f"{part['rate_hz']:.1f}" for part in thirds],
        "latency: median / p99 / max, ms": [
            " / ".join(f"{value:.1f}" for value in part["latency_ms"].values()) or "no depth"
            for part in thirds
        ],
        "CPU time a frame, ms": cpu(usage.ALL),
        "of which all but the network": cpu(_BESIDE),
        "of which DDS, and taking and pairing messages": cpu(usage.ROS),
        **{f"of which the `{name}` threads": cpu(name) for name in threads.NAMES},
        "memory, MB": [f"{part['memory_mb']:.0f}" for part in thirds],
    }
    return "\n".join(
        [
            "",
            "| The live node | First third | Second third | Last third |",
            "|---|---|---|---|",
            *(f"| {title} | {' | '.join(cells)} |" for title, cells in rows.items()),
            "",
            f"It was ready in {figures['ready_s']:.1f} s. Of {figures['offered']} frames, it heard "
            f"{figures['heard']} and published {figures['published']}, of which "
            f"{figures['received']} arrived; dropped by the node: {drops}. "
            f"The network took {figures['network_ms']:.1f} ms (median). "
            f"Peak memory: {figures['peak_memory_mb']:.0f} MB. "
            f"Power: {describe_power(figures['power'])}.",
            f"It remembered {figures['remembered_returns']:.0f} returns (median), and "
            f"{figures['motion']}.",
            *(f"It reported: {said}" for said in figures["problems"].values()),
        ]
    )
