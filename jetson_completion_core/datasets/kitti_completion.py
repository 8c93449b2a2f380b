"""The train or val split of KITTI depth completion, joined with the raw drives' images."""

from __future__ import annotations

from pathlib import Path

from ..depth_images import read_depth, read_rgb
from ..errors import DataError
from .frame import Dataset, Frame

_ARCHIVES = {"groundtruth": "data_depth_annotated", "velodyne_raw": "data_depth_velodyne"}
_RAW_FOLDERS = (".", "raw", "kitti_raw", "raw_data")


class KittiCompletion(Dataset):
    """The two archives may be unpacked into one folder, or each into its own beside the other."""

    expects = "drives with proj_depth/ (the train/ or val/ folder of KITTI depth completion)"

    def __init__(self, root: Path, names: list[str]) -> None:
        super().__init__(root, names)
        self._splits = {kind: _split_with(root, kind) for kind in _ARCHIVES}
        drives = sorted({name.partition("/")[0] for name in names})
        self._images = {drive: _raw_drive(root.absolute(), drive) for drive in drives}

    @staticmethod
    def find(root: Path) -> list[str]:
        """The frames under `root`; none if it has another layout."""
        if not any(root.glob("*/proj_depth")):
            if any(root.glob("train/*/proj_depth")) or any(root.glob("val/*/proj_depth")):
                raise DataError(
                    f"{root} holds KITTI's splits: name {root / 'train'} or {root / 'val'}"
                )
            return []
        labels = _split_with(root, "groundtruth").glob("*/proj_depth/groundtruth/image_0?/*.png")
        return sorted(f"{path.parts[-5]}/{path.parts[-2]}/{path.stem}" for path in labels)

    def read(self, name: str) -> Frame:
        drive, camera, number = name.split("/")
        truth_m, sparse_m = (
            read_depth(split / drive / "proj_depth" / kind / camera / f"{number}.png")
            for kind, split in self._splits.items()
        )
        rgb = read_rgb(self._images[drive] / camera / "data" / f"{number}.png")
        return Frame(name, rgb, sparse_m, truth_m)


def _split_with(root: Path, kind: str) -> Path:
    root = root.absolute()
    for split in (root, root.parent.parent / _ARCHIVES[kind] / root.name):
        if any(split.glob(f"*/proj_depth/{kind}")):
            return split
    raise DataError(
        f"{root} has no proj_depth/{kind}: unpack {_ARCHIVES[kind]}.zip in {root.parent}"
    )


def _raw_drive(root: Path, drive: str) -> Path:
    day = drive.partition("_drive")[0]
    bases = (root.parent, root.parent.parent)
    for folder in (root / drive, *(b / raw / day / drive for b in bases for raw in _RAW_FOLDERS)):
        if any(folder.glob("image_0[23]/data")):
            return folder
    raise DataError(
        f"the depth archives hold no images, and {drive}'s were not found: unpack the raw "
        f"drives so that {root.parent / 'raw' / day / drive / 'image_02/data'} exists"
    )
