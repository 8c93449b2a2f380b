"""What every dataset gives: frames of NumPy arrays, read one at a time."""

from __future__ import annotations

import dataclasses
import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, NamedTuple

import numpy as np

from ..errors import DataError
from ..geometry.projection import Pinhole

NYU_POINTS = 500


@dataclass(frozen=True)
class Frame:
    """An HxWx3 uint8 image, and HxW maps in which 0 means no value."""

    name: str
    rgb: np.ndarray
    sparse_m: np.ndarray
    truth_m: np.ndarray | None = None
    beams: np.ndarray | None = None  # The beam behind each return of `sparse_m`; -1 elsewhere.
    sampled: bool = False  # `sparse_m` was drawn from `truth_m`, and may be drawn again.
    camera: Pinhole | None = None  # Where the layout gives it. Scores in 3D need it.
    scan: tuple[np.ndarray, np.ndarray] | None = None  # Nx3 points, and camera_from_lidar.

    def __post_init__(self) -> None:
        for label, depth_m in (("sparse depth", self.sparse_m), ("ground truth", self.truth_m)):
            if depth_m is not None and depth_m.shape != self.rgb.shape[:2]:
                (height, width), (image_height, image_width) = depth_m.shape, self.rgb.shape[:2]
                raise DataError(
                    f"frame {self.name}: the {label} is {width}x{height}, "
                    f"but the image is {image_width}x{image_height}"
                )

    @classmethod
    def from_dense(cls, name: str, rgb: np.ndarray, truth_m: np.ndarray) -> Frame:
        """The NYU protocol: the input is 500 pixels of the truth, the same ones for the same name."""
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        return cls(name, rgb, draw_points(truth_m, NYU_POINTS, rng), truth_m, sampled=True)

    def keeping(self, kept: np.ndarray) -> Frame:
        """With only the `kept` pixels as input. Without other truth, the rest become the truth."""
        truth_m = self.sparse_m * ~kept if self.truth_m is None else self.truth_m
        return dataclasses.replace(self, sparse_m=self.sparse_m * kept, truth_m=truth_m, scan=None)

    def for_scoring(self) -> Frame:
        """With something to score against: its truth, or else every other beam."""
        if self.truth_m is not None:
            return self
        if self.beams is None:
            raise DataError(
                f"frame {self.name} has no ground truth and no beams to hold out, so it cannot "
                "be scored; `complete` works without them"
            )
        return self.keeping(self.beams % 2 == 0)


class PointFrame(NamedTuple):
    """An image with its scan before projection: Nx3 points in the LiDAR's frame."""

    rgb: np.ndarray
    points_m: np.ndarray
    camera: Pinhole
    camera_from_lidar: np.ndarray


def draw_points(depth_m: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A map with only `count` random pixels of those that have a depth."""
    known = np.flatnonzero(depth_m > 0)
    chosen = rng.choice(known, min(count, len(known)), replace=False)
    sparse_m = np.zeros(depth_m.shape, np.float32)
    sparse_m.flat[chosen] = depth_m.flat[chosen]
    return sparse_m


class Dataset(ABC):
    """Holds only the names of its frames. A name is a relative path without a suffix."""

    def __init__(self, root: Path, names: list[str]) -> None:
        self.root = root
        self.names = names

    @abstractmethod
    def read(self, name: str) -> Frame:
        """Load one frame."""

    def read_points(self, name: str) -> PointFrame:
        """Load one frame with its whole scan, where the layout has that."""
        raise DataError(f"{self.root} has no whole scans; KITTI's raw and object layouts have them")

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.read, self.names)


def pictures_in(folder: Path) -> dict[str, Path]:
    """The pictures in a folder by name, whichever of the usual suffixes they have."""
    paths: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
            if path.stem in paths:
                raise DataError(f"{path} and {paths[path.stem].name} are one frame; remove one")
            paths[path.stem] = path
    return paths
