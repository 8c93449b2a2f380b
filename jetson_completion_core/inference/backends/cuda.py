"""A CUDA device, its memory and a stream, through pycuda."""

from __future__ import annotations

import contextlib
from typing import Iterator

import numpy as np
import pycuda.driver as driver

from ...errors import BackendError


@contextlib.contextmanager
def _as_backend_error() -> Iterator[None]:
    try:
        yield
    except driver.Error as error:
        raise BackendError(f"CUDA failed: {error}") from error


class Device:
    """The first visible GPU, in the primary context that TensorRT uses too."""

    def __init__(self) -> None:
        try:
            driver.init()
            device = driver.Device(0)
            self.name = "{} sm{}{}".format(device.name(), *device.compute_capability())
            self._context = device.retain_primary_context()
        except driver.Error as error:
            raise BackendError(f"there is no usable CUDA device: {error}") from error
        with self.current():
            self.stream = driver.Stream()

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Make the context current in this thread. One left pushed would abort the process."""
        with _as_backend_error():
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()

    def close(self) -> None:
        """Release the stream and the context, after every buffer."""
        with self.current():
            del self.stream
        self._context.detach()


class DeviceBuffer:
    """Memory on the device alone. Use it while the device is current."""

    def __init__(self, size_bytes: int) -> None:
        self._memory = driver.mem_alloc(size_bytes)
        self.address = int(self._memory)

    def free(self) -> None:
        """Release the memory on the device."""
        self._memory.free()


class Buffer(DeviceBuffer):
    """Memory on the device, with a page-locked array of the same size on the host."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: type) -> None:
        self._device = device
        self.host: np.ndarray = driver.pagelocked_empty(shape, dtype)
        super().__init__(self.host.nbytes)

    def upload(self) -> None:
        """Queue a copy of `host` to the device."""
        with _as_backend_error():
            driver.memcpy_htod_async(self._memory, self.host, self._device.stream)

    def download(self) -> None:
        """Queue a copy into `host`."""
        with _as_backend_error():
            driver.memcpy_dtoh_async(self.host, self._memory, self._device.stream)
