"""One camera in ROS: its inputs, its outputs and its diagnostics."""

from __future__ import annotations

import functools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Mapping

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from jetson_completion_core.calibration.pacing import pause, yielding_to
from jetson_completion_core.calibration.watch import LiveWatch
from jetson_completion_core.errors import SettingsError
from jetson_completion_core.frame.tracking import Motion
from jetson_completion_core.pipeline.causes import Finding
from jetson_completion_core.pipeline.health import UNEXPECTED
from jetson_completion_core.pipeline.intake import Capture, Intake
from jetson_completion_core.pipeline.outputs import TOPICS, Outputs
from jetson_completion_core.rig.rig import Camera
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.rig.topics import CLOUDS, IMAGES, INFOS, ODOMETRY, info_topic_beside
from jetson_completion_core.sensors.clouds import stamp_ns as stamp_of

from . import adapters
from .diagnostics import Diagnostics
from .inputs import POSE_QUEUE, Input, Listener
from .lookahead import Lookahead
from .messages import MESSAGES, message_class
from .rcl import publish_bytes
from .shared import Shared
from .stages import Stages
from .threads import PUBLISH, set_up_this_thread

_ALWAYS = ("dense", "camera_info")
_FIRST_FRAMES = 20
_HANDLING_NS = 3_000_000  # For a large message to be taken, by this node or by a subscriber.
_WATCH_STEP_NS = 5_000_000  # The calibration watch begins no step this close to a frame's work.


