"""Strict stand-ins for pycuda and for the graph calls of the CUDA driver's library."""

import ctypes
from types import ModuleType, SimpleNamespace

import numpy as np

# Handles are wider than 32 bits, so that one passed to ctypes as a plain int is noticed.
STREAM, _GRAPH, _EXECUTABLE = 77 << 40, 78 << 40, 79 << 40
_INVALID_VALUE, _CAPTURE_INVALIDATED = 1, 901


def module(name, **members):
    made = ModuleType(name)
    vars(made).update(members)
    return made


def library(gpu):
    """libcuda.so.1, as C functions with the signatures of cuda.h."""
    handle, pointer = ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)

    def c_function(*arguments):
        return ctypes.CFUNCTYPE(ctypes.c_int, *arguments)

    @c_function(handle, ctypes.c_int)
    def begin(stream, mode):
        if not gpu.pushed or (stream, mode) != (STREAM, 1) or gpu.queued:
            return _INVALID_VALUE
        gpu.capturing = True
        return 0

    @c_function(handle, pointer)
    def end(stream, graph):
        recorded, gpu.queued, gpu.capturing = gpu.queued, [], False
        if gpu.capture == "invalidated":
            return _CAPTURE_INVALIDATED
        gpu.graphs[_GRAPH] = [] if gpu.capture == "empty" else recorded
        graph[0] = _GRAPH
        return 0

    @c_function(pointer, handle, ctypes.c_ulonglong)
    def instantiate(executable, graph, flags):
        if graph not in gpu.graphs or flags or gpu.capture == "no memory":
            return _INVALID_VALUE
        gpu.instantiated += 1
        executable[0] = _EXECUTABLE + gpu.instantiated
        gpu.graphs[executable[0]] = gpu.graphs[graph]
        return 0

    @c_function(handle, handle)
    def launch(executable, stream):
        gpu.before_run()
        if not (gpu.pushed and gpu.runs_ok and executable in gpu.graphs and stream == STREAM):
            return _INVALID_VALUE
        gpu.queued.extend(gpu.graphs[executable])
        return 0

    @c_function(handle)
    def destroy(graph):
        return _INVALID_VALUE if gpu.graphs.pop(graph, None) is None else 0

    if gpu.capture == "no library":
        raise OSError("libcuda.so.1: cannot open shared object file")
    return SimpleNamespace(
        cuStreamBeginCapture_v2=begin,
        cuStreamEndCapture=end,
        cuGraphInstantiateWithFlags=instantiate,
        cuGraphLaunch=launch,
        cuGraphDestroy=destroy,
        cuGraphExecDestroy=destroy,
    )


def driver(gpu):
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
        handle = STREAM

        def __init__(self):
            in_context()

        def synchronize(self):
            in_context()
            if gpu.capturing:
                raise Error("operation not permitted when stream is capturing")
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

        def transfer():
            gpu.copies += 1
            np.copyto(*((device, host) if upward else (host, device)))

        gpu.queued.append(transfer)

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
    return module(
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
