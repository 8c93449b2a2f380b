"""Strict stand-ins for TensorRT 8.5, 10 and 11 and for pycuda.

Each has only what that version's bindings have, and refuses what they would refuse. An "engine"
is the ONNX graph, run by ONNX Runtime in a pretend device memory.
"""

import enum
import json
import threading
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx
import onnxruntime


class Gpu:
    """The state behind both modules. Tests read it, and set the faults."""

    def __init__(self, version, name="Pretend GPU"):
        self.version, self.major, self.name = version, int(version.split(".")[0]), name
        self.memory, self.queued, self.builds = {}, [], []
        self.allocations = self.retained = 0
        self.before_build = self.before_run = lambda: None
        self.gain, self.runs_ok = 1.0, True
        self._thread = threading.local()

    @property
    def pushed(self):
        return self._thread.__dict__.setdefault("contexts", [])

    def modules(self):
        pycuda = ModuleType("pycuda")
        pycuda.driver = _driver(self)
        return {"tensorrt": _tensorrt(self), "pycuda": pycuda, "pycuda.driver": pycuda.driver}


def _module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


def _driver(gpu):
    class Error(Exception):
        pass

    def in_context():
        if not gpu.pushed:
            raise Error("invalid device context")

    class Allocation:
        def __init__(self, size):
            in_context()
            gpu.allocations += 1
            self.address = gpu.allocations << 32
            gpu.memory[self.address] = bytearray(size)

        def __int__(self):
            return self.address

        def free(self):
            in_context()
            del gpu.memory[self.address]

    class Stream:
        handle = 77

        def __init__(self):
            in_context()

        def synchronize(self):
            in_context()
            while gpu.queued:
                gpu.queued.pop(0)()

    class Pinned(np.ndarray):
        pass

    def pagelocked_empty(shape, dtype):
        in_context()
        return np.zeros(shape, dtype).view(Pinned)

    def copy(host, allocation, stream, upward):
        in_context()
        assert isinstance(host, Pinned) and isinstance(stream, Stream)
        device = np.frombuffer(gpu.memory[int(allocation)], host.dtype).reshape(host.shape)
        gpu.queued.append(lambda: np.copyto(*((device, host) if upward else (host, device))))

    def retain(count):
        gpu.retained += count
        return SimpleNamespace(
            push=lambda: gpu.pushed.append(1),
            pop=lambda: gpu.pushed.pop(),
            detach=lambda: retain(-1),
        )

    device = SimpleNamespace(
        name=lambda: gpu.name,
        compute_capability=lambda: (7, 2),
        retain_primary_context=lambda: retain(1),
    )
    return _module(
        "pycuda.driver",
        Error=Error,
        init=lambda: None,
        Device=lambda index: [device][index],
        Stream=Stream,
        mem_alloc=Allocation,
        pagelocked_empty=pagelocked_empty,
        memcpy_htod_async=lambda allocation, host, stream: copy(host, allocation, stream, True),
        memcpy_dtoh_async=lambda host, allocation, stream: copy(host, allocation, stream, False),
    )


