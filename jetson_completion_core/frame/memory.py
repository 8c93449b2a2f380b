"""`Memory`: everything that one camera's frames hand on to the next."""

from __future__ import annotations

import copy
from typing import Callable, Hashable, NamedTuple

import numpy as np

from ..geometry.transforms import inverse
from .fresh import Fresh
from .frozen import FreezeCheck
from .ground import GroundFollower
from .held_scan import HeldScan
from .lag import LagCheck, Pace, Shown
from .movers import Snapshot
from .neighbours import Neighbours
from .picture import Picture
from .reading import Reading
from .returns import Returns
from .scans import Deskewing, PlacedScan
from .stuck import StuckCheck
from .table import Table
from .tracking import Motion, MotionTracker
from .tracks import Tracks
from .tuning import CELL_PX

_LONGEST_PAUSE_S = 2.0  # After a longer one, nothing can be carried over without odometry.
_SNAPSHOTS_S = 0.35  # As old as a scan can be.
_USUAL_STEP_S = 0.1


class _Step(NamedTuple):
    """What follows from a frame's image and pose."""

    reading: Reading
    tracker: MotionTracker
    motion: Motion
    table: Table
    probes: Returns
    gain: np.ndarray

    def holds_for(self, real: Reading) -> bool:
        """Whether a step that was taken before the scan came is the one that the scan would give."""
        ours = self.reading
        return (
            self.tracker.undisputed
            and (ours.time_s, ours.settings.memory) == (real.time_s, real.settings.memory)
            and ours.world_from_camera is not None
            and real.world_from_camera is not None
            and np.array_equal(ours.world_from_camera, real.world_from_camera)
            and ours.scans[0].source == real.scans[0].source
            and np.array_equal(ours.scans[0].camera_from_lidar, real.scans[0].camera_from_lidar)
        )


class _Early(NamedTuple):
    picture: Picture
    time_s: float
    checks: tuple[FreezeCheck, StuckCheck]
    tracks: Tracks | None
    step: _Step | None


