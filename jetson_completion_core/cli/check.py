"""`check`: why a bag does or does not work."""

from __future__ import annotations

import argparse
import itertools
import os
from pathlib import Path

import numpy as np

from ..bags.bag import Bag
from ..bags.layout import Selection
from ..bags.playback import Playback
from ..depth_images import write_rgb
from ..errors import SettingsError
from ..pipeline.findings import BLOCKER, OK, Finding
from ..tools.check import check
from ..tools.recording import CHECKED_S
from . import options

_SELECTION = Selection(duration=CHECKED_S)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overlay",
        type=options.path,
        metavar="FILE",
        help="For the points on an image (default: a new overlay.png)",
    )
    options.add_bag(parser, _SELECTION)


def run(arguments: argparse.Namespace) -> int:
    overlay = picture_path(arguments.overlay or unused(Path("overlay.png")))
    settings = options.rig_settings(arguments)
    with Bag(arguments.bag) as bag:
        verdict = check(Playback(bag, options.chosen(arguments, _SELECTION), settings))
    blocked = verdict.findings[0].level >= BLOCKER
    print("This rig will not work as it is." if blocked else _headline(verdict.findings))
    for finding in verdict.findings:
        print(f"  {finding.label:<8} {finding.message}")
    if verdict.overlay is not None:
        save_overlay("The points on the image", overlay, verdict.overlay)
    if not blocked:
        print(f"\n{verdict.parameters}", end="")
    return int(blocked)


def picture_path(path: Path) -> Path:
    """The path, if its suffix names a format that can be written."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise SettingsError(f"--overlay must name a .png or .jpg file, not {path}")
    return path


def unused(path: Path) -> Path:
    """The path or, if that exists, the first free one with a number after its stem."""
    numbered = (path.with_name(f"{path.stem}_{n}{path.suffix}") for n in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


def save_overlay(title: str, path: Path, rgb: np.ndarray) -> None:
    """Write a picture and say where it is. If that fails, the other results still count."""
    try:
        write_rgb(path, rgb)
    except OSError as error:
        print(f"The overlay could not be written to {path}: {error.strerror or error}")
    else:
        print(f"{title}: {path}")


def _headline(findings: list[Finding]) -> str:
    if any(found.subject == "alignment" and found.level == OK for found in findings):
        return "This rig will work."
    return "Nothing blocks this rig, but its calibration is not verified."
