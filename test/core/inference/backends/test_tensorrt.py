import importlib
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from doubles.gpu import VERSIONS, Gpu, installed

from jetson_completion_core import DepthCompleter
from jetson_completion_core.errors import BackendError, FrameError
from jetson_completion_core.inference import backends
from jetson_completion_core.inference.backends.engine_check import probe_frame
from jetson_completion_core.inference.backends.precision import load_graph
from jetson_completion_core.inference.model_file import TRUNK, find_model
from jetson_completion_core.pipeline.causes import finding

FRAME = probe_frame(64, 96)
STORED = Path(__file__).parents[3] / "stored"
FP16_ENGINES = 3  # The fill, the trunk, and the way back to metres.


@pytest.fixture
def gpu():
    with Gpu(VERSIONS[1]).installed() as gpu:
        yield gpu


def complete(cache, **settings):
    with DepthCompleter(engine_cache=str(cache), **settings) as completer:
        assert completer.backend.name == "tensorrt"
        return completer.complete(*FRAME).depth_m


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_builds_once_allocates_once_and_cleans_up(version, tmp_path):
    gpu, expected_m = Gpu(version), DepthCompleter(backend="onnxruntime").complete(*FRAME).depth_m
    with gpu.installed():
        with DepthCompleter(engine_cache=str(tmp_path)) as completer:
            first_m = completer.complete(*FRAME).depth_m
            allocations, copies = gpu.allocations, gpu.copies
            with ThreadPoolExecutor(1) as other_thread:
                doubled_m = (
                    other_thread.submit(completer.complete, FRAME[0], FRAME[1] * 2).result().depth_m
                )
            assert gpu.allocations == allocations
            # Only the three inputs and the three outputs travel between the host and the device.
            assert gpu.copies - copies == 6 and completer.backend.uses_cuda_graph
        assert (complete(tmp_path) == first_m).all()
    assert np.abs(first_m / expected_m - 1)[16:].mean() < 0.002
    assert doubled_m == pytest.approx(2 * first_m, rel=0.02)
    assert (gpu.memory, gpu.pushed, gpu.retained, gpu.graphs) == ({}, [], 0, {})

    assert not list(tmp_path.glob("*.failed"))
    assert len(gpu.builds) == FP16_ENGINES
    for (network, config), is_trunk in zip(gpu.builds, (False, True, False)):
        flags, nodes = {flag.name for flag in config.flags}, network.graph.node
        assert network.half == (is_trunk and gpu.major > 8)
        assert flags == ({"FP16"} if is_trunk and gpu.major == 8 else set())
        assert not {"Shape", "Range", "Constant"} & {node.op_type for node in nodes}
        assert {TRUNK in node.name for node in nodes if node.op_type != "Cast"} == {is_trunk}


def test_a_strongly_typed_trunk_has_casts_only_at_its_borders(gpu, tmp_path):
    complete(tmp_path)
    trunk = gpu.builds[1][0].graph
    assert sum(node.op_type == "Cast" for node in trunk.node) == len([*trunk.input, *trunk.output])


@pytest.mark.parametrize("version", VERSIONS[:2])
@pytest.mark.parametrize("model", ["version1", "version2", "version3", "large"])
def test_stored_models_pass_the_parity_check_in_fp16(model, version, tmp_path):
    model = model if model == "large" else STORED / model / "model.onnx"
    expected_m = DepthCompleter(model, "onnxruntime").complete(*FRAME).depth_m
    with Gpu(version).installed():
        depth_m = complete(tmp_path, model=model, precision="fp16")
    assert 0 < np.abs(depth_m / expected_m - 1)[16:].mean() < 0.002


def test_one_engine_that_may_round_everything_would_fail_the_parity_check(tmp_path):
    """So the stand-in for 8.5 is strict enough to show what the split is for."""
    with Gpu(VERSIONS[0]).installed():
        builder = importlib.import_module(f"{backends.__name__}.tensorrt_builder")
        with mock.patch.object(builder, "split_at_trunk", lambda model: [(model, True)]):
            with pytest.raises(BackendError, match="disagrees"):
                complete(tmp_path, precision="fp16")


def test_an_engine_that_is_cut_short_or_foreign_is_rebuilt(gpu, tmp_path):
    complete(tmp_path)
    (engine,) = tmp_path.glob("*.engine")
    whole = engine.read_bytes()
    engine.write_bytes(whole[:-100])
    complete(tmp_path)
    assert (len(gpu.builds), engine.read_bytes() == whole) == (2 * FP16_ENGINES, True)
    assert [config.timings for _, config in gpu.builds] == [b"t" * count for count in range(6)]
    gpu.name = "Other"
    engine.rename(str(engine).replace("Pretend_GPU", "Other"))
    complete(tmp_path)
    complete(tmp_path, precision="fp32")
    complete(tmp_path, model=STORED / "version2/model.onnx", precision="fp32")
    assert len(gpu.builds) == 3 * FP16_ENGINES + 2


