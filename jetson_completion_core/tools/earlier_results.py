"""Recognising what the first release's `replay` wrote, since it kept no record of its files."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Iterator

import cv2

from ..bags.writer import own_bag_files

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


def _is_depth_map(path: Path) -> bool:
    if not (re.fullmatch(r"[1-9][0-9]*", path.stem) and path.is_file()):
        return False
    with path.open("rb") as stream:
        return stream.read(26)[24:] == _SIXTEEN_BIT_GREY
