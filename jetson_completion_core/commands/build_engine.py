"""`build-engine`: the TensorRT engine that the node would otherwise build at its first frame."""

from __future__ import annotations

import argparse
import dataclasses

from ..frame.completer import CompleterSettings, DepthCompleter
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_size(parser)
    parser.add_argument("--params", help="The node's parameter file")
    options.add_settings(
        parser, "the model", CompleterSettings(), ["backend", "threads", "support_radius_px"]
    )


def run(arguments: argparse.Namespace) -> None:
    settings = dataclasses.replace(options.rig_settings(arguments), backend="tensorrt")
    with DepthCompleter.from_settings(settings) as completer:
        completer.prepare(*arguments.size)
    print("the engine for {}x{} images is ready".format(*arguments.size))
