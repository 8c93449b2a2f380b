"""Strict stand-ins for TensorRT 8.5, 10 and 11 and for pycuda.

Each has only what that version's bindings have, and refuses what they would refuse. An "engine"
is the ONNX graph, run by ONNX Runtime in a pretend device memory.
"""

import contextlib
import ctypes
import enum
import json
import sys
import threading
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import onnx
import onnxruntime
from doubles import cuda, tensorrt_8

from jetson_completion_core.inference.backends import own_process

VERSIONS = ["8.5.2.2", "10.3.0", "11.0.0"]
_KINDS = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}
_IMPORTERS = [
    f"jetson_completion_core.inference.backends.{name}"
    for name in ("cuda", "engine_runner", "tensorrt_builder", "tensorrt_runtime")
]


@contextlib.contextmanager
def installed(modules):
    """Makes these modules the ones that the backend imports."""
    names = [*modules, *_IMPORTERS]
    before = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(before)


class Gpu:
    """The state behind both modules. Tests read it, and set the faults."""

    def __init__(self, version, name="Pretend GPU"):
        self.version, self.major, self.name = version, int(version.split(".")[0]), name
        self.memory, self.queued, self.builds = {}, [], []
        self.allocations = self.retained = self.copies = 0
        self.before_build = self.before_run = lambda: None
        self.gain, self.runs_ok = 1.0, True
        self.spoil = lambda maps: None  # May change the engine's maps, which it gets by name.
        self.needs_cublas = self.refuses_timings = False
        self.fp16 = "works"
        self.capture, self.capturing = "works", False
        self.graphs, self.instantiated, self.enqueued = {}, 0, 0
        self._thread = threading.local()

    @property
    def pushed(self):
        return self._thread.__dict__.setdefault("contexts", [])

    def libcuda(self):
        """A patch that gives ctypes the pretend driver library."""
        load = ctypes.CDLL
        return mock.patch.object(
            ctypes,
            "CDLL",
            lambda name, *more, **options: (
                cuda.library(self) if name == "libcuda.so.1" else load(name, *more, **options)
            ),
        )

    @contextlib.contextmanager
    def installed(self, builds_here=True):
        """With `builds_here`, the builder runs in this process, where a test can watch it."""

        def call(function, *arguments, real=own_process.call, **options):
            if builds_here and function.__name__ == "build_engines":
                return function(*arguments)
            return real(function, *arguments, **options)

        with installed(self.modules()), self.libcuda(), mock.patch.object(
            own_process, "call", call
        ):
            yield self

    def modules(self):
        pycuda = ModuleType("pycuda")
        pycuda.driver = cuda.driver(self)
        return {"tensorrt": _tensorrt(self), "pycuda": pycuda, "pycuda.driver": pycuda.driver}


def _with_negated_outputs(model):
    model = onnx.load_model_from_string(model.SerializeToString())
    for output in model.graph.output:
        for node in model.graph.node:
            for names in node.input, node.output:
                names[:] = [f"{name}.sound" if name == output.name else name for name in names]
        model.graph.node.append(
            onnx.helper.make_node("Neg", [f"{output.name}.sound"], [output.name])
        )
    return model


