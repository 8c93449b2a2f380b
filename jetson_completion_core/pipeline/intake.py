"""The front of the pipeline: messages in, captures out. It is cheap, and runs as they arrive."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Any, Callable, Iterable, NamedTuple

import numpy as np

from ..errors import FrameError
from ..frame.guards import check_unit
from ..frame.memory import Memory
from ..frame.scans import PlacedScan
from ..geometry import transforms
from ..geometry.frames import FrameSource, FrameTree
from ..rig.rig import Camera, Lidar
from ..rig.settings import PipelineSettings, SyncSettings
from ..rig.topics import Viewpoint, info_topic_beside
from ..sensors.body_mask import read_body_mask
from ..sensors.camera import Calibration, CameraView
from ..sensors.camera_infos import CameraInfos
from ..sensors.clouds import Scan, stamp_ns
from ..sensors.decoder import Decoder
from ..sensors.images import image_fingerprint, image_size
from .capture import Capture
from .causes import finding
from .health import UNEXPECTED, Health
from .joining import PartJoiner, TimedScan, fingerprint
from .pairing import Pair, Pairing, Source, core_pairing
from .placement import Moment, Placed, Placement
from .plausibility import Clocks, Repeats, TopicFrames, check_stamps
from .stream import OVERDUE_NS, Stream, Timed

_MAX_SOURCES = 16
_AS_IT_IS_S = 0.08  # How far from the image a scan may be if it cannot be moved.
_GAP_NS = 2 * 10**9  # Frames that are further apart are on different timelines.
_LOST_SHARE = 0.3
# In metres or radians. An extrinsic calibration that changes by less is the same.
_ROUNDING = 0.002


class _Whole(NamedTuple):
    """A whole scan that waits for its image."""

    source: Source
    scan: Scan
    origin_ns: int
    span_s: tuple[float, float]  # Its first and last point time.
    repeats: Repeats


class Intake:
    """Call it from one thread. A bad message costs one frame, which `health` counts."""

    def __init__(
        self,
        settings: PipelineSettings,
        frames: FrameSource | None = None,
        decoder: Decoder | None = None,
        pairing: Callable[[SyncSettings, Callable[[str, str], None]], Pairing] = core_pairing,
    ) -> None:
        camera = Camera(settings)
        self.health = Health(camera.name, len(camera.lidars))
        self.memory = Memory()
        self._frames, self._decoder = frames or FrameTree(), decoder or Decoder()
        self.placement = Placement(camera, self._frames, self.health)
        self._pairing = pairing(settings.sync, self.health.dropped)
        self._pairing.expected = {(lidar.number, "") for lidar in camera.lidars}
        self._sources: dict[Source, tuple[PartJoiner, Repeats]] = {}
        self._clocks = [Clocks(self.health) for _ in camera.lidars]
        self._cloud_frames = [TopicFrames() for _ in camera.lidars]
        self._image_frames, self._image_repeats = TopicFrames(), Repeats()
        self._infos = CameraInfos()
        self._image: Any = None
        self._view: tuple[Any, CameraView] | None = None
        self._timeline, self._last_ns = 0, 0
        self._rig: Any = None  # With `_poses`, what the frames of this timeline have in common.
        self._poses: dict[str, np.ndarray] = {}
        info_file, mask_file = settings.camera.info_file, settings.camera.mask_file
        self._from_file = Calibration.from_file(Path(info_file).expanduser()) if info_file else None
        self._body_mask = read_body_mask(Path(mask_file).expanduser()) if mask_file else None

    @property
    def camera(self) -> Camera:
        """May be replaced by one that differs in live settings, or in the odometry on offer."""
        return self.placement.camera

    @camera.setter
    def camera(self, camera: Camera) -> None:
        for old, new in zip(self.camera.lidars, camera.lidars):
            if old.camera_from_lidar != new.camera_from_lidar:  # It is for the frames of today.
                self._cloud_frames[new.number], self._image_frames = TopicFrames(), TopicFrames()
        self.placement.motion.follow(camera)

    @property
    def settings(self) -> PipelineSettings:
        """Those of `camera`."""
        return self.camera.settings

    @property
    def viewpoint(self) -> Viewpoint | None:
        """The camera's, once an image has had its CameraInfo."""
        return self._view and (_frame(self._image), self._view[1].calibration.baseline_m)

    def read_ahead(
        self,
        infos: Iterable[Any],
        images: Iterable[tuple[Any, int]],
        clouds: Iterable[tuple[Any, ...]],
    ) -> None:
        """Learn from a bag's first messages what its topics carry, so the first frame is right.

        `images` and `clouds` hold the arguments of `image` and `cloud`.
        """
        self._pairing.hoards = True
        for message in infos:
            self._infos.add(message)
        self._infos.rewind()
        for message, arrival_ns in images:
            self._image_frames.add(_frame(message), arrival_ns)
        for message, arrival_ns, *number in clouds:
            lidar = self.camera.lidars[number[0] if number else 0]
            self._pairing.expected.add((lidar.number, _frame(message)))
            with contextlib.suppress(*UNEXPECTED):  # It is counted when its turn comes.
                self._joiner(lidar, _frame(message))[0].add(self._timed(message, arrival_ns, lidar))
            if all(joiner.settled for joiner, _ in self._sources.values()) and self._sources:
                break
        for joiner, _ in self._sources.values():
            joiner.restart()

    def camera_info(self, message: Any, _arrival_ns: int = 0) -> list[Capture]:
        """Keep a CameraInfo for the images that follow. It completes no capture."""
        with self.health.guard():
            self._infos.add(message)
        return []

    def odometry(self, message: Any, arrival_ns: int) -> list[Capture]:
        """Take in an Odometry. It completes no capture."""
        with self.health.guard():
            self.placement.motion.add_odometry(message, self._time_ns(message, arrival_ns))
        return []

    def image(self, message: Any, arrival_ns: int) -> list[Capture]:
        """Take in an Image or a CompressedImage, and return the captures that are now complete."""
        with self.health.guard():
            self._arrived("images", self.health.images, message, arrival_ns)
            image_size(message)
            self._image = message
            self._image_frames.add(_frame(message), arrival_ns)
            if self._image_repeats.add(image_fingerprint(message)):
                said = (
                    f"the camera has sent the same image {self._image_repeats.count} times in a row"
                )
                self.health.warn("repeated_images", said)
            image = Timed(self._time_ns(message, arrival_ns), arrival_ns, message)
            return self._captures(self._pairing.add_image(image))
        return []

    def cloud(self, message: Any, arrival_ns: int, number: int = 0) -> list[Capture]:
        """Take in a cloud of one of `camera.lidars`, and return the captures that are now complete."""
        lidar, stream, captures = self.camera.lidars[number], self.health.lidars[number], []
        with self.health.guard():
            jumps_back, frame = stream.jumps_back, _frame(message)
            self._arrived(self._scans_name(lidar), stream, message, arrival_ns)
            if stream.jumps_back > jumps_back:
                self._frames.restart()
            self._cloud_frames[number].add(frame, arrival_ns)
            timed, (joiner, _) = self._timed(message, arrival_ns, lidar), self._joiner(lidar, frame)
            in_world = self.placement.is_world(frame, _frame(self._image))
            for whole in [timed] if in_world else joiner.add(timed):
                captures += self._captures(self._add_scan(lidar, whole, in_world))
        return captures

    def poll(self, now_ns: int) -> list[Capture]:
        """The captures that need wait no longer."""
        self.health.now_ns = now_ns
        return self._captures(self._pairing.poll(now_ns))

    def _arrived(self, name: str, stream: Stream, message: Any, arrival_ns: int) -> None:
        self.health.now_ns = arrival_ns
        stream.add(arrival_ns, stamp_ns(message))
        check_stamps(name, stream, self.settings.sync.clock == "arrival", self.health)
        if stream.lost_share > _LOST_SHARE:
            said = f"about {stream.lost_share:.0%} of the {name} are lost, to judge by their stamps"
            self.health.warn("lost_messages", said, name)

    def _time_ns(self, message: Any, arrival_ns: int) -> int:
        return arrival_ns if self.settings.sync.clock == "arrival" else stamp_ns(message)

    def _scans_name(self, lidar: Lidar) -> str:
        return f"'{lidar.topic}' scans" if len(self.camera.lidars) > 1 else "scans"

    def _joiner(self, lidar: Lidar, frame: str) -> tuple[PartJoiner, Repeats]:
        if (lidar.number, frame) not in self._sources:
            if len(self._sources) == _MAX_SOURCES:
                del self._sources[next(iter(self._sources))]
            self._sources[lidar.number, frame] = PartJoiner(self.health.dropped), Repeats()
        return self._sources[lidar.number, frame]

    def _timed(self, message: Any, arrival_ns: int, lidar: Lidar) -> TimedScan:
        scan = self._decoder.scan(message)
        scan = scan.without_times() if lidar.deskewed else scan
        origin_ns = scan.stamp_ns
        if self.settings.sync.clock == "arrival":  # A sweep arrives when it is over.
            origin_ns = arrival_ns - round(scan.span_s[1] * 1e9)
        return TimedScan(
            scan, origin_ns + round(lidar.offset_s * 1e9), arrival_ns, fingerprint(scan)
        )

    def _add_scan(self, lidar: Lidar, timed: TimedScan, in_world: bool) -> list[Pair]:
        """A scan is paired by the time at which its beam crossed the view."""
        scan, sample, sync = timed.scan, timed.scan.thinned(), self.settings.sync
        source, name = (lidar.number, scan.frame_id.lstrip("/")), self._scans_name(lidar)
        (joiner, repeats), span_s = self._joiner(lidar, source[1]), scan.span_s
        self.placement.add_scan(lidar, source[1], _frame(self._image))
        if repeats.add(timed.fingerprint):
            said = (
                f"{self._lidar_name(source)} has sent the same scan {repeats.count} times in a row"
            )
            self.health.warn("repeated_scans", said, lidar.topic)
        if sync.clock == "stamp":
            end_ns = timed.origin_ns + round(span_s[1] * 1e9)
            advice = functools.partial(self.camera.offset_advice, lidar.number)
            self._clocks[lidar.number].compare(end_ns, timed.arrival_ns, name, advice)
        in_view = sample.returned if in_world else self._in_view(lidar, sample)
        # Until the rig is known, the middle of the sweep stands for the crossing.
        seen, time_ns = in_view if in_view.any() else sample.returned, timed.origin_ns
        if sample.offsets_s is not None and seen.any():
            seen_s = np.sort(sample.offsets_s[seen])
            time_ns += 0 if sync.policy == "exact" else round(float(seen_s[len(seen_s) // 2]) * 1e9)
            joiner.keep_seam_from(seen_s if in_view.any() else seen_s[:0])
        whole = _Whole(source, scan, timed.origin_ns, span_s, repeats)
        returns = in_view.sum() / max(len(sample), 1) * len(scan)
        return self._pairing.add_scan(Timed(time_ns, timed.arrival_ns, whole), source, returns)

    def _in_view(self, lidar: Lidar, sample: Scan) -> np.ndarray:
        in_view = np.zeros(len(sample), bool)
        if self._image is not None and (len(self._sources) > 1 or sample.offsets_s is not None):
            with contextlib.suppress(FrameError):  # It is counted when a pair needs the rig.
                image = Moment(_frame(self._image), stamp_ns(self._image), 0)
                pose = self.placement.camera_from_lidar(lidar, sample.frame_id.lstrip("/"), image)
                camera = self._view_of(self._image).pinhole
                in_view = camera.sees(transforms.apply(pose, sample.points_m))
        return in_view & sample.returned

    def _view_of(self, image: Any) -> CameraView:
        size, frame, topics = image_size(image), _frame(image), self.settings.camera
        beside = not topics.info_topic or topics.info_topic == info_topic_beside(topics.image_topic)
        calibration = self._from_file or self._infos.calibration(frame, size, beside)
        stereo = any(calibration.baseline_m) and len(self._frames.watch.frames)
        key = calibration, size, self.camera.rectified, stereo
        if self._view is None or self._view[0] != key:
            calibration = self.placement.lookup.in_own_frame(calibration, frame)
            view = CameraView(calibration, *size, self.camera.rectified, self._body_mask)
            same = (
                self._view
                and self._view[0][:3] == key[:3]
                and self._view[1].calibration == calibration
            )
            self._view = key, self._view[1] if self._view and same else view
        return self._view[1]

    def _captures(self, pairs: list[Pair]) -> list[Capture]:
        captures = []
        for pair in pairs:
            with self.health.guard():
                captures.append(self._capture(*pair))
        return captures

    def _capture(self, image: Timed, scans: tuple[Timed, ...]) -> Capture:
        health, camera, message = self.health, self.camera, image.content
        given = any(lidar.camera_from_lidar for lidar in camera.lidars)
        frames = self._image_frames.rivals(image.arrival_ns, given)
        if frames:
            said = f"the image topic carries several cameras' frames ({frames})"
            raise FrameError("several_cameras", said)
        view = self._view_of(message)
        if view.doubt:
            health.warn("intrinsics", view.doubt)
        used: list[tuple[Timed, Placed]] = []
        errors: list[tuple[Source, FrameError]] = []
        for scan in scans:
            try:
                used.append((scan, self._placed(image, scan, leads=scan is scans[0])))
            except FrameError as error:
                errors.append((scan.content.source, error))
        if not used:
            raise errors[0][1]
        health.captures += 1
        self._report(used, errors)
        first, lidars = used[0][0], [camera.lidars[scan.content.source[0]] for scan, _ in used]
        poses = [placed.world_from_camera for _, placed in used]
        reused = self.settings.sync.rate == "camera"
        placed_scans = tuple(placed.scan for _, placed in used)
        return Capture(
            message,
            placed_scans,
            tuple(lidars),
            view,
            self.settings,
            stamp_ns(message),
            image.time_ns,
            (image.time_ns - first.time_ns) / 1e9,
            image.arrival_ns if reused else min(image.arrival_ns, first.arrival_ns),
            next((pose for pose in poses if pose is not None), None),
            self._timeline_of(image, view, placed_scans),
            camera_from_base=self.placement.camera_from_base(_frame(message), placed_scans[0]),
            health=health,
            memory=self.memory,
        )

    def _placed(self, image: Timed, timed: Timed, leads: bool) -> Placed:
        """Raises a `FrameError` for a scan that would make this image's depth wrong."""
        (number, frame), scan, origin_ns, span_s, repeats = timed.content
        lidar, sync = self.camera.lidars[number], self.settings.sync
        frames = self._cloud_frames[number].rivals(timed.arrival_ns, pose_given=True)
        if lidar.camera_from_lidar and frames:
            said = f"'{lidar.topic}' has carried several LiDAR frames ({frames})"
            raise FrameError(
                "several_lidars", f"{said}, and its given pose can be right for only one"
            )
        moment = Moment(_frame(image.content), stamp_ns(image.content), image.time_ns)
        placed = self.placement.place(lidar, scan, origin_ns, span_s, moment)
        apart_s, moved = (
            abs(timed.time_ns - image.time_ns) / 1e9,
            placed.world_from_camera is not None,
        )
        limit_s = sync.max_scan_age_s if moved or sync.rate == "camera" else _AS_IT_IS_S
        if not leads and apart_s > max(limit_s, sync.tolerance_s):
            unknown = "" if moved else ", and the rig's motion is not known"
            raise FrameError("no_scan", f"it is {apart_s:.2f} s from the image{unknown}")
        if doubt := check_unit(placed.scan.scan):
            self.health.warn("long_range", doubt)
        world_from_lidar = placed.world_from_camera
        if world_from_lidar is not None:
            world_from_lidar = world_from_lidar @ placed.scan.camera_from_lidar
        decode = None if self.placement.lookup.moves(moment.frame, frame) else self._decoder.image
        if repeats.contradicted(image.content, world_from_lidar, decode):
            said = f"{self._lidar_name((number, frame))} is frozen: it repeats one scan"
            raise FrameError("frozen_lidar", f"{said}, while the rig or the scene moves")
        age_s = (image.time_ns - origin_ns) / 1e9
        if placed.scan.at_image_time:  # Its points have lost their own times.
            age_s = (image.time_ns - timed.time_ns) / 1e9
        named = placed.scan._replace(age_s=age_s, source=(number, frame), origin_ns=origin_ns)
        return placed._replace(scan=named)

    def _report(
        self, used: list[tuple[Timed, Placed]], errors: list[tuple[Source, FrameError]]
    ) -> None:
        """Say what a capture goes without."""
        health, present = self.health, {scan.content.source[0] for scan, _ in used}
        for lidar, stream in zip(self.camera.lidars, health.lidars):
            own = [(source, error) for source, error in errors if source[0] == lidar.number]
            if lidar.number not in present and not stream.live(health.now_ns, OVERDUE_NS):
                said = (
                    f"the LiDAR on '{lidar.topic}' sent no scan, and depth goes on from the others"
                )
                health.affected("silent_lidar", said, lidar.topic)
            elif own:
                (_, frame), error = own[0]
                said = (
                    str(error)
                    if error.cause == "no_scan"
                    else finding(error.cause, str(error)).message
                )
                health.affected(
                    "lidar", f"the scan from '{frame}' is left out: {said}", lidar.topic
                )
        for reason in [placed.not_moved for _, placed in used if placed.not_moved][:1]:
            health.affected("motion", f"the motion is measured without odometry: {reason}")

    def _lidar_name(self, source: Source) -> str:
        topic = self.camera.lidars[source[0]].topic if len(self.camera.lidars) > 1 else source[1]
        return f"the LiDAR '{topic}'" if len(self._sources) > 1 else "the LiDAR"

    def _timeline_of(self, image: Timed, view: CameraView, scans: tuple[PlacedScan, ...]) -> int:
        lidars = [lidar._replace(camera_from_lidar=()) for lidar in self.camera.lidars]
        rig, poses = (view, lidars, self.placement.motion.jumps), {}
        for placed in scans:
            frame = placed.scan.frame_id.lstrip("/")
            if not self.placement.lookup.moves(_frame(image.content), frame):
                poses[frame] = placed.camera_from_lidar
        changed = rig != (self._rig or rig) or any(
            transforms.differ_by(self._poses.get(frame, pose), pose) > _ROUNDING
            for frame, pose in poses.items()
        )
        if (
            changed
            or not 0 <= image.time_ns - self._last_ns < _GAP_NS
            or len(self._poses) > _MAX_SOURCES
        ):
            self._timeline, self._poses = self._timeline + 1, {}
        self._rig, self._poses = rig, {**poses, **self._poses}
        self._last_ns = image.time_ns
        return self._timeline


def _frame(message: Any) -> str:
    return "" if message is None else str(message.header.frame_id).lstrip("/")
