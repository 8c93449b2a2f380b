"""`HeldScan`: a LiDAR's newest scan, which enters once and serves each image until the next comes."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..geometry.projection import Pinhole
from ..geometry.transforms import inverse
from . import false_returns, movers
from .movers import Snapshot
from .neighbours import Neighbours
from .picture import Picture
from .reading import Reading
from .returns import Returns
from .scans import Deskewing, PlacedScan
from .tracking import Motion
from .tuning import SAME_MOMENT_S

# Of the image's width. While a scan is held, the rig turns, and what passes it comes into view.
_MARGIN_SHARE = 0.3
_OWN_IMAGE_S = 0.06  # An image that is farther from a scan in time does not show what it hit.


class HeldScan:
    """Its returns are in the present view. Some may lie just outside it."""

    def __init__(
        self,
        placed: PlacedScan,
        reading: Reading,
        picture: Picture,
        deskewing: Deskewing,
        before: HeldScan | None,
    ) -> None:
        """Deskew and project a new scan, and leave out its false returns."""
        self.placed, self.camera = placed, reading.camera
        self.velocity: np.ndarray | None = None  # 3xN metres per second, if anything moves.
        self.sighting: movers.Sighting | None = None  # What the next scan is compared with.
        self.is_new = True  # It has entered with the present image.
        self.coloured_earlier = False  # Its colours are those of an image before the present one.
        returns, shots = _projected(placed, reading, deskewing)
        self.shots = returns.size
        self.index = Neighbours(returns, self.camera)
        flagged = placed.scan.flagged[shots]
        suspects = false_returns.lone_returns(self.index, reading.weather_range_m, flagged)
        earlier = (before.lone, before.repeated) if before else (Returns.blank(), Returns.blank())
        weather = false_returns.weather(self.index, suspects, picture, earlier)
        # A mixed return has touched the edge, so it is moved along its pixel's ray onto that.
        mixed, edge_m = false_returns.mixed_returns(self.index)
        returns.points_m[:, mixed] *= edge_m / returns.depth_m[mixed]
        self.rejected = int(weather.rejected.sum())
        self.lone: Returns = returns.only(suspects.lone)
        self.repeated: Returns = returns.only(weather.repeated)
        self.in_doubt = returns.only(weather.in_doubt)
        self.unproven = returns.only(weather.unproven)
        kept = ~weather.rejected
        if reading.shots is not None:
            kept &= reading.shots[shots]
        self.returns = returns if kept.all() else returns.only(kept)

    def carry(self, motion: Motion) -> None:
        """Bring it to the next image's time."""
        if self.velocity is not None:
            self.returns.points_m += self.velocity * np.float32(motion.elapsed_s)
        for each in self.returns, self.lone, self.repeated, self.in_doubt, self.unproven:
            if each.size:
                each.move(motion.now_from_before, self.camera)
                each.age_s += motion.elapsed_s
        if self.sighting:
            index, age_s, then_from_before = self.sighting
            then_from_now = then_from_before @ inverse(motion.now_from_before)
            self.sighting = movers.Sighting(index, age_s + motion.elapsed_s, then_from_now)
        self.is_new, self.coloured_earlier = False, True

    def drop_reflections(self, heights_m: np.ndarray, up: np.ndarray) -> None:
        """Leave out what the floor has mirrored. `heights_m` are the returns' above it."""
        mirrored = false_returns.mirrored_returns(self.returns, heights_m, up, self.camera)
        if mirrored.any():
            self.returns = self.returns.only(~mirrored)

    def meet_images(
        self,
        snapshots: Sequence[Snapshot],
        picture: Picture,
        before: HeldScan | None,
        above_ground: np.ndarray,
        will_be_reused: bool,
    ) -> None:
        """Give the new returns their colours, and carry those on moving things to the present.

        `snapshots` are the recent images that can be trusted, with the present one last.
        """
        returns, camera = self.returns, self.camera
        if not (returns.size and snapshots):
            return
        ages_s = np.sort(returns.age_s[:: returns.size // 64 + 1])
        age_s = float(ages_s[len(ages_s) // 2])
        own = min(reversed(snapshots), key=lambda each: abs(each.age_s - age_s))
        if age_s - own.age_s > _OWN_IMAGE_S or min(own.age_s, own.age_s - age_s) > _OWN_IMAGE_S:
            return
        self.coloured_earlier = own is not snapshots[-1]
        stale = will_be_reused or max(-ages_s[0], ages_s[-1]) > SAME_MOMENT_S
        if stale:
            index = Neighbours(own.sees(returns, camera), camera)
            self.sighting = movers.Sighting(index, age_s, own.then_from_now)
        others = [each for each in snapshots if abs(each.age_s - own.age_s) > SAME_MOMENT_S / 2]
        if stale and others and (others[-1] is snapshots[-1] or not self.coloured_earlier):
            other = others[-1]
            evidence = movers.Evidence(camera, own, other, np.ones((3, 1), np.float32), None)
            gain = Picture.gain_between(evidence.in_other(returns.sample(256)), other.rgb)
            evidence = evidence._replace(gain=gain, earlier=before.sighting if before else None)
            velocity = movers.velocities(returns, above_ground, evidence)
            self.velocity = velocity if velocity.any() else None
            if self.coloured_earlier:
                returns.colours[:] = evidence.in_other(returns, self.velocity).colours
        if self.velocity is not None:
            returns.points_m += self.velocity * returns.age_s
            returns.move(np.eye(4), camera)
        if not self.coloured_earlier:
            returns.take_colours(picture.rgb)

    @property
    def moving(self) -> np.ndarray:
        """N bool."""
        if self.velocity is None:
            return np.zeros(self.returns.size, bool)
        return np.abs(self.velocity).max(axis=0) > 0

    def as_measured(self) -> Returns:
        """The returns where the LiDAR found them, also those on things that have since moved."""
        if self.velocity is None:
            return self.returns
        measured = self.returns.copy()
        measured.points_m -= self.velocity * measured.age_s
        measured.move(np.eye(4), self.camera)
        return measured


def _projected(
    placed: PlacedScan, reading: Reading, deskewing: Deskewing
) -> tuple[Returns, np.ndarray]:
    """Without the returns on the robot's body, and with a margin if later images will use them."""
    camera: Pinhole = reading.camera
    if reading.reuses_scans:
        margin = round(_MARGIN_SHARE * camera.width)
        size = camera.width + 2 * margin, camera.height + 2 * margin
        wider = Pinhole(*size, camera.fx, camera.fy, camera.cx + margin, camera.cy + margin)
        returns, shots = placed.projected(reading.view, wider, deskewing)
        returns.columns -= margin
        returns.rows -= margin
    else:
        returns, shots = placed.projected(reading.view, camera, deskewing)
    body = reading.view.body(camera.width, camera.height)
    if body is None:
        return returns, shots
    clear = returns.look_up(body, 1) == 0
    return returns.only(clear), shots[clear]
