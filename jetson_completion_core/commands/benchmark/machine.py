"""What a report needs to say about the machine, and the memory in use."""

from __future__ import annotations

import platform
import re
import resource
from pathlib import Path

import cv2
import numpy as np


def describe_machine(root: Path = Path("/")) -> str:
    """One line: the board, on a Jetson its release and power mode, and the libraries."""
    board = _read(root / "proc/device-tree/model").strip("\0\n") or platform.machine()
    parts = [board, f"{cv2.getNumberOfCPUs()} cores"]
    release = re.search(r"R(\d+).*?REVISION: ([\d.]+)", _read(root / "etc/nv_tegra_release"))
    if release:
        parts.append("L4T {}.{}".format(*release.groups()))
    mode = re.search(r"pmode:(\d+)", _read(root / "var/lib/nvpmodel/status"))
    if mode:
        parts.append(f"power mode {int(mode[1])}")
    return (
        f"{', '.join(parts)}; Python {platform.python_version()}, NumPy {np.__version__}, "
        f"OpenCV {cv2.__version__}"
    )


def peak_memory_mb() -> float:
    """The most that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if platform.system() == "Darwin" else 2**10)


def available_memory_mb() -> float | None:
    """The whole system's. A Jetson's GPU takes from this, unseen in the process's own figure."""
    found = re.search(r"MemAvailable:\s*(\d+) kB", _read(Path("/proc/meminfo")))
    return int(found[1]) / 1024 if found else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:  # Each of these files exists on some machines only.
        return ""
