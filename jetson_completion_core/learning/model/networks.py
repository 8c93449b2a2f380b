"""The variants of the network, by name.

Everything under a network's `trunk` is free of metres and may run in FP16; the rest may not.
"""

from __future__ import annotations

from .base import EncoderDecoder, Network, NetworkSettings, Prediction
from .guarded import GuardedNetwork
from .guided import GuidedNetwork
from .paper import PaperNetwork
from .surfaces import SurfaceNetwork

__all__ = ["EncoderDecoder", "Network", "NetworkSettings", "Prediction", "build_network"]

_VARIANTS = {
    "paper": PaperNetwork,
    "guided": GuidedNetwork,
    "surfaces": SurfaceNetwork,
    "guarded": GuardedNetwork,
}


def build_network(settings: NetworkSettings) -> Network:
    """A network with fresh weights."""
    return _VARIANTS[settings.variant](settings)
