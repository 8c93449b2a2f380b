"""The benchmark's messages: a generated street, seen by a rig like KITTI's at any size."""

from __future__ import annotations

import dataclasses
from typing import Any

import cv2
import numpy as np

from ...geometry.projection import Pinhole, size_within
from ...geometry.transforms import OPTICAL_FROM_BODY, rigid, to_pose
from ...sensors.camera import Calibration
from ...sensors.messages import Messages, as_records
from ...simulation.camera import render
from ...simulation.lidar import Lidar, spinning
from ...simulation.streets import street

_BEAMS = 64
_CAST_POINTS = 120_000  # Larger clouds repeat these, slightly moved.
_DRAWN_PIXELS = 150_000
_BARREL = (-0.25, 0.08, 0.0005, -0.0003, 0.0)


class Workload:
    """One image, its CameraInfo and a whole 64-beam sweep with Velodyne's fields."""

    def __init__(
        self, width: int, height: int, points: int, distorted: bool, messages: Messages
    ) -> None:
        rng, self._messages = np.random.default_rng(0), messages
        solids, body_from_lidar = street(rng), rigid(None, (-0.27, 0, 0.08))
        world_from_body = rigid(None, (0, 0, 1.65))
        camera = Pinhole(width, height, 0.59 * width, 0.59 * width, width / 2, 0.43 * height)
        drawn = camera.resized(*size_within(width, height, _DRAWN_PIXELS))
        rgb = render(solids, drawn, world_from_body @ OPTICAL_FROM_BODY.T, (0, 0.6, 0.8))[0]
        shots = spinning(np.linspace(2.5, -24.8, _BEAMS), -(-min(points, _CAST_POINTS) // _BEAMS))
        points_m = Lidar().measure(solids, world_from_body @ body_from_lidar, shots.directions, rng)
        chosen = np.arange(points) * len(points_m) // points
        points_m = points_m[chosen] + rng.normal(
            0, 0.02 if points > _CAST_POINTS else 0, (points, 3)
        )
        fields = {
            "intensity": np.zeros(points, np.float32),
            "ring": shots.beams[chosen].astype(np.uint16),
            "time": (shots.phases[chosen] * 0.1 - 0.05).astype(np.float32),
        }
        calibration = dataclasses.replace(
            Calibration.from_pinhole(camera), d=_BARREL if distorted else ()
        )
        header = self._messages.header(0, "camera")
        self.camera_from_lidar = to_pose(OPTICAL_FROM_BODY @ body_from_lidar)
        self.camera_info = self._messages.camera_info(header, calibration)
        # Two frames that differ by a little noise, or the node would warn of a frozen sensor.
        rgb, self._frames = cv2.resize(rgb, (width, height)), []
        for _ in range(2):
            image = messages.image(header, rgb ^ rng.integers(0, 2, rgb.shape, np.uint8))
            image.encoding = "bgr8"  # As most drivers give it, so that decoding is not free.
            records = as_records(points_m + rng.normal(0, 0.001, (points, 3)), **fields)
            self._frames.append((image, messages.cloud(header, records)))

    def stamped(self, stamp_ns: int, number: int = 0) -> tuple[Any, Any]:
        """The image and the cloud. Frames with consecutive numbers differ slightly."""
        image, cloud = self._frames[number % len(self._frames)]
        image.header = self._messages.header(stamp_ns, "camera")
        cloud.header = self._messages.header(stamp_ns, "lidar")
        return image, cloud
