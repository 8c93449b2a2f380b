"""`PlacedScan`: a scan with its place and its time relative to an image."""

from __future__ import annotations

from typing import Hashable, NamedTuple

import numpy as np

from ..geometry import transforms
from ..geometry.motion import Sweep, scaled
from ..geometry.projection import MAX_DEPTH_M, MIN_DEPTH_M, Pinhole
from ..sensors.camera import CameraView
from ..sensors.clouds import Scan
from . import _native
from .returns import Returns


class Deskewing(NamedTuple):
    """How the rig's motion is taken out of a scan."""

    by_odometry: bool = True  # Whether the scan's `sweep` counts.
    # The rest of the motion, as the view's step in `elapsed_s`, which is taken to be steady.
    remainder: np.ndarray | None = None
    elapsed_s: float = 1.0


class PlacedScan(NamedTuple):
    """One LiDAR's scan, with its extrinsic calibration."""

    scan: Scan
    camera_from_lidar: np.ndarray
    sweep: Sweep | None = None  # The LiDAR's motion up to the image's time, by the odometry.
    age_s: float = 0.0  # From the scan's stamp to the image's.
    source: Hashable = None  # Tells one LiDAR from another.
    origin_ns: int | None = None  # Tells one scan from the next. With None, it is always a new one.
    at_image_time: bool = False  # The points were in a fixed frame, and need no deskewing.

    def points_in_view_m(self, view: CameraView) -> np.ndarray:
        """Every shot, in the rectified view's frame at the image's time, by the odometry."""
        view_from_lidar = view.view_from_camera @ self.camera_from_lidar
        if self.sweep is None:
            return transforms.apply(view_from_lidar, self.scan.points_m)
        return self.sweep.moved(view_from_lidar, self.scan.points_m, self.scan.offsets_s)

    def view_from_lidar(
        self, view: CameraView, deskewing: Deskewing, offset_s: float
    ) -> np.ndarray:
        """Takes a shot that was fired so long after the stamp into the view at the image's time."""
        pose, sweep = view.view_from_camera @ self.camera_from_lidar, self.sweep
        if sweep is not None and deskewing.by_odometry:
            share = (offset_s - sweep.start_s) / (sweep.end_s - sweep.start_s or np.inf)
            pose = pose @ (
                sweep.now_from_start + share * (sweep.now_from_end - sweep.now_from_start)
            )
        if deskewing.remainder is not None and not self.at_image_time:
            pose = scaled(deskewing.remainder, (self.age_s - offset_s) / deskewing.elapsed_s) @ pose
        return pose

    def projected(
        self, view: CameraView, camera: Pinhole, deskewing: Deskewing
    ) -> tuple[Returns, np.ndarray]:
        """The deskewed returns that `camera` sees, and the number of each one's shot."""
        points_m, offsets_s = self.scan.points_m, self.scan.offsets_s
        first_s, last_s = self.scan.span_s
        start, end = (self.view_from_lidar(view, deskewing, each) for each in (first_s, last_s))
        per_second = (end - start) / (last_s - first_s or np.inf)
        if offsets_s is None:
            offsets_s = np.zeros(len(points_m), np.float32)
        table = np.empty((_native.FIELDS, len(points_m)), np.float32)
        shots = np.empty(len(points_m), np.int32)
        poses, depths_m = (start - first_s * per_second, per_second), (MIN_DEPTH_M, MAX_DEPTH_M)
        count = _native.project(points_m, offsets_s, *poses, camera, *depths_m, table, shots)
        # A copy, so that a scan which is held does not keep the room for all of its shots.
        returns, shots = Returns(table[:, :count].copy()), shots[:count]
        returns.colours[:], returns.sigma_m[:], returns.between_beams[:] = np.nan, 0, 0
        returns.age_s[:] = self.age_s - offsets_s[shots]
        return returns, shots
