"""Input that looks sound and is not: a frozen sensor, and stamps that cannot be true."""

from __future__ import annotations

from collections import deque
from typing import Any, Callable

import cv2
import numpy as np

from ..errors import FrameError
from .health import Health
from .pairing import LATE_NS
from .stream import RECENT_NS, SILENCE_NS, Stream

_END_OF_STAMPS_NS = 2**31 * 10**9  # A header's seconds are an int32.
_IDENTICAL = 5
_MOVED_M, _MOVED_RAD = 0.2, 0.05
_THUMBNAIL, _CHANGED_SHARE = (48, 27), 0.03
_NOTABLY_LATE_NS, _FAR_APART_NS = 500_000_000, 30 * 10**9
_LASTING_SCANS = 20
_MAX_FRAMES = 8


def check_stamps(name: str, stream: Stream, by_arrival: bool, health: Health) -> None:
    """Raise a `FrameError` if the newest stamp of the "images" or the "scans" is of no use."""
    # The outputs carry the image's stamp, whichever clock pairs it.
    if stream.time_ns >= _END_OF_STAMPS_NS and (name == "images" or not by_arrival):
        raise FrameError(
            "bad_stamp", f"one of the {name} has a stamp that no ROS 2 header can hold"
        )
    if by_arrival:
        return
    if not stream.time_ns:
        raise FrameError("zero_stamp", f"the {name} are stamped 0")
    if stream.stands_still:
        said = f"the {name}' stamps stand still at {stream.time_ns / 1e9:.3f} s"
        raise FrameError("still_stamp", said)
    if stream.step_s:
        said = f"the {name}' stamps step by {stream.step_s:+.0f} s against their arrival times"
        health.warn("clock_step", said)


def thumbnail(rgb: np.ndarray) -> np.ndarray:
    """A tiny grey copy of an image."""
    return cv2.resize(rgb, _THUMBNAIL, interpolation=cv2.INTER_AREA).mean(axis=2)


def same_scene(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two thumbnails differ only by noise, as those of a rig at rest do."""
    change = second - first
    noticeable = max(first.std() / 6, 1.5)
    return bool((np.abs(change - np.median(change)) > noticeable).mean() < _CHANGED_SHARE)


class Repeats:
    """Finds a frozen sensor. Only a simulated one at rest sends the same thing again and again."""

    def __init__(self) -> None:
        self.count, self._fingerprint = 0, 0
        self._first: tuple[Any, np.ndarray | None] | None = None
        self._first_thumbnail: np.ndarray | None = None
        self._moved = False

    def add(self, fingerprint: int) -> bool:
        """Take in a message's content. Returns whether it has come suspiciously often."""
        if not fingerprint or fingerprint != self._fingerprint:
            self.count, self._first, self._first_thumbnail, self._moved = 0, None, None, False
        self.count, self._fingerprint = self.count + 1, fingerprint
        return self.count >= _IDENTICAL

    def contradicted(
        self, image: Any, pose: np.ndarray | None, decode: Callable[[Any], np.ndarray] | None
    ) -> bool:
        """Whether a LiDAR repeats itself although its `pose`, or the scene in the image, has changed."""
        first_image, first_pose = self._first or (image, pose)
        self._first = first_image, pose if first_pose is None else first_pose
        if self.count < _IDENTICAL or self._moved:
            return self._moved
        if pose is not None and first_pose is not None:
            change = np.abs(np.linalg.inv(first_pose) @ pose - np.eye(4))
            self._moved = change[:3, 3].max() > _MOVED_M or change[:3, :3].max() > _MOVED_RAD
        if decode and self._first_thumbnail is None:
            self._first_thumbnail = thumbnail(decode(first_image))
        if decode and self._first_thumbnail is not None and not self._moved:
            self._moved = not same_scene(self._first_thumbnail, thumbnail(decode(image)))
        return self._moved


class TopicFrames:
    """The frames that one topic carries."""

    def __init__(self) -> None:
        self._heard_ns: dict[str, int] = {}
        self._last = ""
        self._returned_ns: int | None = None

    def add(self, frame: str, arrival_ns: int) -> None:
        """Take in a message's frame."""
        if frame != self._last and frame in self._heard_ns:
            self._returned_ns = arrival_ns
        if frame in self._heard_ns or len(self._heard_ns) < _MAX_FRAMES:
            self._last, self._heard_ns[frame] = frame, arrival_ns
        for other in list(self._heard_ns)[1:]:
            if abs(arrival_ns - self._heard_ns[other]) > RECENT_NS:
                del self._heard_ns[other]

    def rivals(self, now_ns: int, pose_given: bool) -> str:
        """Names the frames, if they take turns or if a given pose can be for only the first."""
        alternate = self._returned_ns is not None and now_ns - self._returned_ns < SILENCE_NS
        several = len(self._heard_ns) > 1 and (pose_given or alternate)
        return ", ".join(self._heard_ns) if several else ""


class Clocks:
    """Tells a LiDAR on another clock from one that is only late, or whose messages are lost."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._apart = 0  # For how many scans in a row.
        self._recent_ns: deque[int] = deque(maxlen=_LASTING_SCANS)

    def compare(
        self, end_ns: int, arrival_ns: int, name: str, advice: Callable[[float], str]
    ) -> None:
        """Take in a scan that ends at `end_ns`. `advice` words the change of offset that would fit."""
        health, images = self._health, self._health.images
        if (
            not images.time_ns
            or images.stands_still
            or abs(images.arrival_ns - arrival_ns) > SILENCE_NS
        ):
            return
        # A sweep arrives when it is over, so its end is what compares with an image's stamp.
        behind_ns = images.time_ns - images.arrival_ns - (end_ns - arrival_ns)
        gap_ns = min(abs(behind_ns), abs(images.time_ns - end_ns))
        self._apart = self._apart + 1 if gap_ns > _NOTABLY_LATE_NS else 0
        self._recent_ns.append(behind_ns)
        if self._apart < (_LASTING_SCANS if health.outputs.live(arrival_ns) else 2):
            return
        if gap_ns < _FAR_APART_NS and any(each.lost_share for each in (images, *health.lidars)):
            return
        seconds = abs(behind_ns) / 1e9
        # A backlog on an overloaded machine grows and shrinks. An offset between clocks does not.
        recent_ns = list(self._recent_ns)[-self._apart :]
        varies = max(recent_ns) - min(recent_ns) > _NOTABLY_LATE_NS / 2
        if gap_ns < (_FAR_APART_NS if varies else LATE_NS):
            late, early = (name, "images") if behind_ns > 0 else ("images", name)
            health.warn(
                "late", f"the {late} come {seconds:.1f} s after the {early} of their time", name
            )
        else:
            said = f"The clocks differ by {seconds:.1f} s between the images and the {name}"
            said += ", unless this machine is overloaded" if gap_ns < 3 * LATE_NS else ""
            health.warn("clocks", f"{said}. {advice(behind_ns / 1e9)}", name)