def test_an_engine_that_disagrees_is_not_kept(gpu, tmp_path):
    gpu.gain = 1.01
    for _ in range(2):
        with pytest.raises(BackendError, match=r"fp32 build .* disagrees with the FP32 reference"):
            complete(tmp_path)
    assert len(gpu.builds) == FP16_ENGINES + 1  # FP16 and FP32, at the first start only.
    assert not list(tmp_path.glob("*.engine")) and not gpu.memory and not gpu.graphs


@pytest.mark.parametrize(
    ("fault", "cause"), [("cannot be built", "could not build"), ("goes wrong", "disagrees")]
)
def test_auto_falls_back_to_fp32_and_remembers_it(fault, cause, tmp_path, caplog):
    with Gpu(VERSIONS[0]).installed() as gpu:
        gpu.fp16 = fault
        for _ in range(2):
            caplog.clear()
            with DepthCompleter(engine_cache=str(tmp_path)) as completer:
                completer.complete(*FRAME)
                assert "fp32" in completer.backend.description
            assert "using FP32" in caplog.text and cause in caplog.text
            gpu.before_build = lambda: pytest.fail("the second start built an engine")
        gpu.before_build = lambda: None
        with pytest.raises(BackendError, match=cause):
            complete(tmp_path, precision="fp16")
        gpu.fp16 = "works"
        complete(tmp_path, precision="fp16")  # As the warning advises.
        with DepthCompleter(engine_cache=str(tmp_path)) as completer:
            completer.complete(*FRAME)
            assert completer.backend.precision == "fp16"


def test_a_failure_of_every_build_is_not_held_against_fp16(tmp_path):
    def short_of_memory():
        raise BackendError("out of memory")

    with Gpu(VERSIONS[0]).installed() as gpu:
        gpu.before_build = short_of_memory
        with pytest.raises(BackendError, match="out of memory"):
            complete(tmp_path)
        gpu.before_build = lambda: None
        complete(tmp_path)
    assert len(list(tmp_path.glob("*-fp16-*.engine"))) == 1


def test_the_builder_has_its_own_process_whose_crash_is_survived(tmp_path, monkeypatch, caplog):
    (tmp_path / "tensorrt.py").write_text(
        "import os, sys\n"
        "from doubles import gpu, tensorrt_8\n"
        "tensorrt_8.with_fp16 = lambda *_: os.kill(os.getpid(), 9)\n"
        f"sys.modules[__name__] = gpu.Gpu('{VERSIONS[0]}').modules()['tensorrt']\n"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[3]}")
    with Gpu(VERSIONS[0]).installed(builds_here=False) as gpu:
        assert complete(tmp_path).min() > 0
    assert not gpu.builds and "ended with signal 9" in caplog.text


def test_an_engine_is_built_and_checked_without_onnx_runtime(gpu, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)  # The stand-in has its own reference.
    monkeypatch.delitem(sys.modules, f"{backends.__name__}.onnx_runtime", raising=False)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert complete(tmp_path).min() > 0
    gpu.gain = 1.01
    with pytest.raises(BackendError, match="disagrees"):
        complete(tmp_path / "other")


@pytest.mark.parametrize(("needs_cublas", "tactics"), [(False, 0b11000), (True, 0b11111)])
def test_8_5_builds_without_cudnn_and_cublas_unless_it_must(
    needs_cublas, tactics, tmp_path, caplog
):
    with Gpu(VERSIONS[0]).installed() as gpu:
        gpu.needs_cublas = needs_cublas
        complete(tmp_path)
    assert [config.tactics for _, config in gpu.builds] == [tactics] * FP16_ENGINES
    assert ("again with cuDNN and cuBLAS" in caplog.text) == needs_cublas


def test_timings_that_tensorrt_refuses_are_replaced(gpu, tmp_path):
    complete(tmp_path)
    gpu.refuses_timings = True
    complete(tmp_path, precision="fp32")
    assert gpu.builds[-1][1].timings == b""


@pytest.mark.parametrize(
    "capture", ["works", "refused", "invalidated", "no memory", "empty", "no library"]
)
def test_frames_go_through_a_cuda_graph_or_the_log_says_why_not(gpu, tmp_path, caplog, capture):
    gpu.capture = capture
    with DepthCompleter(engine_cache=str(tmp_path), precision="fp32") as completer:
        first_m = completer.complete(*FRAME).depth_m
        before = gpu.enqueued
        tripled_m = completer.complete(FRAME[0], FRAME[1] * 3).depth_m
        assert completer.backend.uses_cuda_graph == (gpu.enqueued == before) == (capture == "works")
    assert tripled_m[16:] == pytest.approx(3 * first_m[16:], rel=0.01)
    assert ("launching without a CUDA graph" in caplog.text) == (capture != "works")
    assert (gpu.graphs, gpu.capturing) == ({}, False)


