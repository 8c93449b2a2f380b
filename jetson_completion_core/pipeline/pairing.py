"""Deciding which scans go with which image.

One LiDAR leads: each of its scans chooses an image. That image then takes the nearest scan of
every other LiDAR. Both wait until no nearer one can come, so the order of arrival does not matter.
"""

from __future__ import annotations

from collections import deque
from typing import Callable, NamedTuple, Tuple

from ..rig.settings import MAX_QUEUE, SyncSettings
from .stream import JUMP_NS, OVERDUE_NS, Stream, Timed

LATE_NS = 1_500_000_000  # One sensor's messages may come this much later than the other's.
_PATIENCE_NS = 2_000_000_000
_MAX_LIDARS = 16
_LEADING_SHARE = 0.25

Source = Tuple[int, str]  # A LiDAR's number, and its frame: one topic may carry several.


class Pair(NamedTuple):
    """An image and the scans to complete it from, the leading LiDAR's first."""

    image: Timed
    scans: tuple[Timed, ...]


class Scans(Stream):
    """One LiDAR's whole scans."""

    def __init__(self) -> None:
        super().__init__()
        self.unpaired: deque[Timed] = deque()
        self.in_view = 0.0  # About how many returns of the newest the camera sees.

    def clear(self) -> None:
        super().clear()
        self.unpaired.clear()


class Pairing:
    """What every policy shares. A subclass matches the leader's scans with images."""

    def __init__(self, settings: SyncSettings, dropped: Callable[[str, str], None]) -> None:
        self.settings = settings
        self.expected: set[Source] = set()  # The first frame waits for these. "" is any frame.
        self.hoards = False  # Hold images for late scans before any scan has shown the need.
        self._dropped = dropped
        self._tolerance_s = 0 if settings.policy == "exact" else settings.tolerance_s
        self._images = Stream()
        self._lidars: dict[Source, Scans] = {}
        self._leader, self._paired = Scans(), False
        self._matched: deque[tuple[Timed, Timed, Scans]] = deque()

    def add_image(self, image: Timed) -> list[Pair]:
        """The pairs that this image settles."""
        self._add(image, self._images, list(self._lidars.values()))
        self._added(image, is_image=True)
        return self.poll(image.arrival_ns)

    def add_scan(self, scan: Timed, source: Source = (0, ""), in_view: float = 0) -> list[Pair]:
        """The pairs that this scan settles."""
        self.expected -= {source, (source[0], "")}
        for other in [key for key in self._lidars if key[0] == source[0] and key != source]:
            old = self._lidars[other]
            # A new frame in place of an old one's next scan is the same LiDAR, renamed.
            due = (
                0 < 0.8 * old.period_ns < scan.time_ns - old.time_ns and source not in self._lidars
            )
            if due or not old.live(scan.arrival_ns, OVERDUE_NS) or len(self._lidars) > _MAX_LIDARS:
                del self._lidars[other]
        scans = self._lidars[source] = self._lidars.get(source) or Scans()
        self._add(scan, scans, [self._images])
        scans.unpaired.append(scan)
        scans.in_view = in_view
        self._leader = self._leading(scan.arrival_ns)
        if scans is self._leader:
            self._added(scan, is_image=False)
        return self.poll(scan.arrival_ns)

    def poll(self, now_ns: int) -> list[Pair]:
        """The pairs that are settled by now, on the clock of the arrivals."""
        unpaired = self._leader.unpaired
        if self.expected and unpaired and now_ns - unpaired[0].arrival_ns > OVERDUE_NS:
            self.expected.clear()
        if not self.expected or self.settings.rate == "camera":
            self._match(now_ns)
        while unpaired and now_ns - unpaired[0].arrival_ns > _PATIENCE_NS:
            self._give_up(self._leader)
        pairs = []
        while self._matched:
            image, scan, leader = self._matched[0]
            others = [self._lidars[key] for key in sorted(self._lidars)]
            others = [scans for scans in others if scans is not leader]
            if any(self._waits_for(scans, image, now_ns) for scans in others):
                break
            nearest = [scans.nearest(image.time_ns) for scans in others]
            pairs.append(Pair(image, (scan, *filter(None, nearest))))
            self._matched.popleft()
            self._images.release(min(image.time_ns, scan.time_ns))
            for scans in (leader, *others):
                scans.release(min(image.time_ns, scan.time_ns))
            for scans in others:
                while scans.unpaired and scans.unpaired[0].time_ns <= scan.time_ns:
                    scans.unpaired.popleft()
        return pairs

    def _match(self, now_ns: int) -> None:
        """Call `_pair` for each image and scan of the leader that now belong together."""
        raise NotImplementedError

    def _added(self, item: Timed, is_image: bool) -> None:
        """An image or one of the leader's scans has come."""

    def _jumped(self) -> None:
        """Time has gone back, and the streams hold only what is on the new timeline."""

    def _pair(self, image: Timed, scan: Timed) -> None:
        self._retire(scan)
        self._paired = True
        self._matched.append((image, scan, self._leader))

    def _retire(self, scan: Timed) -> None:
        """A scan has found its image, so those that came before it will not."""
        unpaired = self._leader.unpaired
        if any(each is scan for each in unpaired):
            while unpaired[0] is not scan:
                self._give_up(self._leader)
            unpaired.popleft()

    def _give_up(self, scans: Scans) -> None:
        scan = scans.unpaired.popleft()
        if scans is not self._leader or self.settings.rate == "camera":
            return
        # Between two images of a slower camera, most scans have none.
        images = self._images
        between = abs(scan.time_ns - images.time_ns) < _PATIENCE_NS + images.period_ns
        between = between and scan.time_ns < images.time_ns + images.period_ns
        if between and self._paired and images.period_ns > 1.5 * scans.period_ns > 0:
            self._dropped("surplus_scan", "the LiDAR is faster than the camera")
        else:
            self._dropped("no_image", f"no image came within {self._tolerance_s:g} s of a scan")

    def _waits_for(self, scans: Scans, image: Timed, now_ns: int) -> bool:
        in_time = max(image.time_ns - scans.time_ns, now_ns - image.arrival_ns) < _PATIENCE_NS
        waits = in_time and self.settings.rate == "lidar"
        return waits and not scans.settled(image.time_ns, now_ns)

    def _leading(self, now_ns: int) -> Scans:
        """The first of the slowest, among those on the camera's clock of which it sees enough."""
        lidars = [self._lidars[key] for key in sorted(self._lidars)]
        lidars = [each for each in lidars if each.live(now_ns, OVERDUE_NS)]
        image_ns = self._images.time_ns
        lidars = [each for each in lidars if abs(each.time_ns - image_ns) < _PATIENCE_NS] or lidars
        most = max(each.in_view for each in lidars)
        lidars = [each for each in lidars if each.in_view >= _LEADING_SHARE * most]
        slowest_ns = max(each.period_ns for each in lidars)
        return next(each for each in lidars if not 0 < each.period_ns < 0.75 * slowest_ns)

    def _add(self, item: Timed, stream: Stream, partners: list[Stream]) -> None:
        if stream.count and item.time_ns < stream.time_ns - JUMP_NS:
            middle_ns = (stream.time_ns + item.time_ns) // 2
            for each in (self._images, *self._lidars.values()):
                if each.time_ns > middle_ns:
                    each.clear()
            self._matched.clear()
            self._jumped()
        stream.keep(item)
        # Beyond the queue's size, it holds what a partner that runs late has still to reach.
        reached_ns = [each.time_ns for each in partners if each.count]
        reached_ns = [time_ns for time_ns in reached_ns if item.time_ns - time_ns < LATE_NS]
        oldest_ns = min(reached_ns, default=item.time_ns - LATE_NS * self.hoards) - JUMP_NS // 2
        kept, late = stream.kept, self.hoards or oldest_ns < item.time_ns - JUMP_NS
        while len(kept) > (
            MAX_QUEUE if late and kept[0].time_ns > oldest_ns else self.settings.queue_size
        ):
            oldest = stream.evict()
            if isinstance(stream, Scans) and stream.unpaired and stream.unpaired[0] is oldest:
                self._give_up(stream)


