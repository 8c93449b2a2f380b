"""The front of the pipeline: messages in, captures out. It is cheap, and runs as they arrive."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator

import numpy as np

from ..errors import FrameError
from ..geometry import transforms
from ..geometry.frames import FrameSource, FrameTree
from ..rig.settings import PipelineSettings
from ..sensors.body_mask import read_body_mask
from ..sensors.camera import Calibration, CameraView
from ..sensors.camera_infos import CameraInfos
from ..sensors.clouds import Scan, stamp_ns
from ..sensors.decoder import Decoder
from ..sensors.images import image_fingerprint, image_size
from .capture import Capture, PlacedScan
from .findings import BLOCKER, WARNING
from .health import UNEXPECTED, Health
from .joining import ScanJoiner, TimedScan
from .pairing import JUMP_NS, Pair, Pairing, SyncSettings, Timed, core_pairing
from .placement import Placement
from .rounds import Attendance, WaitingScan, ranked, span_s, waiting_scan
from .traffic import Traffic

__all__ = ["Capture", "Intake"]

_END_OF_STAMPS_NS = 2**31 * 10**9  # A header's seconds are an int32.


def _frame(name: str) -> str:
    return name.lstrip("/")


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
        self.health = Health()
        self._frames, self._decoder = frames or FrameTree(), decoder or Decoder()
        self._placement = Placement(self._frames, self.health)
        self.mounting = self._placement.mounting
        self._pairing = pairing(settings.sync, self.health.dropped)
        self._joiner, self._infos = ScanJoiner(self.health.dropped), CameraInfos()
        self._attendance = Attendance(settings.lidar.extra_topics, self.health)
        self._image: Any = None
        self._image_ns = 0
        self._view: tuple[Any, CameraView] | None = None
        info_file = settings.camera.info_file
        self._from_file = Calibration.from_file(Path(info_file).expanduser()) if info_file else None
        mask_file = settings.camera.mask_file
        self._body_mask = read_body_mask(Path(mask_file).expanduser()) if mask_file else None

    def read_ahead(self, infos: Iterable[Any], clouds: Iterable[tuple[Any, ...]]) -> None:
        """Learn from a bag's first messages what its topics carry, so the first frame is whole.

        Each of `clouds` holds the arguments of `cloud`.
        """
        for message in infos:
            self._infos.add(message)
        self._infos.rewind()
        for arguments in clouds:
            with contextlib.suppress(*UNEXPECTED):  # It is counted when its turn comes.
                self._joiner.add(self._timed_scan(*arguments))
            if self._joiner.settled:
                break
        self._joiner.restart()

    def camera_info(self, message: Any) -> None:
        """Keep a CameraInfo for the images that follow."""
        with self._counting_drops():
            self._infos.add(message)

    def odometry(self, message: Any, arrival_ns: int) -> None:
        """Take in an Odometry."""
        time_ns = arrival_ns if self.settings.sync.clock == "arrival" else stamp_ns(message)
        with self._counting_drops():
            self._placement.add_odometry(message, time_ns, self.settings.motion.odometry_topic)

    def image(self, message: Any, arrival_ns: int) -> list[Capture]:
        """Take in an Image or a CompressedImage, and return the captures that are now complete."""
        self.health.now_ns = arrival_ns
        self.health.images.add(arrival_ns, stamp_ns(message))
        with self._counting_drops():
            self._check_stamp("images", self.health.images)
            image_size(message)
            self._image = message
            self.health.content("image", "", image_fingerprint(message))
            time_ns = arrival_ns if self.settings.sync.clock == "arrival" else stamp_ns(message)
            self._image_ns = time_ns
            return self._captures(self._pairing.add_image(Timed(time_ns, arrival_ns, message)))
        return []

    def cloud(self, message: Any, arrival_ns: int, topic: str = "") -> list[Capture]:
        """Take in a PointCloud2, and return the captures that are now complete.

        `topic` is one of `lidar.extra_topics`, or empty for the main LiDAR.
        """
        self.health.now_ns, traffic = arrival_ns, self.health.scans_of(topic)
        if stamp_ns(message) < traffic.stamp_ns - JUMP_NS:
            self._frames.restart()
        traffic.add(arrival_ns, stamp_ns(message))
        if not topic:
            self._placement.main_frame = _frame(message.header.frame_id)
        captures = []
        with self._counting_drops():
            self._check_stamp(f"'{topic}' scans" if topic else "scans", traffic)
            for scans in self._joiner.add(self._timed_scan(message, arrival_ns, topic)):
                captures += self._add_round(scans, arrival_ns)
        return captures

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
        except UNEXPECTED as error:
            self.health.crashed(error)

    def _check_stamp(self, name: str, traffic: Traffic) -> None:
        by_arrival = self.settings.sync.clock == "arrival"
        # The outputs carry the image's stamp, whichever clock pairs it.
        if traffic.stamp_ns >= _END_OF_STAMPS_NS and (name == "images" or not by_arrival):
            raise FrameError(
                "bad_stamp", f"one of the {name} has a stamp that no ROS 2 header can hold"
            )
        if by_arrival:
            return
        if not traffic.stamp_ns:
            raise FrameError("zero_stamp", f"the {name} are stamped 0; set sync.clock to arrival")
        if traffic.stands_still:
            raise FrameError(
                "still_stamp",
                f"the {name}' stamps stand still at {traffic.stamp_ns / 1e9:.3f} s; check the "
                "driver's clock and use_sim_time, or set sync.clock to arrival",
            )
        if traffic.step_s:
            self.health.warn(
                "clock_step",
                f"the {name}' stamps step by {traffic.step_s:+.0f} s against their arrival times; "
                "a clock was set while the driver or the recorder was running",
            )

    def _timed_scan(self, message: Any, arrival_ns: int, topic: str = "") -> TimedScan:
        scan, sync = self._decoder.scan(message), self.settings.sync
        origin_ns = scan.stamp_ns
        if sync.clock == "arrival":  # A sweep arrives when it is over.
            origin_ns = arrival_ns - round(span_s(scan.thinned())[1] * 1e9)
        return TimedScan(
            scan, origin_ns + round(sync.lidar_offset_s * 1e9), arrival_ns, topic=topic
        )

    def _add_round(self, scans: list[TimedScan], arrival_ns: int) -> list[Capture]:
        frames = [_frame(timed.scan.frame_id) for timed in scans]
        main = sorted(frame for frame, timed in zip(frames, scans) if not timed.topic)
        if len(main) > 1 and self.settings.camera_from_lidar:
            raise FrameError(
                "several_lidars",
                f"the cloud topic carries several LiDAR frames ({', '.join(main)}), and "
                "camera_from_lidar can be right for only one; unset it, and publish each in TF",
            )
        for frame, timed in zip(frames, scans):
            name = (timed.topic or frame) if len(scans) > 1 else ""
            self.health.content("scan", timed.topic + frame, timed.fingerprint, name)
        self._placement.follow_fixed_frame(self.settings, frames[0])
        self._attendance.add(scans)
        waiting = [self._waiting(timed, several=len(scans) > 1) for timed in scans]
        waiting = ranked(waiting, self._image_ns or waiting[0].time_ns)
        return self._captures(
            self._pairing.add_scan(Timed(waiting[0].time_ns, arrival_ns, waiting))
        )

    def _waiting(self, timed: TimedScan, several: bool) -> WaitingScan:
        sample = timed.scan.thinned()
        in_view = np.zeros(len(sample), bool)
        if self._image is not None and (several or sample.offsets_s is not None):
            with contextlib.suppress(FrameError):  # It is counted when a pair needs the rig.
                camera = self._view_of(self._image).pinhole
                camera_from_lidar = self._extrinsic(self._image, timed.scan, timed.topic)
                points_m = transforms.apply(camera_from_lidar, sample.points_m)
                in_view[camera.locate(points_m)[0]] = True
                in_view &= sample.returned
        return waiting_scan(timed, in_view, by_stamp=self.settings.sync.policy == "exact")

    def _view_of(self, image: Any) -> CameraView:
        size = image_size(image)
        calibration = self._from_file or self._infos.calibration(image.header.frame_id, size)
        key = (calibration, *size, self.settings.camera.rectified)
        if self._view is None or self._view[0] != key:
            self._view = key, CameraView(*key, self._body_mask)
        return self._view[1]

    def _extrinsic(self, image: Any, scan: Scan, topic: str) -> np.ndarray:
        frames = _frame(image.header.frame_id), _frame(scan.frame_id)
        return self._placement.camera_from_lidar(
            self.settings, *frames, stamp_ns(image), bool(topic)
        )

    def _captures(self, pairs: list[Pair]) -> list[Capture]:
        captures = []
        for pair in pairs:
            with self._counting_drops():
                captures.append(self._capture(*pair))
        return captures

    def _capture(self, image: Timed, scans: Timed) -> Capture:
        view = self._view_of(image.content)
        if view.doubt:
            self.health.warn("intrinsics", view.doubt, BLOCKER if view.misfits else WARNING)
        first, *others = self._placed(image, scans)
        self.health.captures += 1
        reused = self.settings.sync.rate == "camera"
        return Capture(
            image.content,
            first.scan,
            view,
            first.camera_from_lidar,
            self.settings,
            first.sweep,
            stamp_ns(image.content),
            (image.time_ns - scans.time_ns) / 1e9,
            image.arrival_ns if reused else min(image.arrival_ns, scans.arrival_ns),
            tuple(others),
            self.health,
        )

    def _placed(self, image: Timed, scans: Timed) -> list[PlacedScan]:
        """The scans that have a transform and are near enough in time. There is at least one."""
        placed, left_out, not_deskewed = [], [], ""
        for scan, origin_ns, sweep_s, time_ns, _, topic in scans.content:
            lidar, apart_s = _frame(scan.frame_id), abs(time_ns - scans.time_ns) / 1e9
            try:
                if apart_s > self.settings.sync.max_scan_age_s:
                    raise FrameError("no_scan", f"it is {apart_s:.1f} s from the other LiDAR's")
                camera_from_lidar = self._extrinsic(image.content, scan, topic)
            except FrameError as error:
                left_out.append((lidar, error))
                continue
            try:
                sweep = self._placement.sweep(
                    self.settings, lidar, origin_ns, sweep_s, image.time_ns, bool(topic)
                )
            except FrameError as error:
                sweep, not_deskewed = None, str(error)
            placed.append(PlacedScan(scan, camera_from_lidar, sweep))
        if not placed:
            raise left_out[0][1]
        for lidar, reason in left_out[:1]:
            self.health.affected("lidar", f"the scan from '{lidar}' is left out: {reason}")
        if not_deskewed:
            self.health.affected(
                "motion", f"scans are used as they are, without deskewing: {not_deskewed}"
            )
        return placed
