"""The flags of `replay`, and what it prints."""

from __future__ import annotations

import argparse
import functools

from ...bags.bag import Bag
from ...bags.layout import Selection
from ...bags.playback import camera_playbacks
from .. import options
from .criteria import CANNOT_TELL, NO_GO
from .run import ReplayOptions, replay_cameras
from .verdict import printed

_EXIT_STATUS = {NO_GO: 3, CANNOT_TELL: 4}  # 1 is an error, and 2 a wrong command line.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=options.path,
        required=True,
        metavar="DIR",
        help="Gets depth/, metrics.json and report.html",
    )
    parser.add_argument(
        "--require-go",
        action="store_true",
        help="Exit with 3 if the verdict is no-go, and with 4 if the bag shows too little to tell",
    )
    options.add_settings(parser, "what to write and to score", ReplayOptions())
    options.add_bag(parser, Selection())


def run(arguments: argparse.Namespace) -> int:
    settings, wanted = options.rig_settings(arguments), options.chosen(arguments, ReplayOptions())
    selection, out = options.chosen(arguments, Selection()), arguments.out
    with Bag(arguments.bag) as bag:
        settings_of = functools.partial(options.camera_settings, arguments)
        playbacks = camera_playbacks(bag, selection, settings, settings_of)
        metrics = replay_cameras(playbacks, out, wanted)
    print(printed(metrics))
    folder = out / ("*/depth" if settings.cameras else "depth")
    print(f"{metrics['frames']} frames in {folder}; open {out / 'report.html'}")
    if any(playback.health.withheld for playback in playbacks):
        return 1
    return _EXIT_STATUS.get(metrics["decision"], 0) if arguments.require_go else 0
