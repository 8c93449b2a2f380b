"""The scenes that are kept of one camera and its LiDARs, and the verdicts on them."""

from __future__ import annotations

import functools
from typing import Callable, NamedTuple, Tuple

import numpy as np

from ..errors import FrameError
from ..frame.tracking import Motion
from ..geometry.projection import size_within
from ..pipeline.capture import Capture
from ..rig.rig import Lidar
from ..sensors.decoder import Decoder
from .frames import Frame, Sampler
from .verdict import Judgement

LidarKey = Tuple[Lidar, str]  # With the frame of its scans, since one topic may carry several.

_PIXEL_BUDGET = 1216 * 384
_MAX_LIDARS = 9


class Verdict(NamedTuple):
    """On one LiDAR. `capture` is the first of the `frames`."""

    lidar: Lidar
    frame_id: str
    capture: Capture
    frames: list[Frame]
    judgement: Judgement | None  # None if the camera is not meant to see this LiDAR.


class Evidence:
    """Frames of different scenes, for each LiDAR of one camera."""

    def __init__(self, scene_gap_s: float = 0.0) -> None:
        self._scene_gap_s = scene_gap_s
        self.samplers: dict[LidarKey, Sampler] = {}
        self.captures = 0

    @property
    def scenes(self) -> int:
        """The most frames that any LiDAR has."""
        return max((len(each.frames) for each in self.samplers.values()), default=0)

    def offer(self, capture: Capture, rgb: np.ndarray | None, motion: Motion | None) -> None:
        """Consider a capture, with its rectified image and its measured motion if they are at hand."""
        self.captures += 1
        rectified = functools.lru_cache(None)(
            lambda: rectified_image(capture) if rgb is None else rgb
        )
        for place, (lidar, placed) in enumerate(zip(capture.lidars, capture.scans)):
            key = lidar, placed.scan.frame_id.lstrip("/")
            if placed.scan.returned.any() and (
                key in self.samplers or len(self.samplers) < _MAX_LIDARS
            ):
                try:
                    sampler = self.samplers.setdefault(key, Sampler(self._scene_gap_s))
                    sampler.offer(capture, place, rectified, motion)
                except FrameError:  # The pipeline reports the image.
                    return

    def verdicts(self, judging: Callable[[LidarKey, Sampler], Judgement]) -> list[Verdict]:
        """Judge each LiDAR. One that is out of view is no fault, as long as another is in view."""
        sampled = [(key, each) for key, each in sorted(self.samplers.items()) if each.capture]
        seen = [any(frame.sparse_m().any() for frame in each.frames) for _, each in sampled]
        return [
            Verdict(
                *key,
                each.capture,
                each.frames,
                judging(key, each) if in_view or not any(seen) else None,
            )
            for (key, each), in_view in zip(sampled, seen)
            if each.capture
        ]


def rectified_image(capture: Capture) -> np.ndarray:
    """At a size that is enough to judge by."""
    pinhole = capture.view.pinhole
    size = size_within(pinhole.width, pinhole.height, _PIXEL_BUDGET)
    return capture.view.rectify(Decoder().image(capture.image), *size)
