"""The launch files, against the built package: run it in a sourced colcon workspace."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# Importing launch would stop later loggers from propagating, and blind other tests' `caplog`.
if not find_spec("launch_testing"):
    pytest.skip("needs ROS 2's launch and launch_testing", allow_module_level=True)

from ament_index_python import get_packages_with_prefixes

from jetson_completion_ros.harness.loopback import loopback_environment


@pytest.mark.skipif(
    "jetson_completion_ros" not in get_packages_with_prefixes(), reason="needs `colcon build`"
)
@pytest.mark.parametrize("name", ["launched.py", "launched_cameras.py"])
def test_the_launch_file_under_launch_testing(name):
    here = Path(__file__).parent
    environment = {**os.environ, **loopback_environment()}
    environment["PYTHONPATH"] += os.pathsep + str(here.parent)
    command = [
        sys.executable,
        "-c",
        "from launch_testing.launch_test import main; main()",
        here / name,
    ]
    done = subprocess.run(
        command, env=environment, cwd=here, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr.count("Ran 1 test") == 2
