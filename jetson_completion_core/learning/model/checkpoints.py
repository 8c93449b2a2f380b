"""Weights and training state as one safetensors file. Opening one never runs code."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any, Sequence

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ...errors import ModelError
from ...files import plain_name, write_atomically
from ...settings import updated
from .base import OLDER_VARIANTS
from .growth import grow
from .networks import Network, NetworkSettings, build_network

FORMAT_VERSION = 3  # It adds the `guarded` variant, and settings that older releases refuse.
# Version 1 has no licence, and other names for the skip connections.
_VERSION_1_NAMES = {
    "trunk.reminder.": "trunk.depth_skip.",
    "trunk.colour_reminder.": "trunk.colour_skip.",
}
_KEY = "jetson_completion"


def save_checkpoint(
    path: Path,
    network: Network,
    notes: dict[str, Any],
    optimisers: Sequence[torch.optim.Optimizer] = (),
) -> None:
    """Write the weights, the optimisers' state if given, and `notes`, which must suit JSON."""
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors.update({f"optimiser{number}/{index}/{key}": state[key] for key in state})
    header = {
        "format_version": FORMAT_VERSION,
        "network": dataclasses.asdict(network.settings),
        "licence": network.licence,
    }
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(plain, {_KEY: json.dumps({**notes, **header})}))


class Checkpoint:
    """An opened file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with plain_name(path) as link:
                with safetensors.safe_open(link, "pt") as stored:
                    self.notes: dict[str, Any] = json.loads((stored.metadata() or {})[_KEY])
                self._tensors = safetensors.torch.load_file(link)
        except (OSError, KeyError, MemoryError, safetensors.SafetensorError) as error:
            raise ModelError(
                f"{path} is not a whole checkpoint written by `train`: {error}"
            ) from error
        if self.notes["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} has format version {self.notes['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}; upgrade jetson_completion_ros"
            )
        self.network_settings = updated(NetworkSettings(), self.notes["network"])
        self.licence: str = self.notes.get("licence", "unknown")
        for old, new in _VERSION_1_NAMES.items():
            self._tensors = {name.replace(old, new): t for name, t in self._tensors.items()}

    @property
    def fingerprint(self) -> str:
        """The same for the same weights, wherever their file is."""
        digest = hashlib.sha256()
        for _, tensor in sorted(self._under("network/").items()):
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()[:16]

    def network(self) -> Network:
        """The stored network, ready for inference."""
        network = self.untrained(self.network_settings)
        self.restore(network)
        return network.eval()

    def untrained(self, settings: NetworkSettings) -> Network:
        """As `build_network`, but it also builds an older variant if this file holds that one."""
        if settings.variant == self.network_settings.variant and settings.variant in OLDER_VARIANTS:
            from .older_variants import NETWORKS

            return NETWORKS[settings.variant](settings)
        return build_network(settings)

    def initialise(self, network: Network) -> None:
        """Start a network from these weights. Any but the paper's may grow from a smaller one."""
        stored, wanted = self.network_settings, network.settings
        if stored != wanted and "paper" not in (stored.variant, wanted.variant):
            grow(self.network(), network)
            network.licence = self.licence
        else:
            self.restore(network)

    def restore(self, network: Network, optimisers: Sequence[torch.optim.Optimizer] = ()) -> None:
        """Load the stored state into a network of the same shape, and into its optimisers."""
        try:
            network.load_state_dict(self._under("network/"))
        except RuntimeError as error:
            raise ModelError(
                f"{self.path} holds another network than the recipe's; set `network` to "
                f"{self.notes['network']}"
            ) from error
        network.licence = self.licence
        for number, optimiser in enumerate(optimisers):
            state: dict[int, dict[str, Tensor]] = {}
            parameters = optimiser.param_groups[0]["params"]
            for name, tensor in self._under(f"optimiser{number}/").items():
                index, key = name.split("/")
                parameter = parameters[int(index)]
                if tensor.shape == parameter.shape:  # Fused Adam needs the parameter's layout.
                    tensor = torch.empty_like(parameter).copy_(tensor)
                state.setdefault(int(index), {})[key] = tensor
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})

    def _under(self, prefix: str) -> dict[str, Tensor]:
        return {n[len(prefix) :]: t for n, t in self._tensors.items() if n.startswith(prefix)}
