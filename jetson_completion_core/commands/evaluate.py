"""`evaluate`: a model's scores on a dataset."""

from __future__ import annotations

import argparse
import contextlib

from ..bags.layout import Selection
from ..datasets import open_dataset
from ..evaluation.accuracy import Protocol, evaluate, table
from ..files import ResultFile, Results, write_json
from ..frame.completer import CompleterSettings, DepthCompleter
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_dataset(parser)
    parser.add_argument(
        "--json", type=options.path, metavar="FILE", help="Also write the scores here"
    )
    parser.add_argument(
        "--pictures",
        type=options.path,
        metavar="DIR",
        help="Write each frame's errors here, with its obstacles from above",
    )
    options.add_settings(parser, "scoring", Protocol())
    options.add_settings(parser, "the model", CompleterSettings())


def run(arguments: argparse.Namespace) -> None:
    dataset = open_dataset(arguments.data, options.chosen(arguments, Selection()))
    json_file = arguments.json and ResultFile(arguments.json, "evaluate")
    with contextlib.ExitStack() as stack:
        pictures = None
        if arguments.pictures:
            names = [f"{name}.png" for name in dataset.names]
            folder = Results(arguments.pictures, "evaluate", True, merge=True)
            folder.check(names)
            pictures = stack.enter_context(folder).staging
        settings = options.chosen(arguments, CompleterSettings())
        completer = stack.enter_context(DepthCompleter.from_settings(settings))
        results = evaluate(dataset, completer, options.chosen(arguments, Protocol()), pictures)
    print(table(results))
    if json_file:
        with json_file as path:
            write_json(path, results)
