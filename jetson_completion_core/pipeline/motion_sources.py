"""Where the rig's poses come from: an Odometry topic, or a fixed frame in TF."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ..errors import FrameError, SettingsError
from ..geometry import transforms
from ..geometry.conflicts import TransformWatch
from ..geometry.odometry import Odometry
from ..rig.rig import Camera
from .health import Health
from .tf_lookup import TfLookup

# REP 105's names, and that of LOAM and FAST-LIO.
ODOM_FRAME = re.compile(r"(^|[/_])odom($|_)|^camera_init$")
WORLD_FRAME = re.compile(rf"{ODOM_FRAME.pattern}|(^|[/_])(map|world|earth|utm)$")

_OTHER_CLOCK_S = 1.0


class MotionSource:
    """One source of motion: the poses of `body` in `fixed`."""

    def __init__(self, name: str = "") -> None:
        self.name, self.fixed, self.body = name, "", ""
        self.poses, self.watch = Odometry(), TransformWatch()
        self.latest_ns = 0  # The time of the newest pose.
        self.missed_ns: int | None = None  # What that was when a frame last found no pose.


class MotionSources:
    """Follows both sources for one camera, and knows which is in use."""

    def __init__(self, camera: Camera, lookup: TfLookup, health: Health) -> None:
        self.camera = camera
        self.jumps = 0  # Counts the times that the poses so far stopped fitting those that follow.
        self.topic, self.tf = MotionSource(), MotionSource()
        self._lookup, self._health = lookup, health
        self._in_use: MotionSource | None = None

    def follow(self, camera: Camera) -> None:
        """Go on with the rig as it is now resolved. A topic that works is kept if others appear."""
        if self._in_use is self.topic and self.topic.name in camera.motion.rivals:
            camera = Camera(camera.settings, (self.topic.name,))
        self.camera = camera

    def in_order(self) -> list[MotionSource]:
        """The source in use comes first, since a change of source ends the timeline."""
        sources = [self.topic] * bool(self.camera.motion.odometry_topic) + [self.tf]
        return sorted(sources, key=lambda each: each is not self._in_use)

    def add_odometry(self, message: Any, time_ns: int) -> None:
        """Take in an Odometry."""
        if self.topic.name != self.camera.motion.odometry_topic:
            self.topic = MotionSource(self.camera.motion.odometry_topic)
        pose = transforms.pose_numbers(message.pose.pose.position, message.pose.pose.orientation)
        try:
            self._add_pose(self.topic, time_ns, transforms.from_pose(pose))
        except SettingsError as error:
            self._health.warn("odometry", f"the odometry is unusable: {error}")
            return
        self.topic.fixed = message.header.frame_id.lstrip("/")
        self.topic.body = message.child_frame_id.lstrip("/")
        self.topic.watch.add("fixed", "body", pose, time_ns)

    def follow_tf(self, frame: str, camera_frame: str) -> bool:
        """Note where TF has the rig now. Returns whether TF is a source of motion."""
        motion, tf, watch = self.camera.motion, self.tf, self._lookup.watch
        may_find = motion.found and self.camera.settings.sync.clock == "stamp"
        if not (tf.fixed or motion.fixed_frame or may_find):
            return False
        if not tf.fixed:
            for body in frame, camera_frame:
                lineage = watch.lineage(body)
                above = [each for each in lineage[1:] if may_find and ODOM_FRAME.search(each)]
                fixed = motion.fixed_frame or "".join(above[:1])
                if (
                    fixed
                    and lineage[-1] == watch.lineage(fixed)[-1]
                    and not WORLD_FRAME.search(body)
                ):
                    tf.name, tf.fixed, tf.body = fixed, fixed, body
                    break
            else:
                if motion.fixed_frame:
                    self._lookup.latest(motion.fixed_frame, frame)  # For its error.
                return False
        pose, time_ns = self._lookup.latest(tf.fixed, tf.body)
        self._add_pose(tf, time_ns, pose)
        return True

    def ready(self, source: MotionSource, frame: str, camera_frame: str) -> bool:
        """False if there is no such source. One that is there and of no use raises a `FrameError`."""
        if source is self.tf:
            return self.follow_tf(frame, camera_frame)
        if source.name != self.camera.motion.odometry_topic:
            raise FrameError("motion", f"'{self.camera.motion.odometry_topic}' has no pose yet")
        if source.watch.conflict("fixed", "body"):
            raise FrameError(
                "motion", f"two publishers disagree on '{source.name}'; stop one of them"
            )
        return True

    def no_pose(self, source: MotionSource, time_ns: int) -> FrameError:
        """The error for a frame at a time that the source's poses do not reach."""
        ahead_s = (source.latest_ns - time_ns) / 1e9
        is_fresh = source.latest_ns != source.missed_ns and source.missed_ns is not None
        source.missed_ns = source.latest_ns
        if is_fresh and abs(ahead_s) > _OTHER_CLOCK_S:
            said = f"the odometry from '{source.name}' is stamped {abs(ahead_s):.1f} s "
            said += f"{'after' if ahead_s > 0 else 'before'} the images, so it is not used"
            self._health.warn("odometry_clock", said)
        return FrameError("motion", f"'{source.name}' has no pose near the scan's time")

    def use(self, source: MotionSource, said: str) -> None:
        """Note that a frame has its pose from this source."""
        source.missed_ns = None
        if source is not self._in_use:
            self._in_use, self._health.motion, self.jumps = source, said, self.jumps + 1
            self._health.log(said)
            self._health.forget("several_odometries", "child_frame")

    def without_motion(self, problems: list[str]) -> str:
        """Why a scan has no odometry, if the user expects otherwise. If not, that is only noted."""
        motion = self.camera.motion
        reason = "there is no Odometry topic, and TF has no odom frame"
        if problems or not motion.found:
            reason = problems[0] if problems else "motion.source is none"
        elif motion.rivals:
            reason = f"the motion could be that of {' or '.join(motion.rivals)}"
            self._health.warn("several_odometries", f"no odometry is used, since {reason}")
        if (
            (problems and not motion.found)
            or self._in_use
            or self.camera.settings.sync.rate == "camera"
        ):
            return reason
        self._health.motion = f"the motion is measured without odometry: {reason}"
        return ""

    def livox_for(self, body: str, sensor: str) -> str:
        """The frame that stands for FAST-LIO's body, where TF does not join that to a sensor.

        The body is the IMU, which a Livox has inside it, and FAST-LIO publishes no link to it.
        """
        if (self.topic.fixed, self.topic.body) != ("camera_init", body):
            return ""
        lineage = self._lookup.watch.lineage
        root = lineage(sensor)[-1]
        if root == lineage(body)[-1]:
            return ""
        livoxes = [each for each in {sensor, *self._lookup.watch.frames} if "livox" in each]
        livoxes = [each for each in livoxes if lineage(each)[-1] == root]
        return livoxes[0] if len(livoxes) == 1 else ""

    def _add_pose(self, source: MotionSource, time_ns: int, pose: np.ndarray) -> None:
        source.poses.add(time_ns, pose)
        source.latest_ns = time_ns
        if source.poses.jump and (source is self._in_use or not self.camera.motion.found):
            self.jumps += 1
            said = f"the odometry from '{source.name}' jumps by {source.poses.jump}"
            self._health.warn("odometry_jump", f"{said}, and deskewing leaves the jump out")
