"""Teachers' maps on disk: `teacher_<kind>/<frame name>.png`, 16-bit, with 0 for no value.

A completion map is a depth PNG. A monocular map is inverse depth of unknown scale and shift,
stretched over 1 to 65535. `teacher.json` beside them says where they came from.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from ..depth_images import STEPS_PER_M, read_depth, write_depth
from ..errors import DataError

KINDS = ("completion", "monocular")


class TeacherMaps:
    """One teacher's maps of one dataset."""

    def __init__(self, root: Path, kind: str, folder: Path | None = None) -> None:
        self.kind = kind
        self.folder = folder or root / f"teacher_{kind}"
        self.note = self.folder / "teacher.json"

    def origin(self) -> dict[str, Any]:
        """The note's `teacher` and, where known, its `licence` and its `weights`' fingerprint.

        Without a note it is empty.
        """
        try:
            return dict(json.loads(self.note.read_bytes())) if self.note.exists() else {}
        except (TypeError, ValueError) as error:
            raise DataError(f"{self.note} is damaged: {error}") from error

    def path(self, name: str) -> Path:
        """Where a frame's map is, or will be."""
        return self.folder / f"{name}.png"

    def read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """A frame's map, which must have this height and width."""
        values = read_depth(self.path(name))
        if values.shape != shape:
            raise DataError(
                f"{self.path(name)} has the shape {values.shape}, but its frame {shape}"
            )
        return values

    def write(self, name: str, values: np.ndarray) -> None:
        """Store metres, or inverse depth for the monocular teacher. NaN means no value."""
        values = np.where(np.isfinite(values), values, np.nan)
        if self.kind == "monocular" and not np.isnan(values).all():
            values = values - np.nanmin(values)
            values = (1 + values * (65534 / (np.nanmax(values) or 1))) / STEPS_PER_M
        write_depth(self.path(name), values)
