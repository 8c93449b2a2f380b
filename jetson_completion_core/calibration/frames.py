"""The frames that a calibration is judged on, and how they are chosen from a recording."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Callable, Sequence, TypeVar

import numpy as np

from ..frame.scans import PlacedScan
from ..frame.tracking import Motion
from ..geometry import transforms
from ..geometry.motion import VELOCITY_SPAN_S, Sweep, scaled
from ..geometry.projection import Pinhole
from ..pipeline.capture import Capture
from ..pipeline.plausibility import same_scene, thumbnail
from ..sensors.camera import CameraView

T = TypeVar("T")

MIN_FRAMES = 4  # Different scenes that it takes to refine a calibration.
CLIP_GAP_S = 0.08
_FLAT_RAD = np.radians(0.5)
_FRAMES, _CLIP_FRAMES = 24, 32


@dataclass(frozen=True)
class Frame:
    """A rectified image with the returns of its scan, which stay in the LiDAR's frame."""

    rgb: np.ndarray
    camera: Pinhole
    view_from_lidar: np.ndarray
    measured_m: np.ndarray  # Nx3, as the LiDAR gave them.
    points_m: np.ndarray  # Nx3, deskewed to the image's time if the rig's motion is known.
    rings: np.ndarray | None = None
    velocity: np.ndarray | None = None  # 3x4: gives a point's change per second of time offset.
    view_from_camera: np.ndarray = dataclasses.field(default_factory=transforms.rigid)
    timed: bool = False  # Each point has its own time.
    time_s: float = 0.0  # The image's.
    by_odometry: bool = False  # Whether that is what deskewed it.

    @classmethod
    def of(
        cls,
        placed: PlacedScan,
        view: CameraView,
        rgb: np.ndarray,
        time_s: float = 0,
        motion: Motion | None = None,
    ) -> Frame:
        """From a scan and its rectified image, which may have any size.

        The odometry moves the scan unless the measured `motion` contradicts it.
        """
        by_odometry = motion is None or motion.deskewing.by_odometry
        sweep = (
            _measured_sweep(placed, view, motion) if motion and not by_odometry else placed.sweep
        )
        scan, velocity = placed.scan, None
        returned = scan.returned
        camera = view.pinhole.resized(rgb.shape[1], rgb.shape[0])
        body = view.body(camera.width, camera.height)
        if body is not None:
            indices, pixels, _ = camera.locate(placed.points_in_view_m(view))
            returned = returned.copy()
            returned[indices[body.ravel()[pixels]]] = False
        measured_m = points_m = scan.points_m[returned]
        if sweep is not None:
            points_m = sweep.moved(np.eye(4), scan.points_m, scan.offsets_s)[returned]
            if sweep.now_from_earlier is not None:
                velocity = (np.eye(4) - sweep.now_from_earlier)[:3] / VELOCITY_SPAN_S
        rings = None if scan.rings is None else scan.rings[returned]
        view_from_camera, timed = view.view_from_camera, scan.offsets_s is not None
        returns = measured_m, points_m, rings, velocity
        return cls(
            rgb,
            camera,
            view_from_camera @ placed.camera_from_lidar,
            *returns,
            view_from_camera,
            timed,
            time_s,
            by_odometry and sweep is not None,
        )

    @property
    def camera_from_lidar(self) -> np.ndarray:
        """The extrinsic calibration, as the parameter and TF give it."""
        return np.linalg.inv(self.view_from_camera) @ self.view_from_lidar

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """A tiny grey copy of the image."""
        return thumbnail(self.rgb)

    @cached_property
    def flat_normal(self) -> np.ndarray | None:
        """The normal of the scan's plane in the view, if it is a 2-D scan that runs across the image."""
        points_m = self.measured_m.astype(float)
        rays = points_m / (np.linalg.norm(points_m, axis=1, keepdims=True) + 1e-9)
        squares, axes = np.linalg.eigh(rays.T @ rays)
        normal = self.view_from_lidar[:3, :3] @ axes[:, 0]
        return normal if abs(normal[1]) > 0.8 and squares[0] < len(rays) * _FLAT_RAD**2 else None

    def mounted(self, camera_from_lidar: np.ndarray) -> Frame:
        """The same frame with another extrinsic calibration."""
        return dataclasses.replace(self, view_from_lidar=self.view_from_camera @ camera_from_lidar)

    def sparse_m(self) -> np.ndarray:
        """The returns as a depth map."""
        return self.camera.project(transforms.apply(self.view_from_lidar, self.points_m))


def _measured_sweep(placed: PlacedScan, view: CameraView, motion: Motion) -> Sweep | None:
    """The LiDAR's motion by the images and the scans. None where they show none."""
    if motion.source == "rest":
        return None
    view_from_lidar = view.view_from_camera @ placed.camera_from_lidar
    lidar_from_view, span_s = transforms.inverse(view_from_lidar), placed.scan.span_s
    start, end = (placed.view_from_lidar(view, motion.deskewing, each) for each in span_s)
    earlier = scaled(motion.now_from_before, VELOCITY_SPAN_S / motion.elapsed_s) @ view_from_lidar
    return Sweep(*span_s, lidar_from_view @ start, lidar_from_view @ end, lidar_from_view @ earlier)


class Sampler:
    """Keeps a few frames of one LiDAR that show different scenes, from a recording of any length.

    It also keeps one `clip`: frames that follow one another closely while the scene changes.
    """

    def __init__(self, scene_gap_s: float = 0.0) -> None:
        """Scenes are at least `scene_gap_s` apart."""
        self._scene_gap_s = scene_gap_s
        self.capture: Capture | None = None  # The first one that was kept.
        self.clip: list[Frame] = []
        self._kept: list[Frame] = []
        self._offered, self._stride = 0, 1

    @property
    def frames(self) -> list[Frame]:
        """In the order of the recording."""
        return spread(self._kept, _FRAMES)

    def offer(
        self,
        capture: Capture,
        place: int,
        rectified: Callable[[], np.ndarray],
        motion: Motion | None,
    ) -> None:
        """Consider `capture.scans[place]`. Most cost nothing, since their image is not asked for."""
        self._offered += 1
        time_s, clip = capture.time_ns / 1e9, self.clip
        since_s = time_s - clip[-1].time_s if clip else np.inf
        for_clip = len(clip) < _CLIP_FRAMES and not 0 <= since_s < CLIP_GAP_S
        too_soon = bool(self._kept) and abs(time_s - self._kept[-1].time_s) < self._scene_gap_s
        is_due = not (self._offered % self._stride or too_soon)
        if not (is_due or for_clip):
            return
        small = thumbnail(rectified())
        for_clip = for_clip and not (clip and same_scene(small, clip[-1].thumbnail))
        is_new = is_due and not any(same_scene(small, each.thumbnail) for each in self._kept[::-1])
        if not (for_clip or is_new):
            return
        frame = Frame.of(capture.scans[place], capture.view, rectified(), time_s, motion)
        if for_clip:
            self.clip = [*clip, frame] if 0 < since_s < 1 else [frame]
        if is_new:
            self.capture = self.capture or capture
            self._kept.append(frame)
        if len(self._kept) == 2 * _FRAMES:
            self._kept, self._stride = self._kept[::2], 2 * self._stride


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(place)] for place in places]
