"""The model on the CPU, through ONNX Runtime."""

from __future__ import annotations

import os

import numpy as np
import onnxruntime

from ...errors import BackendError, ModelError
from ..model_file import INPUTS, check_format, find_model
from .base import Backend, BackendSettings


class OnnxRuntimeBackend(Backend):
    """Takes any shape at no cost."""

    name = "onnxruntime"

    def __init__(self, settings: BackendSettings) -> None:
        path = find_model(settings.model)
        precision = "fp16" if settings.precision == "fp16" else "fp32"
        content = path.read_bytes()
        if precision == "fp16":
            from .precision import load_graph, with_half_trunk

            content = with_half_trunk(load_graph(path)).SerializeToString()
        options = onnxruntime.SessionOptions()
        threads = options.intra_op_num_threads = settings.threads or _usable_cores()
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # It would hold a second copy of the activations.
        # Between frames the cores belong to the rest of the robot.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower base class.
            raise ModelError(f"{path} is damaged, or is not an ONNX model: {error}") from error
        check_format(path, self._session.get_modelmeta().custom_metadata_map)
        self.description = f"ONNX Runtime on the CPU ({path.name}, {precision}, threads: {threads})"

    def run(self, rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        depth_m, confidence = self.infer(rgb, sparse_m)[:2]
        return depth_m, confidence

    def infer(self, rgb: np.ndarray, sparse_m: np.ndarray) -> tuple[np.ndarray, ...]:
        feeds = dict(zip(INPUTS, (rgb[None], sparse_m[None, None])))
        try:
            outputs = self._session.run(None, feeds)
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {error}") from error
        return tuple(output[0, 0] for output in outputs)

    def close(self) -> None:
        self._session = None


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4)
