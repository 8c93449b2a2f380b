"""One raw image and one scan from any rig, with the calibration as ROS tools write it."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..depth_images import read_rgb
from ..errors import DataError
from ..sensors.camera import Calibration, CameraView
from .frame import Dataset, Frame, pictures_in
from .scans import read_scan, scan_frame


class RigSnapshots(Dataset):
    """A folder that is one snapshot, or a folder of those. Frames come rectified."""

    expects = (
        "image.jpg, cloud.bin, camera_info.yaml and camera_from_lidar.txt, or folders of those"
    )

    @staticmethod
    def find(root: Path) -> list[str]:
        """The frames under `root`; none if it has another layout."""
        if (root / "cloud.bin").exists():
            return [root.resolve().name]
        return sorted(path.parent.name for path in root.glob("*/cloud.bin"))

    def read(self, name: str) -> Frame:
        folder = self.root if (self.root / "cloud.bin").exists() else self.root / name
        raw = read_rgb(pictures_in(folder).get("image", folder / "image.jpg"))
        height, width = raw.shape[:2]
        view = CameraView(Calibration.from_file(folder / "camera_info.yaml"), width, height, False)
        view_from_lidar = view.view_from_camera @ read_transform(folder / "camera_from_lidar.txt")
        rgb, points_m = view.rectify(raw, width, height), read_scan(folder / "cloud.bin")
        return scan_frame(name, rgb, points_m, view.pinhole, view_from_lidar)


def read_transform(path: Path) -> np.ndarray:
    """A rigid 4x4 matrix from four lines of four numbers."""
    try:
        lines = path.read_text("utf-8-sig").replace(",", " ").splitlines()
        matrix = np.loadtxt(lines).reshape(4, 4)
    except ValueError as error:
        raise DataError(
            f"{path} should be four lines of four numbers, such as -0.25: {error}"
        ) from error
    rotation = matrix[:3, :3]
    is_rotation = (
        np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02) and np.linalg.det(rotation) > 0
    )
    if not (is_rotation and np.isfinite(matrix).all() and np.allclose(matrix[3], (0, 0, 0, 1))):
        raise DataError(f"{path} is not a rotation and a translation above a last row of 0 0 0 1")
    return matrix
