"""The rig that a bag was recorded on, found from its topics as the node finds a live one."""

from __future__ import annotations

import itertools
import logging
from typing import Any, Callable

from ..errors import SettingsError
from ..rig.rig import Camera, Rig, resolve
from ..rig.settings import PipelineSettings
from ..rig.topics import Offer
from ..settings import updated
from .bag import Bag
from .layout import Selection

log = logging.getLogger(__name__)

_LATECOMER_NS = 500_000_000


def offer_of(bag: Bag) -> Offer:
    """The bag's topics."""

    def first(topic: str) -> Any:
        return next((message for message, *_ in bag.readable([topic], 0, 3)), None)

    return Offer({name: topic.kind for name, topic in bag.topics.items()}, first)


def rig_of(
    bag: Bag,
    selection: Selection,
    settings: PipelineSettings,
    settings_of: Callable[[str], PipelineSettings] | None = None,
) -> Rig:
    """As `resolve`. The selection's topics override the parameters; of several cameras they choose one."""
    offer, chosen = offer_of(bag), {"lidar.topic": selection.points}
    several = len(settings.cameras) > 1 or settings.cameras == ("all",)
    if not several:
        chosen.update(
            {"camera.image_topic": selection.image, "camera.info_topic": selection.camera_info}
        )
    changes = {name: topic for name, topic in chosen.items() if topic}
    own = settings_of or (lambda _: settings)
    cameras = resolve(
        updated(settings, changes), offer, lambda name: updated(own(name), changes)
    ).cameras
    if several and (selection.image or selection.camera_info):
        image = selection.image.strip("/")
        cameras = tuple(
            each for each in cameras if each.settings.camera.image_topic.strip("/") == image
        )
        if selection.camera_info or not cameras:
            raise SettingsError(
                "--image and --camera-info are for one camera; for several, give each its "
                "camera.image_topic in the parameter file"
            )
    cameras = tuple(Camera(each.settings, _earliest(bag, each.odometry_topics)) for each in cameras)
    if settings.sync.policy == "approximate":
        log.warning("sync.policy approximate needs ROS; each scan is paired with its nearest image")
    return Rig(settings, cameras)


def _earliest(bag: Bag, topics: tuple[str, ...]) -> tuple[str, ...]:
    """Without those that appear later, since the node would keep to the source that it has."""
    if len(topics) < 2:
        return topics
    firsts = (entry for topic in topics for entry in itertools.islice(bag.read([topic]), 1))
    starts_ns = {entry.topic: entry.time_ns for entry in firsts}
    latest_ns = min(starts_ns.values(), default=0) + _LATECOMER_NS
    return tuple(topic for topic, start_ns in starts_ns.items() if start_ns <= latest_ns)
