"""A subscription that follows what the topic's publishers offer."""

from __future__ import annotations

import time
import zlib
from collections import deque
from typing import Any, Callable, NamedTuple, Sequence

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from jetson_completion_core.errors import FrameError, SettingsError
from jetson_completion_core.pipeline.causes import STALE, Finding, finding
from jetson_completion_core.rig.topics import wrong_kind
from jetson_completion_core.sensors.cdr import read_message
from jetson_completion_core.sensors.messages import VIEWS, Messages

from .messages import message_class

# Poses wait for the next image or cloud. Fast DDS allows no longer queue by default.
POSE_QUEUE = 400

_QUIET_S = 3.0


class Listener(NamedTuple):
    """`take` gets each message, and `dropped` the cause and the description of a damaged one."""

    take: Callable[[Any], None]
    dropped: Callable[[str, str], None]


class _Terms(NamedTuple):
    kind: str
    reliable: bool = False
    latched: bool = False


class Input:
    """Starts best-effort, which hears every publisher.

    It becomes reliable where all publishers are, since best-effort loses most large messages
    without shared memory. The old subscription stays until the new one delivers.

    It subscribes to the serialised bytes, from which `messages` makes images and clouds.
    """

    def __init__(
        self,
        node: Node,
        name: str,
        kinds: Sequence[str],
        listener: Listener,
        depth: int,
        messages: Messages = VIEWS,
    ) -> None:
        self._node, self._name = node, name
        self._kinds = [kind.replace("/", "/msg/") for kind in kinds]
        self.listeners, self._depth, self._messages = [listener], depth, messages
        self._subscriptions: dict[_Terms, Any] = {}
        self._delivered: deque[tuple[_Terms, int] | None] = deque(maxlen=30 + depth)
        self._terms = _Terms(self._kinds[0])
        self._proven, self._quiet_since_s = False, time.monotonic()
        try:
            self._subscribe(self._terms)
        except InvalidTopicNameException as error:
            raise SettingsError(f"'{name}' is not a valid name for a ROS topic") from error
        self.topic: str = self._subscriptions[self._terms].topic_name

    @property
    def subscriptions(self) -> list[Any]:
        """There are two while it changes from one to the other."""
        return list(self._subscriptions.values())

    def follow(self) -> Finding | None:
        """Look at the publishers. Returns what is wrong with them, if anything."""
        publishers = self._node.get_publishers_info_by_topic(self._name)
        usable = [publisher for publisher in publishers if publisher.topic_type in self._kinds]
        if usable:
            offers = [publisher.qos_profile for publisher in usable]
            reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
            latched = reliable and all(
                offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers
            )
            try:
                message_class(usable[0].topic_type)
            except ImportError:
                said = f"{self.topic} is a {usable[0].topic_type}, which cannot be imported"
                return finding("topic", f"{said}; source the workspace of its driver first")
            self._subscribe(_Terms(usable[0].topic_type, reliable, latched))
        if self._proven:
            self._drop(lambda terms: terms != self._terms)
        if not usable:
            self._quiet_since_s = time.monotonic()
            if not publishers:
                return None
            kinds = [kind.replace("/msg/", "/") for kind in self._kinds]
            said = wrong_kind(self.topic, publishers[0].topic_type.replace("/msg/", "/"), kinds)
            return finding("topic", f"{said}; remap `{self._name}` to a topic that can be read")
        if (
            self._terms.reliable
            or self._proven
            or time.monotonic() - self._quiet_since_s < _QUIET_S
        ):
            return None
        said = f"{self.topic} has a best-effort publisher, but nothing arrives. If it is sending"
        return finding("lost_messages", f"{said}, its messages are lost", STALE)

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
            lambda serialised: self._receive(terms, serialised),
            qos,
            raw=True,
        )

    def _receive(self, terms: _Terms, serialised: bytes) -> None:
        self._proven = self._proven or terms == self._terms
        if self._is_copy(terms, serialised):
            return
        try:
            message = read_message(terms.kind, serialised, self._messages)
        except FrameError as error:
            for listener in self.listeners:
                listener.dropped(error.cause, f"on {self.topic}, {error}")
        else:
            for listener in self.listeners:
                listener.take(message)

    def _is_copy(self, terms: _Terms, serialised: bytes) -> bool:
        """Whether another subscription has delivered this message, even one that is now gone."""
        recent, changing = self._delivered, len(self._subscriptions) > 1
        if not changing and not any(recent):
            return False
        # The stamp alone will not do, since some drivers leave it at zero.
        key = zlib.crc32(serialised)
        for earlier in filter(None, recent):
            if earlier[0] != terms and earlier[1] == key:
                recent.remove(earlier)
                return True
        # Later messages push out those whose copy never came, or a bag's next loop would lose them.
        recent.append((terms, key) if changing else None)
        return False

    def _drop(self, unwanted: Callable[[_Terms], bool]) -> None:
        for terms in list(filter(unwanted, self._subscriptions)):
            self._node.destroy_subscription(self._subscriptions.pop(terms))
