"""Finding the camera and the LiDAR among a bag's topics."""

from __future__ import annotations

import contextlib
import itertools
import os
from typing import NamedTuple, Sequence

from ..errors import DataError, FrameError
from ..sensors.clouds import LIVOX_ADVICE
from ..sensors.images import VIDEO_ADVICE, VIDEO_TYPES
from .bag import Bag
from .layout import Selection

IMAGES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
ODOMETRY = ("nav_msgs/Odometry",)
TRANSFORMS = ("tf2_msgs/TFMessage", "tf/tfMessage")
CLOUDS, _INFOS = ("sensor_msgs/PointCloud2",), ("sensor_msgs/CameraInfo",)


class RigTopics(NamedTuple):
    """`camera_info` is empty where a file gives the calibration."""

    image: str
    camera_info: str
    points: str


def of_kind(bag: Bag, kinds: Sequence[str]) -> list[str]:
    """The topics of these types."""
    return sorted(name for name, topic in bag.topics.items() if topic.kind in kinds)


def transform_topics(bag: Bag, static: bool) -> list[str]:
    """The topics like /tf_static, or those like /tf."""
    return [topic for topic in of_kind(bag, TRANSFORMS) if topic.endswith("tf_static") == static]


def named(bag: Bag, name: str, kinds: Sequence[str]) -> str:
    """The topic that the user named, with or without its leading slash."""
    for topic in bag.topics:
        if topic.strip("/") == name.strip("/"):
            kind = bag.topics[topic].kind
            if kind not in kinds:
                advice = f"; {LIVOX_ADVICE}" if kind.endswith("/CustomMsg") else ""
                raise DataError(f"{topic} is a {kind}, not a {' or '.join(kinds)}{advice}")
            return topic
    raise DataError(
        f"the bag has no {name}; its {kinds[0]} topics: {', '.join(of_kind(bag, kinds)) or 'none'}"
    )


def colour_topics(bag: Bag) -> list[str]:
    """One image topic for each camera."""
    images = [topic for topic in of_kind(bag, IMAGES) if not _is_depth(bag, topic)]
    images = [
        topic for topic in images if topic.removesuffix("/compressed") not in set(images) - {topic}
    ]
    return _without_outputs(bag, images)


def find_topics(
    bag: Bag, selection: Selection, needs_info: bool, extra_topics: Sequence[str] = ()
) -> RigTopics:
    """The topics that were named, and for the rest the only ones that fit."""
    images = [] if selection.image else colour_topics(bag)
    image = _chosen(bag, selection.image, IMAGES, images, "--image, or take all with --cameras all")
    extra = [named(bag, topic, CLOUDS) for topic in extra_topics]
    clouds = [topic for topic in of_kind(bag, CLOUDS) if topic not in extra] or extra[:1]
    flags = "--points, and any further LiDARs with --lidar.extra-topics"
    points = _chosen(bag, selection.points, CLOUDS, clouds, flags)
    if points in extra:
        raise DataError(f"{points} is the main LiDAR, so take it out of lidar.extra_topics")
    if not needs_info:
        return RigTopics(image, "", points)
    infos = of_kind(bag, _INFOS)
    shared = {
        info: len(os.path.commonprefix([info.split("/"), image.split("/")])) for info in infos
    }
    beside = [info for info in infos if shared[info] == max(shared.values())]
    return RigTopics(
        image, _chosen(bag, selection.camera_info, _INFOS, beside, "--camera-info"), points
    )


def _chosen(bag: Bag, name: str, kinds: Sequence[str], candidates: list[str], flag: str) -> str:
    if name:
        return named(bag, name, kinds)
    candidates = _without_outputs(bag, candidates)
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise DataError(
            f"the bag has several topics to choose from: {', '.join(candidates)}. Name one with {flag}"
        )
    listing = ", ".join(f"{topic} ({bag.topics[topic].kind})" for topic in sorted(bag.topics))
    advice = "; name a calibration file in camera.info_file" if kinds == _INFOS else ""
    if kinds == CLOUDS and any(topic.kind.endswith("/CustomMsg") for topic in bag.topics.values()):
        advice = f"; {LIVOX_ADVICE}"
    videos = [name for name, topic in bag.topics.items() if topic.kind.endswith(VIDEO_TYPES)]
    if kinds == IMAGES and videos:
        raise DataError(f"the images on {videos[0]} are video, such as h264; {VIDEO_ADVICE}")
    raise DataError(f"the bag has no {' or '.join(kinds)} topic{advice}. It has: {listing}")


def _without_outputs(bag: Bag, topics: list[str]) -> list[str]:
    """A bag that was recorded while the node ran holds the node's own topics too."""
    outputs = tuple(topic[: -len("dense")] for topic in bag.topics if topic.endswith("depth/dense"))
    return [topic for topic in topics if not topic.startswith(outputs)] or topics


def _is_depth(bag: Bag, topic: str) -> bool:
    for entry in itertools.islice(bag.read([topic]), 3):
        with contextlib.suppress(FrameError):
            message = bag.message(entry)
            return (getattr(message, "encoding", "") or getattr(message, "format", "")).startswith(
                ("32FC1", "16UC1")
            )
    return False
