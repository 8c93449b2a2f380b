"""The rules of the layout, and the names that are promised to users."""

import ast
import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jetson_completion_core as core
from jetson_completion_core.cli import COMMANDS
from jetson_completion_core.outputs import TOPICS
from jetson_completion_core.rig_settings import PipelineSettings
from jetson_completion_core.settings import entries

ROOT = Path(__file__).parents[1]


def importers(*packages):
    found = set()
    for path in ROOT.glob("jetson_completion_*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            if any(name.partition(".")[0] in packages for name in names):
                found.add(path.relative_to(ROOT).as_posix().replace("jetson_completion_", ""))
    return found


def test_imports_run_one_way():
    assert all(path.startswith("core/learning/") for path in importers("torch"))
    assert all(path.startswith("ros/") for path in importers("rclpy", "sensor_msgs", "tf2_ros"))
    assert all(path.startswith("core/cli/") for path in importers("jetson_completion_ros"))
    assert importers("pycuda") == {"core/backends/cuda.py"}
    builders = [
        path.name for path in ROOT.glob("jetson_*/**/*.py") if b"trt.Builder" in path.read_bytes()
    ]
    assert builders == ["tensorrt_builder.py"]


def test_the_public_names():
    assert list(inspect.signature(core.DepthCompleter).parameters)[:2] == ["model", "backend"]
    assert [field.name for field in dataclasses.fields(core.Completion)] == [
        "depth_m",
        "confidence",
        "valid",
    ]
    assert set(COMMANDS) >= set(
        "demo complete evaluate replay check make-bag teach train export build-engine benchmark".split()
    )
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
    ("module", "command", "cure"),
    [
        ("torch", "train", "'torch>=2.4'"),
        ("mcap", "replay", "'rosbags>=0.11'"),
        ("cv2", "complete", "opencv-python-headless"),
    ],
)
def test_a_missing_extra_gives_the_pip_line(module, command, cure):
    program = f"import sys; sys.modules[{module!r}] = None; import jetson_completion_core.__main__"
    done = subprocess.run([sys.executable, "-c", program, command], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"pip install {cure}" in done.stderr
