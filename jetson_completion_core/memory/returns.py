"""`Returns`: measured points as one camera sees them now, each with its history."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..geometry import transforms
from ..geometry.projection import MIN_DEPTH_M, Pinhole

_MOST_OF_A_SCAN = 12_000


class Returns(NamedTuple):
    """N float32 each. Pixels keep their fractions, so that moving them loses nothing."""

    columns: np.ndarray
    rows: np.ndarray
    inverse: np.ndarray  # Of the depth in metres.
    age_s: np.ndarray
    doubt_m: np.ndarray  # How far the errors of all poses since then may have moved it.
    colours: np.ndarray  # Nx4: of its pixel when it was measured, at the present exposure.

    @classmethod
    def of_map(cls, sparse_m: np.ndarray, rgba: np.ndarray) -> Returns:
        """Those of an HxW map, with their colours in an HxWx4 uint8 image. A dense map is thinned."""
        pixels = np.flatnonzero(sparse_m > 0)
        pixels = pixels[:: len(pixels) // _MOST_OF_A_SCAN + 1]
        rows = pixels.astype(np.int32) // sparse_m.shape[1]
        columns = (pixels - rows * sparse_m.shape[1]).astype(np.float32)
        colours, new = colours_at(rgba, pixels).astype(np.float32), np.zeros_like(columns)
        return cls(
            columns, rows.astype(np.float32), 1 / sparse_m.ravel()[pixels], new, new, colours
        )

    @property
    def size(self) -> int:
        """How many there are."""
        return len(self.rows)

    def only(self, indices: np.ndarray) -> Returns:
        """Some of them."""
        *numbers, colours = self
        return Returns._make([*(part[indices] for part in numbers), colours.take(indices, axis=0)])

    def joined(self, others: Returns) -> Returns:
        """These, and then the others."""
        return Returns(*map(np.concatenate, zip(self, others)))

    def cells(self, width: int, across_px: int = 1, down_px: int = 1) -> np.ndarray:
        """The flat index of each one's pixel, or of its cell of so many pixels."""
        rows = ((self.rows + 0.5) * np.float32(1 / down_px)).astype(np.int32)
        columns = ((self.columns + 0.5) * np.float32(1 / across_px)).astype(np.int32)
        return (rows * -(-width // across_px) + columns).astype(np.intp)

    def seen_from(self, camera: Pinhole, now_from_before: np.ndarray) -> Returns:
        """After the camera has moved. What is then behind it has a negative `inverse`."""
        k = camera.matrix
        projection = k @ now_from_before[:3]
        projection[:, :3] = projection[:, :3] @ transforms.inverse(k)
        across, down, ahead = (
            a * self.columns + b * self.rows + (d * self.inverse + c)
            for a, b, c, d in projection.tolist()
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._replace(
                columns=across / ahead, rows=down / ahead, inverse=self.inverse / ahead
            )

    def in_view(self, camera: Pinhole) -> np.ndarray:
        """N bool."""
        with np.errstate(invalid="ignore"):
            inside = (self.columns > -0.49) & (self.columns < camera.width - 0.51)
            inside &= (self.rows > -0.49) & (self.rows < camera.height - 0.51)
            return inside & (self.inverse > 0) & (self.inverse < 1 / MIN_DEPTH_M)


def colours_at(rgba: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Nx4 uint8, of flat pixels. One gather of words is several times faster than one of rows."""
    words = rgba.view(np.uint32).ravel()  # NumPy 1.23 indexes three times as fast as it takes.
    return words[pixels].view(np.uint8).reshape(-1, 4)
