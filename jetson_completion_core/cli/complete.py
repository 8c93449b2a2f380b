"""`complete`: frames on disk to depth PNGs and colour previews."""

from __future__ import annotations

import argparse

from tqdm import tqdm

from ..bags.layout import Selection
from ..datasets import open_dataset
from ..depth_images import colourise, depth_range, write_depth, write_rgb
from ..files import make_way
from ..inference.completer import CompleterSettings, DepthCompleter
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_dataset(parser)
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="DIR", help="Gets depth/ and preview/"
    )
    parser.add_argument(
        "--masked", action="store_true", help="Write 0 where the LiDAR gives no support"
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier results in DIR")
    options.add_settings(parser, "the model", CompleterSettings())


def run(arguments: argparse.Namespace) -> None:
    dataset = open_dataset(arguments.data, options.chosen(arguments, Selection()))
    depths, previews = arguments.out / "depth", arguments.out / "preview"
    if not arguments.overwrite:
        make_way(
            (folder / f"{name}.png" for folder in (depths, previews) for name in dataset.names),
            False,
        )
    with DepthCompleter.from_settings(options.chosen(arguments, CompleterSettings())) as completer:
        for frame in tqdm(dataset, unit="frame", disable=None):
            result = completer.complete(frame.rgb, frame.sparse_m)
            write_depth(
                depths / f"{frame.name}.png",
                result.masked_m if arguments.masked else result.depth_m,
            )
            write_rgb(
                previews / f"{frame.name}.png",
                colourise(result.masked_m, depth_range(frame.sparse_m)),
            )
    print(f"{len(dataset)} frames in {depths} (metres x 256) and {previews}")
