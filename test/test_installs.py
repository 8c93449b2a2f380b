"""The main job outside the checkout, after each kind of install."""

import email
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
JOB = "demo --no-ros --seconds 0.2 --width 192 --height 64".split()


@pytest.fixture
def source(tmp_path):
    ignored = shutil.ignore_patterns(
        ".*", "*.egg-info", "__pycache__", "*.so", "build", "install", "log", "runs"
    )
    return shutil.copytree(ROOT, tmp_path / "src/jetson_completion_ros", ignore=ignored)


def run(*command, cwd, **variables):
    done = subprocess.run(
        command,
        cwd=cwd,
        # Unoptimised, the C++ compiles in half the time.
        env={**os.environ, "PYTHONPATH": "", "CXXFLAGS": "-O0", **variables},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def main_job_runs(prefix, script, tmp_path):
    (packages,) = (path.parent for path in prefix.glob("**/*-packages/jetson_completion_core"))
    where = "from jetson_completion_core.inference.model_file import find_model; print(find_model('default'))"
    assert run(sys.executable, "-c", where, cwd=tmp_path, PYTHONPATH=str(packages)).startswith(
        str(prefix)
    )
    assert "MAE" in run(sys.executable, script, *JOB, cwd=tmp_path, PYTHONPATH=str(packages))
    assert (packages / "jetson_completion_core/commands/replay/report.html").exists()


@pytest.mark.installs
def test_a_wheel_from_the_sdist_runs_and_asks_nothing_that_would_harm_a_robot(
    source, tmp_path, monkeypatch
):
    pip = sys.executable, "-m", "pip"
    monkeypatch.delenv("COLCON", raising=False)  # Set when `colcon test` runs this test.
    run(sys.executable, "setup.py", "sdist", "--formats=tar", "--dist-dir", tmp_path, cwd=source)
    (sdist,) = tmp_path.glob("*.tar")
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", sdist, cwd=tmp_path)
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
    requirements = list(map(Requirement, metadata.get_all("Requires-Dist")))
    for python, allowed in ("3.8", ["1.21.6", "1.23.5"]), ("3.10", ["1.21.6", "1.23.5", "1.24.4"]):
        jetson = {"platform_machine": "aarch64", "python_version": python, "extra": ""}
        needed = [each for each in requirements if not each.marker or each.marker.evaluate(jetson)]
        assert {each.name for each in needed} == {"numpy", "onnx", "onnxruntime", "PyYAML", "tqdm"}
        limits = [each.specifier for each in needed if each.name == "numpy"]
        versions = "1.21.6", "1.23.5", "1.24.4", "2.0"
        assert [v for v in versions if all(v in limit for limit in limits)] == allowed


@pytest.mark.parametrize("page", ["README.md", "docs/install.md"])
def test_the_robots_commands_work_on_a_xavier_as_typed(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    with_pycuda = [words for words in commands if "pycuda" in words]
    assert with_pycuda
    assert all(words[0] == "PATH=/usr/local/cuda/bin:$PATH" for words in with_pycuda)
    (numpy,) = (Requirement(word) for word in with_pycuda[0] if word.startswith("numpy"))
    assert "1.23.5" in numpy.specifier and "1.24.0" not in numpy.specifier
    script = "\n".join(lines)
    assert script.index("rosdep update --include-eol-distros") < script.index("rosdep install")


@pytest.mark.installs
def test_colcon_builds_it_where_ros_looks_and_runs_its_tests(source, tmp_path):
    pytest.importorskip("colcon_ros", reason="colcon is not installed")
    run(sys.executable, "-m", "colcon", "build", cwd=tmp_path)
    assert not list(source.glob("**/*.so"))
    tested = "test/ros/test_dds.py", "test/core/frame/test_kernels.py::test_enlarge"
    # launch_testing's plugins import each module as they collect, so one importorskip skips all.
    plugins = tmp_path / "plugins/launch_testing-1.0.dist-info"
    plugins.mkdir(parents=True)
    (plugins / "METADATA").write_text("Name: launch-testing\nVersion: 1.0\n")
    entries = [f"{name} = must_not_load" for name in ("launch", "launch_testing", "launch_ros")]
    (plugins / "entry_points.txt").write_text("\n".join(["[pytest11]", *entries]))
    command = sys.executable, "-m", "colcon", "test", "--pytest-args", *tested
    run(*command, cwd=tmp_path, PYTHONPATH=str(plugins.parent))
    results = (tmp_path / "build/jetson_completion_ros/pytest.xml").read_text()
    assert 'errors="0" failures="0"' in results and "test_udp_stays_on_loopback" in results
    assert "test_enlarge" in results
    shutil.rmtree(source)
    prefix = tmp_path / "install/jetson_completion_ros"
    main_job_runs(prefix, prefix / "lib/jetson_completion_ros/jetson-completion", tmp_path)
    # With Ubuntu 20.04's setuptools, a script refuses to start unless these very packages are there.
    (requirements,) = prefix.glob("**/requires.txt")
    assert "onnxruntime" not in requirements.read_text()
    for path in (
        "lib/jetson_completion_ros/completion_node",
        "share/ament_index/resource_index/packages/jetson_completion_ros",
        "share/jetson_completion_ros/launch/completion.launch.py",
        "share/jetson_completion_ros/config/fastdds.xml",
    ):
        assert (prefix / path).exists()


@pytest.mark.installs
def test_colcon_builds_it_with_symlinks_too(source, tmp_path):
    pytest.importorskip("colcon_ros", reason="colcon is not installed")
    run(sys.executable, "-m", "colcon", "build", "--symlink-install", cwd=tmp_path)
    where = "from jetson_completion_core.frame import _native; print(_native.__file__)"
    script = "install/jetson_completion_ros/lib/jetson_completion_ros/jetson-completion"
    commands = [".", "install/setup.sh"], [sys.executable, "-c", where], [script, *JOB]
    printed = run("sh", "-c", " && ".join(map(shlex.join, commands)), cwd=tmp_path)
    assert printed.startswith(str(tmp_path)) and "MAE" in printed


def refusal_to_build(source, compiler):
    command = sys.executable, "-W", "ignore", "setup.py", "--quiet", "build_ext"
    environment = {**os.environ, "CXX": str(compiler)}
    done = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    return done.stderr


def test_a_missing_compiler_gets_one_line_with_its_package(source, tmp_path):
    assert refusal_to_build(source, tmp_path / "g++").endswith("sudo apt install g++\n")


@pytest.mark.parametrize(
    ("present", "packages"),
    [
        ("Python.h", "pybind11-dev"),
        ("pybind11/pybind11.h", f"python{sysconfig.get_python_version()}-dev"),
        ("other.h", f"python{sysconfig.get_python_version()}-dev pybind11-dev"),
    ],
)
def test_a_missing_header_gets_one_line_with_its_package(source, tmp_path, present, packages):
    (tmp_path / "include/pybind11").mkdir(parents=True)
    (tmp_path / "include" / present).touch()
    compiler = tmp_path / "g++"  # The real one, which finds headers in this folder alone.
    compiler.write_text(f"#!/bin/sh\nexec g++ -nostdinc -I {tmp_path}/include -E -P -x c++ -\n")
    compiler.chmod(0o755)
    assert refusal_to_build(source, compiler).endswith(f"sudo apt install {packages}\n")


@pytest.mark.parametrize("changed", ["mask.cpp", "arrays.h"])
def test_make_demo_compiles_again_when_the_cpp_has_changed(source, changed):
    (source / ".venv").mkdir()
    (source / ".venv/.demo").touch()
    assert "pip" not in run("make", "--dry-run", "demo", cwd=source)
    os.utime(source / "jetson_completion_core/frame/native" / changed, (time.time() + 1,) * 2)
    assert "--editable" in run("make", "--dry-run", "demo", cwd=source)
