"""Ways to run the model, behind one interface. Each imports its libraries only when chosen."""

from __future__ import annotations

import logging
from pathlib import Path

from ...errors import BackendError
from .base import Backend, BackendSettings

__all__ = ["Backend", "BackendSettings", "is_jetson", "open_backend"]

log = logging.getLogger(__name__)

_JETSON_SIGNS = (Path("/etc/nv_tegra_release"), Path("/dev/nvhost-gpu"), Path("/dev/nvgpu"))


def is_jetson() -> bool:
    """Whether this is a Jetson, or a container on one."""
    return any(path.exists() for path in _JETSON_SIGNS)


def open_backend(settings: BackendSettings) -> Backend:
    """The backend that the settings ask for, or for `auto` the fastest that can run."""
    if settings.backend != "auto":
        backend = _open(settings.backend, settings)
    else:
        try:
            backend = _open("tensorrt", settings)
            backend.reason = "TensorRT and a CUDA device are present"
        except BackendError as error:
            if is_jetson():
                raise BackendError(
                    f"{error}. A Jetson's CPU is far too slow to be chosen automatically; to use it "
                    "anyway, set the backend to onnxruntime"
                ) from error
            backend = _open("onnxruntime", settings)
            backend.reason = str(error)
        log.info("backend: %s, because %s", backend.description, backend.reason)
    return backend


def _open(name: str, settings: BackendSettings) -> Backend:
    if name == "classical":
        if settings.precision == "int8":
            raise BackendError(
                "the classical backend has no network, so it cannot run int8; "
                "set precision to auto, or choose another backend"
            )
        from .classical import ClassicalBackend

        return ClassicalBackend()
    if name == "onnxruntime":
        from .onnx_runtime import OnnxRuntimeBackend

        return OnnxRuntimeBackend(settings)
    try:
        from .tensorrt_runtime import TensorRtBackend
    except (ImportError, OSError) as error:
        raise BackendError(f"TensorRT cannot be used: {error} (see docs/install.md)") from error
    return TensorRtBackend(settings)
