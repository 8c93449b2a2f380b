"""KITTI's object-detection layout: single frames with a scan and a calibration each."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Callable

import numpy as np

from ..depth_images import read_depth, read_rgb, write_depth, write_rgb
from ..geometry.projection import Pinhole
from ..geometry.transforms import rigid
from .frame import Dataset, Frame, PointFrame, pictures_in
from .scans import own_from_reference, read_matrices, read_scan, scan_frame


class KittiObject(Dataset):
    """Ground truth is read from groundtruth_depth/. Without it, held-out beams are the labels."""

    expects = "image_2/, velodyne/ and calib/ (KITTI object)"

    def __init__(self, root: Path, names: list[str]) -> None:
        super().__init__(root, names)
        self._images = pictures_in(root / "image_2")

    @staticmethod
    def find(root: Path) -> list[str]:
        """The frames under `root`; none if it has another layout."""
        whole = (root / "velodyne").is_dir() and (root / "calib").is_dir()
        return list(pictures_in(root / "image_2")) if whole else []

    def read(self, name: str) -> Frame:
        frame, folder = scan_frame(name, *self.read_points(name)), self.root / "groundtruth_depth"
        if not folder.is_dir():
            return frame
        return dataclasses.replace(frame, truth_m=read_depth(folder / f"{name}.png"))

    def read_points(self, name: str) -> PointFrame:
        rgb = read_rgb(self._images[name])
        p, rectification, from_lidar = read_matrices(
            self.root / "calib" / f"{name}.txt", P2=(3, 4), R0_rect=(3, 3), Tr_velo_to_cam=(3, 4)
        )
        reference_from_lidar = rigid(from_lidar[:, :3], from_lidar[:, 3])
        camera_from_lidar = own_from_reference(p, rectification) @ reference_from_lidar
        camera = Pinhole.from_matrix(p, rgb.shape[1], rgb.shape[0])
        points_m = read_scan(self.root / "velodyne" / f"{name}.bin")
        return PointFrame(rgb, points_m, camera, camera_from_lidar)


def write_frame(
    path_of: Callable[[str], Path], name: str, frame: PointFrame, truth_m: np.ndarray
) -> None:
    """Store a frame in this layout. `path_of` gives the place for each relative file name."""
    write_rgb(path_of(f"image_2/{name}.png"), frame.rgb)
    write_depth(path_of(f"groundtruth_depth/{name}.png"), truth_m)
    np.pad(frame.points_m, ((0, 0), (0, 1))).astype("<f4").tofile(path_of(f"velodyne/{name}.bin"))
    matrices = {
        "P2": np.pad(frame.camera.matrix, ((0, 0), (0, 1))),
        "R0_rect": np.eye(3),
        "Tr_velo_to_cam": frame.camera_from_lidar[:3],
    }
    lines = [f"{key}: {' '.join(map(str, matrix.flat))}\n" for key, matrix in matrices.items()]
    path_of(f"calib/{name}.txt").write_text("".join(lines))
