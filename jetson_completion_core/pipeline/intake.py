"""The front of the pipeline: messages in, captures out. It is cheap, and runs as they arrive."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np

from ..errors import FrameError, SettingsError
from ..sensors import transforms
from ..sensors.camera import Calibration, CameraView
from ..sensors.clouds import Scan, stamp_ns
from ..sensors.decoder import Decoder
from ..sensors.frames import FrameSource, FrameTree, Mounting
from ..sensors.images import image_size
from ..sensors.motion import Sweep, Trajectory, sweep_at
from ..sensors.pairing import JUMP_NS, Pair, Pairing, SyncSettings, Timed, core_pairing
from .health import Health
from .settings import PipelineSettings


@dataclass(frozen=True)
class Capture:
    """An image with its scan, and all else that the pipeline needs for them."""

    image: Any  # The message, not yet decoded.
    scan: Scan
    view: CameraView
    camera_from_lidar: np.ndarray
    settings: PipelineSettings
    sweep: Sweep | None = None
    stamp_ns: int = 0  # The image's.
    offset_s: float = 0.0  # From when the beam crossed the view to the image.
    arrival_ns: int = 0  # Of the image, or of the scan if that waited for it.

    @property
    def view_from_lidar(self) -> np.ndarray:
        """Takes the scan's points to the rectified view."""
        return self.view.view_from_camera @ self.camera_from_lidar

    def points_in_view_m(self) -> np.ndarray:
        """Every shot of the scan, in the rectified view's frame at the image's time."""
        if self.sweep is None:
            return transforms.apply(self.view_from_lidar, self.scan.points_m)
        return self.sweep.moved(self.view_from_lidar, self.scan.points_m, self.scan.offsets_s)


