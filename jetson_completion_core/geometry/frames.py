"""Transforms between named frames, as TF messages give them."""

from __future__ import annotations

from typing import Any, Callable, Protocol

import numpy as np

from ..errors import FrameError, SettingsError
from . import transforms
from .conflicts import TransformWatch
from .motion import Trajectory

_VELOCITY_SPAN_NS = 20_000_000


class FrameSource(Protocol):
    """tf2_ros in the node, and a `FrameTree` for bags."""

    watch: TransformWatch

    def latest(self, target: str, source: str) -> tuple[np.ndarray, int]:
        """The newest target_from_source with its time, 0 if it is static; or `no_transform`."""

    def at(self, target: str, source: str, time_ns: int) -> np.ndarray | None:
        """The transform at a past time, or None."""

    def restart(self) -> None:
        """Time has gone back: forget the transforms that move, or they would shadow the new ones."""


def no_transform(target: str, source: str, detail: str) -> FrameError:
    """The error for two frames that TF does not join."""
    return FrameError(
        "no_transform", f"TF has no transform from '{source}' to '{target}' ({detail})"
    )


class Mounting:
    """camera_from_lidar over time, for a camera on a pan-tilt head."""

    def __init__(self) -> None:
        self.moves = False
        self._first: np.ndarray | None = None
        self._trajectory = Trajectory()

    def at(
        self,
        time_ns: int,
        latest: np.ndarray,
        latest_ns: int,
        exact: Callable[[int], np.ndarray | None],
    ) -> np.ndarray:
        """The transform at a time, given the newest. One that has never changed holds for ever.

        `exact` looks up a past time in TF. A time beyond the newest transform is extrapolated.
        """
        if not latest_ns:
            return latest
        pose = exact(time_ns) if 0 < time_ns <= latest_ns else None
        earlier = exact(latest_ns - _VELOCITY_SPAN_NS) if pose is None else None
        self._first = latest if self._first is None else self._first
        for known in (latest, pose, earlier):
            if known is not None and not np.allclose(known, self._first, atol=1e-3):
                self.moves = True
        if earlier is not None:
            self._trajectory.clear()
            self._trajectory.add(latest_ns - _VELOCITY_SPAN_NS, earlier)
        self._trajectory.add(latest_ns, latest)
        if pose is None:
            pose = self._trajectory.at(time_ns) if self.moves else latest
        if pose is None:
            raise FrameError(
                "no_transform", "the camera moves, and TF has no pose of it near the image's time"
            )
        return pose


class FrameTree:
    """The content of /tf and /tf_static."""

    def __init__(self) -> None:
        self.watch = TransformWatch()
        self._links: dict[str, np.ndarray | Trajectory] = {}

    def add(self, message: Any, static: bool) -> None:
        """Take in a TFMessage. Like tf2, this passes over a transform that is not rigid."""
        for link in message.transforms:
            numbers = transforms.pose_numbers(link.transform.translation, link.transform.rotation)
            try:
                pose = transforms.from_pose(numbers)
            except SettingsError:
                continue
            child, parent = link.child_frame_id.lstrip("/"), link.header.frame_id.lstrip("/")
            time_ns = link.header.stamp.sec * 10**9 + link.header.stamp.nanosec
            self.watch.add(parent, child, numbers, None if static else time_ns)
            known = self._links.get(child)
            trajectory = known if isinstance(known, Trajectory) else Trajectory()
            trajectory.add(time_ns, pose)
            self._links[child] = pose if static else trajectory

    def latest(self, target: str, source: str) -> tuple[np.ndarray, int]:
        """See `FrameSource`."""
        links = [link for chain in self._chains(target, source) for link in chain]
        time_ns = min((link.latest_ns for link in links if isinstance(link, Trajectory)), default=0)
        pose = self.at(target, source, time_ns)
        if pose is None:
            raise no_transform(target, source, "the links between them share no time")
        return pose, time_ns

    def at(self, target: str, source: str, time_ns: int) -> np.ndarray | None:
        """See `FrameSource`."""
        common_from = [np.eye(4), np.eye(4)]
        for side, chain in enumerate(self._chains(target, source)):
            for link in chain:
                pose = link.at(time_ns) if isinstance(link, Trajectory) else link
                if pose is None:
                    return None
                common_from[side] = pose @ common_from[side]
        return np.linalg.inv(common_from[0]) @ common_from[1]

    def restart(self) -> None:
        """See `FrameSource`. Each trajectory does so by itself."""

    def _chains(self, target: str, source: str) -> list[list[np.ndarray | Trajectory]]:
        """The links from each of the two frames up to the first frame that they share."""
        paths = [self.watch.lineage(frame) for frame in (target, source)]
        if paths[0][-1] != paths[1][-1]:
            frames = self.watch.frames
            raise no_transform(target, source, f"its frames: {', '.join(frames) or 'none'}")
        return [
            [self._links[frame] for frame in own if frame not in other]
            for own, other in (paths, paths[::-1])
        ]
