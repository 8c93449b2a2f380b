"""Sizes beyond any real sensor's. A message that claims more is refused before it costs memory."""

MAX_IMAGE_SIDE = 16_384
MAX_IMAGE_PIXELS = 2**25
MAX_POINTS = 2**23
MAX_QUEUE = 200
