"""`export`: a checkpoint as the robot's ONNX file."""

from __future__ import annotations

import argparse

from ..files import ResultFile
from ..inference.model_file import find_model
from ..learning.model.checkpoints import Checkpoint
from ..learning.model.export import export_onnx
from ..learning.model.networks import NetworkSettings, build_network
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint",
        metavar="CHECKPOINT",
        help="A .safetensors file from `train`; a shipped model; or paper for that variant "
        "untrained, which serves `benchmark` as a baseline",
    )
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="FILE", help="The .onnx file"
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace FILE, if export wrote it")


def run(arguments: argparse.Namespace) -> None:
    untrained = arguments.checkpoint == "paper"
    inputs = [] if untrained else [find_model(arguments.checkpoint, ".safetensors")]
    out = ResultFile(arguments.out, "export", arguments.overwrite, inputs)
    if untrained:
        network = build_network(NetworkSettings(variant="paper"))
    else:
        network = Checkpoint(inputs[0]).network()
    with out as path:
        export_onnx(network, path)
    print(f"wrote {arguments.out}")
