"""What a rig's LiDARs cannot see straight ahead of a camera, in metres, from their own scans."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole
from ..pipeline.capture import Capture
from .obstacles import Rays, flat_ground_plane

DISTANCES_M, TILT_DEG = (2, 5, 10), 10
_HEIGHT_M = 2.0  # Gaps that start above this do not count.
_SECTOR = np.tan(np.radians(4))  # To each side of the heading.
_STRIP = np.tan(np.radians(1))  # A thin thing's width.
_ON_FLOOR_M, _LIDAR_REACH_M = 0.08, 5.0
_FRAMES, _EVERY = 15, 5


class SideView(NamedTuple):
    """One frame's beams in the upright plane through the camera's heading.

    Places are (ahead of the camera, above the floor). With no floor found, the camera is at height 0.
    """

    has_floor: bool
    camera_height_m: float
    camera_slopes: tuple[float, float]  # Of the image's lower and upper edges.
    origins_m: np.ndarray  # Nx2: where each ray starts.
    slopes: np.ndarray  # N: its rise per metre ahead.

    @property
    def nearest_floor_m(self) -> float | None:
        """Where the first beam meets the floor."""
        down = self.slopes < 0
        if not (self.has_floor and down.any()):
            return None
        ahead_m, height_m = self.origins_m[down].T
        return max(float((ahead_m - height_m / self.slopes[down]).min()), 0.0)

    def widest_gap_m(self, distance_m: float) -> tuple[float, float] | None:
        """The bottom and top of the tallest gap between beams, or under them; None if none gets there."""
        heights_m = np.sort(self._heights_m(distance_m))
        low_m = 0 if self.has_floor else -_HEIGHT_M / 2
        if self.has_floor:
            heights_m = np.append(0, heights_m[heights_m > 0])
        counts = (heights_m[1:] > low_m) & (heights_m[:-1] < low_m + _HEIGHT_M)
        if not counts.any():
            return None
        widest = (np.diff(heights_m) * counts).argmax()
        return float(heights_m[widest]), float(heights_m[widest + 1])

    def top_m(self, distance_m: float) -> float:
        """The height of the highest beam, or 0 once it has met the floor."""
        return max(float(self._heights_m(distance_m).max()), 0.0)

    def _heights_m(self, distance_m: float) -> np.ndarray:
        return self.origins_m[:, 1] + (distance_m - self.origins_m[:, 0]) * self.slopes

    def tilted(self, down_deg: float) -> SideView:
        """With every LiDAR pitched down."""
        angles_rad = np.clip(np.arctan(self.slopes) - np.radians(down_deg), -1.55, 1.55)
        return self._replace(slopes=np.tan(angles_rad))

    def figures(self) -> dict[str, Any]:
        """Ready for JSON."""
        gaps = {f"{distance_m} m": self.widest_gap_m(distance_m) for distance_m in DISTANCES_M}
        return {
            "nearest_floor_m": self.nearest_floor_m,
            "hidden_height_m": {name: gap and gap[1] - gap[0] for name, gap in gaps.items()},
        }


def side_view(scans: Sequence[Rays], camera: Pinhole) -> SideView | None:
    """None if no beam points ahead."""
    points_m = np.vstack([scan.ends_m for scan in scans])
    ground = flat_ground_plane(points_m[np.abs(points_m[:, 0]) < points_m[:, 2]])
    up, camera_height_m = (np.array([0.0, -1, 0]), 0) if ground is None else (ground[:3], ground[3])
    right = np.cross([0, 0, 1], up)
    right /= np.linalg.norm(right)
    axes = np.stack([np.cross(up, right), up, right], axis=1)
    origins_m, vectors_m = [], []
    for origin_m, ends_m in scans:
        shots_m = (ends_m - origin_m) @ axes
        shots_m = shots_m[np.abs(shots_m[:, 2]) < _SECTOR * shots_m[:, 0]]
        vectors_m.append(shots_m)
        origins_m.append(np.tile((origin_m @ axes)[:2] + (0, camera_height_m), (len(shots_m), 1)))
    starts_m, shots_m = np.vstack(origins_m), np.vstack(vectors_m)
    if len(shots_m) < 2:
        return None
    slopes = shots_m[:, 1] / shots_m[:, 0]
    on_floor = np.abs(starts_m[:, 1] + shots_m[:, 1]) < _ON_FLOOR_M
    if ground is not None and on_floor.any():  # Lower beams end on the robot itself.
        reach = -slopes / np.maximum(starts_m[:, 1], 1e-3)
        free = reach <= reach[on_floor].max()
        starts_m, slopes, shots_m = starts_m[free], slopes[free], shots_m[free]
    # Side by side, the rays of a LiDAR without beams would seem to leave no gap. Take one strip.
    strips = np.floor(shots_m[:, 2] / shots_m[:, 0] / _STRIP)
    numbers, counts = np.unique(strips, return_counts=True)
    # The fullest has lost the fewest returns, unless it is the dense centre of a pattern.
    typical = strips == numbers[(counts * (counts <= 2 * np.median(counts))).argmax()]
    starts_m, slopes = starts_m[typical], slopes[typical]
    lower, upper = (
        np.array([0, (row - camera.cy) / camera.fy, 1]) @ axes for row in (camera.height, 0)
    )
    edges = tuple(float(edge[1] / max(edge[0], 1e-3)) for edge in (lower, upper))
    return SideView(
        ground is not None, float(camera_height_m), (edges[0], edges[1]), starts_m, slopes
    )


class BlindZone:
    """Looks at a sample of a recording's frames, and gives the typical one."""

    def __init__(self) -> None:
        self._views: list[SideView] = []
        self._offered = 0

    def offer(self, capture: Capture) -> None:
        """Take in a frame."""
        self._offered += 1
        if len(self._views) == _FRAMES or (self._offered - 1) % _EVERY:
            return
        scans = []
        for placed in capture.scans:
            pose = capture.view.view_from_camera @ placed.camera_from_lidar
            if np.linalg.norm(pose[:3, 3]) < _LIDAR_REACH_M:  # A map's origin is no LiDAR's.
                points_m = placed.scan.points_m[placed.scan.returned]
                scans.append(Rays(pose[:3, 3], transforms.apply(pose, points_m)))
        view = side_view(scans, capture.view.pinhole) if scans else None
        if view:
            self._views.append(view)

    @property
    def typical(self) -> SideView | None:
        """Of the frames that show a floor, if any does, the one with the median blind zone."""

        def size_m(view: SideView) -> float:
            gaps = filter(None, map(view.widest_gap_m, DISTANCES_M))
            return (view.nearest_floor_m or 0) + sum(top - bottom for bottom, top in gaps)

        views = [view for view in self._views if view.has_floor] or self._views
        return sorted(views, key=size_m)[(len(views) - 1) // 2] if views else None


def summary(view: SideView) -> dict[str, Any]:
    """For metrics.json."""
    return {**view.figures(), f"tilted_down_{TILT_DEG}_deg": view.tilted(TILT_DEG).figures()}


def sentences(view: SideView) -> list[str]:
    """The blind zone in words."""

    def hidden(each: SideView) -> str:
        return ", ".join(
            f"{size_m:.2f} m at {name}" if size_m else f"anything at {name}"
            for name, size_m in each.figures()["hidden_height_m"].items()
        )

    if view.nearest_floor_m is None:
        return [
            "The beams reach no floor ahead, so nothing on it is measured. Tilt or lower the LiDAR.",
            f"The tallest thing that can hide between beams: {hidden(view)}.",
        ]
    floor = f"The nearest floor that a beam reaches is {view.nearest_floor_m:.1f} m ahead"
    floor += f". The camera is {view.camera_height_m:.2f} m above the floor"
    if view.camera_slopes[0] < 0:
        floor += f", and sees it from {view.camera_height_m / -view.camera_slopes[0]:.1f} m"
    tilted = view.tilted(TILT_DEG)
    return [
        f"{floor}.",
        f"The tallest thing that can hide between or under the beams: {hidden(view)}.",
        f"With the LiDAR tilted {TILT_DEG} degrees down, beams would reach the floor from "
        f"{tilted.nearest_floor_m:.1f} m, and the tallest thing to hide would be {hidden(tilted)}. But at "
        f"{DISTANCES_M[-1]} m the highest beam that has returns would be "
        f"{tilted.top_m(DISTANCES_M[-1]):.1f} m up, not {view.top_m(DISTANCES_M[-1]):.1f} m.",
    ]
