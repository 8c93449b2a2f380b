"""Generated scenes as a dataset, named like `generated:streets:800`.

Each scene is rendered when it is first read, and kept in the cache folder.
"""

from __future__ import annotations

import io
import re

import cv2
import numpy as np

from ..errors import DataError
from ..files import cache_folder, write_atomically
from ..simulation.views import SCANS_PER_VIEW, random_view
from .frame import Dataset, Frame

PREFIX = "generated:"
_CACHE = "scenes-1"  # Renumber when the generator changes, so that old renders are not reused.


class GeneratedScenes(Dataset):
    """`generated:KIND:COUNT[:FIRST]`: COUNT scenes from seed FIRST on, each with four scans."""

    def __init__(self, description: str) -> None:
        match = re.fullmatch(rf"{PREFIX}(streets|rooms):([1-9]\d*)(?::(\d+))?", description)
        if not match:
            raise DataError(
                f"'{description}' should be {PREFIX}streets:COUNT or {PREFIX}rooms:COUNT, "
                "with :FIRST_SEED after it if wanted"
            )
        first = int(match[3] or 0)
        seeds = range(first, first + int(match[2]))
        names = [f"{match[1]}_{seed:07d}_{scan}" for seed in seeds for scan in range(SCANS_PER_VIEW)]
        super().__init__(cache_folder(_CACHE), names)

    def read(self, name: str) -> Frame:
        kind, seed, scan = name.split("_")
        path = self.root / f"{kind}_{seed}.npz"
        if not path.exists():
            write_atomically(path, _rendered(kind, int(seed)))
        with np.load(path) as stored:
            truth_m, pixels = stored["depth_m"].astype(np.float32), stored[f"pixels{scan}"]
            sparse_m, beams = np.zeros_like(truth_m), np.full(truth_m.shape, -1, np.int16)
            sparse_m.flat[pixels] = stored[f"returns_m{scan}"]
            beams.flat[pixels] = stored[f"beams{scan}"]
            rgb = cv2.imdecode(stored["jpeg"], cv2.IMREAD_COLOR)
        assert rgb is not None
        return Frame(name, rgb, sparse_m, truth_m, beams)


def _rendered(kind: str, seed: int) -> bytes:
    view = random_view(kind, seed)
    arrays = {"jpeg": cv2.imencode(".jpg", view.rgb)[1], "depth_m": view.depth_m.astype(np.float16)}
    for scan, (sparse_m, beams) in enumerate(view.scans):
        pixels = arrays[f"pixels{scan}"] = np.flatnonzero(sparse_m).astype(np.int32)
        arrays[f"returns_m{scan}"] = sparse_m.flat[pixels]
        arrays[f"beams{scan}"] = beams.flat[pixels]
    content = io.BytesIO()
    np.savez(content, **arrays)  # type: ignore[arg-type]
    return content.getvalue()
