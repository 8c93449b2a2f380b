"""The node's state as a DiagnosticStatus."""

from __future__ import annotations

from collections import deque
from typing import Mapping, Sequence

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from jetson_completion_core.inference.backends import Backend
from jetson_completion_core.inference.model_file import LICENCE_KEY
from jetson_completion_core.pipeline.causes import OK, Finding, finding, worst_first
from jetson_completion_core.pipeline.health import Health


class Diagnostics:
    """Holds the timings of the last frames."""

    def __init__(
        self, name: str, health: Health, backend: Backend, extra_topics: Sequence[str]
    ) -> None:
        self._extra_topics = extra_topics
        self._name, self._health, self.backend = name, health, backend
        self._timings_ms: deque[Mapping[str, float]] = deque(maxlen=100)

    def timed(self, timings_ms: Mapping[str, float]) -> None:
        """Take in one frame's timings, from any thread."""
        self._timings_ms.append(timings_ms)

    def status(self, findings: Sequence[Finding], remembered_returns: int) -> DiagnosticStatus:
        """Its message is the worst finding; its values hold them all, with the figures."""
        health, backend, findings = self._health, self.backend, worst_first(list(findings))
        if backend.activity:
            findings.insert(0, finding("backend", backend.activity))
        traffic = {"image": health.images, "scan": health.lidars[0], "output": health.outputs}
        values = [("backend", backend.description), ("backend_reason", backend.reason)]
        values.append(("model_licence", backend.metadata.get(LICENCE_KEY, "")))
        values += [
            (f"{name}_rate_hz", f"{each.rate_hz(health.now_ns):.1f}")
            for name, each in traffic.items()
        ]
        values += [(f"{name}s", str(each.count)) for name, each in traffic.items()]
        values += [
            (f"scan_rate_hz.{topic}", f"{each.rate_hz(health.now_ns):.1f}")
            for topic, each in zip(self._extra_topics, health.lidars[1:])
        ]
        rows, drops = list(self._timings_ms.copy()), health.drops
        names = list(rows[-1]) if rows else []
        table_ms = [[row[name] for row in rows] for name in names]
        levels_ms = np.percentile(table_ms, (50, 99), axis=1).T.tolist() if rows else []
        for name, (median_ms, tail_ms) in zip(names, levels_ms):
            values.append((f"{name}_ms", f"{median_ms:.1f}"))
            if name.startswith("latency"):
                values.append((f"{name}_p99_ms", f"{tail_ms:.1f}"))
        values += [
            ("remembered_returns", str(remembered_returns)),
            ("rejected_returns", str(health.rejected_returns)),
            ("dropped", str(sum(drops.values()))),
            *((f"dropped.{cause}", str(n)) for cause, n in drops.items()),
        ]
        values += [(f"{each.label}.{each.subject}", each.message) for each in findings]
        level, _, message = findings[0]
        return DiagnosticStatus(
            level=bytes([level]),
            name=self._name,
            message=f"publishing at {health.outputs.rate_hz(health.now_ns):.1f} Hz"
            if level == OK
            else message,
            hardware_id=backend.name,
            values=[KeyValue(key=key, value=value) for key, value in values],
        )
