"""Flags that derive from settings, and argument types that several commands share."""

from __future__ import annotations

import argparse
import itertools
import os
import re
from pathlib import Path
from typing import Any, Collection, Tuple, TypeVar, get_origin

from ..bags.layout import Selection
from ..depth_images import MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE
from ..rig.parameter_file import camera_parameters, read_parameters
from ..rig.settings import PipelineSettings
from ..settings import entries, updated
from ..simulation.drive import SCENES, DriveSettings

S = TypeVar("S")
COMPARED = ("model", "backend", "precision")


def path(text: str) -> Path:
    """A path, in which ~ works even where the shell left it alone."""
    return Path(os.path.expanduser(text))


def size(text: str) -> tuple[int, int]:
    """A width and a height, written like 1216x352."""
    match = re.fullmatch(r"([1-9]\d*)[xX×]([1-9]\d*)", text)
    width, height = map(int, match.groups()) if match else (0, 0)
    if not 0 < width * height <= MAX_IMAGE_PIXELS or max(width, height) > MAX_IMAGE_SIDE:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not an image's WIDTHxHEIGHT, such as 1216x352"
        )
    return width, height


def add_size(parser: argparse.ArgumentParser) -> None:
    """The flag for the camera's width and height."""
    parser.add_argument(
        "--size",
        type=size,
        default=(1216, 352),
        metavar="WxH",
        help="The camera's (default: 1216x352)",
    )


def add_settings(
    parser: argparse.ArgumentParser, title: str, defaults: Any, without: Collection[str] = ()
) -> None:
    """A flag for each setting: `sync.max_scan_age_s` becomes --sync.max-scan-age-s."""
    group = parser.add_argument_group(title)
    for entry in entries(defaults):
        form: dict[str, Any] = {
            "metavar": "|".join(entry.choices)
            or ("TEXT" if entry.kind in (str, Tuple[str, ...]) else "N")
        }
        if entry.kind is bool:
            form = {"action": "store_true"}
        elif get_origin(entry.kind) is tuple:
            form["nargs"] = "+"
        description = entry.description + (f" (default: {entry.value})" if entry.value else "")
        if entry.name not in without:
            flag = f"--{entry.name.replace('_', '-')}"
            group.add_argument(
                flag,
                dest=entry.name,
                default=argparse.SUPPRESS,
                help=description.replace("%", "%%"),
                **form,
            )


def chosen(arguments: argparse.Namespace, defaults: S) -> S:
    """The settings, with what the flags changed."""
    given = vars(arguments)
    return updated(
        defaults,
        {entry.name: given[entry.name] for entry in entries(defaults) if entry.name in given},
    )


def add_compared(parser: argparse.ArgumentParser) -> None:
    """The flags that take several values, for a command that compares them."""
    for name in COMPARED:
        parser.add_argument(
            f"--{name}", dest=f"{name}s", nargs="+", action="extend", help="One or more, to compare"
        )


def compared(arguments: argparse.Namespace, base: S) -> list[S]:
    """The settings for each combination of the values of those flags."""
    choices = [getattr(arguments, f"{name}s") or [getattr(base, name)] for name in COMPARED]
    return [updated(base, dict(zip(COMPARED, choice))) for choice in itertools.product(*choices)]


def chosen_drive(arguments: argparse.Namespace, scene: str) -> DriveSettings:
    """The defaults of the scene that the flags name, or of this one, with what the flags changed."""
    return chosen(arguments, SCENES[chosen(arguments, SCENES[scene]).scene])


def add_bag(parser: argparse.ArgumentParser, selection: Selection) -> None:
    """A bag, what to read of it, and the node's parameters."""
    parser.add_argument(
        "bag", type=path, metavar="BAG", help="A bag's folder, or a .mcap, .db3 or .bag file"
    )
    add_settings(parser, "what to read", selection)
    add_settings(
        parser, "the node's parameters, which override --params", PipelineSettings(), ["decoder"]
    )


def rig_settings(arguments: argparse.Namespace) -> PipelineSettings:
    """The parameter file, with what the flags changed."""
    params, node = vars(arguments).get("params"), vars(arguments).get("node", "")
    return chosen(arguments, read_parameters(path(params), node) if params else PipelineSettings())


def camera_settings(arguments: argparse.Namespace, camera: str) -> PipelineSettings:
    """As `rig_settings`, for one of `cameras`."""
    params, node = vars(arguments).get("params"), vars(arguments).get("node", "")
    from_file = camera_parameters(path(params), node, camera) if params else PipelineSettings()
    return chosen(arguments, from_file)


def add_dataset(parser: argparse.ArgumentParser) -> None:
    """A dataset, and what to read of it if it is a bag."""
    parser.add_argument(
        "data", metavar="DATA", help="A dataset's folder, a bag, or generated:streets:COUNT"
    )
    add_settings(parser, "if DATA is a bag", Selection())
