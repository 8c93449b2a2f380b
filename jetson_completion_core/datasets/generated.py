"""Generated scenes as a dataset, named like `generated:streets:800`.

Each scene is rendered when it is first read, and kept in the cache folder.
"""

from __future__ import annotations

import re

from ..errors import DataError
from ..files import cache_folder, write_atomically
from ..simulation.views import KINDS, SCANS_PER_VIEW, random_view
from .frame import Dataset, Frame
from .stored import packed, unpacked

PREFIX = "generated:"
_CACHE = "scenes-4"  # Renumber when the generator changes, so that old renders are not reused.


class GeneratedScenes(Dataset):
    """`generated:KIND:COUNT[:FIRST]`: COUNT scenes from seed FIRST on, each with four scans."""

    def __init__(self, description: str) -> None:
        match = re.fullmatch(rf"{PREFIX}({'|'.join(KINDS)}):([1-9]\d*)(?::(\d+))?", description)
        if not match:
            raise DataError(
                f"'{description}' should be {PREFIX}KIND:COUNT, with :FIRST_SEED after it if "
                f"wanted. KIND is one of {', '.join(KINDS)}"
            )
        first = int(match[3] or 0)
        seeds = range(first, first + int(match[2]))
        names = [
            f"{match[1]}_{seed:07d}_{scan}" for seed in seeds for scan in range(SCANS_PER_VIEW)
        ]
        super().__init__(cache_folder(_CACHE), names)

    def read(self, name: str) -> Frame:
        kind, seed, scan = name.split("_")
        path = self.root / f"{kind}_{seed}.npz"
        if not path.exists():
            view = random_view(kind, int(seed))
            write_atomically(path, packed(view.rgb, view.scans, view.depth_m, view.camera))
        return unpacked(path, name, int(scan))
