"""Running the backend on the rows that have returns, at a size that it accepts."""

from __future__ import annotations

import time
from typing import Callable, NamedTuple

import cv2
import numpy as np

from ..inference.backends.base import Backend
from ..inference.model_file import FINE_ROW_MULTIPLE, REMEMBERED_INPUT, SIZE_MULTIPLE


class NetworkInput(NamedTuple):
    """A frame that is ready for the network, with all that its mask will need."""

    rgb: np.ndarray
    enhanced: np.ndarray  # The same image as the network gets it, which differs in low light.
    sparse_m: np.ndarray  # HxW: the fresh returns, and 0 elsewhere.
    remembered_m: np.ndarray | None  # HxW: earlier returns, on the pixels without a fresh one.
    # The first and the last that may get a depth, or None without returns.
    rows: tuple[int, int] | None
    farthest_m: float  # Of all the returns.
    least_confidence: Callable[[], np.ndarray]  # By cell. Only the mask needs it.


class NetworkRun(NamedTuple):
    """The backend's maps, in the order of the model file, for the rows from `top` on."""

    top: int = 0
    maps: tuple[np.ndarray, ...] = ()
    network_ms: float = 0.0


def run_network(backend: Backend, frame: NetworkInput) -> NetworkRun:
    """The only step of a frame that uses the backend."""
    if frame.rows is None:
        return NetworkRun()
    returns_m, remembers = [frame.sparse_m], REMEMBERED_INPUT in backend.input_names
    if frame.remembered_m is not None and remembers:
        returns_m.append(frame.remembered_m)
    elif frame.remembered_m is not None:
        returns_m = [frame.sparse_m + frame.remembered_m]
    rows, multiple = slice(0, len(frame.rgb)), SIZE_MULTIPLE
    if backend.any_shape:
        multiple = FINE_ROW_MULTIPLE if remembers else multiple
        rows = _rows_around(*frame.rows, len(frame.rgb), multiple)
    rgb, returns_m = frame.enhanced[rows], [each[rows] for each in returns_m]
    height, width = rgb.shape[:2]
    padding = (0, -height % multiple, 0, -width % SIZE_MULTIPLE)
    if any(padding):
        rgb = cv2.copyMakeBorder(rgb, *padding, cv2.BORDER_REPLICATE)
        returns_m = [cv2.copyMakeBorder(m, *padding, cv2.BORDER_CONSTANT) for m in returns_m]
    start_s = time.perf_counter()
    outputs = backend.infer(rgb, *returns_m)
    network_ms = 1000 * (time.perf_counter() - start_s)
    maps = tuple(output[:height, :width] for output in outputs)
    # The mask runs in another thread, while such a backend may already be writing the next frame.
    maps = tuple(map(np.array, maps)) if backend.reuses_outputs else maps
    return NetworkRun(rows.start, maps, network_ms)


def rounded_up(length: int, multiple: int = SIZE_MULTIPLE) -> int:
    """To the next length that the network accepts."""
    return length + -length % multiple


def _rows_around(first: int, last: int, height: int, multiple: int) -> slice:
    """These rows, which may reach outside the image, and as few others as the network allows."""
    bottom = min(last + 1, height)
    top = max(bottom - rounded_up(bottom - first, multiple), 0)
    return slice(top, min(top + rounded_up(bottom - top, multiple), height))
