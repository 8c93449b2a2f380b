"""How the node's threads share the cores, with each other and with the rest of the robot."""

from __future__ import annotations

import ctypes
import os
import sys
import threading

# The names of the node's own threads, as `top -H` shows them.
NAMES = "image", "prepare", "network", "publish", "calibration"
IMAGE, PREPARE, NETWORK, PUBLISH, CALIBRATION = NAMES

_PR_SET_NAME = 15  # From linux/prctl.h.
# Any lower, and a thread that loses its core while it holds the interpreter would stall the others.
_BACKGROUND_NICENESS = 10


def keep_libraries_from_spinning() -> None:
    """Call this before NumPy is imported.

    After each job, the threads of a library's pool spin while they wait for the next one, those of
    OpenBLAS for a tenth of a second. The node's stages run in parallel already, so only the network
    keeps its pool. The ONNX Runtime backend follows OMP_WAIT_POLICY.
    """
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")
    import cv2

    cv2.setNumThreads(0)


def set_up_this_thread(name: str) -> None:
    """Name the calling thread, and those that it starts. The calibration watch yields to frames."""
    if sys.platform != "linux":  # Elsewhere, a priority is that of the whole process.
        return
    ctypes.CDLL(None).prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)
    if name == CALIBRATION:
        thread = threading.get_native_id()
        niceness = os.getpriority(os.PRIO_PROCESS, thread) + _BACKGROUND_NICENESS
        os.setpriority(os.PRIO_PROCESS, thread, niceness)
