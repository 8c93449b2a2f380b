"""A network's scores on a recipe's validation frames."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..datasets import Frame
from ..errors import DataError
from ..evaluation.metrics import Averages, depth_errors, published_shares
from ..frame.tuning import SURFACE_CONFIDENCE
from .data.sources import OpenSource
from .model.blocks import fuse
from .model.networks import Network


def validate(
    network: Network, sources: Sequence[OpenSource]
) -> tuple[dict[str, float], tuple[Frame, np.ndarray]]:
    """The mean scores over the sources' frames, and the first frame with its depth."""
    fused, averages, example = fuse(network), Averages(), None
    for source in sources:
        for frame in source.scored_frames():
            assert frame.truth_m is not None
            maps = fused.predict_maps(frame.rgb, frame.sparse_m)
            depth_m = maps["depth_m"]
            averages.add(depth_errors(depth_m, frame.truth_m))
            if "surface_m" in maps:
                published_m = maps["surface_m"] * (maps["confidence"] >= SURFACE_CONFIDENCE)
                averages.add(published_shares(published_m, frame.truth_m))
            example = example or (frame, depth_m)
    if example is None or not averages.count:
        raise DataError("the validation frames have no labelled pixel")
    return averages.means(), example
