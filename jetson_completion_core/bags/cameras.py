"""Finding each of several cameras among a bag's topics."""

from __future__ import annotations

import re
from typing import Callable

from ..errors import DataError, SettingsError
from ..rig.settings import PipelineSettings
from ..sensors.decoder import Decoder, SharedScans
from ..settings import updated
from .bag import Bag
from .layout import Selection
from .playback import Playback
from .topics import colour_topics


def camera_playbacks(
    bag: Bag,
    selection: Selection,
    settings: PipelineSettings,
    settings_of: Callable[[str], PipelineSettings] | None = None,
) -> list[Playback]:
    """One for each of `settings.cameras`, whose own settings `settings_of` gives; or else one."""
    if not settings.cameras:
        return [Playback(bag, selection, settings)]
    topics = colour_topics(bag)
    found = camera_names(topics)
    names = list(found) if settings.cameras == ("all",) else settings.cameras
    if not names:
        raise DataError(f"the bag has no image topic. It has: {', '.join(sorted(bag.topics))}")
    if len(names) > 1 and (selection.image or selection.camera_info):
        raise SettingsError(
            "--image and --camera-info are for one camera; for several, give each its "
            "camera.image_topic in the parameter file"
        )
    decoder, playbacks = SharedScans(Decoder()), []
    for name in names:
        own = settings_of(name) if settings_of else settings
        image = selection.image or own.camera.image_topic or found.get(name)
        beneath = [topic for topic in topics if name in topic.split("/")]
        if not image and len(beneath) != 1:
            raise DataError(
                f"the bag has no single image topic for the camera '{name}'; set its "
                f"camera.image_topic, or choose among: {', '.join(found) or 'none'}"
            )
        own = updated(own, {"cameras": [name], "camera.image_topic": image or beneath[0]})
        playbacks.append(Playback(bag, selection, own, decoder))
        playbacks[-1].robot = selection, settings
    return playbacks


def camera_names(topics: list[str]) -> dict[str, str]:
    """A name for each image topic: the shortest part of it that tells it from the others."""
    parts = [topic.strip("/").split("/") for topic in topics]
    while len(parts) > 1 and all(len(own) > 1 and own[0] == parts[0][0] for own in parts):
        parts = [own[1:] for own in parts]
    named: dict[str, str] = {}
    for topic, own in zip(topics, parts):
        length = 1
        while length < len(own) and sum(other[:length] == own[:length] for other in parts) > 1:
            length += 1
        name = re.sub("[^A-Za-z0-9]+", "_", "_".join(own[:length])).strip("_")
        name = name if name[:1].isalpha() else f"camera_{name}"
        named[f"{name}_{len(named)}" if name in named else name] = topic
    return named
