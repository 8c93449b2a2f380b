"""`evaluate`: a model's scores on a dataset."""

from __future__ import annotations

import argparse

from ..bags.layout import Selection
from ..datasets import open_dataset
from ..evaluation.accuracy import Protocol, evaluate, table
from ..files import write_json
from ..inference.completer import CompleterSettings, DepthCompleter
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
    with DepthCompleter.from_settings(options.chosen(arguments, CompleterSettings())) as completer:
        results = evaluate(
            dataset, completer, options.chosen(arguments, Protocol()), arguments.pictures
        )
    print(table(results))
    if arguments.json:
        write_json(arguments.json, results)
