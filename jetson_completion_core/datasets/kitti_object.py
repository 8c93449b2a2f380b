"""KITTI's object-detection layout: single frames with a scan and a calibration each."""

from __future__ import annotations

from pathlib import Path

from ..depth_images import read_rgb
from ..sensors.projection import Pinhole
from ..sensors.transforms import rigid
from .frame import Dataset, Frame, pictures_in
from .scans import own_from_reference, read_matrices, read_scan, scan_frame


class KittiObject(Dataset):
    """It has no ground truth: held-out beams are the labels."""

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
        rgb = read_rgb(self._images[name])
        p, rectification, from_lidar = read_matrices(
            self.root / "calib" / f"{name}.txt", P2=(3, 4), R0_rect=(3, 3), Tr_velo_to_cam=(3, 4)
        )
        reference_from_lidar = rigid(from_lidar[:, :3], from_lidar[:, 3])
        camera_from_lidar = own_from_reference(p, rectification) @ reference_from_lidar
        camera = Pinhole.from_matrix(p, rgb.shape[1], rgb.shape[0])
        points_m = read_scan(self.root / "velodyne" / f"{name}.bin")
        return scan_frame(name, rgb, points_m, camera, camera_from_lidar)
