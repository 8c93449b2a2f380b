"""What TF says of a rig's frames, with its faults as findings."""

from __future__ import annotations

import contextlib
import functools

import numpy as np

from ..errors import FrameError
from ..geometry.conflicts import TransformWatch
from ..geometry.frames import FrameSource, Mounting
from ..sensors.camera import Calibration
from .health import Health

_MAX_FRAMES = 64


class TfLookup:
    """One camera's view of TF. It remembers which of the frames that it looked up move."""

    def __init__(self, frames: FrameSource, health: Health) -> None:
        self._frames, self._health = frames, health
        self._mountings: dict[tuple[str, str], Mounting] = {}

    @property
    def watch(self) -> TransformWatch:
        """Knows the tree's frames and links."""
        return self._frames.watch

    def at(self, target: str, frame: str, stamp_ns: int | None) -> np.ndarray:
        """The transform at a stamp, or the newest."""
        pose, latest_ns = self.latest(target, frame)
        if len(self._mountings) == _MAX_FRAMES:
            self._mountings.popitem()
        mounting = self._mountings.setdefault((target, frame), Mounting())
        exact = functools.partial(self._frames.at, target, frame)
        return mounting.at(latest_ns if stamp_ns is None else stamp_ns, pose, latest_ns, exact)

    def latest(self, target: str, frame: str) -> tuple[np.ndarray, int]:
        """The newest transform, and its stamp."""
        if not (target and frame):
            raise FrameError("no_transform", "a message has no frame_id to look up in TF")
        conflict = self.watch.conflict(target, frame)
        if conflict and conflict.flickers:
            raise FrameError("tf_conflict", conflict.message)
        if conflict:
            self._health.warn("tf_rivals", f"{conflict.message}, and the later value is used")
        return self._frames.latest(target, frame)

    def moves(self, camera_frame: str, frame: str) -> bool:
        """Whether TF has shown the camera moving relative to this frame."""
        mounting = self._mountings.get((camera_frame, frame))
        return bool(mounting and mounting.moves)

    def in_own_frame(self, calibration: Calibration, frame: str) -> Calibration:
        """Without P's baseline, if TF has that too: the frame is then the second camera's own."""
        if not any(calibration.baseline_m):
            return calibration
        sides, baseline_m = set(), np.array(calibration.baseline_m)
        for other in self.watch.frames[: 4 * _MAX_FRAMES]:
            with contextlib.suppress(FrameError):
                pose = self._frames.latest(frame, other)[0]
                parallel = np.allclose(pose[:3, :3], np.eye(3), atol=0.05)
                for side in (1, -1) if parallel else ():
                    if np.linalg.norm(pose[:3, 3] - side * baseline_m) < 0.1 * np.linalg.norm(
                        baseline_m
                    ):
                        sides.add(side)
        return calibration.without_baseline() if sides == {1} else calibration

    def is_live(self, target: str, frame: str) -> bool:
        """Whether TF joins two frames by a link that is not static."""
        try:
            return frame in self.watch.frames and bool(self._frames.latest(target, frame)[1])
        except FrameError:
            return False
