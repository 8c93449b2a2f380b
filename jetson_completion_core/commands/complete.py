"""`complete`: frames on disk to depth PNGs and colour previews."""

from __future__ import annotations

import argparse
import logging

from tqdm import tqdm

from ..bags.layout import Selection
from ..datasets import open_dataset
from ..depth_images import colourise, depth_range, write_depth, write_rgb
from ..files import Results
from ..frame.completer import CompleterSettings, DepthCompleter
from . import options

log = logging.getLogger(__name__)

_FOLDERS = ("depth", "published", "preview")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_dataset(parser)
    parser.add_argument(
        "--out",
        type=options.path,
        required=True,
        metavar="DIR",
        help="Gets depth/, published/ and preview/",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument(
        "--masked", action="store_true", help="In depth/, write 0 where the LiDAR gives no support"
    )
    form.add_argument(
        "--surface",
        action="store_true",
        help="Write the maps of published/ into depth/ too",
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier results in DIR")
    options.add_settings(parser, "the model", CompleterSettings())


def run(arguments: argparse.Namespace) -> None:
    dataset = open_dataset(arguments.data, options.chosen(arguments, Selection()))
    out, settings = arguments.out, options.chosen(arguments, CompleterSettings())
    results = Results(out, "complete", arguments.overwrite, merge=True, keep_interrupted=True)
    results.check(f"{folder}/{name}.png" for folder in _FOLDERS for name in dataset.names)
    written = 0
    with DepthCompleter.from_settings(settings) as completer, results:
        for frame in tqdm(dataset, unit="frame", disable=None):
            if not (frame.sparse_m > 0).any():
                log.warning(
                    "warning: %s has no LiDAR return in view, so it gets no depth", frame.name
                )
                continue
            if (
                frame.scan and frame.camera
            ):  # Only with the points can hidden and false ones be found.
                points_m, pose = frame.scan
                result = completer.complete_points(frame.rgb, points_m, frame.camera.matrix, pose)
            else:
                result = completer.complete(frame.rgb, frame.sparse_m)
            depth_m = result.masked_m if arguments.masked else result.depth_m
            if arguments.surface:
                depth_m = result.surface_m
            preview = colourise(result.surface_m, depth_range(frame.sparse_m))
            write_rgb(results.path(f"preview/{frame.name}.png"), preview)
            write_depth(results.path(f"depth/{frame.name}.png"), depth_m)
            write_depth(results.path(f"published/{frame.name}.png"), result.surface_m)
            written += 1
    print(f"{written} frames, as metres x 256:")
    print(f"  {out / 'published'}: what the node would publish, with 0 for unknown. Use this in 3D")
    if not arguments.surface:
        print(f"  {out / 'depth'}: the mean depth, for benchmarks")
    print(f"  {out / 'preview'}: the published depth in colour")
