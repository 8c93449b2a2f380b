"""For a machine with TensorRT and pycuda: python3 -m pytest -m gpu test/core/inference/backends"""

import numpy as np
import pytest

from jetson_completion_core import DepthCompleter
from jetson_completion_core.commands.benchmark.latency import BenchmarkSettings, benchmark
from jetson_completion_core.commands.benchmark.workload import Case
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.simulation.views import random_view

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("precision", "limit"), [("fp16", 0.002), ("fp32", 0.0001), ("int8", 0.01)]
)
def test_a_built_and_a_cached_engine_agree_with_the_cpu(precision, limit, tmp_path):
    view = random_view("streets", 900_000)
    frame = view.rgb, view.scans[0][0]
    with DepthCompleter(backend="onnxruntime") as completer:
        expected_m = completer.backend.infer(*frame)[0]
    for _ in range(2):
        with DepthCompleter(
            backend="tensorrt", precision=precision, engine_cache=str(tmp_path)
        ) as completer:
            result = completer.complete(*frame)
            assert completer.backend.uses_cuda_graph
        assert np.abs(result.depth_m / expected_m - 1)[result.valid].mean() < limit
        assert len(list(tmp_path.glob("*.engine"))) == 1


def test_the_whole_pipeline_agrees_with_the_cpu_at_full_size():
    candidates = [PipelineSettings(backend=backend) for backend in ("tensorrt", "onnxruntime")]
    figures = benchmark(candidates, Case((1216, 352)), BenchmarkSettings(frames=10))
    assert figures["results"][0]["agrees"]
