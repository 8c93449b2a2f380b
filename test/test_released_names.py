"""Programs written against a release keep working. stored/ lists each release's public names."""

import importlib
import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

from jetson_completion_core.cli import COMMANDS

RELEASED = json.loads((Path(__file__).with_name("stored") / "version1/names.json").read_text())


@pytest.mark.parametrize("path", RELEASED["modules"])
def test_a_module_keeps_its_names_and_their_arguments(path):
    try:
        module = importlib.import_module(path)
    except ModuleNotFoundError as error:
        if error.name.startswith("jetson_completion"):
            raise
        pytest.skip(f"{error.name} is not installed")
    for name, arguments in RELEASED["modules"][path].items():
        found = module
        for part in name.split("."):
            found = getattr(found, part)
        if arguments:
            offered = [each for each in inspect.signature(found).parameters if each != "self"]
            assert offered[: len(arguments.split())] == arguments.split(), name


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_keeps_its_flags(command, capsys):
    from jetson_completion_core.cli import main

    assert command in COMMANDS
    try:
        main([command, "--help"])
        pytest.skip(capsys.readouterr().err)
    except SystemExit:
        offered = capsys.readouterr().out.replace("]", " ").replace("[", " ").split()
    assert set(RELEASED["flags"][command].split()) <= set(offered)


def test_the_recipes_keep_their_names():
    recipes = {path.stem for path in (Path(__file__).parents[1] / "config/training").iterdir()}
    assert set(RELEASED["recipes"].split()) <= recipes


def test_an_old_path_is_the_same_module_as_the_new_one_from_the_first_import():
    program = (
        "import jetson_completion_core.backends.base as old\n"
        "import jetson_completion_core.inference.backends.base as new\n"
        "from jetson_completion_core.pipeline import Pipeline\n"
        "from jetson_completion_core import completer\n"
        "assert old is new and new.__name__.endswith('inference.backends.base')\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
