"""`jetson-completion COMMAND`.

Each command has `configure(parser)` and `run(arguments)`, in its module or its folder's command.py.
"""

from __future__ import annotations

import argparse
import importlib.util
import io
import logging
import os
import signal
import sys
from types import ModuleType
from typing import Any, Protocol, Sequence

from .. import __version__
from ..errors import CompletionError
from ..extras import install_hints

COMMANDS = {
    "demo": "Play a generated drive through the node; print figures and save a picture",
    "complete": "Turn frames on disk into 16-bit depth PNGs and colour previews",
    "evaluate": "Score a model on a dataset, beside interpolation",
    "replay": "Run a bag through the node's pipeline; write depth, figures and a report",
    "check": "Say why a bag does or does not work, and print a parameter file for it",
    "calibrate": "Refine the camera-LiDAR calibration and time offset from a bag",
    "make-bag": "Write a KITTI raw drive, or a generated one, as a ROS 2 bag",
    "repair": "Write the readable part of a damaged bag file as a whole one",
    "label": "Make semi-dense training labels for a drive from accumulated sweeps",
    "teach": "Write the teachers' maps for a dataset",
    "train": "Train by a recipe, or adapt the shipped model to a bag",
    "export": "Fuse a checkpoint into the ONNX file that the robot runs",
    "build-engine": "Build, check and cache the TensorRT engine for an image size",
    "benchmark": "Measure latency, memory and power",
}


class Harness(Protocol):
    """What `demo` and `benchmark --live` need of the node's package, as `arguments.harness`."""

    def messages(self) -> Any:
        """A `Messages` that makes rclpy's classes."""

    def play(self, records: Any, settings: Any, /) -> tuple[list[tuple[Any, float]], float]:
        """Each depth message that the node published with its latency in ms, and their rate."""

    def soak(
        self, settings: Any, workload: Any, seconds: float, rate_hz: float, /
    ) -> tuple[dict[str, Any], str]:
        """The figures of the node under a steady load, and their table."""


def program() -> int:
    """The command line. Where ROS is installed, commands that can use the node run from there."""
    if sys.argv[1:2] in (["demo"], ["benchmark"]) and importlib.util.find_spec("rclpy"):
        os.execv(
            sys.executable, [sys.executable, "-m", "jetson_completion_ros.harness", *sys.argv[1:]]
        )
    return main()


def load(name: str) -> ModuleType:
    """The module with a command's `configure` and `run`."""
    module = importlib.import_module(f".{name.replace('-', '_')}", __name__)
    is_folder = hasattr(module, "__path__")
    return importlib.import_module(".command", module.__name__) if is_folder else module


def main(argv: Sequence[str] | None = None, harness: Harness | None = None) -> int:
    """Run one command, and return the exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        "jetson-completion", description="Dense depth from a camera and a LiDAR."
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(harness=harness)
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=job, description=f"{job}.")
        for name, job in COMMANDS.items()
    }
    if not argv or argv[0] not in COMMANDS:
        parser.parse_args(argv[:1])  # Prints the help, the version or the mistake, and exits.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # A path is printed as the bytes that it is.
            stream.reconfigure(errors="surrogateescape")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("jetson_completion_core").setLevel(logging.INFO)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with install_hints():  # Only the chosen command is imported: the robot lacks torch.
            command = load(argv[0])
            command.configure(parsers[argv[0]])
            return command.run(parser.parse_args(argv)) or 0
    except (CompletionError, OSError, ModuleNotFoundError) as error:
        print("error:", *map(str.strip, str(error).splitlines()), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("stopped; every file is whole, and earlier results are kept", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)
