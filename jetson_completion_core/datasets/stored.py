"""Frames in the cache folder: an image with one or more scans of it, in one .npz file."""

from __future__ import annotations

import dataclasses
import io
from pathlib import Path
from typing import Any, Sequence

import cv2
import numpy as np

from ..geometry.projection import Pinhole
from .frame import Frame


def packed(
    rgb: np.ndarray,
    scans: Sequence[tuple[np.ndarray, np.ndarray]],
    truth_m: np.ndarray | None = None,
    camera: Pinhole | None = None,
) -> bytes:
    """The file's content. Each scan is a sparse depth map and its beam map."""
    arrays: dict[str, Any] = {"jpeg": cv2.imencode(".jpg", rgb)[1]}
    if truth_m is not None:
        arrays["depth_m"] = truth_m.astype(np.float16)
    if camera is not None:
        arrays["camera"] = np.array(dataclasses.astuple(camera)[2:])
    for scan, (sparse_m, beams) in enumerate(scans):
        pixels = arrays[f"pixels{scan}"] = np.flatnonzero(sparse_m).astype(np.int32)
        arrays[f"returns_m{scan}"] = sparse_m.flat[pixels]
        arrays[f"beams{scan}"] = beams.flat[pixels]
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def unpacked(path: Path, name: str, scan: int = 0) -> Frame:
    """The image with one of its scans."""
    with np.load(path) as stored:
        rgb, pixels = cv2.imdecode(stored["jpeg"], cv2.IMREAD_COLOR), stored[f"pixels{scan}"]
        assert rgb is not None
        truth_m = stored["depth_m"].astype(np.float32) if "depth_m" in stored else None
        sparse_m, beams = np.zeros(rgb.shape[:2], np.float32), np.full(rgb.shape[:2], -1, np.int16)
        sparse_m.flat[pixels] = stored[f"returns_m{scan}"]
        beams.flat[pixels] = stored[f"beams{scan}"]
        height, width = sparse_m.shape
        camera = Pinhole(width, height, *stored["camera"].tolist()) if "camera" in stored else None
    return Frame(name, rgb, sparse_m, truth_m, beams, camera=camera)
