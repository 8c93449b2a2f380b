"""CUDA graphs, through the driver's own library, because pycuda has none.

A graph launches a frame's copies and all of its kernels with one call. On a Jetson's slow cores,
launching them one by one takes a large share of the frame.
"""

from __future__ import annotations

import ctypes
from typing import Any, Callable

from ...errors import BackendError

_THREAD_LOCAL = 1  # The capture mode in which other threads may go on using CUDA.


class CudaGraph:
    """What `enqueue` puts on a stream, recorded once. Use it while the device is current."""

    def __init__(self, stream_handle: int, enqueue: Callable[[], None]) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise BackendError(f"the CUDA driver's library cannot be loaded: {error}") from error
        self._stream, self._executable = ctypes.c_void_p(stream_handle), ctypes.c_void_p()
        graph = ctypes.c_void_p()
        self._call("cuStreamBeginCapture_v2", self._stream, _THREAD_LOCAL)
        try:
            try:
                enqueue()
            finally:  # A stream that is left capturing runs nothing.
                self._call("cuStreamEndCapture", self._stream, ctypes.byref(graph))
            flags = ctypes.c_ulonglong(0)
            self._call("cuGraphInstantiateWithFlags", ctypes.byref(self._executable), graph, flags)
        finally:
            if graph:
                self._call("cuGraphDestroy", graph)

    def launch(self) -> None:
        """Queue the recorded work on the stream."""
        self._call("cuGraphLaunch", self._executable, self._stream)

    def close(self) -> None:
        """Release the graph, before the buffers that it uses."""
        self._call("cuGraphExecDestroy", self._executable)

    def _call(self, name: str, *arguments: Any) -> None:
        if not hasattr(self._driver, name):
            raise BackendError(f"this CUDA driver has no {name}")
        status = getattr(self._driver, name)(*arguments)
        if status:
            raise BackendError(f"{name} failed with CUDA error {status}")
