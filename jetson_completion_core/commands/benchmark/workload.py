"""The benchmark's messages: a generated street, seen by a rig like KITTI's at any size."""

from __future__ import annotations

import dataclasses
from typing import Any

import cv2
import numpy as np

from ...geometry.projection import Pinhole, size_within
from ...geometry.transforms import OPTICAL_FROM_BODY, rigid, rotation_from_angles, to_pose
from ...rig.settings import PipelineSettings
from ...sensors.camera import Calibration
from ...sensors.messages import Messages, as_records
from ...settings import updated
from ...simulation.camera import render
from ...simulation.lidar import Lidar, spinning
from ...simulation.streets import street
from ..make_bag.records import ODOMETRY

_BEAMS = 64
_PLACES, _STEP_M = 4, 0.1
_CAST_POINTS = 120_000  # Larger clouds repeat these, slightly moved.
_DRAWN_PIXELS = 150_000
_BARREL = (-0.25, 0.08, 0.0005, -0.0003, 0.0)


class Workload:
    """Images, whole 64-beam sweeps with Velodyne's fields, and odometry.

    The rig goes to and fro between a few places, so that its memory fills and stays full.
    """

    def __init__(
        self, width: int, height: int, points: int, distorted: bool, messages: Messages
    ) -> None:
        rng, self._messages = np.random.default_rng(0), messages
        solids, body_from_lidar = street(rng), rigid(None, (-0.27, 0, 0.08))
        camera = Pinhole(width, height, 0.59 * width, 0.59 * width, width / 2, 0.43 * height)
        drawn = camera.resized(*size_within(width, height, _DRAWN_PIXELS))
        shots = spinning(np.linspace(2.5, -24.8, _BEAMS), -(-min(points, _CAST_POINTS) // _BEAMS))
        chosen = np.arange(points) * len(shots.beams) // points
        fields = {
            "intensity": np.zeros(points, np.float32),
            "ring": shots.beams[chosen].astype(np.uint16),
            "time": (shots.phases[chosen] * 0.1 - 0.05).astype(np.float32),
        }
        calibration = dataclasses.replace(
            Calibration.from_pinhole(camera), d=_BARREL if distorted else ()
        )
        header = self._messages.header(0, "camera")
        self.camera_info = self._messages.camera_info(header, calibration)
        self._rig = {
            "camera_from_lidar": to_pose(OPTICAL_FROM_BODY @ body_from_lidar),
            "motion.body_from_lidar": to_pose(body_from_lidar),
            "motion.odometry_topic": ODOMETRY,
        }
        self._frames = []
        for pose in map(_pose, range(_PLACES)):
            rgb = render(solids, drawn, pose @ OPTICAL_FROM_BODY.T, (0, 0.6, 0.8))[0]
            image = messages.image(header, _through(calibration, cv2.resize(rgb, (width, height))))
            image.encoding = "bgr8"  # As most drivers give it, so that decoding is not free.
            points_m = Lidar().measure(solids, pose @ body_from_lidar, shots.directions, rng)
            moved_m = rng.normal(0, 0.02 if points > _CAST_POINTS else 0, (points, 3))
            records = as_records(points_m[chosen] + moved_m, **fields)
            self._frames.append((image, messages.cloud(header, records)))

    def settings(self, settings: PipelineSettings) -> PipelineSettings:
        """With this rig's calibration and odometry."""
        return updated(settings, self._rig)

    def stamped(self, stamp_ns: int, number: int = 0) -> tuple[Any, Any]:
        """The image and the cloud of the frame with this number."""
        image, cloud = self._frames[round(_place(number))]
        image.header = self._messages.header(stamp_ns, "camera")
        cloud.header = self._messages.header(stamp_ns, "lidar")
        return image, cloud

    def odometry(self, stamp_ns: int, number: float) -> Any:
        """At a frame's number, or between two."""
        header = self._messages.header(stamp_ns, "odom")
        return self._messages.odometry(header, "base_link", _pose(_place(number)))


def _place(number: float) -> float:
    return abs((number + _PLACES - 1) % (2 * _PLACES - 2) - (_PLACES - 1))


def _pose(place: float) -> np.ndarray:
    return rigid(rotation_from_angles(0, 0.002 * place, 0), (_STEP_M * place, 0, 1.65))


def _through(calibration: Calibration, rgb: np.ndarray) -> np.ndarray:
    """As the lens would give a rectified image."""
    if not len(calibration.d):
        return rgb
    height, width = rgb.shape[:2]
    k, coarse = np.reshape(calibration.k, (3, 3)), 64
    columns, rows = ((np.arange(coarse) + 0.5) * side / coarse - 0.5 for side in (width, height))
    pixels = np.dstack(np.meshgrid(columns, rows)).astype(np.float32).reshape(-1, 1, 2)
    sources = cv2.undistortPoints(pixels, k, np.array(calibration.d), P=k).reshape(
        coarse, coarse, 2
    )
    return cv2.remap(rgb, cv2.resize(sources, (width, height)), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
