"""The benchmark's messages: a generated street, seen by a rig like KITTI's at any size."""

from __future__ import annotations

import dataclasses
import itertools
from types import SimpleNamespace
from typing import Any, Iterator, NamedTuple

import cv2
import numpy as np

from ...geometry.projection import Pinhole, size_within
from ...geometry.transforms import OPTICAL_FROM_BODY, rigid, rotation_from_angles, to_pose
from ...rig.settings import PipelineSettings
from ...sensors.camera import Calibration
from ...sensors.messages import VIEWS, as_records
from ...settings import updated
from ...simulation.camera import render
from ...simulation.lidar import Lidar, spinning
from ...simulation.streets import street
from ..make_bag.records import CAMERA_INFO, IMAGE, ODOMETRY, POINTS, Record, in_order

_BEAMS = 64
_PLACES, _LONGEST_STEP_M, _SPEED_M_S = 4, 0.1, 1.0
_SCAN_HZ, _POSE_NS = 10.0, 10_000_000
_LEAD_NS = 100_000_000  # The poses start this long before the first sweep, to give it a velocity.
_CAST_POINTS = 120_000  # Larger clouds repeat these, slightly moved.
_DRAWN_PIXELS = 150_000
_GRAINS = 1009  # Images get this many different patterns of noise.
_BARREL = (-0.25, 0.08, 0.0005, -0.0003, 0.0)


class Case(NamedTuple):
    """A rig, and what is read of it."""

    size: tuple[int, int]
    distorted: bool = False
    obstacles: bool = True  # Whether depth/obstacles is read beside depth/dense.
    sync_rate: str = "lidar"

    @property
    def topics(self) -> tuple[str, ...]:
        """Those under depth/ that are made."""
        return ("camera_info", "dense", "obstacles")[: 2 + self.obstacles]


