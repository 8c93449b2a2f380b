"""The flags of `check`, and what it prints."""

from __future__ import annotations

import argparse
import functools
import itertools
import os
from pathlib import Path

import numpy as np

from ...bags.bag import Bag
from ...bags.layout import Selection
from ...bags.playback import camera_playbacks
from ...depth_images import write_rgb
from ...errors import DataError, SettingsError
from ...evaluation import blind_zone
from ...files import ResultFile, write_atomically
from ...pipeline.causes import BLOCKER, OK, Finding
from .. import options
from .printed import CHECKED_S, launch_command, parameter_file
from .side_picture import side_picture
from .verdict import check

_SELECTION = Selection(duration=CHECKED_S)
_OVERLAY = Path("overlay.png")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=options.path,
        metavar="FILE",
        help="Save the node's parameter file here, instead of printing it",
    )
    parser.add_argument(
        "--overlay",
        type=options.path,
        metavar="FILE",
        help="For the points on an image; the blind zone is drawn beside it (default: a new overlay.png)",
    )
    options.add_bag(parser, _SELECTION)


def run(arguments: argparse.Namespace) -> int:
    picture_path(arguments.overlay or _OVERLAY)
    settings, selection = options.rig_settings(arguments), options.chosen(arguments, _SELECTION)
    inputs = [options.path(name) for name in (selection.params, settings.camera.info_file) if name]
    out_file = arguments.out and ResultFile(arguments.out, "check", inputs=inputs)
    with Bag(arguments.bag) as bag:
        settings_of = functools.partial(options.camera_settings, arguments)
        playbacks = camera_playbacks(bag, selection, settings, settings_of)
        results = check(playbacks)
    for playback, (findings, picture, side) in zip(playbacks, results):
        print(f"{playback.name}: " * bool(playback.name) + _headline(findings))
        for finding in findings:
            print(f"  {finding.label:<8} {finding.message}")
        named = bool(arguments.overlay)
        path = of_camera(arguments.overlay or _OVERLAY, playback.name)
        if (
            side and findings[0].level < BLOCKER
        ):  # With a wrong unit or pose, it would be wrong too.
            print("The LiDAR's blind zone:", *blind_zone.sentences(side), sep="\n  ")
            beside = path.with_name(f"{path.stem}_side{path.suffix}")
            beside = beside if named else unused(beside)
            save_overlay("The beams from the side", beside, side_picture(side), named)
        if picture is not None:
            save_overlay("The points on the image", path if named else unused(path), picture, named)
    if any(result.findings[0].level >= BLOCKER for result in results):
        if out_file:
            print(f"{arguments.out} was not written. Fix the blocker, and check again.")
        return 1
    rig = playbacks[0].rig
    if out_file:
        lines = ["Start the node with:", launch_command(str(arguments.out.absolute()), rig)]
        with out_file as staged:
            write_atomically(staged, parameter_file(lines, rig, selection).encode(errors="replace"))
        print(f"\nThe parameters are in {arguments.out}.", *lines, sep="\n")
    else:
        lines = ["Save as rig.yaml, or add --out rig.yaml. Then:", launch_command("rig.yaml", rig)]
        print(f"\n{parameter_file(lines, rig, selection)}", end="")
    return 0


def of_camera(path: Path, camera: str) -> Path:
    """The path with the camera's name after its stem, if the camera has one."""
    return path.with_name(f"{path.stem}_{camera}{path.suffix}") if camera else path


def picture_path(path: Path) -> Path:
    """The path, if its suffix names a format that can be written."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise SettingsError(f"--overlay must name a .png or .jpg file, not {path}")
    return path


def unused(path: Path) -> Path:
    """The path or, if that exists, the first free one with a number after its stem."""
    numbered = (path.with_name(f"{path.stem}_{n}{path.suffix}") for n in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not os.path.lexists(name))


def save_overlay(title: str, path: Path, rgb: np.ndarray, named: bool = False) -> None:
    """Write a picture and say where it is. If that fails, the other results still count.

    A file that the user `named` may exist. It is replaced only if it is an earlier overlay.
    """
    try:
        if named:
            with ResultFile(path, "overlay") as staged:
                write_rgb(staged, rgb)
        else:
            write_rgb(path, rgb)
    except DataError:
        print(f"{path} is not an earlier overlay, so it stays as it is; choose another --overlay")
    except OSError as error:
        print(f"The overlay could not be written to {path}: {error.strerror or error}")
    else:
        print(f"{title}: {path}")


def _headline(findings: list[Finding]) -> str:
    if findings[0].level >= BLOCKER:
        return "This rig will not work as it is."
    if {found.level for found in findings if found.subject in ("alignment", "sideways")} == {OK}:
        return "This rig will work."
    return "Nothing blocks this rig, but its calibration is not verified."