def test_int8_reaches_tensorrt_as_symmetric_qdq_nodes(tmp_path):
    with Gpu(VERSIONS[0]).installed() as gpu:
        depth_m = complete(tmp_path, precision="int8")
    ((network, config),) = gpu.builds
    assert {flag.name for flag in config.flags} == {"INT8"}
    assert sum(node.op_type == "QuantizeLinear" for node in network.graph.node) > 20
    makers = {node.output[0]: node.op_type for node in network.graph.node}
    before_relus = [makers[node.input[0]] for node in network.graph.node if node.op_type == "Relu"]
    assert "Conv" in before_relus and "DequantizeLinear" not in before_relus  # That stops a fusion.
    expected_m = DepthCompleter(backend="onnxruntime").backend.infer(*FRAME)[0]
    assert 1e-5 < np.median(np.abs(depth_m / expected_m - 1)[16:]) < 0.005


def test_two_nodes_build_one_engine_and_say_that_they_are_building(gpu, tmp_path):
    completers = [DepthCompleter(engine_cache=str(tmp_path)) for _ in range(2)]
    activities = []

    def slow_build():
        for _ in range(6000):  # However long the other thread takes to ask for the engine.
            if all(completer.backend.activity for completer in completers):
                break
            time.sleep(0.02)
        activities.extend(completer.backend.activity for completer in completers)

    gpu.before_build = slow_build
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda completer: completer.prepare(96, 64), completers))
    assert len(gpu.builds) == FP16_ENGINES
    assert all("building a TensorRT engine for 96x64" in activity for activity in activities)


def test_nan_from_fp16_in_the_field_gets_the_advice_that_mends_it(gpu, tmp_path):
    def overflow(maps):
        maps["depth_m"][0, 0] *= np.nan if len(gpu.builds) == FP16_ENGINES else 1

    complete(tmp_path)  # The engine passes its check, and fails only on a later scene.
    gpu.spoil = overflow
    with pytest.raises(FrameError) as raised:
        complete(tmp_path)
    setting, value = finding(raised.value.cause, "").message.split()[-2:]
    assert (complete(tmp_path, **{setting: value}) > 0).all()


def test_a_cache_that_cannot_be_written_costs_only_a_warning(gpu, tmp_path, caplog):
    (tmp_path / "file").touch()
    assert complete(tmp_path / "file/engines").min() > 0
    assert "set engine_cache to a writable folder" in caplog.text


def test_a_failure_mid_run_is_an_error_and_build_engine_fills_the_cache(gpu, tmp_path, cli):
    cli("build-engine", "--size", "96x64", "--engine-cache", tmp_path)
    gpu.runs_ok = False
    with pytest.raises(BackendError, match="could not run the engine"):
        complete(tmp_path)
    assert (len(gpu.builds), gpu.pushed, gpu.memory) == (FP16_ENGINES, [], {})


def test_auto_falls_back_with_its_reason_except_on_a_jetson():
    with installed({"tensorrt": None}):
        with mock.patch.object(backends, "is_jetson", lambda: False):
            backend = DepthCompleter().backend
            assert (backend.name, "tensorrt" in backend.reason) == ("onnxruntime", True)
        with mock.patch.object(backends, "is_jetson", lambda: True):
            with pytest.raises(BackendError, match="set the backend to onnxruntime"):
                DepthCompleter()
            assert DepthCompleter(backend="onnxruntime").backend.name == "onnxruntime"


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_real_tensorrt_parses_and_builds_the_graph(precision):
    trt = pytest.importorskip("tensorrt_rtx", reason="tensorrt-rtx-cu13 is not installed")
    from jetson_completion_core.inference.backends.quantisation import with_int8_trunk

    path, half = find_model("default"), precision == "fp16"
    model = load_graph(path) if half else with_int8_trunk(path, symmetric=True)

    class Builder(trt.Builder):
        def create_builder_config(self):
            config = super().create_builder_config()
            config.num_compute_capabilities = 1  # There is no GPU here to ask.
            config.set_compute_capability(trt.ComputeCapability.SM86, 0)
            return config

    with installed({"tensorrt": trt}), mock.patch.object(trt, "Builder", Builder):
        from jetson_completion_core.inference.backends.tensorrt_builder import build_engines

        plans, _ = build_engines(model, 352, 1216, half)
    assert len(plans) == (FP16_ENGINES if half else 1) and sum(map(len, plans)) > 500_000
