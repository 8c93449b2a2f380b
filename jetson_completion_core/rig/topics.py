"""Finding the cameras and the LiDAR among the topics on offer."""

from __future__ import annotations

import functools
import os
import posixpath
import re
from typing import Any, Callable, Mapping, Sequence, Tuple

from ..errors import DataError, SettingsError
from ..sensors.images import VIDEO_ADVICE, VIDEO_TYPES
from ..sensors.livox import CUSTOM_MSGS
from ..settings import updated
from .settings import PipelineSettings

IMAGES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
INFOS = ("sensor_msgs/CameraInfo",)
CLOUDS = ("sensor_msgs/PointCloud2", *CUSTOM_MSGS)
ODOMETRY = ("nav_msgs/Odometry",)
TRANSFORMS = ("tf2_msgs/TFMessage", "tf/tfMessage")

Viewpoint = Tuple[str, Tuple[float, ...]]  # A camera's frame, and its stereo baseline.

_TRANSPORT = re.compile("/(compressed|compressedDepth|zstd|theora|ffmpeg)$")
# What image_proc and the drivers make of one camera's picture, the most useful first.
_VERSIONS = "image_raw image image_color image_rect_color image_rect image_mono".split()
_PANORAMA = re.compile("(range|signal|near_?ir|reflec|reflectivity|intensity|ambient)_image")
_DERIVED_CLOUD = re.compile("registered|effected|(^|[/_])map($|[/_])", re.IGNORECASE)
_RADAR_FIELDS = re.compile("doppler|rcs|snr|range_?rate", re.IGNORECASE)
_FEW_POINTS = 2000
_PACKETS = re.compile("(Scan|Packets?|PacketMsg|UdpFrame)$")
_PACKET_ADVICE = "run its driver's converter, which publishes a PointCloud2, and use that topic"
_COMPRESSED_CLOUD = "/CompressedPointCloud2"
_UNPACK_ADVICE = (
    "unpack it with `ros2 run point_cloud_transport republish`, which publishes a PointCloud2, and "
    "use that topic"
)


def info_topic_beside(image_topic: str) -> str:
    """Where image_transport has a camera's CameraInfo."""
    return posixpath.join(posixpath.dirname(_TRANSPORT.sub("", image_topic)), "camera_info")


def wrong_kind(topic: str, kind: str, kinds: Sequence[str]) -> str:
    """Says that a topic has another type than those that can be read, with any cure."""
    said = f"{topic} is a {kind}, not a {' or '.join(kinds[:2])}"
    if kind.endswith(VIDEO_TYPES):
        return f"{said}: it is video, such as h264; {VIDEO_ADVICE}"
    if kind.endswith(_COMPRESSED_CLOUD):
        return f"{said}; {_UNPACK_ADVICE}"
    return f"{said}; {_PACKET_ADVICE}" if _is_packets(kind) else said


def _is_packets(kind: str) -> bool:
    """Whether it is a LiDAR's data in a form that has to be converted first."""
    if kind.endswith(_COMPRESSED_CLOUD):
        return True
    return bool(_PACKETS.search(kind)) and not re.search("^sensor_msgs/|radar", kind)


