"""`replay`: a bag through the node's pipeline."""

from __future__ import annotations

import argparse

from ..bags.bag import Bag
from ..bags.layout import Selection
from ..bags.playback import Playback
from ..tools.replay import ReplayOptions, replay
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=options.path,
        required=True,
        metavar="DIR",
        help="Gets depth/, metrics.json and report.html",
    )
    options.add_settings(parser, "what to write", ReplayOptions())
    options.add_bag(parser, Selection())


def run(arguments: argparse.Namespace) -> None:
    settings, wanted = options.rig_settings(arguments), options.chosen(arguments, ReplayOptions())
    with Bag(arguments.bag) as bag:
        metrics = replay(
            Playback(bag, options.chosen(arguments, Selection()), settings), arguments.out, wanted
        )
    print(metrics["verdict"])
    print(
        f"{metrics['frames']} frames in {arguments.out / 'depth'}; open {arguments.out / 'report.html'}"
    )
