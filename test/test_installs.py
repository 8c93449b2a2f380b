"""The main job outside the checkout, after each kind of install."""

import email
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
JOB = "demo --no-ros --seconds 0.2 --width 192 --height 64".split()


@pytest.fixture
def source(tmp_path):
    ignored = shutil.ignore_patterns(
        ".*", "*.egg-info", "__pycache__", "build", "install", "log", "runs"
    )
    return shutil.copytree(ROOT, tmp_path / "src/jetson_completion_ros", ignore=ignored)


def run(*command, cwd, **variables):
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": "", **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def main_job_runs(prefix, script, tmp_path):
    (packages,) = (path.parent for path in prefix.glob("**/*-packages/jetson_completion_core"))
    where = "from jetson_completion_core.model_file import find_model; print(find_model('default'))"
    assert run(sys.executable, "-c", where, cwd=tmp_path, PYTHONPATH=str(packages)).startswith(
        str(prefix)
    )
    assert "MAE" in run(sys.executable, script, *JOB, cwd=tmp_path, PYTHONPATH=str(packages))
    assert (packages / "jetson_completion_core/tools/report.html").exists()


def test_a_wheel_runs_and_asks_nothing_of_a_robot_that_would_harm_it(source, tmp_path):
    pip = sys.executable, "-m", "pip"
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", source, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    run(
        *pip,
        "install",
        "--no-deps",
        "--ignore-installed",
        "--prefix",
        tmp_path / "prefix",
        wheel,
        cwd=tmp_path,
    )
    shutil.rmtree(source)
    main_job_runs(tmp_path / "prefix", tmp_path / "prefix/bin/jetson-completion", tmp_path)

    with zipfile.ZipFile(wheel) as archive:
        metadata = email.message_from_bytes(
            archive.read(next(n for n in archive.namelist() if n.endswith("METADATA")))
        )
    jetson = {"platform_machine": "aarch64", "python_version": "3.10", "extra": ""}
    needed = [
        r
        for r in map(Requirement, metadata.get_all("Requires-Dist"))
        if not r.marker or r.marker.evaluate(jetson)
    ]
    assert {requirement.name for requirement in needed} == {
        "numpy",
        "onnx",
        "onnxruntime",
        "PyYAML",
        "tqdm",
    }
    assert not all(
        "2.0" in requirement.specifier for requirement in needed if requirement.name == "numpy"
    )


def test_colcon_builds_it_where_ros_looks(source, tmp_path):
    pytest.importorskip("colcon_ros", reason="colcon is not installed")
    run(sys.executable, "-m", "colcon", "build", cwd=tmp_path)
    shutil.rmtree(source)
    prefix = tmp_path / "install/jetson_completion_ros"
    main_job_runs(prefix, prefix / "lib/jetson_completion_ros/jetson-completion", tmp_path)
    for path in (
        "lib/jetson_completion_ros/completion_node",
        "share/ament_index/resource_index/packages/jetson_completion_ros",
        "share/jetson_completion_ros/launch/completion.launch.py",
        "share/jetson_completion_ros/config/fastdds.xml",
    ):
        assert (prefix / path).exists()
