"""Telling whether a dataset is the one that a run began with, whatever its name and place."""

from __future__ import annotations

import hashlib
from typing import Any, Sequence

import numpy as np

from ...datasets import generated
from .sources import OpenSource

_SAMPLED_FRAMES = 24


def signature(source: OpenSource) -> dict[str, Any]:
    """For JSON: the frames' names, and means of a sample of them. Generated scenes need none.

    They are means, not hashes, since a JPEG or a projection differs a little between machines.
    """
    if source.source.path.startswith(generated.PREFIX):
        return {"names": "", "means": []}
    means = []
    for name in source.names[:: -(-len(source.names) // _SAMPLED_FRAMES)]:
        frame = source.dataset.read(name)
        maps = [frame.rgb, frame.sparse_m, frame.truth_m, *source.stored_maps(frame)]
        means += [0.0 if each is None else float(each.mean(dtype=float)) for each in maps]
    return {"names": hashlib.sha256(ascii(source.names).encode()).hexdigest()[:16], "means": means}


def same_data(before: Sequence[dict[str, Any]], now: Sequence[dict[str, Any]]) -> bool:
    """Whether the signatures of a recipe's datasets agree."""
    return all(
        old["names"] == new["names"] and np.allclose(old["means"], new["means"], rtol=1e-3)
        for old, new in zip(before, now)
    )
