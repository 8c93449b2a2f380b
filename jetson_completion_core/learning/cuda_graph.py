"""Replaying a training step as a CUDA graph.

A step of our small networks is thousands of short kernels. Python starts them far more slowly than
a GPU runs them, and a graph starts them all with one call.
"""

from __future__ import annotations

from typing import Callable, Generic, Sequence, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
_WARM_UP_CALLS = 3  # In these the optimisers make their state, and cuDNN chooses its algorithms.


class Replayed(Generic[T]):
    """Calls a function of some tensors, and after a few calls replays its kernels instead.

    The function must start the same kernels every time, and must not read a value back from the
    GPU. Its results are overwritten by the next call.
    """

    def __init__(self, function: Callable[[Sequence[Tensor]], T], device: torch.device) -> None:
        self._function, self._device = function, device
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._calls = 0

    def __call__(self, tensors: Sequence[Tensor]) -> T:
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                result = self._function([tensor.to(self._device) for tensor in tensors])
            torch.cuda.synchronize()
            return result
        if self._calls == _WARM_UP_CALLS + 1:
            self._inputs = [tensor.to(self._device) for tensor in tensors]
            # The data loader's thread goes on allocating pinned memory meanwhile.
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._result = self._function(self._inputs)
        for kept, tensor in zip(self._inputs, tensors):
            kept.copy_(tensor, non_blocking=True)
        self._graph.replay()
        return self._result
