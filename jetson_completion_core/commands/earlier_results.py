"""Recognising what the first release's commands wrote, since they kept no record of their files."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Iterable, Iterator

import cv2

from ..bags.writer import own_bag_files
from ..depth_images import is_colourised, read_rgb
from ..errors import DataError

_KEYS = {"verdict", "bag", "frames", "held_out", "timings_ms"}
_SIXTEEN_BIT_GREY = b"\x10\x00"  # Bytes 24 and 25 of a PNG.


def unrecorded_replay(folder: Path) -> Iterator[Path]:
    """The files that the folder's metrics.json accounts for."""
    try:
        metrics = json.loads((folder / "metrics.json").read_bytes())
    except (OSError, ValueError):
        return
    if not (isinstance(metrics, dict) and _KEYS <= set(metrics)):
        return
    yield from (folder / "metrics.json", folder / "report.html")
    yield from own_bag_files(folder / "bag", of_depth=True)
    maps = list(filter(_is_depth_map, folder.glob("depth/*.png")))
    if len(maps) > metrics["frames"]:  # Frames that the user numbered have short names.
        maps = [path for path in maps if len(path.stem) > 9]
    if len(maps) <= metrics["frames"]:
        yield from maps
    video = folder / "video.mp4"
    if video.is_file():
        if (
            cv2.VideoCapture(str(video.absolute())).get(cv2.CAP_PROP_FRAME_COUNT)
            == metrics["frames"]
        ):
            yield video


def unrecorded_completions(folder: Path) -> Iterator[Path]:
    """`complete` wrote each map with a preview of the same name, in our colours."""
    for preview in (folder / "preview").rglob("*.png"):
        depth = folder / "depth" / preview.relative_to(folder / "preview")
        if depth.is_file() and _shows_depth(preview, panels=1):
            yield from (depth, preview)


def unrecorded_pictures(names: Iterable[str], folder: Path) -> Iterator[Path]:
    """`evaluate` drew three panels for each frame, of which the lower two are in our colours."""
    return (folder / name for name in names if _shows_depth(folder / name, panels=3))


def _shows_depth(path: Path, panels: int) -> bool:
    try:
        rgb = read_rgb(path)
    except (DataError, OSError):
        return False
    lower = rgb[len(rgb) // 3 :] if panels == 3 else rgb
    return len(rgb) % panels == 0 and is_colourised(lower)


def _is_depth_map(path: Path) -> bool:
    if not (re.fullmatch(r"[1-9][0-9]*", path.stem) and path.is_file()):
        return False
    with path.open("rb") as stream:
        return stream.read(26)[24:] == _SIXTEEN_BIT_GREY
