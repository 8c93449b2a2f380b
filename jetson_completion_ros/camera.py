"""One camera in ROS: its inputs, its outputs and its diagnostics."""

from __future__ import annotations

import functools
import posixpath
import re
import time
from typing import Any, Callable

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from jetson_completion_core.calibration.rig import RigAssessor
from jetson_completion_core.errors import SettingsError
from jetson_completion_core.pipeline.findings import STALE, Finding
from jetson_completion_core.pipeline.health import UNEXPECTED
from jetson_completion_core.pipeline.intake import Capture, Intake
from jetson_completion_core.pipeline.outputs import TOPICS, Outputs
from jetson_completion_core.rig.settings import CameraSettings, PipelineSettings

from . import adapters
from .diagnostics import Diagnostics
from .inputs import Input
from .messages import MESSAGES, message_class
from .shared import Shared
from .stages import Stages

_ALWAYS = ("camera_info", "dense")
_IMAGES = ["sensor_msgs/Image", "sensor_msgs/CompressedImage"]
_CLOUD = "sensor_msgs/PointCloud2"


class Camera:
    """Its topics are in the namespace of `node`. `name` is empty unless there are several."""

    def __init__(self, node: Node, settings: PipelineSettings, shared: Shared, name: str) -> None:
        self.node, self._shared = node, shared
        frames, pairing = shared.frames(settings), adapters.pairing(settings)
        self.intake = Intake(settings, frames, shared.decoder, pairing)
        self._health, pipeline = self.intake.health, shared.pool.for_settings(settings)
        self._health.name = name
        self._rig = RigAssessor(first_gap_s=1, gap_s=30)
        full_name = f"{node.get_namespace().rstrip('/')}/{node.get_name()}".lstrip("/")
        self._diagnostics = Diagnostics(full_name, self._health, pipeline.completer.backend)
        self._reports = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._outputs = {
            topic: node.create_publisher(message_class(f"sensor_msgs/{kind}"), f"depth/{topic}", 1)
            for topic, kind in TOPICS.items()
        }
        self.inputs = self._subscribe(settings)
        self.stages = Stages(pipeline, shared.network(pipeline), self._health, self._publish)
        self._logged = ""
        topics = ", ".join(each.topic for each in self.inputs)
        node.get_logger().info(f"ready; listening to {topics}")

    def poll(self, now_ns: int) -> None:
        """Start on the captures that need wait no longer."""
        self._offer(self.intake.poll(now_ns))

    def report(self, problems: dict[Input, str]) -> None:
        """Publish the diagnostics. `problems` says what is wrong with each input's publishers."""
        findings = [
            Finding(STALE, "topic", problems[each]) for each in self.inputs if problems.get(each)
        ]
        status = self._diagnostics.status(
            [*findings, *self._health.findings(self.intake.settings), *self._rig.findings]
        )
        header = MESSAGES.header(self.node.get_clock().now().nanoseconds, "")
        self._reports.publish(DiagnosticArray(header=header, status=[status]))
        words = "".join(filter(str.isalpha, status.message))  # Its figures change every second.
        if words != self._logged:
            self._logged = words
            self.node.get_logger().info(status.message)

    def _subscribe(self, settings: PipelineSettings) -> list[Input]:
        intake, shared, camera = self.intake, self._shared, settings.camera
        clouds = [
            shared.subscribe(
                settings.lidar.topic or "points", _CLOUD, self._feeding(intake.cloud), 3
            )
        ]
        for topic in settings.lidar.extra_topics:
            feed = self._feeding(functools.partial(intake.cloud, topic=topic))
            clouds.append(shared.subscribe(topic, _CLOUD, feed, 3))
            if clouds[-1].topic == clouds[0].topic:
                raise SettingsError(
                    f"{topic} is the main LiDAR, so take it out of lidar.extra_topics"
                )
        inputs = [
            Input(
                self.node, _info_topic(camera), ["sensor_msgs/CameraInfo"], intake.camera_info, 2
            ),
            Input(
                self.node, camera.image_topic or "image", _IMAGES, self._feeding(intake.image), 5
            ),
            *clouds,
        ]
        if settings.motion.odometry_topic:
            topic, feed = settings.motion.odometry_topic, self._feeding(intake.odometry)
            inputs.append(shared.subscribe(topic, "nav_msgs/Odometry", feed, 50))
        return inputs

    def _feeding(self, take: Callable[[Any, int], list[Capture] | None]) -> Callable[[Any], None]:
        return lambda message: self._offer(take(message, time.monotonic_ns()) or [])

    def _offer(self, captures: list[Capture]) -> None:
        for capture in captures:
            pipeline = self._shared.pool.for_capture(self, capture)
            self._diagnostics.backend = pipeline.completer.backend
            self.stages.use(pipeline, self._shared.network(pipeline))
            self.stages.offer(capture)

    def _publish(self, outputs: Outputs) -> None:
        capture, start_ns = outputs.capture, time.monotonic_ns()
        stamp_ns = capture.stamp_ns or max(
            self.node.get_clock().now().nanoseconds - (start_ns - capture.arrival_ns), 0
        )
        for topic in _ALWAYS:
            self._outputs[topic].publish(outputs.message(topic, MESSAGES, stamp_ns))
        done_ns = time.monotonic_ns()
        timings_ms = {
            "latency": (self.node.get_clock().now().nanoseconds - stamp_ns) / 1e6,
            "latency_from_arrival": (done_ns - capture.arrival_ns) / 1e6,
            "pair_offset": 1000 * capture.offset_s,
            **outputs.timings_ms,
            "publish": (done_ns - start_ns) / 1e6,
        }
        self._diagnostics.timed(timings_ms)
        self._health.published(bool(outputs.network_sparse_m.any()))
        for topic, publisher in self._outputs.items():
            if topic not in _ALWAYS and publisher.get_subscription_count():
                publisher.publish(outputs.message(topic, MESSAGES, stamp_ns))
        if self._rig.wants(capture):
            self._shared.assessing.offer(functools.partial(self._assess, outputs), source=self)

    def _assess(self, outputs: Outputs) -> None:
        try:
            self._rig.add(outputs.capture, outputs.network_rgb, outputs.network_sparse_m)
        except UNEXPECTED as error:  # The frame was published, so this is not a drop.
            self._health.warn("rig_check", f"the calibration could not be checked: {error}")


def _info_topic(camera: CameraSettings) -> str:
    """As image_transport has it, CameraInfo is beside the image."""
    if camera.info_topic or not camera.image_topic:
        return camera.info_topic or "camera_info"
    base = re.sub("/compressed$", "", camera.image_topic)
    return posixpath.join(posixpath.dirname(base), "camera_info")
