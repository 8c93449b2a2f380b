"""The flags of `replay`, and what it prints."""

from __future__ import annotations

import argparse
import functools

from ...bags.bag import Bag
from ...bags.layout import Selection
from ...bags.playback import camera_playbacks
from .. import options
from .run import ReplayOptions, replay_cameras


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


def run(arguments: argparse.Namespace) -> int:
    settings, wanted = options.rig_settings(arguments), options.chosen(arguments, ReplayOptions())
    selection, out = options.chosen(arguments, Selection()), arguments.out
    with Bag(arguments.bag) as bag:
        settings_of = functools.partial(options.camera_settings, arguments)
        playbacks = camera_playbacks(bag, selection, settings, settings_of)
        metrics = replay_cameras(playbacks, out, wanted)
    print(metrics["verdict"])
    for name, camera in metrics.get("cameras", {}).items():
        print(f"  {name}: {camera['verdict']}")
    folder = out / ("*/depth" if settings.cameras else "depth")
    print(f"{metrics['frames']} frames in {folder}; open {out / 'report.html'}")
    return int(any(playback.health.withheld for playback in playbacks))
