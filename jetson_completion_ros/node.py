"""The node: it connects the core to ROS topics, parameters and diagnostics."""

from __future__ import annotations

import time
from typing import Any, Callable

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from jetson_completion_core.calibration.rig import RigAssessor
from jetson_completion_core.errors import BackendError, CompletionError
from jetson_completion_core.pipeline.findings import STALE, Finding
from jetson_completion_core.pipeline.health import UNEXPECTED
from jetson_completion_core.pipeline.intake import Capture, Intake
from jetson_completion_core.pipeline.outputs import TOPICS, Outputs
from jetson_completion_core.pipeline.parameter_file import NODE_NAME
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.pipeline.settings import PipelineSettings

from . import adapters
from .diagnostics import Diagnostics
from .inputs import Input
from .messages import MESSAGES, message_class
from .parameters import Parameters
from .stages import Stages, job_worker
from .worker import Worker

_ALWAYS = ("camera_info", "dense")
_FOLLOW_NS, _REPORT_NS = 250_000_000, 1_000_000_000
_HUNG_S = 30.0


class CompletionNode(Node):
    """Call `start` once, `poll` between spins, and `stop` before destroying it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(NODE_NAME, automatically_declare_parameters_from_overrides=True, **options)
        self._pipeline: Pipeline | None = None
        self._stages: Stages | None = None
        self._rig = RigAssessor(first_gap_s=1, gap_s=30)
        self._network, self._assessing = job_worker(), Worker(self._assess)
        self._followed_ns = self._reported_ns = self._built_ns = 0
        self._wrong_types: list[str] = []
        self._logged = ""

    def start(self) -> None:
        """Read the parameters, open the backend and subscribe."""
        settings = Parameters(self, self._reconfigure).settings
        decoder = adapters.decoder(settings)
        self._intake = Intake(
            settings, adapters.frames(self, settings), decoder, adapters.pairing(settings)
        )
        self._health, self._pipeline = self._intake.health, Pipeline(settings, decoder)
        self._backend = self._pipeline.completer.backend
        self._stages = Stages(self._pipeline, self._network, self._health, self._publish)
        name = f"{self.get_namespace().rstrip('/')}/{self.get_name()}".lstrip("/")
        self._diagnostics = Diagnostics(name, self._health, self._backend)
        self._reports = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._outputs = {
            topic: self.create_publisher(message_class(f"sensor_msgs/{kind}"), f"depth/{topic}", 1)
            for topic, kind in TOPICS.items()
        }
        intake, images = self._intake, ["sensor_msgs/Image", "sensor_msgs/CompressedImage"]
        self._inputs = [
            Input(self, "camera_info", ["sensor_msgs/CameraInfo"], intake.camera_info, 2),
            Input(self, "image", images, self._feeding(intake.image), 5),
            Input(self, "points", ["sensor_msgs/PointCloud2"], self._feeding(intake.cloud), 3),
        ]
        if settings.motion.odometry_topic:
            feed = self._feeding(intake.odometry)
            self._inputs.append(
                Input(self, settings.motion.odometry_topic, ["nav_msgs/Odometry"], feed, 50)
            )
        self.get_logger().info(
            f"ready; listening to {', '.join(each.topic for each in self._inputs)}"
        )

    def poll(self) -> None:
        """Do what is due, and raise any fatal error.

        It goes by the wall clock, which keeps running while simulated time is paused.
        """
        assert self._stages is not None
        now_ns = time.monotonic_ns()
        self._stages.check()
        self._network.check()
        self._assessing.check()
        if self._stages.busy_s > _HUNG_S:
            raise CompletionError(f"preparing or publishing a frame has taken over {_HUNG_S:g} s")
        if self._backend.activity:
            self._built_ns = now_ns
        if min(self._network.busy_s, (now_ns - self._built_ns) / 1e9) > _HUNG_S:
            raise BackendError(
                f"the {self._backend.name} backend has not answered for {_HUNG_S:g} s"
            )
        self._offer(self._intake.poll(now_ns))
        if now_ns - self._followed_ns > _FOLLOW_NS:
            self._followed_ns = now_ns
            problems = [each.follow() for each in self._inputs]
            self._wrong_types = [problem for problem in problems if problem]
        if now_ns - self._reported_ns > _REPORT_NS:
            self._reported_ns = now_ns
            self._report()

    def stop(self) -> bool:
        """Returns False if a worker is stuck, and the process must end without cleaning up."""
        workers = [self._stages, self._network, self._assessing]
        stopped = all(worker.stop(2.0) for worker in workers if worker)
        if stopped and self._pipeline:
            self._pipeline.close()
        return stopped

    def _reconfigure(self, settings: PipelineSettings) -> None:
        self._intake.settings = settings

    def _feeding(self, take: Callable[[Any, int], list[Capture] | None]) -> Callable[[Any], None]:
        return lambda message: self._offer(take(message, time.monotonic_ns()) or [])

    def _offer(self, captures: list[Capture]) -> None:
        assert self._stages is not None
        for capture in captures:
            self._stages.offer(capture)

    def _publish(self, outputs: Outputs) -> None:
        capture, start_ns = outputs.capture, time.monotonic_ns()
        stamp_ns = capture.stamp_ns or max(
            self.get_clock().now().nanoseconds - (start_ns - capture.arrival_ns), 0
        )
        for topic in _ALWAYS:
            self._outputs[topic].publish(outputs.message(topic, MESSAGES, stamp_ns))
        done_ns = time.monotonic_ns()
        timings_ms = {
            "latency": (self.get_clock().now().nanoseconds - stamp_ns) / 1e6,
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
            self._assessing.offer(outputs)

    def _assess(self, outputs: Outputs) -> None:
        try:
            self._rig.add(outputs.capture, outputs.network_rgb, outputs.network_sparse_m)
        except UNEXPECTED as error:  # The frame was published, so this is not a drop.
            self._health.warn("rig_check", f"the calibration could not be checked: {error}")

    def _report(self) -> None:
        findings = [Finding(STALE, "topic", problem) for problem in self._wrong_types]
        status = self._diagnostics.status(
            [*findings, *self._health.findings(self._intake.settings), *self._rig.findings]
        )
        header = MESSAGES.header(self.get_clock().now().nanoseconds, "")
        self._reports.publish(DiagnosticArray(header=header, status=[status]))
        words = "".join(filter(str.isalpha, status.message))  # Its figures change every second.
        if words != self._logged:
            self._logged = words
            self.get_logger().info(status.message)
