"""Where each scan lies relative to the camera: its extrinsic calibration, and the rig's motion.

Frames are named without a leading slash.
"""

from __future__ import annotations

import contextlib
import functools
from typing import NamedTuple

import numpy as np

from ..errors import FrameError
from ..frame.scans import PlacedScan
from ..geometry import transforms
from ..geometry.frames import FrameSource
from ..geometry.motion import sweep_at
from ..rig.rig import Camera, Lidar
from ..sensors.clouds import Scan
from .health import Health
from .motion_sources import ODOM_FRAME, WORLD_FRAME, MotionSource, MotionSources
from .tf_lookup import TfLookup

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


class Placement:
    """Places scans for one camera."""

    def __init__(self, camera: Camera, frames: FrameSource, health: Health) -> None:
        self.lookup, self._health = TfLookup(frames, health), health
        self.motion = MotionSources(camera, self.lookup, health)
        self._lidar_frames: dict[int, str] = {}
        # The source of the last frame's pose, and the camera's place on its body.
        self._carrier: tuple[MotionSource, np.ndarray] | None = None

    @property
    def camera(self) -> Camera:
        """That of `motion`."""
        return self.motion.camera

    def add_scan(self, lidar: Lidar, frame: str, camera_frame: str) -> None:
        """Note a LiDAR's frame, and where TF has the rig now."""
        self._lidar_frames[lidar.number] = frame
        with contextlib.suppress(FrameError):  # It is said when a frame needs the pose.
            self.motion.follow_tf(frame, camera_frame)

    def is_world(self, frame: str, camera_frame: str) -> bool:
        """Whether a cloud in this frame stands still, as a LiDAR odometry publishes it."""
        if frame and frame == self.motion.topic.fixed != self.motion.topic.body:
            return True
        named = frame == self.camera.motion.fixed_frame or WORLD_FRAME.search(frame)
        # Some simulators call a sensor's own frame "map".
        return bool(frame and named) and self.lookup.is_live(camera_frame, frame)

    def place(
        self, lidar: Lidar, scan: Scan, origin_ns: int, span_s: tuple[float, float], image: Moment
    ) -> Placed:
        """Raises a `FrameError` if the scan has no pose relative to the camera."""
        frame = scan.frame_id.lstrip("/")
        if self.is_world(frame, image.frame):
            return self._from_world(lidar, scan, frame, image)
        if lidar.camera_from_lidar and ODOM_FRAME.search(frame):
            said = f"the cloud is in the fixed frame '{frame}', and no odometry has the rig in it"
            raise FrameError("no_transform", f"{said}; publish that, or use the LiDAR's own topic")
        camera_from_lidar = self.camera_from_lidar(lidar, frame, image)
        problems = []
        for source in self.motion.in_order():
            try:
                if not self.motion.ready(source, frame, image.frame):
                    continue
                body_from_lidar = self._body_from_lidar(
                    source, lidar, frame, image, camera_from_lidar
                )
                sweep = sweep_at(source.poses, body_from_lidar, origin_ns, span_s, image.time_ns)
                fixed_from_body = source.poses.at(image.time_ns)
                if sweep is None or fixed_from_body is None:
                    raise self.motion.no_pose(source, image.time_ns)
            except FrameError as error:
                problems.append(str(error))
                continue
            assumed = "" if source.body else ", which has an empty child_frame_id"
            self.motion.use(source, f"the rig's motion comes from {source.name}{assumed}")
            body_from_camera = body_from_lidar @ transforms.inverse(camera_from_lidar)
            self._carrier = source, body_from_camera
            return Placed(
                PlacedScan(scan, camera_from_lidar, sweep), fixed_from_body @ body_from_camera
            )
        return Placed(
            PlacedScan(scan, camera_from_lidar), None, self.motion.without_motion(problems)
        )

    def expected_pose(self, time_ns: int) -> np.ndarray | None:
        """The `world_from_camera` that an image of this time is likely to get once its scan comes."""
        if self._carrier is None:
            return None
        source, body_from_camera = self._carrier
        fixed_from_body = source.poses.at(time_ns)
        return None if fixed_from_body is None else fixed_from_body @ body_from_camera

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
            own = self.motion.livox_for(frame, image.frame) or frame
            pose = self.lookup.at(image.frame, own, image.stamp_ns)
        except FrameError as error:
            if error.cause != "no_transform":
                raise
            for other, pose in known.items():
                with contextlib.suppress(FrameError):
                    return pose @ self.lookup.at(other, frame, image.stamp_ns)
            parameter = "lidar.extra_poses" if lidar.number else "camera_from_lidar"
            raise FrameError(error.cause, f"{error}; publish it, or set {parameter}") from error
        if own != frame:
            said = (
                f"the cloud is FAST-LIO's, and its frame '{frame}' is some centimetres from '{own}'"
            )
            self._health.warn("lio_cloud", f"{said}, whose pose is used for it")
        return pose

    def camera_from_base(self, camera_frame: str, placed: PlacedScan) -> np.ndarray | None:
        """The pose of TF's base_footprint or base_link, if TF joins one to the LiDAR or the camera."""
        watch, lidar_frame = self.lookup.watch, placed.scan.frame_id.lstrip("/")
        sensors = {} if placed.at_image_time else {lidar_frame: placed.camera_from_lidar}
        for frame, camera_from_frame in {camera_frame: np.eye(4), **sensors}.items():
            for link in watch.lineage(frame):
                if link.endswith(("base_link", "base_footprint")):
                    footprint = link.replace("base_link", "base_footprint")
                    for base in (footprint, link) if footprint in watch.frames else (link,):
                        with contextlib.suppress(FrameError):
                            pose = (
                                np.eye(4) if base == frame else self.lookup.latest(frame, base)[0]
                            )
                            return camera_from_frame @ pose
        return None

    def _from_world(self, lidar: Lidar, scan: Scan, frame: str, image: Moment) -> Placed:
        """Brings the points to the rig once, by its pose at the image's time."""
        topic, camera_from_rig = self.motion.topic, transforms.OPTICAL_FROM_BODY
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
                self.lookup.at(image.frame, frame, image.stamp_ns)
            )
            world_from_camera = frame_from_camera
        self.motion.use(
            topic if by_odometry else self.motion.tf, f"the cloud is in the fixed frame '{frame}'"
        )
        at_rig = scan.moved(transforms.inverse(frame_from_camera @ camera_from_rig))
        return Placed(PlacedScan(at_rig, camera_from_rig, at_image_time=True), world_from_camera)

    def _body_from_lidar(
        self,
        source: MotionSource,
        lidar: Lidar,
        frame: str,
        image: Moment,
        camera_from_lidar: np.ndarray,
    ) -> np.ndarray:
        """Directly, or by way of another sensor whose place on the body is known."""
        body, lidars, tf = source.body or "base_link", self.camera.lidars, source is self.motion.tf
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
            self._health.warn("child_frame", f"no odometry is used, since {said}")
        raise FrameError("motion", f"{said}; set motion.body_from_lidar")

    def _on_body(self, body: str, frame: str) -> np.ndarray:
        if body == frame or self.motion.livox_for(body, frame) == frame:
            return np.eye(4)
        pose = self.lookup.at(body, frame, None)
        if self.camera.motion.found and self.lookup.moves(body, frame):  # As another robot's would.
            raise FrameError("motion", f"'{frame}' moves relative to '{body}'")
        return pose
