"""The node: it reads the parameters, runs one camera or several, and watches their threads."""

from __future__ import annotations

import time
from typing import Any, Callable

from rclpy.node import Node
from rclpy.parameter import Parameter

from jetson_completion_core.errors import BackendError, CompletionError, SettingsError
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.rig.parameter_file import NODE_NAME
from jetson_completion_core.rig.settings import PipelineSettings

from .camera import Camera
from .inputs import Input
from .parameters import Parameters
from .shared import Shared

_FOLLOW_NS, _REPORT_NS = 250_000_000, 1_000_000_000
_HUNG_S = 30.0


class CompletionNode(Node):
    """Call `start` once, `poll` between spins, and `stop` before destroying it.

    With the parameter `cameras`, `start` makes a node for each camera. Spin `camera_nodes` too.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(NODE_NAME, automatically_declare_parameters_from_overrides=True, **options)
        self.camera_nodes: list[Node] = []
        self._cameras: list[Camera] = []
        self._camera_parameters: dict[str, Parameters] = {}
        self._shared: Shared | None = None
        self._followed_ns = self._reported_ns = 0
        self._built_ns: dict[Pipeline, int] = {}
        self._problems: dict[Input, str] = {}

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
            self._cameras.append(Camera(self, settings, self._shared, ""))
        for name in settings.cameras:
            try:
                self._add_camera(name, self._shared, arguments_in)
            except CompletionError as error:
                raise CompletionError(f"camera '{name}': {error}") from error

    def poll(self) -> None:
        """Do what is due, and raise any fatal error.

        It goes by the wall clock, which keeps running while simulated time is paused.
        """
        now_ns = time.monotonic_ns()
        self._check_threads(now_ns)
        for camera in self._cameras:
            camera.poll(now_ns)
        if now_ns - self._followed_ns > _FOLLOW_NS:
            self._followed_ns = now_ns
            inputs = {each for camera in self._cameras for each in camera.inputs}
            self._problems = {each: each.follow() for each in inputs}
        if now_ns - self._reported_ns > _REPORT_NS:
            self._reported_ns = now_ns
            for camera in self._cameras:
                camera.report(self._problems)

    def stop(self) -> bool:
        """Returns False if a worker is stuck, and the process must end without cleaning up."""
        if self._shared is None:
            return True
        workers: list[Any] = [camera.stages for camera in self._cameras]
        workers += [*self._shared.networks.values(), self._shared.assessing]
        stopped = all(worker.stop(2.0) for worker in workers)
        if stopped:
            self._shared.pool.close()
        return stopped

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
        parameters = Parameters(node, lambda new, _: setattr(camera.intake, "settings", new))
        if parameters.settings.decoder != self._settings.decoder:
            raise SettingsError("the cameras share one `decoder`, so set it in the /** section")
        camera = Camera(node, parameters.settings, shared, name)
        self._cameras.append(camera)
        self._camera_parameters[name] = parameters

    def _reconfigure(self, settings: PipelineSettings, given: list[Parameter]) -> None:
        """With several cameras, a parameter that is set on this node is set on all or on none."""
        for name, parameters in self._camera_parameters.items():
            try:
                parameters.settings_with(given)
            except SettingsError as error:
                raise SettingsError(f"camera '{name}': {error}") from error
        for node in self.camera_nodes:
            node.set_parameters_atomically(given)
        if not self.camera_nodes:
            self._cameras[0].intake.settings = settings

    def _check_threads(self, now_ns: int) -> None:
        assert self._shared is not None
        self._shared.assessing.check()
        for camera in self._cameras:
            camera.stages.check()
            if camera.stages.busy_s > _HUNG_S:
                raise CompletionError(
                    f"preparing or publishing a frame has taken over {_HUNG_S:g} s"
                )
        for pipeline, network in self._shared.networks.items():
            network.check()
            backend = pipeline.completer.backend
            if backend.activity:
                self._built_ns[pipeline] = now_ns
            if min(network.busy_s, (now_ns - self._built_ns.get(pipeline, 0)) / 1e9) > _HUNG_S:
                raise BackendError(f"the {backend.name} backend has not answered for {_HUNG_S:g} s")