class RosCamera:
    """Its topics are in the namespace of `node`."""

    def __init__(self, node: Node, settings: PipelineSettings, shared: Shared) -> None:
        self.node, self._shared = node, shared
        self.intake = Intake(settings, shared.frames, shared.decoder, adapters.pairing(settings))
        self._health, pipeline = self.intake.health, shared.pool.for_settings(settings)
        self._watch = LiveWatch()
        self._lookahead = Lookahead(self._health.images)
        full_name = f"{node.get_namespace().rstrip('/')}/{node.get_name()}".lstrip("/")
        self._diagnostics = Diagnostics(
            full_name, self._health, pipeline.completer.backend, settings.lidar.extra_topics
        )
        self._reports = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._outputs = {
            topic: node.create_publisher(message_class(f"sensor_msgs/{kind}"), f"depth/{topic}", 1)
            for topic, kind in TOPICS.items()
        }
        self._read: list[str] = []  # The outputs that had a subscriber when the last image came.
        self.inputs = self._subscribe(self.intake.camera)
        names = "camera.info_topic", "camera.image_topic", "lidar.topic"
        self.topics = {name: each.topic for name, each in zip(names, self.inputs)}  # As remapped.
        self._odometry_topics = {""}
        self.stages = Stages(pipeline, shared.network(pipeline), self._health, self._publish)
        self._clouds = ThreadPoolExecutor(1, initializer=set_up_this_thread, initargs=(PUBLISH,))
        self._logged = ""
        self._traffic_ns = 0  # When the last image or cloud came, or the last depth went.
        topics = ", ".join(each.topic for each in self.inputs)
        node.get_logger().info(f"ready; listening to {topics}")

    def use(self, camera: Camera) -> None:
        """Go on with the rig as it is now resolved."""
        self.intake.camera, topic = camera, camera.motion.odometry_topic
        if topic not in self._odometry_topics:
            self._odometry_topics.add(topic)
            listener = Listener(functools.partial(self._odometry, topic), self._health.dropped)
            self.inputs.append(self._shared.subscribe(topic, ODOMETRY, listener, POSE_QUEUE))

    @property
    def urgent_inputs(self) -> list[Input]:
        """Those whose messages may complete a frame, or are timed by their arrival."""
        if self.intake.settings.sync.clock == "arrival":
            return self.inputs[1:]
        return self.inputs[1 : 2 + len(self.intake.camera.lidars)]

    @property
    def scan_due_ns(self) -> int:
        """When the main LiDAR's next message should arrive."""
        scans = self._health.lidars[0]
        return scans.arrival_ns + scans.period_ns

    def is_steady(self, now_ns: int) -> bool:
        """Whether it is past its first frames, and still publishes."""
        return self._health.outputs.count > _FIRST_FRAMES and self._health.outputs.live(now_ns)

    def poll(self, now_ns: int) -> None:
        """Start on the captures that need wait no longer."""
        self._offer(self.intake.poll(now_ns))

    def report(self, problems: Mapping[Input, Finding | None]) -> None:
        """Publish the diagnostics. `problems` says what is wrong with each input's publishers."""
        findings = filter(None, map(problems.get, self.inputs))
        status = self._diagnostics.status(
            [*findings, *self._health.findings()], self.intake.memory.size
        )
        header = MESSAGES.header(self.node.get_clock().now().nanoseconds, "")
        self._reports.publish(DiagnosticArray(header=header, status=[status]))
        words = "".join(filter(str.isalpha, status.message))  # Its figures change every second.
        if words != self._logged:
            self._logged = words
            self.node.get_logger().info(status.message)

    def _subscribe(self, camera: Camera) -> list[Input]:
        """CameraInfo, the images, and then each LiDAR."""
        intake, named = self.intake, camera.settings.camera
        info = named.info_topic or info_topic_beside(named.image_topic)
        image, messages = named.image_topic or "image", self._shared.messages
        inputs = [
            Input(self.node, info, INFOS, Listener(self._camera_info, self._health.dropped), 10),
            Input(self.node, image, IMAGES, self._feeding(self._image), 5, messages),
        ]
        for lidar in camera.lidars:
            feed = self._feeding(functools.partial(intake.cloud, number=lidar.number))
            inputs.append(self._shared.subscribe(lidar.topic, CLOUDS, feed, 3))
            if lidar.number and inputs[-1].topic == inputs[2].topic:
                raise SettingsError(
                    f"{lidar.topic} is the main LiDAR, so take it out of lidar.extra_topics"
                )
        return inputs

    def _camera_info(self, message: Any) -> None:
        self.intake.camera_info(message)

    def _image(self, message: Any, arrival_ns: int) -> list[Capture]:
        self._read = [name for name, each in self._outputs.items() if each.get_subscription_count()]
        captures = self.intake.image(message, arrival_ns)
        if not captures and self._lookahead.expects(message):
            pose = self.intake.placement.expected_pose(stamp_of(message))
            self.stages.offer_early(self._lookahead.work_on(message, pose))
        return captures

    def _odometry(self, topic: str, message: Any) -> None:
        if topic == self.intake.camera.motion.odometry_topic:  # The choice may have changed.
            self.intake.odometry(message, time.monotonic_ns())

    def _feeding(self, take: Callable[[Any, int], list[Capture]]) -> Listener:
        def hold(message: Any) -> None:
            self._traffic_ns = arrival_ns = time.monotonic_ns()
            self._shared.held.append(lambda: self._offer(take(message, arrival_ns)))

        return Listener(hold, self._health.dropped)

    def _offer(self, captures: list[Capture]) -> None:
        for capture in captures:
            pipeline = self._shared.pool.for_capture(self, capture)
            self._diagnostics.backend = pipeline.completer.backend
            self.stages.use(pipeline, self._shared.network(pipeline))
            self.stages.offer(capture, self._lookahead.follow(capture, pipeline))

    def _publish(self, outputs: Outputs) -> None:
        capture, watch = outputs.capture, self._watch
        self._health.calibration = watch.findings if watch.knows(capture) else ()
        try:
            if not self._health.withholds(capture.settings):
                self._publish_all(outputs)
        finally:  # Only now, or the watch would compete with the frame.
            self._traffic_ns = time.monotonic_ns()
            if watch.wants(capture):
                # It gets only what it needs, since it may hold that for seconds.
                frame = capture, outputs.network_rgb, outputs.prepared.motion
                self._shared.assessing.offer(functools.partial(self._assess, *frame), source=self)

    def _publish_all(self, outputs: Outputs) -> None:
        capture, start_ns = outputs.capture, time.monotonic_ns()
        stamp_ns = capture.stamp_ns or max(
            self.node.get_clock().now().nanoseconds - (start_ns - capture.arrival_ns), 0
        )
        read = self._read
        # The clouds take as long as the enlarged maps, and share only this work with them.
        _ = outputs.network_depth_m
        clouds = [name for name in read if TOPICS[name] == "PointCloud2"]
        sending = [self._clouds.submit(self._send, name, outputs, stamp_ns) for name in clouds]
        for topic in _ALWAYS:
            self._send(topic, outputs, stamp_ns)
        done_ns, clock_ns = time.monotonic_ns(), self.node.get_clock().now().nanoseconds
        self._health.published(outputs.prepared.fresh.size > 0, done_ns)
        for topic in read:
            if topic not in (*_ALWAYS, *clouds):
                self._send(topic, outputs, stamp_ns)
        for each in sending:
            each.result()
        timings_ms = {
            "latency": (clock_ns - stamp_ns) / 1e6,
            "latency_from_arrival": (done_ns - capture.arrival_ns) / 1e6,
            "pair_offset": 1000 * capture.offset_s,
            **outputs.timings_ms,
            "publish": (done_ns - start_ns) / 1e6,
        }
        self._diagnostics.timed(timings_ms)

    def _send(self, topic: str, outputs: Outputs, stamp_ns: int) -> None:
        publish_bytes(self._outputs[topic], outputs.serialised(topic, stamp_ns))

    def _is_busy(self) -> bool:
        """Whether a frame needs the CPU now, or will before the watch next looks."""
        now_ns, due_ns = time.monotonic_ns(), (self.scan_due_ns, self.stages.network_due_ns)
        is_due = any(abs(each - now_ns) < _WATCH_STEP_NS for each in due_ns)
        return is_due or self.stages.busy_s > 0 or now_ns - self._traffic_ns < _HANDLING_NS

    def _assess(self, capture: Capture, rgb: np.ndarray, motion: Motion | None) -> None:
        try:
            with yielding_to(self._is_busy):
                pause()
                self._watch.add(capture, rgb, motion)
        except UNEXPECTED as error:  # The frame was published, so this is not a drop.
            self._health.warn("rig_check", f"the calibration could not be checked: {error}")
            self._health.log_traceback(error)
