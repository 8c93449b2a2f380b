"""`repair`: the readable part of a damaged bag, as a whole one."""

from __future__ import annotations

import argparse

from ..bags.folder_repair import repair_folder
from ..bags.repair import repair
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=options.path,
        metavar="FILE",
        help="A .mcap, .db3 or .bag file, compressed or not, or the folder of a split bag",
    )
    parser.add_argument(
        "--out",
        type=options.path,
        required=True,
        metavar="FILE",
        help="A new file of the same kind, or a new folder",
    )


def run(arguments: argparse.Namespace) -> None:
    mend = repair_folder if arguments.file.is_dir() else repair
    messages, lost, cut_off = mend(arguments.file, arguments.out)
    print(f"{messages} messages in {arguments.out}")
    if lost is None:
        print(
            "Part of the file could not be read. Its index is gone too, so the loss is not known."
        )
    elif lost:
        print(f"{lost} of {messages + lost} could not be read, and are lost.")
    if cut_off:
        print("The file's end could not be read, and it is not known how many messages that held.")
    elif lost == 0:
        print("Nothing was lost.")
