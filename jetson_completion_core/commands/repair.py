"""`repair`: the readable part of a damaged bag file, as a whole one."""

from __future__ import annotations

import argparse

from ..bags.repair import repair
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=options.path,
        metavar="FILE",
        help="A .mcap, .db3 or .bag file, compressed or not",
    )
    parser.add_argument(
        "--out",
        type=options.path,
        required=True,
        metavar="FILE",
        help="A new file of the same kind",
    )


def run(arguments: argparse.Namespace) -> None:
    print(f"{repair(arguments.file, arguments.out)} messages in {arguments.out}")
