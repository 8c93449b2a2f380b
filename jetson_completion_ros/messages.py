"""The core's message builders, making rclpy's classes."""

from __future__ import annotations

import array
import importlib
from typing import Any

import numpy as np

from jetson_completion_core.sensors.messages import Messages


def message_class(kind: str) -> Any:
    """The class of a type such as sensor_msgs/Image or sensor_msgs/msg/Image."""
    package, *_, name = kind.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), name)


class RclpyMessages(Messages):
    """Sequences are `array.array`: anything else is checked item by item on Foxy and Humble."""

    def new(self, kind: str, **fields: Any) -> Any:
        return message_class(kind)(**fields)

    def sequence(self, values: np.ndarray) -> Any:
        sequence = array.array(values.dtype.char)
        sequence.frombytes(values.view(np.uint8).data)
        return sequence


MESSAGES: Messages = RclpyMessages()
