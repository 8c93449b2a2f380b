"""`benchmark`: rate, latency, memory, power and parity, as a table."""

from __future__ import annotations

import argparse
import dataclasses

from ...errors import SettingsError
from ...files import ResultFile, write_json
from ...frame.completer import CompleterSettings
from ...rig.settings import PipelineSettings
from .. import options
from .latency import BenchmarkSettings, benchmark
from .table import report
from .workload import Case, Workload

_USUAL, _PAPER = Case((1280, 720), distorted=True), Case((1216, 352), obstacles=False)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--size",
        type=options.size,
        metavar="WxH",
        help="Time only a camera of this size (default: 1280x720, with others beside it)",
    )
    parser.add_argument(
        "--sync.rate",
        dest="sync_rate",
        choices=("lidar", "camera"),
        default="lidar",
        help="camera gives depth for every image, with scans at 10 Hz (default: lidar)",
    )
    parser.add_argument(
        "--json", type=options.path, metavar="FILE", help="Also write the figures here"
    )
    options.add_compared(parser)
    options.add_settings(parser, "the load", BenchmarkSettings())
    options.add_settings(parser, "the model", CompleterSettings(), options.COMPARED)


def run(arguments: argparse.Namespace) -> int:
    candidates = options.compared(arguments, options.chosen(arguments, PipelineSettings()))
    load = options.chosen(arguments, BenchmarkSettings())
    if load.live and not load.duration:
        raise SettingsError("--live needs a --duration")
    if load.live and not arguments.harness:  # Say so before an engine is built.
        raise SettingsError("--live needs rclpy; source ROS 2's setup.bash first, or leave it out")
    json_file = arguments.json and ResultFile(arguments.json, "benchmark")
    first, *others = _cases(arguments.size, load.distorted, arguments.sync_rate)
    figures = benchmark(candidates, first, load)
    figures["beside"] = []
    for case in others:
        # The rate of the scans changes nothing in the comparison with the paper's network.
        no_baseline = load.no_baseline or case.size == first.size
        brief = dataclasses.replace(load, duration=0.0, live=False, no_baseline=no_baseline)
        figures["beside"].append(benchmark(candidates, case, brief))
    print(report(figures), flush=True)
    if load.live:
        workload = Workload(first, load.points, load.rate)
        for settings, result in zip(candidates, figures["results"]):
            result["live"], table = arguments.harness.soak(
                settings, workload, load.duration, load.rate
            )
            print(table)
    if json_file:
        with json_file as path:
            write_json(path, figures)
    for result in (result for each in (figures, *figures["beside"]) for result in each["results"]):
        if not (result.get("agrees", True) and result.get("parity", {}).get("passes", True)):
            return 1
    return 0


def _cases(size: tuple[int, int] | None, distorted: bool, sync_rate: str) -> list[Case]:
    """Only the first is run for --duration."""
    if size:
        return [Case(size, distorted, sync_rate=sync_rate)]
    usual = [_USUAL._replace(sync_rate=rate) for rate in dict.fromkeys((sync_rate, "camera"))]
    return [*usual, _PAPER._replace(distorted=distorted)]
