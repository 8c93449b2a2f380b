"""`label`: semi-dense training labels for a drive, from accumulated sweeps."""

from __future__ import annotations

import argparse

from tqdm import tqdm

from ..datasets import open_dataset
from ..datasets.accumulation import accumulated
from ..datasets.kitti_object import write_frame
from ..files import Results
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=options.path,
        metavar="DATA",
        help="Consecutive frames with whole scans, in KITTI's raw or object layout",
    )
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="DIR", help="Gets the labelled dataset"
    )
    parser.add_argument(
        "--sweeps",
        type=int,
        choices=range(1, 21),
        default=5,
        metavar="N",
        help="Sweeps to add before and after each frame (default: 5)",
    )
    parser.add_argument(
        "--deskewed",
        action="store_true",
        help="The scans are deskewed already. Otherwise they are deskewed with KITTI's timing",
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier results in DIR")


def run(arguments: argparse.Namespace) -> None:
    dataset = open_dataset(arguments.data)
    frames = accumulated(dataset, arguments.sweeps, deskew=not arguments.deskewed)
    with Results(arguments.out, "label", arguments.overwrite) as results:
        for name, frame, labels_m in tqdm(frames, total=len(dataset), unit="frame", disable=None):
            write_frame(results.path, name.replace("/", "_"), frame, labels_m)
    print(f"{len(dataset)} labelled frames in {arguments.out}")
