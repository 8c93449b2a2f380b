"""The flags of `calibrate`, and what it prints."""

from __future__ import annotations

import argparse
import functools

from ...bags.bag import Bag
from ...bags.layout import Selection
from ...bags.playback import camera_playbacks
from ...errors import DataError
from ...files import ResultFile, write_atomically
from .. import options
from ..check.command import of_camera, picture_path, save_overlay, unused
from ..check.printed import launch_command, parameter_file
from .fitting import calibrate


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=options.path,
        required=True,
        metavar="FILE",
        help="The parameter file to write",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace what an earlier calibrate wrote in FILE"
    )
    parser.add_argument(
        "--overlay",
        type=options.path,
        metavar="FILE",
        help="For the points on an image after the change; the picture before it goes beside it "
        "(default: new files beside --out)",
    )
    options.add_bag(parser, Selection())


def run(arguments: argparse.Namespace) -> None:
    out, overlay = arguments.out, arguments.overlay
    selection, settings = options.chosen(arguments, Selection()), options.rig_settings(arguments)
    inputs = [options.path(name) for name in (selection.params, settings.camera.info_file) if name]
    out_file = ResultFile(out, "calibrate", arguments.overwrite, inputs)
    if overlay and picture_path(overlay).resolve() == out.resolve():
        raise DataError("--overlay and --out name the same file")
    if overlay and overlay.exists() and not arguments.overwrite:
        raise DataError(f"{overlay} exists; choose another --overlay, or add --overwrite")
    with Bag(arguments.bag) as bag:
        settings_of = functools.partial(options.camera_settings, arguments)
        playbacks = camera_playbacks(bag, selection, settings, settings_of)
        results = calibrate(playbacks)
    rig = playbacks[0].rig._replace(cameras=tuple(result.camera for result in results))
    summary = [line for result in results for line in result.summary]
    for result in results:
        print(*result.summary, sep="\n")
        if result.publishers:
            print("To publish the transforms in TF instead:", *result.publishers, sep="\n  ")
    content = parameter_file(summary, rig, selection).encode(errors="replace")
    with out_file as path:
        write_atomically(path, content)
    for playback, result in zip(playbacks, results):
        if not result.pictures:
            continue
        named = of_camera(overlay or out.with_name(f"{out.stem}.png"), playback.name)
        before, after = (
            unused(named.with_name(f"{named.stem}_{when}{named.suffix}"))
            for when in ("before", "after")
        )
        if overlay:
            after = named if arguments.overwrite else unused(named)
        save_overlay("The points on the image before", before, result.pictures[0])
        save_overlay("The points on the image after", after, result.pictures[1], bool(overlay))
    print(f"Wrote {out}. Start the node with:\n  {launch_command(str(out), rig)}")
