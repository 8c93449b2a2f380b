"""Makes the classical backend wait 20 ms and use no CPU, as a GPU would.

Put this folder on PYTHONPATH to measure how the node overlaps its stages: see docs/performance.md.
"""

import time

import numpy as np

from jetson_completion_core.inference.backends.classical import ClassicalBackend


def _wait(self, rgb, sparse_m):
    time.sleep(0.02)
    return np.full_like(sparse_m, 10), np.ones_like(sparse_m)


ClassicalBackend.run, ClassicalBackend.any_shape = _wait, False
ClassicalBackend.description = "a stand-in that waits 20 ms"
