"""Sizes beyond any real sensor's. A message that claims more is refused before it costs memory."""

from ..depth_images import MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE

__all__ = ["MAX_IMAGE_PIXELS", "MAX_IMAGE_SIDE", "MAX_MESSAGE_BYTES", "MAX_POINTS", "MAX_QUEUE"]

MAX_MESSAGE_BYTES = 2**28  # Of a message, or a chunk of messages, once it is decompressed.
MAX_POINTS = 2**23
MAX_QUEUE = 200
