"""`train`: run a recipe, or adapt the shipped model to a bag."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

import yaml

from ..bags.layout import Selection
from ..errors import SettingsError
from ..files import write_json
from ..inference.model_file import find_model, shipped_folder
from ..learning.adapt import Adaptation
from ..learning.model.checkpoints import Checkpoint
from ..learning.model.export import export_onnx
from ..learning.recipe import load_recipe
from ..learning.training import train
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recipes",
        nargs="*",
        metavar="RECIPE",
        help="YAML files, or names in config/training such as paper_kitti; later ones override earlier",
    )
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="DIR", help="A run here is resumed"
    )
    parser.add_argument(
        "--data",
        type=options.path,
        default=Path(),
        metavar="DIR",
        help="Holds the recipe's datasets",
    )
    parser.add_argument(
        "--init",
        metavar="CHECKPOINT",
        help="Start from these weights: a file, default or generated",
    )
    parser.add_argument(
        "--set",
        type=_change,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="Such as seed=1",
    )
    parser.add_argument(
        "--workers", type=int, default=0, metavar="N", help="Processes that load batches"
    )
    parser.add_argument(
        "--bag", type=options.path, help="Adapt to this bag, from the shipped weights"
    )
    options.add_settings(parser, "what to read of --bag", Selection())


def run(arguments: argparse.Namespace) -> None:
    if not (arguments.recipes or arguments.bag):
        raise SettingsError("name a recipe, or a bag to adapt to with --bag")
    names = ["adapt"] * bool(arguments.bag) + arguments.recipes
    recipe = load_recipe([_recipe_file(name) for name in names], dict(arguments.set))
    start = arguments.init or ("default" if arguments.bag else None)
    init = find_model(start, ".safetensors") if start else None
    adaptation = (
        Adaptation(arguments.bag, options.chosen(arguments, Selection())) if arguments.bag else None
    )
    recipe = adaptation.recipe(recipe) if adaptation else recipe
    final = train(recipe, arguments.data, arguments.out, init, max(arguments.workers, 0))
    if os.environ.get("RANK", "0") != "0":
        return
    model = arguments.out / "model.onnx"
    export_onnx(Checkpoint(final).network(), model)
    print(f"wrote {final} and {model}")
    if adaptation and init:
        comparison = adaptation.compare(init, model)
        write_json(arguments.out / "comparison.json", comparison)
        print(comparison["verdict"])


def _change(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    try:
        if equals:
            return name, yaml.safe_load(value)
    except yaml.YAMLError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE with a value in YAML")


def _recipe_file(name: str) -> Path:
    folder = shipped_folder("config") / "training"
    for path in options.path(name), folder / f"{name}.yaml":
        if path.is_file():
            return path
    shipped = ", ".join(sorted(path.stem for path in folder.glob("*.yaml")))
    raise SettingsError(f"there is no recipe {name}; give a YAML file, or one of {shipped}")
