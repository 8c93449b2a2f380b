"""Pairing through message_filters' two synchronisers."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import message_filters

from jetson_completion_core.pipeline.pairing import Pairing
from jetson_completion_core.pipeline.stream import Timed
from jetson_completion_core.rig.settings import SyncSettings

from ..messages import MESSAGES


class _Stamped(NamedTuple):
    header: Any
    item: Timed


class FilterPairing(Pairing):
    """The synchroniser is made anew when time jumps back, because it would stall."""

    def __init__(self, settings: SyncSettings, dropped: Callable[[str, str], None]) -> None:
        super().__init__(settings, dropped)
        self._jumped()

    def _match(self, now_ns: int) -> None:
        """The synchroniser has done so, as each message was added."""

    def _added(self, item: Timed, is_image: bool) -> None:
        self._filters[is_image].signalMessage(
            _Stamped(MESSAGES.header(max(item.time_ns, 0), ""), item)
        )

    def _jumped(self) -> None:
        self._filters = scans, images = (
            message_filters.SimpleFilter(),
            message_filters.SimpleFilter(),
        )
        size = self.settings.queue_size
        if self.settings.policy == "exact":
            self._synchroniser = message_filters.TimeSynchronizer([images, scans], size)
        else:
            slop_s = self.settings.tolerance_s
            self._synchroniser = message_filters.ApproximateTimeSynchronizer(
                [images, scans], size, slop_s
            )
        self._synchroniser.registerCallback(lambda image, scan: self._pair(image.item, scan.item))
        for is_image, items in enumerate((self._leader.unpaired, self._images.kept)):
            for item in list(items):
                self._added(item, bool(is_image))
