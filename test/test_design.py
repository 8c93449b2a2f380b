"""The rules of the layout, and the names that are promised to users."""

import argparse
import ast
import dataclasses
import functools
import inspect
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import SimpleNamespace

import pytest

import jetson_completion_core as core
from jetson_completion_core import extras
from jetson_completion_core.commands import COMMANDS, load
from jetson_completion_core.pipeline.outputs import TOPICS
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.settings import entries

ROOT = Path(__file__).parents[1]


# Each part of the core may import only from those before it.
LAYERS = (
    "errors extras files lazy settings depth_images geometry sensors simulation inference frame rig pipeline "
    "calibration bags datasets evaluation learning commands __main__"
).split()


@functools.lru_cache(maxsize=None)
def imports():
    """Each source file with the absolute name of everything that it imports, at any depth."""
    return tuple(find_imports())


def find_imports():
    for path in ROOT.glob("jetson_completion_*/**/*.py"):
        file = path.relative_to(ROOT)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                module = resolve_name(relative, ".".join(file.parent.parts))
                yield from ((file, f"{module}.{alias.name}") for alias in node.names)


def importers(*packages):
    files = {file for file, name in imports() if name.partition(".")[0] in packages}
    return {file.as_posix().replace("jetson_completion_", "") for file in files}


def test_imports_run_one_way():
    upward = []
    for file, name in imports():
        package, part = (name + ".").split(".")[:2]
        if file.parts[0] == package == core.__name__ and part != "__version__":
            own = Path(file.parts[1]).stem
            if own != "__init__" and LAYERS.index(part) > LAYERS.index(own):
                upward.append(f"{file} imports {name}")
    assert upward == []


def test_the_core_has_few_loose_modules():
    loose = [path for path in (ROOT / core.__name__).glob("*.py") if path.stem[:2] != "__"]
    assert len(loose) <= 6


def test_heavy_libraries_stay_in_their_places():
    assert all(path.startswith("core/learning/") for path in importers("torch"))
    assert all(path.startswith("ros/") for path in importers("rclpy", "sensor_msgs", "tf2_ros"))
    assert all(path.startswith("ros/") for path in importers("jetson_completion_ros"))
    assert importers("pycuda") == {"core/inference/backends/cuda.py"}
    builders = [
        path.name for path in ROOT.glob("jetson_*/**/*.py") if b"trt.Builder" in path.read_bytes()
    ]
    assert builders == ["tensorrt_builder.py"]


def test_only_a_frame_calls_the_compiled_loops_and_only_their_binding_knows_python():
    callers = {file.parts[:2] for file, name in imports() if "_native" in name.split(".")}
    assert callers == {(core.__name__, "frame")}
    sources = (ROOT / core.__name__).glob("frame/native/*")
    assert [path.name for path in sources if b"<pybind11/" in path.read_bytes()] == ["module.cpp"]


def test_only_the_opening_of_a_checkpoint_reaches_the_older_variants():
    users = {file for file, name in imports() if "older_variants" in name}
    assert [file.name for file in users if "older_variants" not in file.parts] == ["checkpoints.py"]


def test_the_public_names():
    assert list(inspect.signature(core.DepthCompleter).parameters)[:2] == ["model", "backend"]
    assert [field.name for field in dataclasses.fields(core.Completion)][:4] == [
        "depth_m",
        "confidence",
        "valid",
        "surface_m",
    ]
    assert set(COMMANDS) >= {"calibrate", "label", "repair"}
    assert set(TOPICS) >= set("dense camera_info confidence sparse image preview points".split())
    parameters = {
        entry.name: (entry.value, *entry.choices) for entry in entries(PipelineSettings())
    }
    assert parameters["camera_from_lidar"] == ((),)
    assert parameters["sync.policy"] == ("nearest", "nearest", "approximate", "exact")
    assert parameters["decoder"] == ("native", "native", "ros")


def test_the_version_is_the_same_everywhere():
    for name in ("setup.py", "package.xml"):
        assert re.search(rf'(version="|<version>){core.__version__}["<]', (ROOT / name).read_text())


@pytest.mark.parametrize(
    ("module", "command", "hint"),
    [
        ("torch", "train", "'torch>=2.4'"),
        ("mcap", "replay", "'rosbags>=0.11'"),
        ("cv2", "complete", "opencv-python-headless"),
    ],
)
def test_a_missing_extra_gives_the_pip_line(module, command, hint):
    program = f"import sys; sys.modules[{module!r}] = None; import jetson_completion_core.__main__"
    done = subprocess.run([sys.executable, "-c", program, command], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    too_old = module == "mcap" and sys.version_info < (3, 10)
    assert ("need Python 3.10" if too_old else f"pip install {hint}") in done.stderr


def test_a_checkout_that_was_never_compiled_says_so(tmp_path):
    uncompiled = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / core.__name__, tmp_path / core.__name__, ignore=uncompiled)
    command = sys.executable, "-m", core.__name__, "complete"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "has not been compiled" in done.stderr and str(tmp_path) in done.stderr


def test_no_hint_names_a_package_that_the_robots_python_cannot_install(monkeypatch):
    monkeypatch.setattr(extras, "sys", SimpleNamespace(version_info=(3, 8, 10)))
    with pytest.raises(ModuleNotFoundError, match="need Python 3.10") as raised:
        with extras.install_hints():
            raise ModuleNotFoundError(name="rosbags")
    assert "pip" not in str(raised.value)


def test_the_robots_commands_load_without_any_extra():
    absent = sorted({*extras.EXTRAS["bags"], *extras.EXTRAS["train"]})
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); "
        "from jetson_completion_core.commands import load; list(map(load, sys.argv[1:]))"
    )
    names = "demo", "complete", "evaluate", "build-engine", "benchmark"
    subprocess.run([sys.executable, "-c", program, *names], check=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_loads_and_has_the_flags_that_the_docs_show(name):
    try:
        command = load(name)
    except ModuleNotFoundError as error:
        package = error.name.partition(".")[0]
        if find_spec(package) or not any(package in group for group in extras.EXTRAS.values()):
            raise
        pytest.skip(f"the optional {package} is not installed")
    parser = argparse.ArgumentParser()
    command.configure(parser)
    pages = "".join(
        page.read_text("utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    )
    uses = re.findall(rf"(?:jetson-completion|jetson_completion_core) {name}( [^`#\n]*)", pages)
    flags = re.compile(r"--[a-z][a-z.-]*[a-z]")
    assert set(flags.findall(" ".join(uses))) <= set(flags.findall(parser.format_usage()))
