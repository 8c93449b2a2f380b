"""Recognising a bag on disk and saying what to read of it, without the libraries that read it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ..settings import Settings, setting

_SUFFIXES = (".mcap", ".db3", ".bag", ".mcap.zstd", ".db3.zstd", ".bag.active")


@dataclass(frozen=True)
class Selection(Settings):
    """Which topics and which stretch of a bag."""

    params: str = setting("", "The node's parameter file")
    image: str = setting("", "The image topic, if there are several")
    camera_info: str = setting("", "The CameraInfo topic, if it is not beside the image's")
    points: str = setting("", "The PointCloud2 topic, if there are several")
    start: float = setting(0.0, "Seconds to skip", within=(0, 1e9))
    duration: float = setting(0.0, "Seconds to read; 0 for all", within=(0, 1e9))
    node: str = setting("", "The node's full name, if the parameter file has sections for several")


def storage_files(path: Path) -> list[Path]:
    """The files that hold a bag's messages; none if `path` is no bag."""
    folder = path.parent if path.name == "metadata.yaml" else path
    files = sorted(folder.glob("[!.]*")) if folder.is_dir() else [path]
    files = [file for file in files if file.name.lower().endswith(_SUFFIXES) and file.is_file()]
    # `ros2 bag play` leaves the decompressed file beside the compressed one.
    return [
        file
        for file in files
        if file.suffix.lower() != ".zstd" or file.with_suffix("") not in files
    ]
