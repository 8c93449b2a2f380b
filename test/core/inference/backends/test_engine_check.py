import functools
from pathlib import Path

import numpy as np
import onnx
import pytest
from doubles.gpu import Gpu
from onnx import helper

from jetson_completion_core import DepthCompleter
from jetson_completion_core.errors import BackendError, ModelError
from jetson_completion_core.inference.backends.engine_check import check_engine, probe_inputs
from jetson_completion_core.inference.model_file import VERSION_KEY

VERSION_1 = Path(__file__).parents[3] / "stored/version1/model.onnx"
SHAPE = 64, 96


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its surface_m is twice its depth plus a third input, so that none can be confused."""
    model = onnx.load(VERSION_1)
    model.graph.input.append(helper.make_value_info("remembered_m", model.graph.input[1].type))
    terms = ["depth_m", "depth_m", "remembered_m"]
    model.graph.node.append(helper.make_node("Sum", terms, ["surface_m"]))
    model.graph.output.append(helper.make_value_info("surface_m", model.graph.output[0].type))
    helper.set_model_props(model, {VERSION_KEY: "2"})
    path = tmp_path_factory.mktemp("model") / "three_maps.onnx"
    onnx.save(model, path)
    return path


def scale(name, pixels, gain, maps):
    maps[name][pixels] *= gain


def shift_confidence(step, maps):
    maps["confidence"] += step


ROW, FEW, SKY = np.s_[40, :], np.s_[40, :12], np.s_[:16]  # A row is 2 % of the pixels that count.
FAULTS = {
    "a small bias": (functools.partial(scale, "depth_m", ..., 1.001), True),
    "a bias": (functools.partial(scale, "depth_m", ..., 0.997), False),
    "a few wrong pixels": (functools.partial(scale, "depth_m", FEW, 1.2), True),
    "a tail that the mean hides": (functools.partial(scale, "depth_m", ROW, 1.05), False),
    "a wrong sky": (functools.partial(scale, "depth_m", SKY, 2), True),
    "one NaN": (functools.partial(scale, "depth_m", np.s_[40, 5], np.nan), False),
    "a little confidence": (functools.partial(shift_confidence, 0.01), True),
    "too little confidence": (functools.partial(shift_confidence, -0.03), False),
    "a few flipped surfaces": (functools.partial(scale, "surface_m", FEW, 10), True),
    "many flipped surfaces": (functools.partial(scale, "surface_m", ROW, 1.1), False),
    "a NaN surface": (functools.partial(scale, "surface_m", ROW, np.nan), False),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_limit_judges_an_engine_by_itself(fault, model, tmp_path):
    with Gpu("10.3.0").installed() as gpu:
        gpu.spoil, acceptable = FAULTS[fault]
        with DepthCompleter(model, precision="fp32", engine_cache=str(tmp_path)) as completer:
            if acceptable:
                completer.prepare(*SHAPE[::-1])
            else:
                with pytest.raises(BackendError, match="disagrees with the FP32 reference"):
                    completer.prepare(*SHAPE[::-1])
    assert len(list(tmp_path.glob("*.engine"))) == acceptable


@pytest.mark.parametrize("backend", ["tensorrt", "onnxruntime"])
def test_infer_follows_the_files_inputs_and_outputs(backend, model, tmp_path):
    frame = probe_inputs(*SHAPE)
    with Gpu("8.5.2.2").installed():
        with DepthCompleter(model, backend, engine_cache=str(tmp_path)) as completer:
            assert completer.backend.input_names == ("rgb", "sparse_m", "remembered_m")
            assert completer.backend.metadata == {VERSION_KEY: "2"}
            depth_m, _, surface_m = completer.backend.infer(*frame)
            assert frame[2].any() and surface_m == pytest.approx(2 * depth_m + frame[2])
            depth_m, _, surface_m = completer.backend.infer(*frame[:2])
            assert (surface_m == 2 * depth_m).all()
        with DepthCompleter(VERSION_1, backend, engine_cache=str(tmp_path)) as completer:
            assert completer.backend.input_names == ("rgb", "sparse_m")
            assert len(completer.backend.infer(*frame)) == 2


def test_int8_is_calibrated_with_every_input(model, tmp_path):
    settings = {"precision": "int8", "engine_cache": str(tmp_path)}
    with DepthCompleter(model, "onnxruntime", **settings) as completer:
        assert len(completer.backend.infer(*probe_inputs(*SHAPE))) == 3


@pytest.mark.parametrize("backend", ["tensorrt", "onnxruntime"])
def test_a_huge_file_and_an_unknown_input_are_refused(backend, model, tmp_path):
    huge, odd, graph = tmp_path / "huge.onnx", tmp_path / "odd.onnx", onnx.load(model)
    with huge.open("wb") as stream:
        stream.truncate(4 << 30)
    graph.graph.input.append(helper.make_value_info("radar_m", graph.graph.input[1].type))
    onnx.save(graph, odd)
    with Gpu("8.5.2.2").installed():
        for path, cause in (huge, "has 4096 MB"), (odd, "has an input radar_m"):
            with pytest.raises(ModelError, match=cause):
                DepthCompleter(path, backend)


def test_int8_has_wider_limits_but_still_has_limits():
    backend = DepthCompleter(VERSION_1, "onnxruntime").backend

    def biased(gain, *frame):
        depth_m, confidence = backend.infer(*frame)
        return depth_m * gain, confidence

    difference = check_engine(functools.partial(biased, 1.005), VERSION_1, *SHAPE, "int8")
    assert difference == pytest.approx(0.005, abs=1e-4)
    with pytest.raises(BackendError, match=r"the int8 build .* try precision fp32"):
        check_engine(functools.partial(biased, 1.02), VERSION_1, *SHAPE, "int8")
