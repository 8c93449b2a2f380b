"""Frames on disk. `open_dataset` recognises the layout from the folder."""

from __future__ import annotations

from pathlib import Path

from ..bags.layout import Selection, storage_files
from ..errors import DataError
from . import generated
from .bag import BagFrames
from .folders import ImageFolders
from .frame import Dataset, Frame
from .kitti_completion import KittiCompletion
from .kitti_object import KittiObject
from .kitti_raw import KittiRaw
from .nyu import NyuH5
from .rig import RigSnapshots

__all__ = ["Dataset", "Frame", "open_dataset"]

_LAYOUTS = (ImageFolders, KittiObject, KittiCompletion, KittiRaw, RigSnapshots, NyuH5)


def open_dataset(location: str | Path, selection: Selection | None = None) -> Dataset:
    """The dataset in a folder or a bag, or the generated one named like `generated:streets:100`."""
    if str(location).startswith(generated.PREFIX):
        return generated.GeneratedScenes(str(location))
    root = Path(location).expanduser()
    if storage_files(root):
        return BagFrames(root, selection or Selection())
    if not root.is_dir():
        raise DataError(f"{root} is not a folder or a bag")
    for layout in _LAYOUTS:
        names = layout.find(root)
        if names:
            return layout(root, names)
    found = sorted(f"{path.name}/" if path.is_dir() else path.name for path in root.iterdir())
    listing = ", ".join(found if len(found) <= 8 else [*found[:8], "..."]) or "nothing"
    expected = "; ".join(layout.expects for layout in _LAYOUTS)
    raise DataError(f"{root} is not a dataset. Found: {listing}. Expected a bag, or: {expected}")
