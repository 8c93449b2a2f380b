"""`export`: a checkpoint as the robot's ONNX file."""

from __future__ import annotations

import argparse

from ..files import make_way
from ..inference.model_file import find_model
from ..learning.model.checkpoints import Checkpoint
from ..learning.model.export import export_onnx
from ..learning.model.networks import NetworkSettings, build_network
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint",
        metavar="CHECKPOINT",
        help="A .safetensors file from `train`; default or generated; or paper for that variant "
        "untrained, which serves `benchmark` as a baseline",
    )
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="FILE", help="The .onnx file"
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace FILE")


def run(arguments: argparse.Namespace) -> None:
    if not arguments.overwrite:
        make_way([arguments.out], False)
    if arguments.checkpoint == "paper":
        network = build_network(NetworkSettings(variant="paper"))
    else:
        network = Checkpoint(find_model(arguments.checkpoint, ".safetensors")).network()
    export_onnx(network, arguments.out)
    print(f"wrote {arguments.out}")
