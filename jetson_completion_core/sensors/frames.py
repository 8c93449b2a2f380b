"""Transforms between named frames, as TF messages give them."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from ..errors import FrameError, SettingsError
from . import transforms
from .clouds import stamp_ns
from .motion import Trajectory


class FrameSource(Protocol):
    """tf2_ros in the node, and a `FrameTree` for bags."""

    def latest(self, target: str, source: str) -> tuple[np.ndarray, int]:
        """The newest target_from_source with its time, 0 if it is static; or `no_transform`."""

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

    def at(self, time_ns: int, latest: np.ndarray, latest_ns: int) -> np.ndarray:
        """The transform at a time, given the newest. One that has never changed holds for ever."""
        if not latest_ns:
            return latest
        self._first = latest if self._first is None else self._first
        self.moves = self.moves or not np.allclose(latest, self._first, atol=1e-3)
        self._trajectory.add(latest_ns, latest)
        pose = self._trajectory.at(time_ns) if self.moves else latest
        if pose is None:
            raise FrameError(
                "no_transform", "the camera moves, and TF has no pose of it near the image's time"
            )
        return pose


class FrameTree:
    """The content of /tf and /tf_static."""

    def __init__(self) -> None:
        self._links: dict[str, tuple[str, np.ndarray | Trajectory]] = {}

    def add(self, message: Any, static: bool) -> None:
        """Take in a TFMessage. Like tf2, this passes over a transform that is not rigid."""
        for link in message.transforms:
            try:
                pose = transforms.from_message(link.transform.translation, link.transform.rotation)
            except SettingsError:
                continue
            child, parent = link.child_frame_id.lstrip("/"), link.header.frame_id.lstrip("/")
            known = self._links.get(child, (parent, None))[1]
            trajectory = known if isinstance(known, Trajectory) else Trajectory()
            trajectory.add(stamp_ns(link), pose)
            self._links[child] = parent, pose if static else trajectory

    def latest(self, target: str, source: str) -> tuple[np.ndarray, int]:
        """See `FrameSource`."""
        paths = [self._path_to_root(frame) for frame in (target, source)]
        if paths[0][-1] != paths[1][-1]:
            frames = sorted({*self._links, *(parent for parent, _ in self._links.values())})
            raise no_transform(target, source, f"its frames: {', '.join(frames) or 'none'}")
        chains = [
            [self._links[f][1] for f in own if f not in other]
            for own, other in (paths, paths[::-1])
        ]
        moving = [link for chain in chains for link in chain if isinstance(link, Trajectory)]
        time_ns = min((link.latest_ns for link in moving), default=0)
        common_from = [np.eye(4), np.eye(4)]
        for side, chain in enumerate(chains):
            for link in chain:
                pose = link.at(time_ns) if isinstance(link, Trajectory) else link
                if pose is None:
                    raise no_transform(target, source, "the links between them share no time")
                common_from[side] = pose @ common_from[side]
        return np.linalg.inv(common_from[0]) @ common_from[1], time_ns

    def restart(self) -> None:
        """See `FrameSource`. Each trajectory does so by itself."""

    def _path_to_root(self, frame: str) -> list[str]:
        path = [frame]
        while path[-1] in self._links and self._links[path[-1]][0] not in path:
            path.append(self._links[path[-1]][0])
        return path
