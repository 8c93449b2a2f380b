"""`repair`: the readable part of a damaged MCAP file, as a whole one."""

from __future__ import annotations

import argparse

from ..bags.repair import repair_mcap
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=options.path, metavar="FILE", help="A .mcap or .mcap.zstd file"
    )
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="FILE", help="A new .mcap file"
    )


def run(arguments: argparse.Namespace) -> None:
    print(f"{repair_mcap(arguments.file, arguments.out)} messages in {arguments.out}")
