"""The bag that `replay` writes: the node's topics, and the transforms that place them."""

from __future__ import annotations

import contextlib
from typing import Any, Sequence

import numpy as np

from ...bags.bag import Bag
from ...bags.playback import Listeners
from ...bags.recorded_rig import offer_of
from ...bags.writer import BagWriter
from ...errors import FrameError, SettingsError
from ...geometry import transforms
from ...geometry.conflicts import path_to_root
from ...pipeline.capture import Capture
from ...pipeline.outputs import Outputs
from ...sensors.clouds import stamp_ns


class DepthBag:
    """Every message is written at its own stamp. Give `listeners` to the playback."""

    def __init__(self, source: Bag, writer: BagWriter, topics: Sequence[str]) -> None:
        self._topics = topics  # Their names under depth/.
        self._writer, self._messages = writer, writer.messages
        self.listeners: Listeners = dict.fromkeys(
            offer_of(source).transform_topics(static=False), self._tf
        )
        self._static: dict[str, tuple[str, np.ndarray]] = {}  # Each child's parent and pose.
        self._moving: dict[str, str] = {}  # Each child's parent.
        self._cameras: set[str] = set()
        self._first_ns = 0
        for entry in source.read(offer_of(source).transform_topics(static=True)):
            with contextlib.suppress(FrameError):
                for parent, child, pose, _ in _links(source.message(entry)):
                    self._static[child] = parent, pose

    def add(self, camera: str, outputs: Outputs, time_ns: int) -> None:
        """Write one frame's topics, in the camera's namespace if it has one."""
        self._first_ns = self._first_ns or time_ns
        if camera not in self._cameras:
            if self._mount(outputs.capture) or not self._cameras:
                self._write_static()
            self._cameras.add(camera)
        namespace = f"/{camera}" if camera else ""
        for topic in self._topics:
            message = outputs.message(topic, self._messages, time_ns)
            self._writer.write(f"{namespace}/depth/{topic}", time_ns, message)

    def _tf(self, message: Any) -> None:
        links = [link for link in _links(message) if link[3] > 0]
        if links:
            self._moving.update({child: parent for parent, child, *_ in links})
            self._first_ns = self._first_ns or links[0][3]
            self._write("/tf", links[0][3], links)

    def _mount(self, capture: Capture) -> bool:
        """Make TF agree with a `camera_from_lidar` that was given. Returns whether it changed."""
        given = capture.settings.camera_from_lidar
        if not given:
            return False
        pose = transforms.from_pose(given)
        scans = [each for each in capture.scans if np.array_equal(each.camera_from_lidar, pose)]
        camera = capture.image.header.frame_id.lstrip("/")
        lidar = scans[0].scan.frame_id.lstrip("/") if scans else ""
        if not (camera and lidar) or camera == lidar:
            return False
        parents = {**self._moving, **{child: link[0] for child, link in self._static.items()}}
        camera_from_lidar = scans[0].camera_from_lidar
        # Hang the camera on the LiDAR, unless that would cut it off from the rest of the robot.
        alone = lidar not in parents and lidar not in parents.values()
        if camera in path_to_root(parents, lidar) or (alone and camera in parents):
            child, link = lidar, (camera, camera_from_lidar)
        else:
            child, link = camera, (lidar, np.linalg.inv(camera_from_lidar))
        if child not in self._moving:
            self._static[child] = link
        return child not in self._moving

    def _write_static(self) -> None:
        """All links go into one message, since a latched topic keeps only its last."""
        links = [
            (parent, child, pose, self._first_ns) for child, (parent, pose) in self._static.items()
        ]
        if links:
            self._write("/tf_static", self._first_ns, links)

    def _write(
        self, topic: str, time_ns: int, links: list[tuple[str, str, np.ndarray, int]]
    ) -> None:
        new = self._messages
        stamped = [
            new.transform(new.header(link_ns, parent), child, pose)
            for parent, child, pose, link_ns in links
        ]
        self._writer.write(topic, time_ns, new.new("tf2_msgs/TFMessage", transforms=stamped))


def _links(message: Any) -> list[tuple[str, str, np.ndarray, int]]:
    """The parent, child, pose and stamp of each rigid transform in a TFMessage of ROS 1 or 2."""
    links = []
    for link in message.transforms:
        with contextlib.suppress(SettingsError):
            pose = transforms.from_message(link.transform.translation, link.transform.rotation)
            frames = link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")
            links.append((*frames, pose, stamp_ns(link)))
    return links