class Offer:
    """Topics with their types, such as sensor_msgs/Image. `first` reads a topic's first message."""

    def __init__(self, kinds: Mapping[str, str], first: Callable[[str], Any] = lambda _: None):
        self.kinds, self._first = kinds, functools.lru_cache(None)(first)

    def of_kind(self, kinds: Sequence[str]) -> list[str]:
        """The topics of these types."""
        return sorted(topic for topic, kind in self.kinds.items() if kind in kinds)

    def transform_topics(self, static: bool) -> list[str]:
        """The topics like /tf_static, or those like /tf."""
        return [each for each in self.of_kind(TRANSFORMS) if each.endswith("tf_static") == static]

    def named(self, name: str, kinds: Sequence[str]) -> str:
        """The topic that the user named, with or without its leading slash."""
        for topic, kind in self.kinds.items():
            if topic.strip("/") == name.strip("/"):
                if kind not in kinds:
                    raise DataError(wrong_kind(topic, kind, kinds))
                return topic
        others = ", ".join(self.of_kind(kinds)) or "none"
        raise DataError(f"the bag has no {name}; its {kinds[0]} topics: {others}")

    def camera_names(self) -> tuple[str, ...]:
        """A name for each camera."""
        return tuple(camera_names(self._images() or [self._only([], IMAGES, "")]))

    def with_topics(self, settings: PipelineSettings) -> PipelineSettings:
        """One camera's settings, with the topics that they name, and the only ones that fit."""
        camera, lidar, odometry = settings.camera, settings.lidar, settings.motion.odometry_topic
        image = self.named(camera.image_topic or self._image(settings.cameras), IMAGES)
        extra = [self.named(topic, CLOUDS) for topic in lidar.extra_topics]
        points = self.named(lidar.topic or self._cloud(extra), CLOUDS)
        if points in extra:
            raise SettingsError(f"{points} is the main LiDAR, so take it out of lidar.extra_topics")
        info = "" if camera.info_file else self.named(camera.info_topic or self._info(image), INFOS)
        changes = {"camera.image_topic": image, "camera.info_topic": info, "lidar.topic": points}
        changes["motion.odometry_topic"] = odometry and self.named(odometry, ODOMETRY)
        return updated(settings, {**changes, "lidar.extra_topics": extra})

    def viewpoint(self, settings: PipelineSettings) -> Viewpoint | None:
        """Of a camera that has its topics. None where it is not known yet."""
        info = settings.camera.info_topic and self._first(settings.camera.info_topic)
        p = getattr(info, "p", getattr(info, "P", [0.0] * 12))
        return self._frame(settings.camera.image_topic), (float(p[3]), float(p[7]))

    def _image(self, cameras: tuple[str, ...]) -> str:
        topics = self._images()
        if not cameras:
            return self._only(topics, IMAGES, "--image, or take all with --cameras all")
        found, beneath = camera_names(topics), [t for t in topics if cameras[0] in t.split("/")]
        if cameras[0] not in found and len(beneath) != 1:
            raise DataError(
                f"the bag has no single image topic for the camera '{cameras[0]}'; set its "
                f"camera.image_topic, or choose among: {', '.join(found) or 'none'}"
            )
        return found.get(cameras[0]) or beneath[0]

    def _images(self) -> list[str]:
        """One topic for each camera: no depth, no LiDAR's panorama, and no second transport."""
        ranked: dict[Any, list[tuple[int, int, str]]] = {}
        maybe_grey = []  # 16UC1 is depth by convention, but some grey cameras use it.
        for topic in self._inputs(IMAGES):
            message, base = self._first(topic), _TRANSPORT.sub("", topic)
            encoding = getattr(message, "encoding", "") or getattr(message, "format", "")
            if _PANORAMA.search(topic) or encoding.startswith("32FC1"):
                continue
            if encoding.startswith("16UC1"):
                maybe_grey += [] if "depth" in topic.lower() or base != topic else [topic]
                continue
            folder, name = posixpath.split(base)
            camera = (folder, self._frame(topic)) if name in _VERSIONS else base
            version = _VERSIONS.index(name) if name in _VERSIONS else 0
            ranked.setdefault(camera, []).append((version, len(topic), topic))
        return sorted(min(versions)[2] for versions in ranked.values()) or maybe_grey

    def _info(self, image: str) -> str:
        infos = self._inputs(INFOS)
        if info_topic_beside(image) in infos:
            return info_topic_beside(image)
        others = {info_topic_beside(topic) for topic in self.of_kind(IMAGES)}
        frame = self._frame(image)

        def nearness(info: str) -> tuple[bool, int]:
            shared = os.path.commonprefix([info.split("/"), image.split("/")])
            return bool(frame) and self._frame(info) == frame, len(shared)

        # The intake tells another camera's CameraInfo by its frame. Where it cannot, the name must.
        infos = [
            i for i in infos if i not in others or (frame and self._frame(i) not in ("", frame))
        ]
        nearest = [info for info in infos if nearness(info) == max(map(nearness, infos))]
        return self._only(nearest, INFOS, "--camera-info", f" for {image} ('{frame}')")

    def _cloud(self, extra: list[str]) -> str:
        """A LiDAR's own scans come before what an odometry or a depth camera makes."""
        clouds = [topic for topic in self._inputs(CLOUDS) if topic not in extra] or extra[:1]
        packets = [topic for topic, kind in self.kinds.items() if _is_packets(kind)]
        radars = [t for t in clouds if self._is_radar(t) or self._is_not_from(packets, t)]
        clouds = [topic for topic in clouds if topic not in radars]
        lidars = [topic for topic in clouds if not self._is_depth_camera(topic)]
        if not lidars and (packets or (radars and not clouds)):
            said = [wrong_kind(topic, self.kinds[topic], CLOUDS) for topic in packets[:1]]
            said += [
                f"{t} seems to be no LiDAR; if it is one, add --points {t}" for t in clouds + radars
            ]
            raise DataError(f"the bag has no LiDAR's cloud: {'. '.join(said)}")
        scans = [topic for topic in lidars if not _DERIVED_CLOUD.search(topic)]
        flags = "--points, and any further LiDARs with --lidar.extra-topics"
        return self._only(scans or lidars or clouds, CLOUDS, flags)

    def _is_radar(self, topic: str) -> bool:
        fields = " ".join(field.name for field in getattr(self._first(topic), "fields", ()))
        return "radar" in f"{topic} {self._frame(topic)}".lower() or bool(
            _RADAR_FIELDS.search(fields)
        )

    def _is_not_from(self, packets: list[str], topic: str) -> bool:
        """Beside a LiDAR's packets, a few points in another frame are a radar's or a sonar's."""
        cloud = self._first(topic)
        few = 0 < getattr(cloud, "width", 0) * getattr(cloud, "height", 0) < _FEW_POINTS
        return bool(packets) and few and self._frame(topic) not in map(self._frame, packets)

    def _is_depth_camera(self, topic: str) -> bool:
        fields = [field.name for field in getattr(self._first(topic), "fields", ())]
        named_so = re.search("depth|stereo|zed", topic) or "optical" in self._frame(topic)
        return bool(named_so) or "rgb" in fields

    def _only(self, topics: list[str], kinds: Sequence[str], flag: str, whose: str = "") -> str:
        if len(topics) == 1:
            return topics[0]
        if topics:
            raise DataError(
                f"the bag has several topics to choose from: {', '.join(topics)}. Name one with {flag}"
            )
        videos = [topic for topic, kind in self.kinds.items() if kind.endswith(VIDEO_TYPES)]
        if kinds == IMAGES and videos:
            raise DataError(wrong_kind(videos[0], self.kinds[videos[0]], kinds))
        listing = ", ".join(
            f"{topic} ({kind}" + (f" in '{self._frame(topic)}')" if kind in kinds else ")")
            for topic, kind in sorted(self.kinds.items())
        )
        advice = "; name a calibration file in camera.info_file" if kinds == INFOS else ""
        raise DataError(f"the bag has no {kinds[0]} topic{whose}{advice}. It has: {listing}")

    def _inputs(self, kinds: Sequence[str]) -> list[str]:
        """A bag that was recorded while the node ran holds the node's own topics too."""
        outputs = tuple(
            each[: -len("dense")] for each in self.kinds if each.endswith("depth/dense")
        )
        topics = self.of_kind(kinds)
        return [topic for topic in topics if not topic.startswith(outputs)] or topics

    def _frame(self, topic: str) -> str:
        header = getattr(self._first(topic), "header", None)
        return str(header.frame_id).lstrip("/") if header else ""


def camera_names(topics: list[str]) -> dict[str, str]:
    """A name for each image topic: the shortest part of it that tells it from the others."""
    parts = [topic.strip("/").split("/") for topic in topics]
    while len(parts) > 1 and all(len(own) > 1 and own[0] == parts[0][0] for own in parts):
        parts = [own[1:] for own in parts]
    named: dict[str, str] = {}
    for topic, own in zip(topics, parts):
        length = 1
        while length < len(own) and sum(other[:length] == own[:length] for other in parts) > 1:
            length += 1
        name = re.sub("[^A-Za-z0-9]+", "_", "_".join(own[:length])).strip("_")
        name = name if name[:1].isalpha() else f"camera_{name}"
        named[f"{name}_{len(named)}" if name in named else name] = topic
    return named
