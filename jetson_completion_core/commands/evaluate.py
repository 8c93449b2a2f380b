"""`evaluate`: the scores of one or more models on a dataset."""

from __future__ import annotations

import argparse
import contextlib
from typing import Sequence

from ..bags.layout import Selection
from ..datasets import open_dataset
from ..evaluation.accuracy import Protocol, evaluate_all
from ..evaluation.tables import comparison_table, table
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
    options.add_compared(parser)
    options.add_settings(parser, "scoring", Protocol())
    options.add_settings(parser, "the model", CompleterSettings(), options.COMPARED)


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
        candidates = options.compared(arguments, options.chosen(arguments, CompleterSettings()))
        completers = {
            name: stack.enter_context(DepthCompleter.from_settings(settings))
            for name, settings in _named(candidates).items()
        }
        results = evaluate_all(dataset, completers, options.chosen(arguments, Protocol()), pictures)
    first, *others = results.values()
    print(comparison_table(results) if others else table(first))
    if json_file:
        with json_file as path:
            write_json(path, {**first, "models": results} if others else first)


def _named(candidates: Sequence[CompleterSettings]) -> dict[str, CompleterSettings]:
    """Each under the values in which it differs from the others."""
    differing = [
        name for name in options.COMPARED if len({getattr(each, name) for each in candidates}) > 1
    ]
    return {", ".join(getattr(each, name) for name in differing): each for each in candidates}
