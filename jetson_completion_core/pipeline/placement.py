"""Where each scan lies relative to the camera: its extrinsic calibration, and its deskewing."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..errors import FrameError, SettingsError
from ..geometry import transforms
from ..geometry.conflicts import TransformWatch
from ..geometry.frames import FrameSource, Mounting, conflict_between
from ..geometry.motion import Sweep, sweep_at
from ..geometry.odometry import Odometry
from ..rig.settings import PipelineSettings
from .health import Health

_MAX_FRAMES = 32


class Placement:
    """Holds the transforms and the odometry. Frames are named without a leading slash."""

    def __init__(self, frames: FrameSource, health: Health) -> None:
        self._frames, self._health = frames, health
        self.mounting = Mounting()  # Of the first LiDAR that was looked up.
        self._mountings: dict[tuple[str, str], Mounting] = {}
        self._odometry, self._body_frame = Odometry(), ""
        self._odometry_watch = TransformWatch()
        self._followed_frame = ""  # With motion.fixed_frame, the LiDAR that stands for the body.
        self.main_frame = ""  # That of the main topic, whose transforms the parameters can give.
        self._from_pose = functools.lru_cache(transforms.from_pose)

    def add_odometry(self, message: Any, time_ns: int, topic: str) -> None:
        """Take in an Odometry."""
        pose = transforms.pose_numbers(message.pose.pose.position, message.pose.pose.orientation)
        try:
            fixed_from_body = transforms.from_pose(pose)
        except SettingsError as error:
            self._health.warn("odometry", f"the odometry is unusable: {error}")
            return
        self._body_frame = message.child_frame_id.lstrip("/")
        self._odometry_watch.add("fixed", "body", pose, time_ns)
        self._add_pose(time_ns, fixed_from_body, topic)

    def follow_fixed_frame(self, settings: PipelineSettings, lidar: str) -> None:
        """Note where TF has the rig now, if that is the source of motion."""
        fixed = settings.motion.fixed_frame.lstrip("/")
        if not fixed:
            return
        try:
            pose, time_ns = self._frames.latest(fixed, self._followed_frame or lidar)
            self._followed_frame = self._followed_frame or lidar
            self._add_pose(time_ns, pose, fixed)
        except FrameError as error:
            self._health.warn("fixed_frame", str(error))

    def camera_from_lidar(
        self,
        settings: PipelineSettings,
        camera: str,
        lidar: str,
        image_ns: int,
        extra: bool = False,
    ) -> np.ndarray:
        """The extrinsic calibration at an image's stamp, or a `FrameError`."""
        given = settings.camera_from_lidar
        if given and not extra:
            return self._from_pose(given)
        latest = self._latest_of(camera, lidar, extra, "camera_from_lidar", given)
        if (camera, lidar) not in self._mountings:
            if len(self._mountings) == _MAX_FRAMES:
                self._mountings.popitem()
            self._mountings[camera, lidar] = Mounting() if self._mountings else self.mounting
        lookup = getattr(self._frames, "at", None)
        exact = functools.partial(lookup, camera, lidar) if lookup else None
        return self._mountings[camera, lidar].at(image_ns, *latest, exact)

    def sweep(
        self,
        settings: PipelineSettings,
        lidar: str,
        origin_ns: int,
        span_s: tuple[float, float],
        image_ns: int,
        extra: bool = False,
    ) -> Sweep | None:
        """The LiDAR's motion from a scan to an image. None without a source of motion."""
        source = settings.motion.odometry_topic or settings.motion.fixed_frame
        if not source:
            if settings.sync.rate == "camera":
                raise FrameError("motion", "set motion.odometry_topic or motion.fixed_frame")
            return None
        self.follow_fixed_frame(settings, lidar)
        body_from_lidar = self._body_from_lidar(settings, lidar, extra)
        sweep = sweep_at(self._odometry, body_from_lidar, origin_ns, span_s, image_ns)
        if sweep is None:
            raise FrameError("motion", f"'{source}' has no pose near the scan's time")
        return sweep

    def _body_from_lidar(self, settings: PipelineSettings, lidar: str, extra: bool) -> np.ndarray:
        motion = settings.motion
        if motion.fixed_frame:
            conflict = conflict_between(self._frames, motion.fixed_frame.lstrip("/"), lidar)
            if conflict and conflict.flickers:
                raise FrameError("motion", conflict.message)
        elif self._odometry_watch.conflict("fixed", "body"):
            message = f"two publishers disagree on '{motion.odometry_topic}'; stop one of them"
            raise FrameError("motion", message)
        elif motion.body_from_lidar and not extra:
            return self._from_pose(motion.body_from_lidar)
        body = self._followed_frame if motion.fixed_frame else self._body_frame
        if body in ("", lidar):
            return np.eye(4)
        given = () if motion.fixed_frame else motion.body_from_lidar
        return self._latest_of(body, lidar, extra, "motion.body_from_lidar", given)[0]

    def _latest_of(
        self, target: str, lidar: str, extra: bool, parameter: str, given: tuple[float, ...]
    ) -> tuple[np.ndarray, int]:
        """From TF. Failing that, an extra LiDAR is reached through the main one's `given` pose."""
        if not extra:
            return self._latest(target, lidar, f"set {parameter}")
        hint = "take the topic out of lidar.extra_topics"
        if given and lidar == self.main_frame:
            return self._from_pose(given), 0
        try:
            return self._latest(target, lidar, hint)
        except FrameError as error:
            if not (given and self.main_frame and error.cause == "no_transform"):
                raise
        main_from_lidar, time_ns = self._latest(self.main_frame, lidar, hint)
        return self._from_pose(given) @ main_from_lidar, time_ns

    def _add_pose(self, time_ns: int, pose: np.ndarray, source: str) -> None:
        self._odometry.add(time_ns, pose)
        if self._odometry.jump:
            self._health.warn(
                "odometry_jump",
                f"the odometry from '{source}' jumps by {self._odometry.jump}; deskewing leaves "
                "the jump out. Use a continuous source with one publisher, such as odom, not map",
            )

    def _latest(self, target: str, lidar: str, hint: str) -> tuple[np.ndarray, int]:
        if not (target and lidar):
            raise FrameError("no_transform", f"a message has no frame_id to look up in TF; {hint}")
        conflict = conflict_between(self._frames, target, lidar)
        if conflict and conflict.flickers:
            raise FrameError("tf_conflict", f"{conflict.message}, or {hint}")
        if conflict:
            self._health.warn("tf_conflict", f"{conflict.message}. The later value is used")
        try:
            return self._frames.latest(target, lidar)
        except FrameError as error:
            raise FrameError(error.cause, f"{error}; publish it, or {hint}") from error
