"""KITTI raw drives (synced and rectified), as downloaded: the left colour camera and the scans."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..depth_images import read_rgb
from ..errors import DataError
from ..geometry.projection import Pinhole
from ..geometry.transforms import rigid
from .frame import Dataset, Frame, PointFrame
from .scans import own_from_reference, read_matrices, read_scan, scan_frame


def find_drives(root: Path) -> list[Path]:
    """The drives in a drive's folder, a day's, or one that holds days."""
    patterns = ("velodyne_points", "*/velodyne_points", "*/*/velodyne_points")
    return sorted(path.parent for pattern in patterns for path in root.glob(pattern))


def frame_numbers(drive: Path) -> list[str]:
    """The frames that have both an image and a scan; a few drives lack some scans."""
    scans = {path.stem for path in drive.glob("velodyne_points/data/*.bin")}
    return sorted(scans & {path.stem for path in drive.glob("image_02/data/*.png")})


def read_rig(drive: Path) -> tuple[np.ndarray, np.ndarray]:
    """The camera's 3x4 P, and camera_from_lidar."""
    day = drive.resolve().parent
    if not (day / "calib_cam_to_cam.txt").exists():
        raise DataError(f"{day} has no calib_cam_to_cam.txt: unpack that day's calibration there")
    p, rectification = read_matrices(
        day / "calib_cam_to_cam.txt", P_rect_02=(3, 4), R_rect_00=(3, 3)
    )
    reference_from_lidar = rigid(*read_matrices(day / "calib_velo_to_cam.txt", R=(3, 3), T=(3, 1)))
    return p, own_from_reference(p, rectification) @ reference_from_lidar


class KittiRaw(Dataset):
    """It has no ground truth: held-out beams are the labels."""

    expects = "drives with image_02/ and velodyne_points/ (KITTI raw)"

    @staticmethod
    def find(root: Path) -> list[str]:
        """The frames under `root`; none if it has another layout."""
        drives = find_drives(root)
        return [(d.relative_to(root) / n).as_posix() for d in drives for n in frame_numbers(d)]

    def read(self, name: str) -> Frame:
        return scan_frame(name, *self.read_points(name))

    def read_points(self, name: str) -> PointFrame:
        drive, number = (self.root / name).parent, Path(name).name
        rgb = read_rgb(drive / "image_02/data" / f"{number}.png")
        p, camera_from_lidar = read_rig(drive)
        points_m = read_scan(drive / "velodyne_points/data" / f"{number}.bin")
        camera = Pinhole.from_matrix(p, rgb.shape[1], rgb.shape[0])
        return PointFrame(rgb, points_m, camera, camera_from_lidar)