class Intake:
    """Call it from one thread. A bad message costs one frame, which `health` counts."""

    def __init__(
        self,
        settings: PipelineSettings,
        frames: FrameSource | None = None,
        decoder: Decoder | None = None,
        pairing: Callable[[SyncSettings, Callable[[str, str], None]], Pairing] = core_pairing,
    ) -> None:
        self.settings = settings  # May be replaced by one that differs in live settings.
        self.health, self.mounting = Health(), Mounting()
        self._frames, self._decoder = frames or FrameTree(), decoder or Decoder()
        self._pairing = pairing(settings.sync, self.health.dropped)
        self._trajectory, self._body_frame = Trajectory(), ""
        self._from_pose = functools.lru_cache(transforms.from_pose)
        self._image: Any = None
        self._view: tuple[Any, CameraView] | None = None
        self._calibration: Calibration | FrameError = FrameError(
            "no_camera_info",
            "no CameraInfo has arrived; remap `camera_info`, or name a file in camera.info_file",
        )
        if settings.camera.info_file:
            self._calibration = Calibration.from_file(Path(settings.camera.info_file).expanduser())

    def camera_info(self, message: Any) -> None:
        """Keep a CameraInfo for the images that follow."""
        if not self.settings.camera.info_file:
            try:
                self._calibration = Calibration.from_message(message)
            except FrameError as error:
                self._calibration = error

    def odometry(self, message: Any, arrival_ns: int) -> None:
        """Take in an Odometry."""
        pose, self._body_frame = message.pose.pose, message.child_frame_id.lstrip("/")
        time_ns = arrival_ns if self.settings.sync.clock == "arrival" else stamp_ns(message)
        try:
            self._trajectory.add(time_ns, transforms.from_message(pose.position, pose.orientation))
        except SettingsError as error:
            self.health.warn("odometry", f"the odometry is unusable: {error}")

    def image(self, message: Any, arrival_ns: int) -> list[Capture]:
        """Take in an Image or a CompressedImage, and return the captures that are now complete."""
        self.health.now_ns = arrival_ns
        self.health.images.add(arrival_ns, stamp_ns(message))
        with self._counting_drops():
            image_size(message)
            self._image = message
            time_ns = self._time_ns("images", stamp_ns(message), arrival_ns)
            return self._captures(self._pairing.add_image(Timed(time_ns, arrival_ns, message)))
        return []

    def cloud(self, message: Any, arrival_ns: int) -> list[Capture]:
        """Take in a PointCloud2, and return the captures that are now complete."""
        self.health.now_ns = arrival_ns
        if stamp_ns(message) < self.health.scans.stamp_ns - JUMP_NS:
            self._frames.restart()
        self.health.scans.add(arrival_ns, stamp_ns(message))
        with self._counting_drops():
            scan = self._decoder.scan(message)
            sample = scan.thinned()
            origin_ns = self._time_ns("scans", scan.stamp_ns, arrival_ns)
            origin_ns += round(self.settings.sync.lidar_offset_s * 1e9)
            crossing_s, span_s = 0.0, (0.0, 0.0)
            if sample.offsets_s is not None:
                crossing_s = self._crossing_s(sample, sample.offsets_s)
                span_s = float(sample.offsets_s.min()), float(sample.offsets_s.max())
            if self.settings.sync.clock == "arrival":  # A sweep arrives when it is over.
                origin_ns -= round(span_s[1] * 1e9)
            self._follow_fixed_frame(scan)
            time_ns = origin_ns + round(crossing_s * 1e9) * (self.settings.sync.policy != "exact")
            timed = Timed(time_ns, arrival_ns, (scan, origin_ns, span_s))
            return self._captures(self._pairing.add_scan(timed))
        return []

    def poll(self, now_ns: int) -> list[Capture]:
        """The captures that need wait no longer."""
        self.health.now_ns = now_ns
        return self._captures(self._pairing.poll(now_ns))

    @contextlib.contextmanager
    def _counting_drops(self) -> Iterator[None]:
        try:
            yield
        except FrameError as error:
            self.health.dropped(error.cause, str(error))

    def _time_ns(self, name: str, header_ns: int, arrival_ns: int) -> int:
        if self.settings.sync.clock == "arrival":
            return arrival_ns
        if not header_ns:
            raise FrameError("zero_stamp", f"the {name} are stamped 0; set sync.clock to arrival")
        return header_ns

    def _crossing_s(self, sample: Scan, offsets_s: np.ndarray) -> float:
        """When the beam crossed the view; the middle of the sweep until the rig is known."""
        seen = sample.returned
        if self._image is not None:
            with contextlib.suppress(FrameError):  # It is counted when a pair needs the rig.
                view, camera_from_lidar = self._rig(self._image, sample)
                in_view = np.zeros_like(seen)
                in_view[
                    view.pinhole.locate(transforms.apply(camera_from_lidar, sample.points_m))[0]
                ] = True
                seen = seen & in_view if (seen & in_view).any() else seen
        return float(np.sort(offsets_s[seen])[seen.sum() // 2]) if seen.any() else 0.0

    def _rig(self, image: Any, scan: Scan) -> tuple[CameraView, np.ndarray]:
        if isinstance(self._calibration, FrameError):
            raise FrameError(self._calibration.cause, str(self._calibration))
        key = (self._calibration, *image_size(image), self.settings.camera.rectified)
        if self._view is None or self._view[0] != key:
            self._view = key, CameraView(*key)
        latest = self._from_lidar(
            image.header.frame_id, scan, self.settings.camera_from_lidar, "camera_from_lidar"
        )
        return self._view[1], self.mounting.at(stamp_ns(image), *latest)

    def _from_lidar(
        self, frame: str, scan: Scan, pose: tuple[float, ...], parameter: str
    ) -> tuple[np.ndarray, int]:
        if pose:
            return self._from_pose(pose), 0
        if not (frame and scan.frame_id):
            raise FrameError(
                "no_transform", f"a message has no frame_id to look up in TF; set {parameter}"
            )
        try:
            return self._frames.latest(frame.lstrip("/"), scan.frame_id.lstrip("/"))
        except FrameError as error:
            raise FrameError(error.cause, f"{error}; publish it, or set {parameter}") from error

    def _captures(self, pairs: list[Pair]) -> list[Capture]:
        captures = []
        for image, timed_scan in pairs:
            scan, origin_ns, span_s = timed_scan.content
            with self._counting_drops():
                reused = self.settings.sync.rate == "camera"
                capture = Capture(
                    image.content,
                    scan,
                    *self._rig(image.content, scan),
                    self.settings,
                    self._sweep(scan, origin_ns, span_s, image.time_ns),
                    stamp_ns(image.content),
                    (image.time_ns - timed_scan.time_ns) / 1e9,
                    image.arrival_ns if reused else min(image.arrival_ns, timed_scan.arrival_ns),
                )
                captures.append(capture)
        return captures

    def _follow_fixed_frame(self, scan: Scan) -> None:
        fixed_frame = self.settings.motion.fixed_frame.lstrip("/")
        if fixed_frame:
            try:
                pose, time_ns = self._frames.latest(fixed_frame, scan.frame_id.lstrip("/"))
                self._trajectory.add(time_ns, pose)
            except FrameError as error:
                self.health.warn("fixed_frame", str(error))

    def _sweep(
        self, scan: Scan, origin_ns: int, span_s: tuple[float, float], image_ns: int
    ) -> Sweep | None:
        motion, body_from_lidar = self.settings.motion, np.eye(4)
        self._follow_fixed_frame(scan)
        try:
            apart = motion.body_from_lidar or self._body_frame not in ("", scan.frame_id)
            if motion.odometry_topic and apart:
                body_from_lidar = self._from_lidar(
                    self._body_frame, scan, motion.body_from_lidar, "motion.body_from_lidar"
                )[0]
            sweep = sweep_at(self._trajectory, body_from_lidar, origin_ns, span_s, image_ns)
            source = motion.odometry_topic or motion.fixed_frame
            why = f"'{source}' has no pose near the scan's time" if source else ""
        except FrameError as error:
            sweep, why = None, str(error)
        if sweep is None and (why or self.settings.sync.rate == "camera"):
            why = why or "set motion.odometry_topic or motion.fixed_frame"
            self.health.warn(
                "motion", f"scans are used as they are, not moved to the image's time: {why}"
            )
        return sweep
