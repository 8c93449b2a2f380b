"""The CPU time and the memory of another process, from Linux's /proc."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from .. import threads

ALL, ROS = "all", "ros"


def cpu_ms(pid: int) -> dict[str, float]:
    """So far: of the whole node, of its threads by name, and of the rest, which is ROS's."""
    used_ms = dict.fromkeys(threads.NAMES, 0.0)
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            name, task_ms = _name_and_cpu_ms(task)
            if name in used_ms:
                used_ms[name] += task_ms
    all_ms = _name_and_cpu_ms(Path(f"/proc/{pid}"))[1]
    return {ALL: all_ms, ROS: all_ms - sum(used_ms.values()), **used_ms}


def memory_mb(pid: int, peak: bool = False) -> float:
    """The resident memory now, or the most that it has been."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[0]) / 1024


def _name_and_cpu_ms(folder: Path) -> tuple[str, float]:
    before, _, after = (folder / "stat").read_text(errors="replace").rpartition(")")
    user_ticks, system_ticks = map(int, after.split()[11:13])
    return before.partition("(")[2], 1000 * (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")
