"""`benchmark --live`: the real node, fed over DDS on loopback by the clock."""

from __future__ import annotations

import itertools
import math
import re
import time
from pathlib import Path
from typing import Any, Mapping

from tqdm import tqdm

from jetson_completion_core.commands.benchmark.power import PowerMeter, describe_power
from jetson_completion_core.commands.benchmark.workload import Workload
from jetson_completion_core.commands.make_bag.records import CAMERA_INFO, IMAGE, ODOMETRY, POINTS
from jetson_completion_core.evaluation.series import Series
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.clouds import stamp_ns

from ..messages import message_class
from .loopback import FIRST_DEPTH_S, Player, node_and_player

_PARTS = 3
_WARM_UP = 10
_NUMBERS = itertools.count()  # The rig goes on from where it was.


def soak_test(
    settings: PipelineSettings, workload: Workload, seconds: float, rate_hz: float
) -> dict[str, Any]:
    """Latency from the stamp to a subscriber, and the node's memory, for each third of the run."""
    start_s = time.monotonic()
    with node_and_player(workload.settings(settings)) as player:
        samples = workload.camera_info, *workload.stamped(0), workload.odometry(0, 0)
        for topic, message in zip((CAMERA_INFO, IMAGE, POINTS, ODOMETRY), samples):
            player.advertise(topic, type(message))
        ready_s, latencies = time.monotonic() - start_s, [Series()]
        image_type = message_class("sensor_msgs/Image")
        player.node.create_subscription(
            image_type,
            "/depth/dense",
            lambda m: latencies[-1].add({"ms": (time.time_ns() - stamp_ns(m)) / 1e6}),
            5,
        )

        def warm() -> bool:
            _offer(player, workload, 1, 5)
            return latencies[0].count > _WARM_UP

        player.wait_for(warm, "the first depth", FIRST_DEPTH_S)
        before, parts, count = _drops(player), [], max(round(seconds * rate_hz / _PARTS), 1)
        with PowerMeter() as meter:
            for _ in tqdm(range(_PARTS), unit="third", disable=None):
                latencies.append(Series())
                began_s = time.monotonic()
                _offer(player, workload, count, rate_hz)
                parts.append(
                    {
                        "latency_ms": latencies[-1].spread("ms"),
                        "memory_mb": _memory_mb(player),
                        "rate_hz": latencies[-1].count / (time.monotonic() - began_s),
                    }
                )
        drops = {cause: total - before.get(cause, 0) for cause, total in _drops(player).items()}
    received = sum(series.count for series in latencies[1:])
    counts = {
        "offered": count * _PARTS,
        "received": received,
        "drops": {c: n for c, n in drops.items() if n},
    }
    return {"ready_s": ready_s, **counts, "thirds": parts, "power": meter.summary()}


def report(figures: Mapping[str, Any]) -> str:
    """The result of `soak_test`, to print."""
    drops = ", ".join(f"{count} as {cause}" for cause, count in figures["drops"].items()) or "none"
    thirds = figures["thirds"]
    latencies = [
        " / ".join(f"{value:.1f}" for value in part["latency_ms"].values()) or "no depth"
        for part in thirds
    ]
    rows = {
        "frames a second": [f"{part.get('rate_hz', math.nan):.1f}" for part in thirds],
        "latency: median / p99 / max, ms": latencies,
        "memory, MB": [f"{part['memory_mb']:.0f}" for part in thirds],
    }
    return "\n".join(
        [
            "",
            "| The live node | First third | Second third | Last third |",
            "|---|---|---|---|",
            *(f"| {title} | {' | '.join(cells)} |" for title, cells in rows.items()),
            "",
            f"It was ready in {figures['ready_s']:.1f} s, and published depth for "
            f"{figures['received']} of {figures['offered']} frames; dropped by the node: {drops}. "
            f"Power: {describe_power(figures['power'])}.",
        ]
    )


def _offer(player: Player, workload: Workload, count: int, rate_hz: float) -> None:
    start_s = time.monotonic()
    player.publishers[CAMERA_INFO].publish(workload.camera_info)
    for index in range(1, count + 1):
        number, now_ns = next(_NUMBERS), time.time_ns()
        for share in (0, 0.5):  # The second is the pose after the sweep, which ends in the future.
            pose = workload.odometry(now_ns + round(share * 1e9 / rate_hz), number + share)
            player.publishers[ODOMETRY].publish(pose)
        for topic, message in zip((IMAGE, POINTS), workload.stamped(now_ns, number)):
            player.publishers[topic].publish(message)
        player.spin(max(start_s + index / rate_hz - time.monotonic(), 0.001))


def _drops(player: Player) -> dict[str, int]:
    player.spin(2.5)  # Until a scan whose image was lost has been given up.
    reports = player.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    player.wait_for(lambda: reports, "a diagnostic")
    player.node.destroy_subscription(list(player.node.subscriptions)[-1])
    values = reports[0][0].status[0].values
    return {
        entry.key.partition(".")[2]: int(entry.value)
        for entry in values
        if entry.key.startswith("dropped.")
    }


def _memory_mb(player: Player) -> float:
    assert player.watched is not None
    status = Path(f"/proc/{player.watched.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024
