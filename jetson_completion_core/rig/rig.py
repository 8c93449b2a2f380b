"""The rig: its cameras, the LiDARs that each of them uses, and its source of motion.

The node and every command that reads a bag get theirs from `resolve`.
"""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Callable, NamedTuple

import numpy as np

from ..errors import SettingsError
from ..geometry.transforms import to_pose
from ..settings import updated
from .settings import POSE_LENGTH, PipelineSettings
from .topics import ODOMETRY, Offer, Viewpoint

log = logging.getLogger(__name__)

# Drivers and LiDAR odometries say in a topic's name what they have done to its messages.
_RECTIFIED = re.compile(r"(^|/|(?<!not)(?<!non)(?<!un)_)rect(ified)?($|[/_])")
_DESKEWED = re.compile(r"(?<![a-z])(deskew|undistort|registered|compensat|rectified)")
_POSES: dict[str, Callable[[PipelineSettings], tuple[float, ...]]] = {
    "camera_from_lidar": lambda settings: settings.camera_from_lidar,
    "lidar.extra_poses": lambda settings: settings.lidar.extra_poses,
}


class Lidar(NamedTuple):
    """One LiDAR, as one camera sees it. A pose is x y z qx qy qz qw, or empty to take it from TF."""

    number: int  # Its place in `Camera.lidars`.
    topic: str
    camera_from_lidar: tuple[float, ...]
    body_from_lidar: tuple[float, ...]
    offset_s: float  # Added to its scans' times.
    deskewed: bool  # All its points are as they were at the header's stamp.


class Motion(NamedTuple):
    """Where the rig's poses come from. If it is `found`, TF's odom frame is the second choice."""

    odometry_topic: str = ""
    fixed_frame: str = ""
    found: bool = False  # The user named no source, so it is no fault if there is none.
    rivals: tuple[str, ...] = ()  # Odometry topics, if there are too many to choose one.


@dataclass(frozen=True)
class Camera:
    """One camera, with all that its depth is made from."""

    settings: PipelineSettings
    odometry_topics: tuple[str, ...] = ()  # Those on offer.

    @property
    def name(self) -> str:
        """Its namespace, or empty for a rig's only camera."""
        return self.settings.cameras[0] if self.settings.cameras else ""

    @cached_property
    def rectified(self) -> bool:
        """Whether its images are rectified already."""
        camera = self.settings.camera
        return camera.rectified or bool(_RECTIFIED.search(camera.image_topic) and not camera.raw)

    @cached_property
    def lidars(self) -> tuple[Lidar, ...]:
        """In the order of `lidar.topic` and `lidar.extra_topics`."""
        settings, lidar = self.settings, self.settings.lidar
        topics = lidar.topic or "points", *lidar.extra_topics
        poses = settings.camera_from_lidar, *lidar.poses
        offsets_s = 0.0, *(lidar.extra_offsets_s or [0.0] * len(lidar.extra_topics))
        return tuple(
            Lidar(
                number,
                topic,
                pose,
                () if number else settings.motion.body_from_lidar,
                settings.sync.lidar_offset_s + offset_s,
                lidar.deskewed or bool(_DESKEWED.search(topic)),
            )
            for number, (topic, pose, offset_s) in enumerate(zip(topics, poses, offsets_s))
        )

    @cached_property
    def motion(self) -> Motion:
        """The source that is named, or else the only Odometry topic, or else TF's odom frame."""
        motion, topics = self.settings.motion, self.odometry_topics
        if motion.source == "none":
            return Motion()
        if motion.odometry_topic or motion.fixed_frame:
            return Motion(motion.odometry_topic, motion.fixed_frame.lstrip("/"))
        return Motion(topics[0], found=True) if len(topics) == 1 else Motion("", "", True, topics)

    def offset_advice(self, number: int, later_s: float) -> str:
        """Tells the user which parameter adds this much to one LiDAR's time."""
        offsets_s = np.array([each.offset_s for each in self.lidars])
        offsets_s[number] += later_s
        if not number:
            return f"Set sync.lidar_offset_s to about {offsets_s[0]:.3f}"
        extra = ", ".join(f"{offset_s:.3f}" for offset_s in offsets_s[1:] - offsets_s[0])
        return f"Set lidar.extra_offsets_s to about [{extra}]"

    def calibrated(self, number: int, camera_from_lidar: np.ndarray, later_s: float = 0) -> Camera:
        """With another pose for one LiDAR, and that much added to its time. The others stay."""
        extra = (own or (0.0,) * POSE_LENGTH for own in self.settings.lidar.poses)
        poses = [self.settings.camera_from_lidar, *extra]
        poses[number] = tuple(round(value, 6) + 0 for value in to_pose(camera_from_lidar))
        extra_poses = [value for own in poses[1:] for value in own]
        changes = {
            "camera_from_lidar": poses[0],
            "lidar.extra_poses": extra_poses if any(extra_poses) else [],
        }
        placed = Camera(updated(self.settings, changes), self.odometry_topics)
        return placed.delayed(number, later_s)

    def delayed(self, number: int, later_s: float) -> Camera:
        """With this much added to one LiDAR's time. The others stay."""
        offsets_s = np.array([each.offset_s for each in self.lidars]) - self.lidars[0].offset_s
        offsets_s[number] += later_s
        extra_s = np.round(offsets_s[1:] - offsets_s[0], 4)
        first_s = self.lidars[0].offset_s + (0 if number else round(later_s, 4))
        changes = {
            "sync.lidar_offset_s": round(first_s, 6),
            "lidar.extra_offsets_s": extra_s.tolist() if extra_s.any() else [],
        }
        return Camera(updated(self.settings, changes), self.odometry_topics)


class Rig(NamedTuple):
    """`given` are the parameters for the whole robot, before any camera's own."""

    given: PipelineSettings
    cameras: tuple[Camera, ...]


def resolve(
    given: PipelineSettings,
    offer: Offer,
    settings_of: Callable[[str], PipelineSettings] | None = None,
) -> Rig:
    """The rig that the parameters describe, with what they leave open chosen from the `offer`.

    `settings_of` gives the parameters of one of `cameras`, if those differ from `given`.
    """
    names = given.cameras
    if names == ("all",):
        names = offer.camera_names()
        log.info("the cameras are named %s", ", ".join(names))
    own = [updated(settings_of(n) if settings_of else given, {"cameras": [n]}) for n in names]
    own = [offer.with_topics(each) for each in own or [given]]
    for name, pose_of in _POSES.items():
        sharing = [each for each in own if any(pose_of(given)) and pose_of(each) == pose_of(given)]
        if len(sharing) > 1 and not _may_be_stereo([offer.viewpoint(each) for each in sharing]):
            raise SettingsError(
                f"one {name} cannot be right for several cameras; set it in each camera's own "
                "section of the parameter file, or unset it and publish their frames in TF"
            )
    odometry_topics = tuple(offer.of_kind(ODOMETRY))
    return Rig(given, tuple(Camera(each, odometry_topics) for each in own))


def _may_be_stereo(viewpoints: list[Viewpoint | None]) -> bool:
    """A stereo pair has one frame, and so one pose. Only the baselines in CameraInfo differ."""
    known = list(filter(None, viewpoints))
    return len({frame for frame, _ in known}) <= 1 and len(set(known)) == len(known)
