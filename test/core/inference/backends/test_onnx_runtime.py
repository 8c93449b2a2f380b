import subprocess
from unittest import mock

import numpy as np
import onnxruntime
import pytest

from jetson_completion_core import DepthCompleter
from jetson_completion_core.errors import BackendError
from jetson_completion_core.inference.backends import engine_check, onnx_runtime
from jetson_completion_core.inference.backends.engine_check import probe_frame
from jetson_completion_core.simulation.views import random_view


def test_shapes_that_recur_are_fixed_and_the_sessions_stay_few(monkeypatch):
    monkeypatch.setattr(onnx_runtime, "_IDLE_FRAMES", 20)
    monkeypatch.setattr(onnx_runtime, "_RECURRING_FRAMES", 2)
    backend, shapes = DepthCompleter(backend="onnxruntime", threads=1).backend, []

    def session(*arguments, real=onnxruntime.InferenceSession):
        opened = real(*arguments)
        shapes.append(opened.get_inputs()[1].shape[2])
        return opened

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    for height in [32, 64, 96, 128, 160, 192] * 3:
        assert backend.infer(*probe_frame(height, 32))[0].shape == (height, 32)
    assert shapes == [32, "height", 64, 96]
    free_m = backend.infer(*probe_frame(160, 32))[0]
    for _ in range(25):  # The rig has changed for good.
        fixed_m = backend.infer(*probe_frame(160, 32))[0]
    assert shapes[4:] == [160] and fixed_m == pytest.approx(free_m, rel=1e-3)


def test_int8_needs_no_step_before_it_and_is_then_cached(tmp_path):
    view = random_view("streets", 900_000)
    frame, settings = (view.rgb, view.scans[0][0]), {"backend": "onnxruntime", "threads": 1}
    expected = DepthCompleter(**settings).complete(*frame)
    settings.update(precision="int8", engine_cache=str(tmp_path))
    with DepthCompleter(**settings) as completer:
        assert "int8" in completer.backend.description
        depth_m = completer.complete(*frame).depth_m
    assert 1e-4 < np.abs(depth_m / expected.depth_m - 1)[expected.valid].mean() < 0.01
    with mock.patch.object(subprocess, "Popen", None):
        assert (DepthCompleter(**settings).complete(*frame).depth_m == depth_m).all()


def test_an_int8_model_that_disagrees_with_fp32_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(engine_check, "INT8_LIMITS", engine_check.Difference(1e-5, 1, 1, 1))
    with pytest.raises(BackendError, match=r"the int8 build of generated\.onnx disagrees"):
        DepthCompleter("generated", "onnxruntime", precision="int8", engine_cache=str(tmp_path))
    assert not list(tmp_path.iterdir())


def test_int8_says_so_where_it_cannot_run(tmp_path, monkeypatch):
    with pytest.raises(BackendError, match="classical backend has no network"):
        DepthCompleter(backend="classical", precision="int8")
    (tmp_path / "onnxruntime.py").write_text("raise RuntimeError('a core is offline')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(BackendError, match=r"could not quantise .* a core is offline.* nvpmodel"):
        DepthCompleter(backend="onnxruntime", precision="int8", engine_cache=str(tmp_path))
