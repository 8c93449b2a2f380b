"""The flags of `calibrate`, and what it prints."""

from __future__ import annotations

import argparse
import functools

from ...bags.bag import Bag
from ...bags.cameras import camera_playbacks
from ...bags.layout import Selection
from ...bags.playback import Playback
from ...errors import DataError
from ...files import ResultFile, write_atomically
from .. import options
from ..check.command import of_camera, picture_path, save_overlay, unused
from ..check.verdict import commented, commented_cameras, launch_command, with_topics
from .fitting import Calibrated, calibrate, refusal_reason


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
        results, summary = _calibrate_each(playbacks)
    cameras = [
        with_topics(results[each].settings if each in results else each.settings, each.topics)
        for each in playbacks
    ]
    if settings.cameras:
        content = commented_cameras(summary, cameras, selection).encode()
    else:
        content = commented(summary, cameras[0], selection).encode()
    with out_file as path:
        write_atomically(path, content)
    for playback, result in results.items():
        named = of_camera(overlay or out.with_name(f"{out.stem}.png"), playback.name)
        before, after = (
            unused(named.with_name(f"{named.stem}_{when}{named.suffix}"))
            for when in ("before", "after")
        )
        if overlay:
            after = named if arguments.overwrite else unused(named)
        save_overlay("The points on the image before", before, result.before)
        save_overlay("The points on the image after", after, result.after, bool(overlay))
    launch = launch_command(str(out), None if settings.cameras else playbacks[0].topics)
    print(f"Wrote {out}. Start the node with:\n  {launch}")


def _calibrate_each(playbacks: list[Playback]) -> tuple[dict[Playback, Calibrated], list[str]]:
    """The cameras that could be calibrated, of which there is at least one, and the summary."""
    results, summary, refusals = {}, [], []
    for playback in playbacks:
        title = [f"{playback.name}:"] if playback.name else []
        try:
            results[playback] = result = calibrate(playback)
        except DataError as error:
            refusals.append(error)
            summary.append(f"{playback.name} keeps its calibration: {refusal_reason(error)}")
            if len(playbacks) > 1:
                print(summary[-1])
            continue
        summary += [*title, *result.summary]
        print(*title, *result.summary, sep="\n")
        print(f"To publish the transform in TF instead:\n  {result.publisher}")
        for advice in result.other_lidars:
            summary.append(advice)
            print(advice)
    if not results:
        raise refusals[0]
    return results, summary
