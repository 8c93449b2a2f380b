"""NYU Depth v2 as the usual .h5 files, one frame each."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from ..errors import DataError
from .frame import Dataset, Frame

_CROP = np.s_[6:234, 8:312]  # The centre 304x228 of 320x240.


class NyuH5(Dataset):
    """Frames are halved, cropped to 304x228, and given 500 points."""

    expects = ".h5 files, at most one folder down (the train/ or val/ folder of NYU Depth v2)"

    @staticmethod
    def find(root: Path) -> list[str]:
        """The frames under `root`; none if it has another layout."""
        paths = [*root.glob("[!.]*.h5"), *root.glob("*/[!.]*.h5")]
        return sorted(path.relative_to(root).with_suffix("").as_posix() for path in paths)

    def read(self, name: str) -> Frame:
        import h5py

        path = self.root / f"{name}.h5"
        try:
            with h5py.File(path) as stored:
                rgb, depth_m = (
                    np.array(stored["rgb"], np.uint8),
                    np.array(stored["depth"], np.float32),
                )
        except (OSError, KeyError) as error:
            raise DataError(
                f"{path} should be an HDF5 file with 'rgb' and 'depth': {error}"
            ) from error
        if (rgb.shape, depth_m.shape) != ((3, 480, 640), (480, 640)):
            raise DataError(
                f"{path} holds {rgb.shape} and {depth_m.shape}, not 3x480x640 and 480x640"
            )
        small = cv2.resize(np.dstack(list(rgb)), (320, 240), interpolation=cv2.INTER_AREA)
        # Every other pixel, since averaging would invent depths between an edge's two sides.
        return Frame.from_dense(name, small[_CROP].copy(), depth_m[::2, ::2][_CROP].copy())
