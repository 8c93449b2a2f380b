"""`calibrate`: refine the extrinsic calibration and the time offset, and write a parameter file."""

from __future__ import annotations

import argparse
import hashlib
from pathlib import Path

from ..bags.bag import Bag
from ..bags.layout import Selection
from ..bags.playback import Playback
from ..errors import DataError
from ..files import check_replaceable, write_atomically
from ..tools.calibrate import calibrate
from ..tools.check import commented, launch_command
from . import options
from .check import picture_path, save_overlay, unused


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
    check_replaceable(out, "calibrate", arguments.overwrite, _is_own, inputs)
    if overlay and picture_path(overlay).resolve() == out.resolve():
        raise DataError("--overlay and --out name the same file")
    if overlay and overlay.exists() and not arguments.overwrite:
        raise DataError(f"{overlay} exists; choose another --overlay, or add --overwrite")
    with Bag(arguments.bag) as bag:
        playback = Playback(bag, selection, settings)
        result = calibrate(playback)
    print(*result.summary, sep="\n")
    print(f"To publish the transform in TF instead:\n  {result.publisher}")
    content = commented(result.summary, result.settings).encode()
    check_replaceable(out, "calibrate", arguments.overwrite, _is_own, inputs)
    write_atomically(out, _first_line(content) + content)
    named = overlay or out.with_name(f"{out.stem}.png")
    before, after = (
        unused(named.with_name(f"{named.stem}_{when}{named.suffix}"))
        for when in ("before", "after")
    )
    save_overlay("The points on the image before", before, result.before)
    save_overlay("The points on the image after", overlay or after, result.after)
    print(f"Wrote {out}. Start the node with:\n  {launch_command(str(out), playback.topics)}")


def _first_line(content: bytes) -> bytes:
    """Marks the file as ours for as long as nobody edits it."""
    digest = hashlib.sha256(content).hexdigest()[:12]
    return f"# Written by jetson-completion calibrate ({digest}).\n".encode()


def _is_own(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.readline(100) == _first_line(stream.read(1 << 20))
