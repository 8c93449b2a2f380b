import contextlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from doubles.gpu import Gpu

from jetson_completion_core import DepthCompleter
from jetson_completion_core.errors import BackendError
from jetson_completion_core.inference import backends
from jetson_completion_core.inference.backends.engine_check import probe_frame

FRAME = probe_frame(64, 96)
VERSIONS = ["8.5.2.2", "10.3.0", "11.0.0"]
OURS = [
    f"jetson_completion_core.inference.backends.{name}"
    for name in ("cuda", "tensorrt_builder", "tensorrt_runtime")
]


@contextlib.contextmanager
def installed(modules):
    names = [*modules, *OURS]
    before = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(before)


@pytest.fixture
def gpu():
    gpu = Gpu(VERSIONS[1])
    with installed(gpu.modules()):
        yield gpu


def complete(cache, **settings):
    with DepthCompleter(engine_cache=str(cache), **settings) as completer:
        assert completer.backend.name == "tensorrt"
        return completer.complete(*FRAME).depth_m


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_builds_once_allocates_once_and_cleans_up(version, tmp_path):
    gpu, expected_m = Gpu(version), DepthCompleter(backend="onnxruntime").complete(*FRAME).depth_m
    with installed(gpu.modules()):
        with DepthCompleter(engine_cache=str(tmp_path)) as completer:
            first_m = completer.complete(*FRAME).depth_m
            with ThreadPoolExecutor(1) as other_thread:
                doubled_m = (
                    other_thread.submit(completer.complete, FRAME[0], FRAME[1] * 2).result().depth_m
                )
            assert gpu.allocations == 4
        assert (complete(tmp_path) == first_m).all()
    assert np.abs(first_m / expected_m - 1)[16:].mean() < 0.002
    assert doubled_m == pytest.approx(2 * first_m, rel=0.02)
    assert (gpu.memory, gpu.pushed, gpu.retained) == ({}, [], 0)

    ((network, config),) = gpu.builds
    assert network.half == (gpu.major > 8)
    assert {flag.name for flag in config.flags} == (
        {"FP16", "OBEY_PRECISION_CONSTRAINTS"} if gpu.major == 8 else set()
    )
    for layer in map(network.get_layer, range(network.num_layers)) if gpu.major == 8 else ():
        assert layer.pinned == ("/trunk/" not in layer.name and layer.get_output(0).dtype == 1)


def test_an_engine_that_is_cut_short_or_foreign_is_rebuilt(gpu, tmp_path):
    complete(tmp_path)
    (engine,) = tmp_path.glob("*.engine")
    whole = engine.read_bytes()
    engine.write_bytes(whole[:-100])
    complete(tmp_path)
    assert (len(gpu.builds), engine.read_bytes() == whole) == (2, True)
    assert gpu.builds[1][1].timings == b"t"
    gpu.name = "Other"
    engine.rename(str(engine).replace("Pretend_GPU", "Other"))
    complete(tmp_path)
    complete(tmp_path, precision="fp32")
    complete(tmp_path, model="generated", precision="fp32")
    assert len(gpu.builds) == 5


def test_an_engine_that_disagrees_with_onnx_runtime_is_not_kept(gpu, tmp_path):
    gpu.gain = 1.01
    with pytest.raises(BackendError, match="disagrees with ONNX Runtime"):
        complete(tmp_path)
    assert not list(tmp_path.glob("*.engine")) and not gpu.memory


def test_two_nodes_build_one_engine_and_say_that_they_are_building(gpu, tmp_path):
    completers = [DepthCompleter(engine_cache=str(tmp_path)) for _ in range(2)]
    activities = []

    def slow_build():
        time.sleep(0.5)
        activities.extend(completer.backend.activity for completer in completers)

    gpu.before_build = slow_build
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda completer: completer.prepare(96, 64), completers))
    assert len(gpu.builds) == 1
    assert all("building a TensorRT engine for 96x64" in activity for activity in activities)


def test_a_cache_that_cannot_be_written_costs_only_a_warning(gpu, tmp_path, caplog):
    (tmp_path / "file").touch()
    assert complete(tmp_path / "file/engines").min() > 0
    assert "set engine_cache to a writable folder" in caplog.text


def test_a_failure_mid_run_is_an_error_and_build_engine_fills_the_cache(gpu, tmp_path, cli):
    cli("build-engine", "--size", "96x64", "--engine-cache", tmp_path)
    gpu.runs_ok = False
    with pytest.raises(BackendError, match="could not run the engine"):
        complete(tmp_path)
    assert (len(gpu.builds), gpu.pushed) == (1, [])


def test_auto_falls_back_with_its_reason_except_on_a_jetson():
    with installed({"tensorrt": None}):
        with mock.patch.object(backends, "is_jetson", lambda: False):
            backend = DepthCompleter().backend
            assert (backend.name, "tensorrt" in backend.reason) == ("onnxruntime", True)
        with mock.patch.object(backends, "is_jetson", lambda: True):
            with pytest.raises(BackendError, match="set the backend to onnxruntime"):
                DepthCompleter()
            assert DepthCompleter(backend="onnxruntime").backend.name == "onnxruntime"


def test_a_real_tensorrt_parses_and_builds_the_half_precision_graph():
    trt = pytest.importorskip("tensorrt_rtx", reason="tensorrt-rtx-cu13 is not installed")
    from jetson_completion_core.inference.backends.precision import load_graph
    from jetson_completion_core.inference.model_file import find_model

    class Builder(trt.Builder):
        def create_builder_config(self):
            config = super().create_builder_config()
            config.num_compute_capabilities = 1  # There is no GPU here to ask.
            config.set_compute_capability(trt.ComputeCapability.SM86, 0)
            return config

    with installed({"tensorrt": trt}), mock.patch.object(trt, "Builder", Builder):
        from jetson_completion_core.inference.backends.tensorrt_builder import build_engine

        engine, _ = build_engine(load_graph(find_model("default")), 352, 1216, True, trt.Logger())
    assert len(engine) > 500_000
