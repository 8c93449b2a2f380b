"""Side-by-side folders of images and depth PNGs, as in KITTI's val_selection_cropped and test set."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..depth_images import read_depth, read_rgb
from ..errors import DataError
from .frame import Dataset, Frame, pictures_in

_SPARSE, _TRUTH = "velodyne_raw", "groundtruth_depth"


class ImageFolders(Dataset):
    """Without velodyne_raw/, the input is drawn from the ground truth by the NYU protocol."""

    expects = f"image/ beside {_SPARSE}/ or {_TRUTH}/"

    def __init__(self, root: Path, names: list[str]) -> None:
        super().__init__(root, names)
        self._images = pictures_in(root / "image")

    @staticmethod
    def find(root: Path) -> list[str]:
        """The frames under `root`; none if it has another layout."""
        has_depth = (root / _SPARSE).is_dir() or (root / _TRUTH).is_dir()
        return list(pictures_in(root / "image")) if has_depth else []

    def read(self, name: str) -> Frame:
        rgb, truth_m = read_rgb(self._images[name]), self._depth(_TRUTH, name)
        sparse_m = self._depth(_SPARSE, name)
        if sparse_m is not None:
            return Frame(name, rgb, sparse_m, truth_m)
        assert truth_m is not None
        return Frame.from_dense(name, rgb, truth_m)

    def _depth(self, kind: str, name: str) -> np.ndarray | None:
        if not (self.root / kind).is_dir():
            return None
        # KITTI's validation files carry their folder's name in their own.
        path = self.root / kind / f"{name.replace('_sync_image_', f'_sync_{kind}_')}.png"
        if not path.exists():
            raise DataError(f"{self._images[name]} has no partner: expected {path}")
        return read_depth(path)
