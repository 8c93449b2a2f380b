"""`check`: why a bag does or does not work."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

from ..bags.bag import Bag
from ..bags.layout import Selection
from ..bags.playback import Playback
from ..depth_images import write_rgb
from ..errors import SettingsError
from ..pipeline.findings import BLOCKER
from ..tools.check import check
from . import options

_SELECTION = Selection(duration=60)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overlay",
        type=options.path,
        metavar="FILE",
        help="For the points on an image (default: a new overlay.png)",
    )
    options.add_bag(parser, _SELECTION)


def run(arguments: argparse.Namespace) -> int:
    names = (Path(f"overlay{f'_{number}' * (number > 1)}.png") for number in itertools.count(1))
    overlay = arguments.overlay or next(name for name in names if not name.exists())
    if overlay.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise SettingsError(f"--overlay must name a .png or .jpg file, not {overlay}")
    settings = options.rig_settings(arguments)
    with Bag(arguments.bag) as bag:
        verdict = check(Playback(bag, options.chosen(arguments, _SELECTION), settings))
    blocked = verdict.findings[0].level >= BLOCKER
    print("This rig will not work as it is." if blocked else "This rig will work.")
    for finding in verdict.findings:
        print(f"  {finding.label:<8} {finding.message}")
    if verdict.overlay is not None:
        write_rgb(overlay, verdict.overlay)
        print(f"The points on the image: {overlay}")
    if not blocked:
        print(f"\n{verdict.parameters}", end="")
    return int(blocked)