class Memory:
    """One camera's. Give it the frames in their order, from one thread at a time."""

    def __init__(self) -> None:
        self.clear()

    @property
    def size(self) -> int:
        """How many returns it holds."""
        return self.table.returns.size

    def clear(self) -> None:
        """Forget every earlier frame."""
        self.table, self.tracker = Table(), MotionTracker()
        self.freeze, self.lag, self.stuck = FreezeCheck(), LagCheck(), StuckCheck()
        self.ground = GroundFollower()
        self.scans: dict[Hashable, HeldScan] = {}  # The newest of each LiDAR.
        self.snapshots: list[Snapshot] = []  # The last images, with the newest last.
        self.image_fault = ""
        self.deskewing = Deskewing()  # For the present frame's scans.
        self._probes = Returns.blank()  # They show how the exposure has changed,
        self._gain = np.ones((3, 1), np.float32)  # and this is by how much.
        self._last: Shown | None = None
        self._entering: np.ndarray | None = None
        # What the last frame has shown, until `tidy` gives it to `stuck`.
        self._fresh: tuple[Neighbours, Motion | None, float, Picture | None] | None = None
        self.pending: Callable[[], object] | None = None  # What the last frame has left for `tidy`.
        self._early: _Early | None = None

    def look_ahead(
        self, picture: Picture, time_s: float, world_from_camera: np.ndarray | None
    ) -> None:
        """Do what needs only the next frame's image and pose, while its scan is still on its way.

        This changes no result, since the frame uses it only if it has that very image and pose.
        """
        self.tidy()
        last, step, self._early = self._last, None, None
        if last is None or last.grey.shape != picture.grey.shape:
            return
        greys = last.grey, picture.grey
        tracks = self.tracker.first_tracks(last.landmarks, greys, last.reading.camera)
        expected = last.reading._replace(time_s=time_s, world_from_camera=world_from_camera)
        if world_from_camera is not None and _continues(last.reading, expected):
            step = self._step_to(picture, expected, last, greys, tracks, None)
        self._early = _Early(picture, time_s, self._checks_after(picture, time_s), tracks, step)

    def _checks_after(self, picture: Picture, time_s: float) -> tuple[FreezeCheck, StuckCheck]:
        """Copies of the two checks that have taken in this image."""
        freeze, stuck = copy.copy(self.freeze), copy.copy(self.stuck)
        freeze.add(picture)
        stuck.add_image(picture, time_s)
        return freeze, stuck

    def advance(self, picture: Picture, reading: Reading) -> Motion | None:
        """Measure the motion since the last frame, and carry everything into this one's view."""
        self.tidy()
        last, early, self._last, self._early = self._last, self._early, None, None
        if last is None:  # This is the first frame, or the last one failed halfway.
            self.clear()
        elif not _continues(last.reading, reading):
            ground, by_odometry = self.ground, self.deskewing.by_odometry
            self.clear()
            if last.reading.world_from_camera is not None:  # A jump does not make odometry right.
                self.deskewing = Deskewing(by_odometry)
            if _same_mounting(last.reading, reading):
                self.ground = ground
                ground.interrupt(reading.time_s - last.reading.time_s)
            last = None
        # After a repeated image, the returns have been carried on from where that image shows them.
        outrun = self.freeze.repeats > 0 and last is not None and not last.at_rest
        early = early if last and early and early.picture is picture else None
        if early and early.time_s == reading.time_s:
            self.freeze, self.stuck = early.checks
        else:
            self.freeze, self.stuck = self._checks_after(picture, reading.time_s)
        if last is None:
            return None
        self.lag.add(reading, picture.grey if self.freeze.is_new else None)
        greys = None if self.freeze.repeats or outrun else (last.grey, picture.grey)
        tracks, step = (early.tracks, early.step) if early else (None, None)
        if not (step and greys and step.holds_for(reading)):
            step = self._step_to(picture, reading, last, greys, tracks, reading.scans[0])
        _, self.tracker, motion, self.table, self._probes, self._gain = step
        self.deskewing = motion.deskewing
        for held in self.scans.values():
            held.carry(motion)
        self.ground.carry(motion)
        before_from_now = inverse(motion.now_from_before)
        self.snapshots = [
            Snapshot(each.rgb, each.age_s + motion.elapsed_s, each.then_from_now @ before_from_now)
            for each in self.snapshots[-11:]
            if each.age_s < _SNAPSHOTS_S
        ]
        return motion

    def _step_to(
        self,
        picture: Picture,
        reading: Reading,
        last: Shown,
        greys: tuple[np.ndarray, np.ndarray] | None,
        tracks: Tracks | None,
        scan: PlacedScan | None,
    ) -> _Step:
        """It leaves the memory as it is. `scan` is None while that is still on its way."""
        # A driver may stamp two images alike, although time has passed.
        elapsed_s = reading.time_s - last.reading.time_s or last.pace.seconds
        odometry, rest = reading.steps_since(last.reading)
        pair = scan and reading.scans_since(last.reading, elapsed_s)
        tracker, camera = self.tracker.copy(), reading.camera
        motion = tracker.step(
            last.landmarks, greys, camera, elapsed_s, odometry, rest, pair, tracks
        )
        # Older returns would not do: something that fills the blind zone would pass for a new exposure.
        probes = last.landmarks.sample(256)
        probes.move(motion.now_from_before, camera)
        gain = Picture.gain_between(probes, picture.rgb)
        table = self.table.carried(motion, camera, reading.settings.memory.seconds)
        table.meet_image(picture.rgb, gain)
        return _Step(reading, tracker, motion, table, probes, gain)

    def holds(self, placed: PlacedScan) -> bool:
        """Whether this scan has entered with an earlier image."""
        held = self.scans.get(placed.source)
        return bool(
            held and placed.origin_ns is not None and held.placed.origin_ns == placed.origin_ns
        )

    def judge_image(
        self, picture: Picture, reading: Reading, motion: Motion | None
    ) -> tuple[np.ndarray, str]:
        """The cells in which the present image shows nothing of the scene, and the reason."""
        maps_m = [held.index.nearest_m for held in self.scans.values()]
        nearest_m = np.maximum.reduce(maps_m) if len(maps_m) > 1 else maps_m[0]
        unseen = reading.view.unseen(reading.camera.width, reading.camera.height)
        if unseen is not None:  # Rectifying leaves a black border, which is no fault.
            nearest_m = nearest_m * ~unseen[::CELL_PX, ::CELL_PX]
        blind, fault = picture.blind(nearest_m)
        rig_moves = bool(motion and not motion.at_rest)
        if not self.freeze.is_new:  # Without odometry, only the scans can tell.
            rig_moves |= self.lag.rig_drives_on(reading)
        frozen = self.freeze.frozen_cells(nearest_m, rig_moves, bool(motion and motion.unmoved))
        if frozen is not None:
            blind, fault = blind | frozen, fault or "frozen"
        if (stuck := self.stuck.cells) is not None:
            blind, fault = blind | stuck, fault or self.stuck.cause
        return (np.ones_like(blind), fault or "late") if self.lag.late else (blind, fault)

    def add_image(self, picture: Picture, blind: np.ndarray, fault: str) -> None:
        """Bring all colours to the present image's exposure, and keep it for the scans to come."""
        gain = self._gain
        if fault:  # Where the image is blind, it says nothing about its exposure.
            probes = self._probes.only(self._probes.look_up(blind) == 0)
            gain = Picture.gain_between(probes, picture.rgb)
            self.table.meet_image(picture.rgb, gain / self._gain)
        for held in self.scans.values():
            held.returns.colours *= gain
        if fault != self.image_fault:  # Colours from before and after cannot be compared.
            self.image_fault, self.snapshots = fault, []
            for held in self.scans.values():
                held.returns.colours[:] = np.nan
        if self.freeze.repeats or self.lag.late:
            self.snapshots = []
        self.snapshots.append(Snapshot(picture.rgb, 0.0, np.eye(4)))

    def keep(
        self,
        picture: Picture,
        reading: Reading,
        motion: Motion | None,
        fresh: Fresh,
    ) -> None:
        """End a frame. Its new returns that stand still join the table at the next call of `tidy`."""
        # Where an image repeats exactly, `freeze` finds the outline more finely than the motion can.
        step = motion if self.freeze.is_new else None
        self._fresh = fresh.scan, step, reading.time_s, None if self.image_fault else picture
        returns, usable = fresh.scan.returns, fresh.still
        if self.stuck.cells is not None:  # Tracks on a fixed pattern would say that the rig rests.
            usable = usable & (returns.look_up(self.stuck.cells) == 0)
        landmarks = returns if usable.all() else returns.only(usable)
        coloured = np.isfinite(landmarks.colours[0])
        self._entering = fresh.new[usable] & coloured & bool(reading.settings.memory.seconds)
        if not fresh.still.any():  # After an empty scan, the table shows where the scene is.
            landmarks = self.table.returns.sample(1000)
            self._entering = np.zeros(landmarks.size, bool)
        elapsed_s = motion.elapsed_s if motion else _USUAL_STEP_S
        pace = Pace(motion.now_from_before if motion else np.eye(4), elapsed_s)
        self._last = Shown(reading, picture.grey, landmarks, pace, not motion or motion.at_rest)
        if self.freeze.is_new:
            self.lag.last = self._last

    def tidy(self) -> None:
        """The work that the network need not wait for. The next frame does it if nobody has."""
        pending, self.pending = self.pending, None
        if pending:
            pending()
        if self._entering is not None and self._last:
            new, entering = self._last.landmarks, self._entering
            new = new if entering.all() else new.only(entering)
            self.table.tidy(new, self._last.reading.camera, self.snapshots[-1].rgb)
        covered = self.stuck.add_scan(*self._fresh) if self._fresh else None
        if covered is not None and self._last:
            landmarks = self._last.landmarks
            clear = landmarks.only(landmarks.look_up(covered) == 0)
            self._last = self._last._replace(landmarks=clear)
        self._entering = self._fresh = None


def _continues(before: Reading, now: Reading) -> bool:
    longest_s = max(now.settings.memory.seconds, _LONGEST_PAUSE_S)
    same_rig = (before.timeline, before.camera) == (now.timeline, now.camera)
    return same_rig and 0 <= now.time_s - before.time_s <= longest_s


def _same_mounting(before: Reading, now: Reading) -> bool:
    then, present = (each.scans[0].camera_from_lidar for each in (before, now))
    return before.camera == now.camera and np.allclose(then, present, atol=0.01)