class Workload:
    """Images at `rate_hz`, whole 64-beam sweeps with Velodyne's fields, and odometry at 100 Hz.

    Each image has a sweep of its own. At the camera's rate, the sweeps come at about 10 Hz instead.
    The rig goes to and fro between a few places, so that its memory fills and stays full.
    Each image has noise of its own, or the node would take those that recur for a frozen camera's.
    """

    def __init__(self, case: Case, points: int, rate_hz: float) -> None:
        self.case, (width, height), rng = case, case.size, np.random.default_rng(0)
        self._period_ns = round(1e9 / rate_hz)
        self._images_per_scan = (
            max(round(rate_hz / _SCAN_HZ), 1) if case.sync_rate == "camera" else 1
        )
        self._sweep_ns = min(self._images_per_scan * self._period_ns, round(1e9 / _SCAN_HZ))
        # At one speed whatever the rate, or the turns would look like two odometries that disagree.
        self._step_m = min(_SPEED_M_S / rate_hz, _LONGEST_STEP_M)
        solids, body_from_lidar = street(rng), rigid(None, (-0.27, 0, 0.08))
        camera = Pinhole(width, height, 0.59 * width, 0.59 * width, width / 2, 0.43 * height)
        drawn = camera.resized(*size_within(width, height, _DRAWN_PIXELS))
        shots = spinning(np.linspace(2.5, -24.8, _BEAMS), -(-min(points, _CAST_POINTS) // _BEAMS))
        chosen = np.arange(points) * len(shots.beams) // points
        fields = {
            "intensity": np.zeros(points, np.float32),
            "ring": shots.beams[chosen].astype(np.uint16),
            "time": ((shots.phases[chosen] - 0.5) * self._sweep_ns / 1e9).astype(np.float32),
        }
        calibration = dataclasses.replace(
            Calibration.from_pinhole(camera), d=_BARREL if case.distorted else ()
        )
        header = VIEWS.header(0, "camera")
        self._camera_info = VIEWS.camera_info(header, calibration)
        self._rig = {
            "camera_from_lidar": to_pose(OPTICAL_FROM_BODY @ body_from_lidar),
            "motion.body_from_lidar": to_pose(body_from_lidar),
            "motion.odometry_topic": ODOMETRY,
            "sync.rate": case.sync_rate,
        }
        self._frames = []
        for pose in map(self._pose, range(_PLACES)):
            rgb = render(solids, drawn, pose @ OPTICAL_FROM_BODY.T, (0, 0.6, 0.8))[0]
            image = VIEWS.image(header, _through(calibration, cv2.resize(rgb, (width, height))))
            image.encoding = "bgr8"  # As most drivers give it, so that decoding is not free.
            points_m = Lidar().measure(solids, pose @ body_from_lidar, shots.directions, rng)
            moved_m = rng.normal(0, 0.02 if points > _CAST_POINTS else 0, (points, 3))
            records = as_records(points_m[chosen] + moved_m, **fields)
            self._frames.append((image, VIEWS.cloud(VIEWS.header(0, "lidar"), records)))
        self._noise = rng.integers(0, 2, 3 * width * height + _GRAINS, np.uint8)

    def settings(self, settings: PipelineSettings) -> PipelineSettings:
        """With this rig's calibration and odometry."""
        return updated(settings, self._rig)

    def records(self, start_ns: int, frames: int | None = None) -> Iterator[Record]:
        """The messages for this many frames, or without end, each with the time when it is due.

        The first image is stamped `start_ns`. The poses and any scan that it needs come before it.
        """
        at_camera_rate = self.case.sync_rate == "camera"
        # A sweep is stamped in its middle, when it crosses the view, and is sent at its end.
        half_sweep_ns, first_scan = self._sweep_ns // 2, -self._images_per_scan * at_camera_rate

        def numbers(first: int, step: int) -> Iterator[tuple[int, int]]:
            for number in itertools.count(first, step):
                if frames is not None and number >= frames:
                    return
                yield round(_place(number)), start_ns + number * self._period_ns

        def images() -> Iterator[Record]:
            for place, stamp_ns in numbers(0, 1):
                yield Record(stamp_ns, CAMERA_INFO, _stamped(self._camera_info, stamp_ns))
                yield Record(stamp_ns, IMAGE, self._image(place, stamp_ns))

        def scans() -> Iterator[Record]:
            for place, stamp_ns in numbers(first_scan, self._images_per_scan):
                cloud = _stamped(self._frames[place][1], stamp_ns)
                yield Record(stamp_ns + half_sweep_ns, POINTS, cloud)

        def poses() -> Iterator[Record]:
            first_ns = start_ns + first_scan * self._period_ns - half_sweep_ns - _LEAD_NS
            for stamp_ns in itertools.count(first_ns, _POSE_NS):
                number = (stamp_ns - start_ns) / self._period_ns
                if frames is not None and number > frames:
                    return
                header, pose = VIEWS.header(stamp_ns, "odom"), self._pose(_place(number))
                yield Record(stamp_ns, ODOMETRY, VIEWS.odometry(header, "base_link", pose))

        return in_order(poses(), images(), scans())

    def _image(self, place: int, stamp_ns: int) -> Any:
        image = _stamped(self._frames[place][0], stamp_ns)
        first = stamp_ns // self._period_ns % _GRAINS
        image.data = image.data ^ self._noise[first : first + len(image.data)]
        return image

    def _pose(self, place: float) -> np.ndarray:
        ahead_m = self._step_m * place
        return rigid(rotation_from_angles(0, 0.02 * ahead_m, 0), (ahead_m, 0, 1.65))


def _stamped(message: Any, stamp_ns: int) -> Any:
    header = VIEWS.header(stamp_ns, message.header.frame_id)
    return SimpleNamespace(**{**vars(message), "header": header})


def _place(number: float) -> float:
    return abs((number + _PLACES - 1) % (2 * _PLACES - 2) - (_PLACES - 1))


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
