"""The way of a frame. The node, replay and `DepthCompleter.complete_points` all take it."""

from __future__ import annotations

from typing import Any, Callable, Iterator, NamedTuple

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from ..inference.backends.base import Backend
from ..lazy import Later
from .completion import Completion
from .fresh import fresh_returns
from .held_scan import HeldScan
from .mask import Masking
from .memory import Memory
from .neighbours import Neighbours
from .network import NetworkInput, run_network
from .obstacles import Footing
from .picture import Picture
from .reading import Reading
from .returns import Returns
from .support import least_confidence
from .table import Recall
from .tracking import Motion
from .tuning import CELL_PX, MARGIN_CELLS


class Prepared(NamedTuple):
    """A frame before the network."""

    network_input: NetworkInput
    fresh: Returns  # Those of the newest scans, at the image's time.
    motion: Motion | None  # Since the last frame.
    footing: Callable[[], Footing | None]  # None while the ground is not known.
    image_fault: str  # "dark", "blinded", "blurred", "covered", "frozen", "late", or else empty.
    rejected: tuple[int, int]  # Of the new returns in view: those taken for weather, and all.


class Completed(NamedTuple):
    """A frame's result, at the network's size."""

    prepared: Prepared
    completion: Completion
    network_ms: float


def complete(
    backend: Backend | None, picture: Picture, reading: Reading, memory: Memory
) -> Iterator[Any]:
    """Three steps, which different threads may take: to `Prepared`, `Masking` and `Completed`.

    Only the first uses the memory, and only the second the backend.
    """
    camera, settings = reading.camera, reading.settings

    # Measure the rig's motion, and carry all that is known into this image's view.
    motion = memory.advance(picture, reading)

    # Each new scan enters once: deskewed by that motion, and without its false returns.
    deskewing, earlier = memory.deskewing, dict(memory.scans)
    new = [
        HeldScan(placed, reading, picture, deskewing, earlier.get(placed.source))
        for placed in reading.scans
        if not memory.holds(placed)
    ]
    newest = {**earlier, **{held.placed.source: held for held in new}}
    memory.scans = {placed.source: newest[placed.source] for placed in reading.scans}
    scans = list(memory.scans.values())
    follower, unmeasured = memory.ground, new
    if new and follower.present is None:
        follower.measure(new, reading, deskewing)
        unmeasured = []
    ground = follower.present

    # The image counts only where it shows the scene.
    blind, fault = memory.judge_image(picture, reading, motion)
    memory.add_image(picture, blind, fault)
    unconfirmed = blind | memory.freeze.stale

    # Moving things are carried to the image's time, and each older return must match the image.
    for held in new:
        standing = np.ones(held.returns.size, bool)
        if ground:
            held.drop_reflections(ground.heights_m(held.returns.points_m), ground.plane[:3])
            standing = ground.under(held.returns)
        images, source = memory.snapshots, held.placed.source
        held.meet_images(images, picture, earlier.get(source), standing, reading.reuses_scans)
    fresh = fresh_returns(scans, camera, picture.rgb, unconfirmed, motion.step_m if motion else 0)

    # Earlier returns fill the gaps between the beams, for as long as the evidence bears them out.
    recall = None
    if motion and settings.memory.seconds:
        measured = [held.as_measured() for held in new]
        recall = memory.table.recall(fresh.scan, measured, picture.rgb, unconfirmed, motion)
    returns = fresh.scan.returns
    if fault:
        returns.colours[:, returns.look_up(blind) > 0] = np.nan

    # What the network does not need can be done while it runs, or else by whoever first needs it.
    def footing() -> Footing | None:
        if unmeasured:
            follower.measure(unmeasured, reading, deskewing)
        return follower.present and Footing.of(follower.present, returns, recall)

    radius_px = settings.support_radius_px
    least = Later(lambda: least_confidence(fresh.scan, recall, blind, fresh.in_doubt, radius_px))
    frame = network_input(picture, fresh.scan, recall, least)
    rejected = sum(held.rejected for held in new), sum(held.shots for held in new)
    prepared = Prepared(frame, returns, motion, Later(footing), fault, rejected)
    memory.keep(picture, reading, motion, fresh)
    memory.pending = prepared.footing
    del earlier, newest  # Or each frame that waits for the network would keep older scans alive.
    yield prepared

    assert backend is not None
    off_scene = reading.view.off_scene(camera.width, camera.height)
    masking = Masking(frame, run_network(backend, frame), off_scene)
    yield masking

    yield Completed(prepared, masking.completion(), masking.network_ms)


def prepare_alone(picture: Picture, reading: Reading) -> Prepared:
    """The first step of a frame that has no past."""
    return next(complete(None, picture, reading, Memory()))


def complete_map(
    backend: Backend, picture: Picture, sparse_m: np.ndarray, support_radius_px: float
) -> Completion:
    """The same way for returns that are projected already, of which nothing else is known."""
    height, width = sparse_m.shape
    index = Neighbours(Returns.of_map(sparse_m), Pinhole(width, height, 1, 1, 0, 0))
    blind = picture.blind(index.nearest_m)[0]
    least = least_confidence(index, None, blind, np.zeros_like(blind), support_radius_px)
    frame = network_input(picture, index, None, lambda: least, sparse_m)
    return Masking(frame, run_network(backend, frame), np.zeros((height, width), bool)).completion()


def network_input(
    picture: Picture,
    fresh: Neighbours,
    recall: Recall | None,
    least: Callable[[], np.ndarray],
    sparse_m: np.ndarray | None = None,
) -> NetworkInput:
    """Draw the returns, unless `sparse_m` has them already."""
    returns, shape = fresh.returns, (fresh.camera.height, fresh.camera.width)
    sparse_m = returns.drawn(shape) if sparse_m is None else sparse_m
    if not returns.size:
        return NetworkInput(picture.rgb, picture.enhanced, sparse_m, None, None, 0.0, least)
    first, last = float(returns.rows.min()), float(returns.rows.max())
    farthest_m, remembered_m = float(returns.depth_m.max()), None
    if recall and recall.used.any():
        old = recall.returns
        remembered_m = old.drawn(shape, recall.used & (old.look_up(sparse_m, 1) == 0))
        used = recall.used.view(np.uint8)
        rows, depths_m = (cv2.minMaxLoc(each, used)[:2] for each in (old.rows, old.depth_m))
        first, last, farthest_m = min(first, *rows), max(last, *rows), max(farthest_m, *depths_m)
    margin = min(max(fresh.gap_cells, MARGIN_CELLS[0]), MARGIN_CELLS[1]) * CELL_PX
    reached = max(int(first + 0.5), 0) - margin, min(int(last + 0.5), shape[0] - 1) + margin
    return NetworkInput(
        picture.rgb, picture.enhanced, sparse_m, remembered_m, reached, farthest_m, least
    )
