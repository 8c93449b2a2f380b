"""The node: it reads the parameters, runs one camera or several, and watches their threads."""

from __future__ import annotations

import time
from typing import Any, Callable

from rclpy.node import Node
from rclpy.parameter import Parameter

from jetson_completion_core.errors import BackendError, CompletionError, SettingsError
from jetson_completion_core.pipeline.causes import Finding
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.rig.parameter_file import NODE_NAME
from jetson_completion_core.rig.rig import Camera, resolve
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.rig.topics import ODOMETRY, Offer, Viewpoint
from jetson_completion_core.settings import updated

from . import adapters
from .camera import RosCamera
from .inputs import Input
from .parameters import Parameters, settings_with
from .rcl import deliver_waiting, wait_for_any
from .shared import Shared

_REPORT_NS = 1_000_000_000
# Between two looks at ROS's graph: while a camera waits for its sensors, and once none does.
_SEARCH_NS, _FOLLOW_NS = 250_000_000, 1_000_000_000
_HUNG_S, _PAUSE_NS = 30.0, 2_000_000_000
_EARLY_NS = 2_000_000  # Before a scan is due, which leaves room for jitter in its arrival.


class _Graph(Offer):
    """What ROS offers. The remappings have chosen the sensors' topics, so only the motion is open."""

    def __init__(self, cameras: dict[str, RosCamera], odometry_topics: list[str]) -> None:
        super().__init__(dict.fromkeys(odometry_topics, ODOMETRY[0]))
        self._cameras = cameras

    def with_topics(self, settings: PipelineSettings) -> PipelineSettings:
        return updated(settings, self._cameras[Camera(settings).name].topics)

    def viewpoint(self, settings: PipelineSettings) -> Viewpoint | None:
        return self._cameras[Camera(settings).name].intake.viewpoint


