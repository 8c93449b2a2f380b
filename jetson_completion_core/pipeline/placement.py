"""Where each scan lies relative to the camera: its extrinsic calibration, and the rig's motion.

Frames are named without a leading slash.
"""

from __future__ import annotations

import contextlib
import functools
import re
from typing import Any, NamedTuple

import numpy as np

from ..errors import FrameError, SettingsError
from ..geometry import transforms
from ..geometry.conflicts import TransformWatch
from ..geometry.frames import FrameSource, Mounting
from ..geometry.motion import sweep_at
from ..geometry.odometry import Odometry
from ..rig.rig import Camera, Lidar
from ..sensors.camera import Calibration
from ..sensors.clouds import Scan
from ..sensors.sparse_depth import PlacedScan
from .health import Health

_MAX_FRAMES = 64
# REP 105's names, and that of LOAM and FAST-LIO.
_ODOM = re.compile(r"(^|[/_])odom($|_)|^camera_init$")
_WORLD = re.compile(rf"{_ODOM.pattern}|(^|[/_])(map|world|earth|utm)$")
_from_pose = functools.lru_cache(transforms.from_pose)


class Moment(NamedTuple):
    """The image that scans are placed for."""

    frame: str
    stamp_ns: int
    time_ns: int  # On the clock that pairs it.


class Placed(NamedTuple):
    """A scan as the pipeline takes it."""

    scan: PlacedScan
    world_from_camera: np.ndarray | None = None
    not_moved: str = ""  # Why it is used as it is, if the user expects otherwise.


class _Source:
    """One source of motion: the poses of `body` in `fixed`."""

    def __init__(self, name: str = "") -> None:
        self.name, self.fixed, self.body = name, "", ""
        self.poses, self.watch = Odometry(), TransformWatch()


