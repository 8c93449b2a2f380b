"""A subscription that follows what the topic's publishers offer."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.sensors.clouds import LIVOX_ADVICE, stamp_ns
from jetson_completion_core.sensors.images import VIDEO_ADVICE, VIDEO_TYPES

from .messages import message_class


class _Terms(NamedTuple):
    kind: str
    reliable: bool = False
    latched: bool = False


class Input:
    """Starts best-effort, which hears every publisher.

    It becomes reliable where all publishers are, since best-effort loses most large messages
    without shared memory. The old subscription stays until the new one delivers.
    """

    def __init__(
        self,
        node: Node,
        name: str,
        kinds: Sequence[str],
        callback: Callable[[Any], None],
        depth: int,
    ) -> None:
        self._node, self._name = node, name
        self._kinds = [kind.replace("/", "/msg/") for kind in kinds]
        self._callback, self._depth = callback, depth
        self._subscriptions: dict[_Terms, Any] = {}
        self._delivered: dict[int, _Terms] = {}
        self._terms = _Terms(self._kinds[0])
        self._proven = False
        try:
            self._subscribe(self._terms)
        except InvalidTopicNameException as error:
            raise SettingsError(f"'{name}' is not a valid name for a ROS topic") from error
        self.topic: str = self._subscriptions[self._terms].topic_name

    def follow(self) -> str:
        """Look at the publishers. Returns what is wrong with them, if anything."""
        publishers = self._node.get_publishers_info_by_topic(self._name)
        usable = [publisher for publisher in publishers if publisher.topic_type in self._kinds]
        if usable:
            offers = [publisher.qos_profile for publisher in usable]
            reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
            latched = reliable and all(
                offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers
            )
            self._subscribe(_Terms(usable[0].topic_type, reliable, latched))
        if self._proven:
            self._drop(lambda terms: terms != self._terms)
        if usable or not publishers:
            return ""
        kind = publishers[0].topic_type
        advice = f"remap `{self._name}` to a topic that is"
        if kind.endswith("/CustomMsg"):
            advice = LIVOX_ADVICE
        elif kind.endswith(VIDEO_TYPES):
            advice = f"this is video, such as h264, so {VIDEO_ADVICE}"
        return f"{self.topic} is a {kind}, not a {' or '.join(self._kinds)}; {advice}"

    def _subscribe(self, terms: _Terms) -> None:
        self._proven = self._proven and terms == self._terms
        self._terms = terms
        if terms in self._subscriptions:
            return
        self._drop(lambda old: old.kind != terms.kind)  # DDS allows a process one type per topic.
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE
            if terms.reliable
            else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL
            if terms.latched
            else DurabilityPolicy.VOLATILE,
        )
        self._subscriptions[terms] = self._node.create_subscription(
            message_class(terms.kind),
            self._name,
            lambda message: self._receive(terms, message),
            qos,
        )

    def _receive(self, terms: _Terms, message: Any) -> None:
        self._proven = self._proven or terms == self._terms
        if (
            len(self._subscriptions) > 1
            and self._delivered.setdefault(stamp_ns(message), terms) != terms
        ):
            return
        if len(self._delivered) > 100:
            del self._delivered[next(iter(self._delivered))]
        self._callback(message)

    def _drop(self, unwanted: Callable[[_Terms], bool]) -> None:
        for terms in list(filter(unwanted, self._subscriptions)):
            self._node.destroy_subscription(self._subscriptions.pop(terms))
            self._delivered.clear()
