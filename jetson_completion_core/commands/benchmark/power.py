"""A Jetson's power draw, from its INA3221 monitors."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any, Mapping

from ...evaluation.series import Series

_MONITORS = Path("/sys/bus/i2c/drivers/ina3221")
_INTERVAL_S = 0.1


def read_watts(monitors: Path = _MONITORS) -> float:
    """The module's total: VDD_IN, or on boards without that rail the sum of the others."""
    rails = {}
    for label in monitors.glob("*/hwmon/hwmon*/in*_label"):
        number, name = label.name[len("in") : -len("_label")], label.read_text().strip()
        current = label.with_name(f"curr{number}_input")
        # One channel sums the others, and AGX Orin's DDR rail is part of its VIN_SYS_5V0.
        if current.exists() and not name.lower().startswith(("sum", "vddq_", "nc")):
            rails[name] = (
                int(label.with_name(f"in{number}_input").read_text())
                * int(current.read_text())
                / 1e6
            )
    if not rails:
        raise FileNotFoundError("no INA3221 power monitor was found")
    return rails.get("VDD_IN", sum(rails.values()))


def describe_power(power: Mapping[str, Any]) -> str:
    """A `PowerMeter`'s summary in words."""
    if "unavailable" in power:
        return f"unavailable ({power['unavailable']})"
    return "{mean_w:.1f} W on average, {peak_w:.1f} W at the peak".format(**power)


class PowerMeter:
    """Samples in the background while it is entered."""

    def __init__(self, monitors: Path = _MONITORS) -> None:
        self._monitors, self._samples, self._peak_w = monitors, Series(), 0.0
        self._problem = ""
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def summary(self) -> dict[str, Any]:
        """The mean and the peak, or why there is none."""
        if self._problem:
            return {"unavailable": self._problem}
        return {"mean_w": float(self._samples.column("w").mean()), "peak_w": self._peak_w}

    def __enter__(self) -> PowerMeter:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _sample(self) -> None:
        while True:
            try:
                watts = read_watts(self._monitors)
            except (OSError, ValueError) as error:
                self._problem = (
                    "the monitor is readable by root only"
                    if isinstance(error, PermissionError)
                    else str(error)
                )
                return
            self._samples.add({"w": watts})
            self._peak_w = max(self._peak_w, watts)
            if self._done.wait(_INTERVAL_S):
                return