class Placement:
    """Holds the transforms and the odometry of one camera."""

    def __init__(self, camera: Camera, frames: FrameSource, health: Health) -> None:
        self.camera = camera
        self.jumps = 0  # Counts the times that the poses so far stopped fitting those that follow.
        self._frames, self._health = frames, health
        self._mountings: dict[tuple[str, str], Mounting] = {}
        self._lidar_frames: dict[int, str] = {}
        self._topic, self._tf = _Source(), _Source()
        self._in_use: _Source | None = None

    def add_odometry(self, message: Any, time_ns: int) -> None:
        """Take in an Odometry."""
        if self._topic.name != self.camera.motion.odometry_topic:
            self._topic = _Source(self.camera.motion.odometry_topic)
        pose = transforms.pose_numbers(message.pose.pose.position, message.pose.pose.orientation)
        try:
            self._add_pose(self._topic, time_ns, transforms.from_pose(pose))
        except SettingsError as error:
            self._health.warn("odometry", f"the odometry is unusable: {error}")
            return
        self._topic.fixed = message.header.frame_id.lstrip("/")
        self._topic.body = message.child_frame_id.lstrip("/")
        self._topic.watch.add("fixed", "body", pose, time_ns)

    def add_scan(self, lidar: Lidar, frame: str, camera_frame: str) -> None:
        """Note a LiDAR's frame, and where TF has the rig now."""
        self._lidar_frames[lidar.number] = frame
        with contextlib.suppress(FrameError):  # It is said when a frame needs the pose.
            self._follow_tf(frame, camera_frame)

    def moves(self, camera_frame: str, frame: str) -> bool:
        """Whether TF has shown the camera moving relative to this frame."""
        mounting = self._mountings.get((camera_frame, frame))
        return bool(mounting and mounting.moves)

    def in_own_frame(self, calibration: Calibration, frame: str) -> Calibration:
        """Without P's baseline, if TF has that too: the frame is then the second camera's own."""
        if not any(calibration.baseline_m):
            return calibration
        sides, baseline_m = set(), np.array(calibration.baseline_m)
        for other in self._frames.watch.frames[: 4 * _MAX_FRAMES]:
            with contextlib.suppress(FrameError):
                pose = self._frames.latest(frame, other)[0]
                parallel = np.allclose(pose[:3, :3], np.eye(3), atol=0.05)
                for side in (1, -1) if parallel else ():
                    if np.linalg.norm(pose[:3, 3] - side * baseline_m) < 0.1 * np.linalg.norm(
                        baseline_m
                    ):
                        sides.add(side)
        return calibration.without_baseline() if sides == {1} else calibration

    def is_world(self, frame: str, camera_frame: str) -> bool:
        """Whether a cloud in this frame stands still, as a LiDAR odometry publishes it."""
        if frame and frame == self._topic.fixed != self._topic.body:
            return True
        named = frame == self.camera.motion.fixed_frame or _WORLD.search(frame)
        if not (frame and named and frame in self._frames.watch.frames):
            return False  # Some simulators call a sensor's own frame "map".
        try:
            return bool(self._frames.latest(camera_frame, frame)[1])
        except FrameError:
            return False

    def place(
        self, lidar: Lidar, scan: Scan, origin_ns: int, span_s: tuple[float, float], image: Moment
    ) -> Placed:
        """Raises a `FrameError` if the scan has no pose relative to the camera."""
        frame, motion = scan.frame_id.lstrip("/"), self.camera.motion
        if self.is_world(frame, image.frame):
            return self._from_world(lidar, scan, frame, image)
        if lidar.camera_from_lidar and _ODOM.search(frame):
            said = f"the cloud is in the fixed frame '{frame}', and no odometry has the rig in it"
            raise FrameError("no_transform", f"{said}; publish that, or use the LiDAR's own topic")
        camera_from_lidar = self.camera_from_lidar(lidar, frame, image)
        # The source in use is tried first, since a change of source ends the timeline.
        sources = [self._topic] * bool(motion.odometry_topic) + [self._tf]
        problems = []
        for source in sorted(sources, key=lambda each: each is not self._in_use):
            try:
                if not self._ready(source, frame, image.frame):
                    continue
                body_from_lidar = self._body_from_lidar(
                    source, lidar, frame, image, camera_from_lidar
                )
                sweep = sweep_at(source.poses, body_from_lidar, origin_ns, span_s, image.time_ns)
                fixed_from_body = source.poses.at(image.time_ns)
                if sweep is None or fixed_from_body is None:
                    raise FrameError("motion", f"'{source.name}' has no pose near the scan's time")
            except FrameError as error:
                problems.append(str(error))
                continue
            self._use(source, f"the rig's motion comes from {source.name}")
            world_from_camera = (
                fixed_from_body @ body_from_lidar @ transforms.inverse(camera_from_lidar)
            )
            return Placed(PlacedScan(scan, camera_from_lidar, sweep), world_from_camera)
        return Placed(PlacedScan(scan, camera_from_lidar), None, self._without_motion(problems))

    def camera_from_lidar(self, lidar: Lidar, frame: str, image: Moment) -> np.ndarray:
        """As given; or from TF; or by TF from another LiDAR, whose pose is given."""
        if lidar.camera_from_lidar:
            return _from_pose(lidar.camera_from_lidar)
        known = {
            self._lidar_frames[other.number]: _from_pose(other.camera_from_lidar)
            for other in self.camera.lidars
            if other.camera_from_lidar and other.number in self._lidar_frames
        }
        if frame in known:
            return known[frame]
        try:
            own = self._livox_for(frame, image.frame) or frame
            return self._looked_up(image.frame, own, image.stamp_ns)
        except FrameError as error:
            if error.cause != "no_transform":
                raise
            for other, pose in known.items():
                with contextlib.suppress(FrameError):
                    return pose @ self._looked_up(other, frame, image.stamp_ns)
            parameter = "lidar.extra_poses" if lidar.number else "camera_from_lidar"
            raise FrameError(error.cause, f"{error}; publish it, or set {parameter}") from error

    def _from_world(self, lidar: Lidar, scan: Scan, frame: str, image: Moment) -> Placed:
        """Brings the points to the rig once, by its pose at the image's time."""
        topic, camera_from_rig = self._topic, transforms.OPTICAL_FROM_BODY
        by_odometry = frame == topic.fixed
        if by_odometry and lidar.camera_from_lidar:
            camera_from_rig = _from_pose(lidar.camera_from_lidar)
            body_from_lidar = (
                _from_pose(lidar.body_from_lidar) if lidar.body_from_lidar else np.eye(4)
            )
            body_from_camera = body_from_lidar @ transforms.inverse(camera_from_rig)
        elif by_odometry:
            body_from_camera = transforms.inverse(self.camera_from_lidar(lidar, topic.body, image))
            # A LiDAR odometry's body is at the LiDAR. A robot's base is not, so the camera stands in.
            camera_from_rig = (
                camera_from_rig if "base" in topic.body else transforms.inverse(body_from_camera)
            )
        if by_odometry:
            published, smooth = (
                topic.poses.as_published(image.time_ns),
                topic.poses.at(image.time_ns),
            )
            if published is None or smooth is None:
                said = f"the cloud is in the fixed frame '{frame}', and {topic.name} has no pose"
                raise FrameError("no_transform", f"{said} near the image's time")
            frame_from_camera, world_from_camera = (
                published @ body_from_camera,
                smooth @ body_from_camera,
            )
        else:
            frame_from_camera = transforms.inverse(
                self._looked_up(image.frame, frame, image.stamp_ns)
            )
            world_from_camera = frame_from_camera
        self._use(topic if by_odometry else self._tf, f"the cloud is in the fixed frame '{frame}'")
        at_rig = scan.moved(transforms.inverse(frame_from_camera @ camera_from_rig))
        return Placed(PlacedScan(at_rig, camera_from_rig), world_from_camera)

    def _ready(self, source: _Source, frame: str, camera_frame: str) -> bool:
        """False if there is no such source. One that is there and of no use raises a `FrameError`."""
        if source is self._tf:
            return self._follow_tf(frame, camera_frame)
        if source.name != self.camera.motion.odometry_topic:
            raise FrameError("motion", f"'{self.camera.motion.odometry_topic}' has no pose yet")
        if source.watch.conflict("fixed", "body"):
            raise FrameError(
                "motion", f"two publishers disagree on '{source.name}'; stop one of them"
            )
        return True

    def _without_motion(self, problems: list[str]) -> str:
        """Why a scan is used as it is, if the user expects otherwise. If not, that is only noted."""
        motion = self.camera.motion
        reason = "there is no Odometry topic, and TF has no odom frame"
        if problems or not motion.found:
            reason = problems[0] if problems else "motion.source is none"
        elif motion.rivals:
            reason = f"the motion could be that of {' or '.join(motion.rivals)}"
            self._health.warn("several_odometries", f"scans are not deskewed, since {reason}")
        if (
            (problems and not motion.found)
            or self._in_use
            or self.camera.settings.sync.rate == "camera"
        ):
            return reason
        self._health.motion = f"scans are not deskewed: {reason}"
        return ""

    def _body_from_lidar(
        self,
        source: _Source,
        lidar: Lidar,
        frame: str,
        image: Moment,
        camera_from_lidar: np.ndarray,
    ) -> np.ndarray:
        """Directly, or by way of another sensor whose place on the body is known."""
        body, lidars, tf = source.body or "base_link", self.camera.lidars, source is self._tf
        for other in (lidar, *(each for each in lidars if each.number in self._lidar_frames)):
            own = frame if other is lidar else self._lidar_frames[other.number]
            with contextlib.suppress(FrameError):
                if other.body_from_lidar and not tf:
                    pose = _from_pose(other.body_from_lidar)
                else:
                    pose = self._on_body(body, own)
                if other is lidar:
                    return pose
                return (
                    pose
                    @ transforms.inverse(self.camera_from_lidar(other, own, image))
                    @ camera_from_lidar
                )
        with contextlib.suppress(FrameError):
            return self._on_body(body, image.frame) @ camera_from_lidar
        said = f"TF does not place '{frame}' on '{body}', the child_frame_id of '{source.name}'"
        if not source.body:
            said = f"'{source.name}' has an empty child_frame_id"
            self._health.warn("child_frame", f"scans are not deskewed, since {said}")
        raise FrameError("motion", f"{said}; set motion.body_from_lidar")

    def _on_body(self, body: str, frame: str) -> np.ndarray:
        if body == frame or self._livox_for(body, frame) == frame:
            return np.eye(4)
        pose = self._looked_up(body, frame, None)
        if self.camera.motion.found and self.moves(body, frame):  # As another robot's would.
            raise FrameError("motion", f"'{frame}' moves relative to '{body}'")
        return pose

    def _livox_for(self, body: str, sensor: str) -> str:
        """The frame that stands for FAST-LIO's body, where TF does not join that to a sensor.

        The body is the IMU, which a Livox has inside it, and FAST-LIO publishes no link to it.
        """
        if (self._topic.fixed, self._topic.body) != ("camera_init", body):
            return ""
        lineage = self._frames.watch.lineage
        root = lineage(sensor)[-1]
        if root == lineage(body)[-1]:
            return ""
        livoxes = [each for each in {sensor, *self._frames.watch.frames} if "livox" in each]
        livoxes = [each for each in livoxes if lineage(each)[-1] == root]
        return livoxes[0] if len(livoxes) == 1 else ""

    def _follow_tf(self, frame: str, camera_frame: str) -> bool:
        """Note where TF has the rig now. Returns whether TF is a source of motion."""
        motion, tf, watch = self.camera.motion, self._tf, self._frames.watch
        may_find = motion.found and self.camera.settings.sync.clock == "stamp"
        if not (tf.fixed or motion.fixed_frame or may_find):
            return False
        if not tf.fixed:
            for body in frame, camera_frame:
                lineage = watch.lineage(body)
                above = [each for each in lineage[1:] if may_find and _ODOM.search(each)]
                fixed = motion.fixed_frame or "".join(above[:1])
                if fixed and lineage[-1] == watch.lineage(fixed)[-1] and not _WORLD.search(body):
                    tf.name, tf.fixed, tf.body = fixed, fixed, body
                    break
            else:
                if motion.fixed_frame:
                    self._latest(motion.fixed_frame, frame)  # For its error.
                return False
        pose, time_ns = self._latest(tf.fixed, tf.body)
        self._add_pose(tf, time_ns, pose)
        return True

    def _add_pose(self, source: _Source, time_ns: int, pose: np.ndarray) -> None:
        source.poses.add(time_ns, pose)
        if source.poses.jump and (source is self._in_use or not self.camera.motion.found):
            self.jumps += 1
            said = f"the odometry from '{source.name}' jumps by {source.poses.jump}"
            self._health.warn("odometry_jump", f"{said}, and deskewing leaves the jump out")

    def _use(self, source: _Source, said: str) -> None:
        if source is not self._in_use:
            self._in_use, self._health.motion, self.jumps = source, said, self.jumps + 1
            self._health.log(said)
            self._health.forget("several_odometries", "child_frame")

    def _looked_up(self, target: str, frame: str, stamp_ns: int | None) -> np.ndarray:
        """From TF: at a stamp, or the newest."""
        pose, latest_ns = self._latest(target, frame)
        if len(self._mountings) == _MAX_FRAMES:
            self._mountings.popitem()
        mounting = self._mountings.setdefault((target, frame), Mounting())
        exact = functools.partial(self._frames.at, target, frame)
        return mounting.at(latest_ns if stamp_ns is None else stamp_ns, pose, latest_ns, exact)

    def _latest(self, target: str, frame: str) -> tuple[np.ndarray, int]:
        if not (target and frame):
            raise FrameError("no_transform", "a message has no frame_id to look up in TF")
        conflict = self._frames.watch.conflict(target, frame)
        if conflict and conflict.flickers:
            raise FrameError("tf_conflict", conflict.message)
        if conflict:
            self._health.warn("tf_rivals", f"{conflict.message}, and the later value is used")
        return self._frames.latest(target, frame)
