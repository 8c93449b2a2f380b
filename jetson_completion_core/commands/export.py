"""`export`: a checkpoint as the robot's ONNX file."""

from __future__ import annotations

import argparse
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ..files import check_replaceable
from ..inference.model_file import LICENCE_KEY, VERSION_KEY, WRITER_KEY, find_model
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
    check_replaceable(arguments.out, "export", arguments.overwrite, _is_exported, inputs)
    if untrained:
        network = build_network(NetworkSettings(variant="paper"))
    else:
        network = Checkpoint(inputs[0]).network()
    export_onnx(network, arguments.out, "export")
    print(f"wrote {arguments.out}")


def _is_exported(path: Path) -> bool:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        return False
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if LICENCE_KEY in metadata:
        return metadata.get(WRITER_KEY) == "export"
    # The first release left no mark. Its `train` wrote model.onnx beside the final weights.
    is_trained = path.name == "model.onnx" and path.with_name("final.safetensors").exists()
    return VERSION_KEY in metadata and not is_trained
