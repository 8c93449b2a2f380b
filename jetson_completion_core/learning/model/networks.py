"""The variants of the network that can be trained from fresh weights, by name.

Everything under a network's `trunk` may run in FP16; the rest may not.
"""

from __future__ import annotations

from ...errors import SettingsError
from .base import EncoderDecoder, Network, NetworkSettings, Prediction
from .guarded import GuardedNetwork
from .paper import PaperNetwork

__all__ = ["EncoderDecoder", "Network", "NetworkSettings", "Prediction", "build_network"]

_VARIANTS = {"guarded": GuardedNetwork, "paper": PaperNetwork}


def build_network(settings: NetworkSettings) -> Network:
    """A network with fresh weights."""
    if settings.variant not in _VARIANTS:
        raise SettingsError(
            f"the variant {settings.variant} can only go on from a checkpoint of its own; for a "
            f"new network, set network.variant to {' or '.join(_VARIANTS)}"
        )
    return _VARIANTS[settings.variant](settings)