def _tensorrt(gpu):
    creation = {
        8: {"EXPLICIT_BATCH": 0},
        10: {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1},
        11: {"STRONGLY_TYPED": 0},
    }
    flags = enum.Enum(
        "BuilderFlag", ["TF32", *["FP16", "OBEY_PRECISION_CONSTRAINTS"] * (gpu.major < 11)]
    )
    float32 = onnx.TensorProto.FLOAT

    class Layer:
        __slots__ = (
            "name",
            "num_inputs",
            "num_outputs",
            "get_input",
            "get_output",
            "pinned",
            "precision",
        )

        def __init__(self, node, types):
            tensors = [
                [SimpleNamespace(dtype=types.get(name)) for name in names]
                for names in (node.input, node.output)
            ]
            self.name, self.pinned = node.name, False
            self.num_inputs, self.num_outputs = map(len, tensors)
            self.get_input, self.get_output = (side.__getitem__ for side in tensors)

        def set_output_type(self, index, dtype):
            assert gpu.major == 8 and self.get_output(index).dtype == dtype == float32
            self.pinned = True

    def create_network(bits):
        assert bits == (2 if gpu.major == 10 else 1), (
            "explicit batch on 8, strong typing from 10 on"
        )
        return SimpleNamespace()

    class OnnxParser:
        def __init__(self, network, logger):
            self.network = network

        def parse(self, content):
            graph = onnx.shape_inference.infer_shapes(onnx.load_model_from_string(content)).graph
            types = {
                v.name: v.type.tensor_type.elem_type
                for v in (*graph.value_info, *graph.input, *graph.output)
            }
            layers = [Layer(node, types) for node in graph.node]
            half = onnx.TensorProto.FLOAT16 in types.values()
            vars(self.network).update(
                content=content, num_layers=len(layers), get_layer=layers.__getitem__, half=half
            )
            return True

    class Config:
        def __init__(self):
            self.flags, self.workspace, self.shapes = {flags.TF32}, None, {}
            self.set_flag, self.clear_flag = self.flags.add, self.flags.discard

        def set_memory_pool_limit(self, pool, size):
            self.workspace = size

        def add_optimization_profile(self, profile):
            self.shapes = profile.shapes

        def create_timing_cache(self, serialized):
            self.timings = bytes(serialized)
            return SimpleNamespace(serialize=lambda: self.timings + b"t")

        def set_timing_cache(self, cache, ignore_mismatch):
            return True

    def create_profile():
        shapes = {}
        return SimpleNamespace(
            shapes=shapes, set_shape=lambda name, low, best, high: shapes.update({name: best})
        )

    def build(network, config):
        assert gpu.pushed and config.workspace and set(config.shapes) == {"rgb", "sparse_m"}
        assert gpu.major == 8 or config.flags <= {flags.TF32}, (
            "precision flags clash with strong typing"
        )
        gpu.before_build()
        gpu.builds.append((network, config))
        return memoryview(
            json.dumps([gpu.version, gpu.name, config.shapes]).encode() + b"\n" + network.content
        )

    class Context:
        def __init__(self, shapes, content):
            self._profile, self._shapes, self._addresses = shapes, {}, {}
            self._session = onnxruntime.InferenceSession(content)

        def set_input_shape(self, name, shape):
            assert list(shape) == self._profile[name]
            self._shapes[name] = shape

        def set_tensor_address(self, name, address):
            self._addresses[name] = gpu.memory[address]

        def execute_async_v3(self, stream_handle):
            assert gpu.pushed and stream_handle == 77
            gpu.before_run()
            gpu.queued.append(self._run)
            return gpu.runs_ok

        def _run(self):
            kinds = {"rgb": np.uint8, "sparse_m": np.float32}
            feeds = {
                n: np.frombuffer(self._addresses[n], kinds[n]).reshape(self._shapes[n])
                for n in kinds
            }
            depth_m, confidence, *others = self._session.run(None, feeds)
            for output, values in zip(self._session.get_outputs()[2:], others):
                self._addresses[output.name][:] = values.tobytes()
            self._addresses["depth_m"][:] = (depth_m * np.float32(gpu.gain)).tobytes()
            self._addresses["confidence"][:] = confidence.tobytes()

    def deserialize(plan):
        header, _, content = bytes(plan).partition(b"\n")
        version, name, shapes = json.loads(header)
        if gpu.pushed and (version, name) == (gpu.version, gpu.name):
            return SimpleNamespace(create_execution_context=lambda: Context(shapes, content))
        return None

    builder = SimpleNamespace(
        create_network=create_network,
        create_builder_config=Config,
        create_optimization_profile=create_profile,
        build_serialized_network=build,
    )
    return _module(
        "tensorrt",
        __version__=gpu.version,
        float32=float32,
        Logger=type("Logger", (), {"WARNING": 2, "__init__": lambda self, severity: None}),
        BuilderFlag=flags,
        NetworkDefinitionCreationFlag=enum.IntEnum(
            "NetworkDefinitionCreationFlag", creation[gpu.major]
        ),
        MemoryPoolType=SimpleNamespace(WORKSPACE=0),
        Builder=lambda logger: builder,
        OnnxParser=OnnxParser,
        Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=deserialize),
    )