class NearestPairing(Pairing):
    """Each scan with its nearest image, as soon as no later image could be nearer."""

    _used_ns: int | None = None

    def _match(self, now_ns: int) -> None:
        for scan in list(self._leader.unpaired):
            image = self._images.nearest(scan.time_ns)
            if image is None or not self._images.settled(scan.time_ns, now_ns):
                continue
            if abs(image.time_ns - scan.time_ns) > self._tolerance_s * 1e9:
                continue
            used = self._used_ns is not None and 0 <= self._used_ns - image.time_ns <= JUMP_NS
            if used or 0 < self._leader.period_ns < 2 * (image.time_ns - scan.time_ns):
                self._retire(scan)
                self._dropped("surplus_scan", "the LiDAR is faster than the camera")
            else:
                self._used_ns = image.time_ns
                self._pair(image, scan)

    def _jumped(self) -> None:
        self._used_ns = None


class CameraRatePairing(Pairing):
    """Each image at once, with the nearest of the scans that have come so far."""

    def _match(self, now_ns: int) -> None:
        limit_s = self.settings.max_scan_age_s
        while self._images.kept:
            image = self._images.kept.popleft()
            for scans in (self._leader, *self._lidars.values()):
                scan = scans.nearest(image.time_ns)
                if scan and abs(image.time_ns - scan.time_ns) <= limit_s * 1e9:
                    self._matched.append((image, scan, scans))
                    break
            else:
                self._dropped("no_scan", f"no scan was within {limit_s:g} s of an image")
        for scans in self._lidars.values():
            scans.unpaired.clear()


def core_pairing(settings: SyncSettings, dropped: Callable[[str, str], None]) -> Pairing:
    """The core's own pairing at the rate that the settings ask for."""
    return (CameraRatePairing if settings.rate == "camera" else NearestPairing)(settings, dropped)
