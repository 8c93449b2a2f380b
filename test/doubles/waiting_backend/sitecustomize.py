"""Makes the classical backend wait 20 ms and use no CPU, as a GPU would.

Put this folder on PYTHONPATH to measure how the node overlaps its stages: see docs/performance.md.
"""

import time

import numpy as np

from jetson_completion_core.inference.backends.classical import ClassicalBackend


def _wait(self, rgb, sparse_m, remembered_m=None):
    time.sleep(0.02)
    depth_m = np.full_like(sparse_m, 10)
    return depth_m, np.ones_like(sparse_m), depth_m


ClassicalBackend.infer = _wait
ClassicalBackend.any_shape = False
ClassicalBackend.description = "a stand-in that waits 20 ms"
