"""Nothing is sent anywhere, or queued for sending."""

import os
import subprocess
import sys

import pytest

COMPLETE = """
import numpy as np
from jetson_completion_core import DepthCompleter
with DepthCompleter(backend="onnxruntime") as completer:
    completer.complete(np.zeros((64, 64, 3), "u1"), np.full((64, 64), 5, "f4"))
"""
SWITCHES = "ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"


def run(program, home):
    # ONNX Runtime keeps quiet by itself where it finds a build server's variables.
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH")}
    environment = {**kept, "HOME": str(home), "TMPDIR": str(home)}
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


def test_a_run_leaves_no_device_id_and_no_queue_of_reports(tmp_path):
    run(COMPLETE, tmp_path)
    assert list(tmp_path.rglob("*")) == []


@pytest.mark.parametrize("package", ["jetson_completion_core", "jetson_completion_ros"])
def test_it_is_off_before_any_module_can_load_a_library(package, tmp_path):
    report = f"print(*map(os.getenv, {SWITCHES}), 'onnxruntime' in sys.modules)"
    assert run(f"import os, sys, {package}; {report}", tmp_path).split() == ["1", "1", "False"]