class CompletionNode(Node):
    """Call `start` once, then `wait`, `take_messages` and `poll` in turns, and at last `stop`.

    An executor must answer the service requests that `wait` reports, such as those for parameters.

    With the parameter `cameras`, `start` makes a node for each camera. Add `camera_nodes` to it too.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(NODE_NAME, automatically_declare_parameters_from_overrides=True, **options)
        self.camera_nodes: list[Node] = []
        self._cameras: dict[str, RosCamera] = {}
        self._own: dict[str, PipelineSettings] = {}  # Each camera's parameters.
        self._shared: Shared | None = None
        self._odometry_topics: list[str] = []
        self._viewpoints: list[Viewpoint | None] = []
        self._polled_ns = self._follow_at_ns = self._reported_ns = self._awake_ns = 0
        self._built_ns: dict[Pipeline, int] = {}
        self._problems: dict[Input, Finding | None] = {}

    def start(self, arguments_in: Callable[[str], list[str]] | None = None) -> None:
        """Read the parameters, open the backend and subscribe.

        `arguments_in` gives the ROS arguments for a camera's node in a namespace.
        """
        self._settings = settings = Parameters(self, self._reconfigure).settings
        if settings.cameras == ("all",):
            raise SettingsError(
                "cameras: `all` is for bags. Name each camera; `jetson-completion check BAG "
                "--cameras all` prints such a parameter file"
            )
        self._shared = Shared(self, settings)
        if not settings.cameras:
            self._open(self, "", settings, self._shared)
        for name in settings.cameras:
            try:
                self._add_camera(name, self._shared, arguments_in)
            except CompletionError as error:
                raise CompletionError(f"camera '{name}': {error}") from error
        self._use(settings, self._own)

    def wait(self, timeout_s: float) -> bool:
        """Sleep until an image, a cloud or a service request comes. Returns whether a request has.

        Odometry, TF, CameraInfo and the clock wake nobody, since only a frame needs them. The sleep
        also ends just before a scan is due, so that they are taken then and do not delay its frame.
        """
        now_ns = time.monotonic_ns()
        early_ns = [camera.scan_due_ns - _EARLY_NS - now_ns for camera in self._cameras.values()]
        timeout_s = min([timeout_s, *(each / 1e9 for each in early_ns if each > 0)])
        services = [each for node in (self, *self.camera_nodes) for each in node.services]
        return wait_for_any(self._urgent(), services, self.context, timeout_s)

    def take_messages(self) -> None:
        """Take all that has come on any topic."""
        urgent = self._urgent()
        # In this order, no frame overtakes a pose or a CameraInfo that came before it.
        everything = [each for node in (self, *self.camera_nodes) for each in node.subscriptions]
        deliver_waiting(each for each in everything if each in urgent)
        deliver_waiting(each for each in everything if each not in urgent)

    def poll(self) -> None:
        """Do what is due, and raise any fatal error.

        It goes by the wall clock, which keeps running while simulated time is paused.
        """
        while self._shared and self._shared.held:
            self._shared.held.popleft()()
        now_ns = time.monotonic_ns()
        self._check_threads(now_ns)
        for camera in self._cameras.values():
            camera.poll(now_ns)
        if now_ns > self._follow_at_ns:
            self._follow_graph()
            inputs = {each for camera in self._cameras.values() for each in camera.inputs}
            self._problems = {each: each.follow() for each in inputs}
            steady = all(camera.is_steady(now_ns) for camera in self._cameras.values())
            self._follow_at_ns = now_ns + (_FOLLOW_NS if steady else _SEARCH_NS)
        if now_ns - self._reported_ns > _REPORT_NS:
            self._reported_ns = now_ns
            for camera in self._cameras.values():
                camera.report(self._problems)

    def stop(self) -> bool:
        """Returns False if a worker is stuck, and the process must end without cleaning up."""
        if self._shared is None:
            return True
        workers: list[Any] = [camera.stages for camera in self._cameras.values()]
        workers += [*self._shared.networks.values(), self._shared.assessing]
        stopped = all(worker.stop(2.0) for worker in workers)
        if stopped:
            self._shared.pool.close()
        return stopped

    def _urgent(self) -> list[Any]:
        inputs = {each for camera in self._cameras.values() for each in camera.urgent_inputs}
        return [subscription for each in inputs for subscription in each.subscriptions]

    def _add_camera(
        self, name: str, shared: Shared, arguments_in: Callable[[str], list[str]] | None
    ) -> None:
        namespace = f"{self.get_namespace().rstrip('/')}/{name}"
        remap = ["--ros-args", "-r", f"__ns:={namespace}"]
        node = Node(
            self.get_name(),
            context=self.context,
            cli_args=arguments_in(namespace) if arguments_in else remap,
            use_global_arguments=arguments_in is None,
            automatically_declare_parameters_from_overrides=True,
        )
        self.camera_nodes.append(node)
        own = Parameters(node, lambda new, _: self._use(self._settings, {**self._own, name: new}))
        if own.settings.decoder != self._settings.decoder:
            raise SettingsError("the cameras share one `decoder`, so set it in the /** section")
        self._open(node, name, updated(own.settings, {"cameras": [name]}), shared)

    def _open(self, node: Node, name: str, settings: PipelineSettings, shared: Shared) -> None:
        adapters.require_frames(Camera(settings))
        self._cameras[name], self._own[name] = RosCamera(node, settings, shared), settings

    def _use(self, given: PipelineSettings, own: dict[str, PipelineSettings]) -> None:
        rig = resolve(given, _Graph(self._cameras, self._odometry_topics), own.__getitem__)
        for camera in rig.cameras:
            adapters.require_frames(camera)
        for camera in rig.cameras:
            self._cameras[camera.name].use(camera)
        self._settings, self._own = given, own

    def _reconfigure(self, settings: PipelineSettings, given: list[Parameter]) -> None:
        """With several cameras, a parameter that is set on this node is set on all or on none."""
        own, names = {}, {parameter.name for parameter in given}
        unseen = len(self._cameras) > 1 and None in self._viewpoints  # `resolve` cannot tell yet.
        if unseen and "camera_from_lidar" in names and settings.camera_from_lidar:
            raise SettingsError("with several cameras, set camera_from_lidar on each camera's node")
        for name, before in self._own.items():
            try:
                own[name] = settings_with(before, given)
            except SettingsError as error:
                raise SettingsError(f"camera '{name}': {error}" if name else str(error)) from error
        self._use(settings, own)
        for node in self.camera_nodes:
            node.set_parameters_atomically(given)

    def _follow_graph(self) -> None:
        """Resolve the rig anew if the odometry on offer, or what is known of a camera, has changed."""
        topics = sorted(
            topic
            for topic, kinds in self.get_topic_names_and_types()
            if "nav_msgs/msg/Odometry" in kinds and self.count_publishers(topic)
        )
        # In a namespace, another robot's odometry is no rival to this one's.
        ours = [each for each in topics if each.startswith(f"{self.get_namespace().rstrip('/')}/")]
        state = ours or topics, [camera.intake.viewpoint for camera in self._cameras.values()]
        if state != (self._odometry_topics, self._viewpoints):
            self._odometry_topics, self._viewpoints = state
            self._use(self._settings, self._own)

    def _check_threads(self, now_ns: int) -> None:
        assert self._shared is not None
        if now_ns - self._polled_ns > _PAUSE_NS:  # The whole process was stopped, its threads too.
            self._awake_ns = now_ns
        self._polled_ns, awake_s = now_ns, (now_ns - self._awake_ns) / 1e9
        self._shared.assessing.check()
        for camera in self._cameras.values():
            camera.stages.check()
            if min(camera.stages.busy_s, awake_s) > _HUNG_S:
                raise CompletionError(
                    f"preparing or publishing a frame has taken over {_HUNG_S:g} s"
                )
        for pipeline, network in self._shared.networks.items():
            network.check()
            backend = pipeline.completer.backend
            if backend.activity:
                self._built_ns[pipeline] = now_ns
            if (
                min(network.busy_s, awake_s, (now_ns - self._built_ns.get(pipeline, 0)) / 1e9)
                > _HUNG_S
            ):
                raise BackendError(f"the {backend.name} backend has not answered for {_HUNG_S:g} s")
