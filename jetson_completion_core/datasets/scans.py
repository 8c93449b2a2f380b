"""What the layouts with LiDAR scans share: .bin files, KITTI's calibration text, and projection."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..errors import DataError
from ..geometry import transforms
from ..geometry.projection import Pinhole
from ..sensors.beams import find_beams
from .frame import Frame


def read_scan(path: Path) -> np.ndarray:
    """Nx3 points, from float32 x, y, z, intensity. Shots without a return are left out."""
    if path.stat().st_size % 16:
        raise DataError(f"{path} is cut short, or is not float32 x, y, z, intensity")
    points_m = np.fromfile(path, "<f4").reshape(-1, 4)[:, :3]
    return points_m[np.isfinite(points_m).all(1) & points_m.any(1)]


def read_matrices(path: Path, **shapes: tuple[int, int]) -> list[np.ndarray]:
    """The named matrices of a file of 'name: numbers' lines."""
    lines = (line.partition(":") for line in path.read_text("utf-8-sig", "replace").splitlines())
    rows = [(name.strip(), numbers.split()) for name, _, numbers in lines]
    matrices = []
    for name, shape in shapes.items():
        found = {tuple(numbers) for key, numbers in rows if key == name}
        try:
            (numbers,) = found
            matrices.append(np.asarray_chkfinite(numbers, float).reshape(shape))
        except ValueError as error:
            wanted = f"one line '{name}:' with {shape[0] * shape[1]} numbers, such as 1.5e-03"
            raise DataError(f"{path} should have {wanted}") from error
    return matrices


def own_from_reference(projection: np.ndarray, rectification: np.ndarray) -> np.ndarray:
    """KITTI's P holds each camera's offset from camera 0; this makes it a rigid transform."""
    return transforms.rigid(rectification, np.linalg.solve(projection[:, :3], projection[:, 3]))


def scan_frame(
    name: str, rgb: np.ndarray, points_m: np.ndarray, camera: Pinhole, camera_from_lidar: np.ndarray
) -> Frame:
    """A frame whose input is the projected scan, with its beams."""
    in_camera_m = transforms.apply(camera_from_lidar, points_m)
    sparse_m, beams = camera.project_beams(in_camera_m, find_beams(points_m).numbers)
    return Frame(
        name, rgb, sparse_m, beams=beams, camera=camera, scan=(points_m, camera_from_lidar)
    )
