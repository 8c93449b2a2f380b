"""Makes the classical backend wait 20 ms and use no CPU, as a GPU would.

Put this folder on PYTHONPATH to measure how the node overlaps its stages: see docs/performance.md.
"""

import time

import numpy as np

from jetson_completion_core.inference.backends.classical import ClassicalBackend


def _wait(self, rgb, sparse_m):
    time.sleep(0.02)
    return np.full_like(sparse_m, 10), np.ones_like(sparse_m)


def _with_surface(self, rgb, sparse_m):
    depth_m, confidence = _wait(self, rgb, sparse_m)
    return depth_m, confidence, depth_m


ClassicalBackend.run, ClassicalBackend.infer = _wait, _with_surface
ClassicalBackend.any_shape = False
ClassicalBackend.description = "a stand-in that waits 20 ms"
