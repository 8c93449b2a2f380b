"""`benchmark`: rate, latency, memory, power and parity, as a table."""

from __future__ import annotations

import argparse
import itertools

from ...errors import SettingsError
from ...files import ResultFile, write_json
from ...frame.completer import CompleterSettings
from ...rig.settings import PipelineSettings
from ...settings import updated
from .. import options
from .latency import BenchmarkSettings, benchmark
from .table import report
from .workload import Workload

_COMPARED = ("model", "backend", "precision")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_size(parser)
    parser.add_argument(
        "--json", type=options.path, metavar="FILE", help="Also write the figures here"
    )
    for name in _COMPARED:
        parser.add_argument(f"--{name}", dest=f"{name}s", nargs="+", help="One or more, to compare")
    options.add_settings(parser, "the load", BenchmarkSettings())
    options.add_settings(parser, "the model", CompleterSettings(), _COMPARED)


def run(arguments: argparse.Namespace) -> int:
    base = options.chosen(arguments, PipelineSettings())
    choices = [getattr(arguments, f"{name}s") or [getattr(base, name)] for name in _COMPARED]
    candidates = [
        updated(base, dict(zip(_COMPARED, choice))) for choice in itertools.product(*choices)
    ]
    load = options.chosen(arguments, BenchmarkSettings())
    if load.live and not load.duration:
        raise SettingsError("--live needs a --duration")
    if load.live and not arguments.harness:  # Say so before an engine is built.
        raise SettingsError("--live needs rclpy; source ROS 2's setup.bash first, or leave it out")
    json_file = arguments.json and ResultFile(arguments.json, "benchmark")
    figures = benchmark(candidates, arguments.size, load)
    print(report(figures), flush=True)
    if load.live:
        workload = Workload(
            arguments.size[0],
            arguments.size[1],
            load.points,
            load.distorted,
            arguments.harness.messages(),
        )
        for settings, result in zip(candidates, figures["results"]):
            result["live"], table = arguments.harness.soak(
                settings, workload, load.duration, load.rate
            )
            print(table)
    if json_file:
        with json_file as path:
            write_json(path, figures)
    for result in figures["results"]:
        if not (result.get("agrees", True) and result.get("parity", {}).get("passes", True)):
            return 1
    return 0
