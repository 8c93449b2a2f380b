"""The node as a process of its own, and a second node that plays sensors to it, on loopback only."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence

import rclpy
from rclpy.executors import SingleThreadedExecutor

from jetson_completion_core.commands.make_bag import records as make_bag
from jetson_completion_core.errors import CompletionError
from jetson_completion_core.inference.model_file import shipped_folder
from jetson_completion_core.rig.parameter_file import parameter_text
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.clouds import stamp_ns

from ..messages import message_class

INPUTS = {"image": make_bag.IMAGE, "camera_info": make_bag.CAMERA_INFO, "points": make_bag.POINTS}
_TIMEOUT_S = 60.0
_DOMAINS = range(30, 100)
FIRST_DEPTH_S = 1800.0 if importlib.util.find_spec("tensorrt") else _TIMEOUT_S


def loopback_environment() -> dict[str, str]:
    """Variables that keep ROS on this machine, in a domain that no other process here uses."""
    domains = [each for each in _DOMAINS if str(each) != os.environ.get("ROS_DOMAIN_ID")]
    random.SystemRandom().shuffle(domains)  # So that two runs which start together choose apart.
    domain = next(filter(_is_unused, domains), None)
    if domain is None:
        raise CompletionError(f"the ROS domains {_DOMAINS[0]} to {_DOMAINS[-1]} are all in use")
    return {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_LOCALHOST_ONLY": "1",
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
        "ROS_DOMAIN_ID": str(domain),
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(shipped_folder("config") / "fastdds_localhost.xml"),
    }


def _is_unused(domain: int) -> bool:
    """Whether the discovery ports of a domain's first participants are free. RTPS fixes their numbers."""
    try:
        for participant in range(4):
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
                probe.bind(("127.0.0.1", 7410 + 250 * domain + 2 * participant))
    except OSError:
        return False
    return True


class Player:
    """Publishes records, and keeps what it hears. Processes started meanwhile share its domain."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._before = dict(os.environ)
        os.environ.update(environment)
        if not os.environ.get("ROS_DISCOVERY_SERVER"):  # Foxy logs an error for a blank one.
            os.environ.pop("ROS_DISCOVERY_SERVER", None)
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context)
        self.node = rclpy.create_node("player", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.publishers: dict[str, Any] = {}
        self.watched: subprocess.Popen[bytes] | None = None

    def advertise(self, topic: str, message_type: Any, qos: Any = 10) -> None:
        """Make a publisher, and wait until someone subscribes to it."""
        publisher = self.publishers[topic] = self.node.create_publisher(message_type, topic, qos)
        self.wait_for(publisher.get_subscription_count, f"a subscriber to {topic}")

    def listen(self, topic: str, kind: str) -> list[tuple[Any, float]]:
        """A list that gets each message, with the monotonic time at which it came."""
        heard: list[tuple[Any, float]] = []
        self.node.create_subscription(
            message_class(kind), topic, lambda m: heard.append((m, time.monotonic())), 50
        )
        self.wait_for(lambda: self.node.count_publishers(topic), f"a publisher of {topic}")
        return heard

    def spin(self, seconds: float) -> None:
        """Listen for a while."""
        end_s = time.monotonic() + seconds
        while time.monotonic() < end_s:
            self._executor.spin_once(timeout_sec=min(max(end_s - time.monotonic(), 0), 0.05))

    def wait_for(
        self, condition: Callable[[], Any], what: str, timeout_s: float = _TIMEOUT_S
    ) -> None:
        """Listen until the condition holds. It is an error if it does not, or if the node ends."""
        end_s = time.monotonic() + timeout_s
        while not condition():
            if self.watched and self.watched.poll() is not None:
                raise CompletionError(
                    f"the node ended with status {self.watched.returncode} while waiting for {what}"
                )
            if time.monotonic() > end_s:
                raise CompletionError(f"timed out after {timeout_s:g} s of waiting for {what}")
            self.spin(0.01)

    def play(self, records: Sequence[make_bag.Record]) -> list[float]:
        """Publish those of advertised topics at their own pace. Returns when each record was due."""
        start_s, sent_s = time.monotonic(), []
        for time_ns, topic, message in records:
            self.spin(start_s + (time_ns - records[0].time_ns) / 1e9 - time.monotonic())
            sent_s.append(time.monotonic())
            if topic in self.publishers:
                self.publishers[topic].publish(message)
        return sent_s

    def close(self) -> None:
        """Leave the domain."""
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.try_shutdown(context=self._context)
        os.environ.clear()
        os.environ.update(self._before)


@contextlib.contextmanager
def node_process(arguments: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """The node, listening to a drive's topics. It gets a Ctrl-C at the end."""
    remaps = [word for name, topic in INPUTS.items() for word in ("-r", f"{name}:={topic}")]
    command = [sys.executable, "-m", "jetson_completion_ros", "--ros-args", *arguments, *remaps]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()


@contextlib.contextmanager
def node_and_player(settings: PipelineSettings) -> Iterator[Player]:
    """A player in a domain of its own, with the node running there."""
    with contextlib.closing(
        Player(loopback_environment())
    ) as player, tempfile.TemporaryDirectory() as scratch:
        params = Path(scratch) / "params.yaml"
        params.write_text(parameter_text(settings), "utf-8")
        with node_process(["--params-file", str(params)]) as player.watched:
            yield player


def play_through_node(
    records: Sequence[make_bag.Record], settings: PipelineSettings
) -> tuple[list[tuple[Any, float]], float]:
    """Each message on /depth/dense with the ms since its scan was sent, and their rate."""
    kinds = {record.topic: type(record.message) for record in records}
    with node_and_player(settings) as player:
        for topic in (*INPUTS.values(), make_bag.ODOMETRY):
            player.advertise(topic, kinds[topic])
        heard = player.listen("/depth/dense", "sensor_msgs/Image")
        # The last frames go first, until there is depth, since the first one may build an engine.
        last = [record for record in records if record.time_ns > records[-1].time_ns - 450_000_000]

        def warm() -> bool:
            player.play(last)
            player.spin(0.4)
            return bool(heard)

        player.wait_for(warm, "the first depth", FIRST_DEPTH_S)
        player.spin(0.5)
        heard.clear()
        sent_s = player.play(records)
        player.spin(0.5)
    scans = [
        (record.time_ns, at_s)
        for record, at_s in zip(records, sent_s)
        if record.topic == make_bag.POINTS
    ]
    results = [
        (
            message,
            1000 * (at_s - next(sent for time_ns, sent in scans if time_ns > stamp_ns(message))),
        )
        for message, at_s in heard
    ]
    return results, (len(heard) - 1) / (heard[-1][1] - heard[0][1]) if len(heard) > 1 else 0.0
