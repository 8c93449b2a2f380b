"""`train`: run a recipe, or adapt the shipped model to a bag."""

from __future__ import annotations

import argparse
import contextlib
import os
from pathlib import Path
from typing import Any

from ..bags.layout import Selection
from ..depth_images import write_rgb
from ..errors import SettingsError
from ..files import ResultFile, Results, claimed, write_json
from ..inference.model_file import find_model, shipped_folder
from ..learning.adapt import Adaptation, table
from ..learning.model.checkpoints import Checkpoint
from ..learning.model.export import export_onnx
from ..learning.recipe import Recipe, load_recipe
from ..learning.training import train
from ..settings import parse_yaml
from . import options

_MODEL, _COMPARISON, _PICTURE = "model.onnx", "comparison.json", "comparison.png"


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
        help="Start from these weights: a file, default, generated or large",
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
    names = ["adapt", *arguments.recipes] if arguments.bag else arguments.recipes
    recipe = load_recipe([_recipe_file(name) for name in names], dict(arguments.set))
    start = arguments.init or ("default" if arguments.bag else None)
    init = find_model(start, ".safetensors") if start else None
    adaptation = (
        Adaptation(arguments.bag, options.chosen(arguments, Selection())) if arguments.bag else None
    )
    recipe = adaptation.recipe(recipe) if adaptation else recipe
    earlier = [] if init else [_earlier(run, dict(arguments.set)) for run in recipe.earlier_runs]
    out, leads = arguments.out, os.environ.get("RANK", "0") == "0"
    with claimed(out) if leads else contextlib.nullcontext():
        model = ResultFile(out / _MODEL, "train")
        compared = Results(out, "train", True, merge=True, shared=True)
        compared.check([_COMPARISON, _PICTURE] if adaptation else [])
        final = train(recipe, arguments.data, out, init, max(arguments.workers, 0), earlier)
        if not leads:
            return
        checkpoint = Checkpoint(final)
        with model as path:
            export_onnx(checkpoint.network(), path)
        print(f"wrote {final} and {out / _MODEL}; licence: {checkpoint.licence}")
        if adaptation and init:
            comparison, picture = adaptation.compare(init, out / _MODEL)
            with compared:
                write_json(compared.path(_COMPARISON), comparison)
                write_rgb(compared.path(_PICTURE), picture)
            print(table(comparison))
            print(f"Both side by side: {out / _PICTURE}")
            print(comparison["verdict"])


def _earlier(names: str, changes: dict[str, Any]) -> Recipe:
    """Of the changes, only the precision applies to an earlier run, since it suits the machine."""
    kept = {name: value for name, value in changes.items() if name == "optimiser.precision"}
    return load_recipe([_recipe_file(name) for name in names.split()], kept)


def _change(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if equals:
        with contextlib.suppress(SettingsError):
            return name, parse_yaml(value, name)
    raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE with a value in YAML")


def _recipe_file(name: str) -> Path:
    folder = shipped_folder("config") / "training"
    for path in options.path(name), folder / f"{name}.yaml":
        if path.is_file():
            return path
    shipped = ", ".join(sorted(path.stem for path in folder.glob("*.yaml")))
    raise SettingsError(f"there is no recipe {name}; give a YAML file, or one of {shipped}")