def _with_exact_limits(content):
    """ONNX Runtime 1.19 gets Min, Max and Clip wrong in FP16. They round nothing, so FP32 serves."""
    model, half, nodes = onnx.load_model_from_string(content), onnx.TensorProto.FLOAT16, []
    tensors = tensorrt_8.tensors_of(onnx.shape_inference.infer_shapes(model).graph)

    def cast(source, target, kind):
        nodes.append(onnx.helper.make_node("Cast", [source], [target], to=kind))

    for node in model.graph.node:
        result = node.output[0]
        if node.op_type not in ("Min", "Max", "Clip") or tensors[result].dtype != half:
            nodes.append(node)
            continue
        wide = [name and f"{result}.wide.{at}" for at, name in enumerate(node.input)]
        for name, other in zip(node.input, wide):
            if name:
                cast(name, other, onnx.TensorProto.FLOAT)
        nodes.append(onnx.helper.make_node(node.op_type, wide, [f"{result}.wide"]))
        cast(f"{result}.wide", result, half)
    graph = model.graph
    graph.CopyFrom(
        onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    return model.SerializeToString()


def _tensorrt(gpu):
    creation = {
        8: {"EXPLICIT_BATCH": 0},
        10: {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1},
        11: {"STRONGLY_TYPED": 0},
    }
    flags = enum.Enum("BuilderFlag", ["TF32", "FP16", "INT8"] if gpu.major < 11 else ["TF32"])
    libraries = ["CUBLAS", "CUBLAS_LT", "CUDNN"] if gpu.major < 11 else []
    sources = enum.IntEnum(
        "TacticSource", [*libraries, "EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"], start=0
    )

    def create_network(bits):
        assert bits == (2 if gpu.major == 10 else 1), (
            "explicit batch on 8, strong typing from 10 on"
        )
        return SimpleNamespace()

    class OnnxParser:
        def __init__(self, network, logger):
            self.network = network

        def parse(self, content):
            model = onnx.load_model_from_string(content)
            model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
            graph, tensors = model.graph, tensorrt_8.tensors_of(model.graph)
            problems = list(tensorrt_8.refusals(model)) if gpu.major == 8 else []
            self.num_errors, self.get_error = len(problems), problems.__getitem__
            half = any(each.dtype == onnx.TensorProto.FLOAT16 for each in tensors.values())
            vars(self.network).update(graph=graph, model=model, half=half)
            return not problems

    class Config:
        def __init__(self):
            self.flags, self.workspace, self.tactics = {flags.TF32}, None, 0b11111
            self.set_flag, self.clear_flag = self.flags.add, self.flags.discard

        def set_memory_pool_limit(self, pool, size):
            self.workspace = size

        def get_tactic_sources(self):
            return self.tactics

        def set_tactic_sources(self, tactics):
            assert 0 <= tactics < 1 << len(sources)
            self.tactics = tactics

        def create_timing_cache(self, serialized):
            self.timings = bytes(serialized)
            return SimpleNamespace(serialize=lambda: self.timings + b"t")

        def set_timing_cache(self, cache, ignore_mismatch):
            return not (gpu.refuses_timings and self.timings)

    def build(network, config):
        shapes = {
            each.name: [length.dim_value for length in each.type.tensor_type.shape.dim]
            for each in (*network.graph.input, *network.graph.output)
        }
        assert all(map(all, shapes.values())), "free shapes need an optimisation profile"
        assert config.workspace
        assert gpu.major == 8 or config.flags <= {flags.TF32}, (
            "precision flags clash with strong typing"
        )
        gpu.before_build()
        if gpu.needs_cublas and not config.tactics & 1 << sources.CUBLAS:
            return None
        if any(node.op_type == "QuantizeLinear" for node in network.graph.node):
            assert gpu.major > 8 or flags.INT8 in config.flags
        model = network.model
        half = network.half or "FP16" in {flag.name for flag in config.flags}
        if half and gpu.fp16 == "cannot be built":
            return None
        if half and gpu.major == 8:
            model = tensorrt_8.with_fp16(model)
        if half and gpu.fp16 == "goes wrong":
            model = _with_negated_outputs(model)
        gpu.builds.append((network, config))
        return memoryview(
            json.dumps([gpu.version, gpu.name, shapes]).encode() + b"\n" + model.SerializeToString()
        )

    class Context:
        def __init__(self, shapes, content):
            self._shapes, self._addresses = shapes, {}
            self._has_run = False
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 3
            # Fused INT8 kernels overflow on some CPUs, which a GPU's do not.
            options.add_session_config_entry("session.disable_quant_qdq", "1")
            self._session = onnxruntime.InferenceSession(_with_exact_limits(content), options)

        def set_tensor_address(self, name, address):
            self._addresses[name] = gpu.memory[address]
            return name in self._shapes

        def execute_async_v3(self, stream_handle):
            assert gpu.pushed and stream_handle == cuda.STREAM
            assert set(self._addresses) == set(self._shapes), "every tensor needs an address"
            gpu.before_run()
            gpu.enqueued += 1
            if gpu.capturing and (gpu.capture == "refused" or not self._has_run):
                return False
            gpu.queued.append(self._run)
            self._has_run = True
            return gpu.runs_ok

        def _run(self):
            kinds = {each.name: _KINDS[each.type] for each in self._session.get_inputs()}
            feeds = {
                n: np.frombuffer(self._addresses[n], kinds[n]).reshape(self._shapes[n])
                for n in kinds
            }
            names = [output.name for output in self._session.get_outputs()]
            results = dict(zip(names, self._session.run(None, feeds)))
            if "depth_m" in results:
                results["depth_m"] *= gpu.gain
                gpu.spoil({name: values[0, 0] for name, values in results.items()})
            for name, values in results.items():
                memoryview(self._addresses[name])[:] = values.tobytes()  # The sizes must agree.

    def deserialize(plan):
        header, _, content = bytes(plan).partition(b"\n")
        version, name, shapes = json.loads(header)
        if gpu.pushed and (version, name) == (gpu.version, gpu.name):
            return SimpleNamespace(
                create_execution_context=lambda: Context(shapes, content),
                num_io_tensors=len(shapes),
                get_tensor_name=list(shapes).__getitem__,
                get_tensor_shape=shapes.__getitem__,
            )
        return None

    builder = SimpleNamespace(
        create_network=create_network,
        create_builder_config=Config,
        build_serialized_network=build,
    )
    return cuda.module(
        "tensorrt",
        __version__=gpu.version,
        Logger=type("Logger", (), {"WARNING": 2, "__init__": lambda self, severity: None}),
        BuilderFlag=flags,
        TacticSource=sources,
        NetworkDefinitionCreationFlag=enum.IntEnum(
            "NetworkDefinitionCreationFlag", creation[gpu.major]
        ),
        MemoryPoolType=SimpleNamespace(WORKSPACE=0),
        Builder=lambda logger: builder,
        OnnxParser=OnnxParser,
        Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=deserialize),
    )
