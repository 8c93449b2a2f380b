"""A replay's decision, which is the worst result of its criteria, and that decision in words."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from ...pipeline.causes import BLOCKER, Finding
from .criteria import CANNOT_TELL, GO, LIMITED, NO_GO, RESULTS, Criterion

HEADLINES = {GO: "Go", LIMITED: "Go, with limits", CANNOT_TELL: "Cannot tell", NO_GO: "No-go"}
_OPENINGS = {
    LIMITED: "The rig is usable, but falls short in",
    CANNOT_TELL: "This recording is not enough to judge",
    NO_GO: "The rig fails in",
}


def verdict(criteria: Sequence[Criterion], findings: Sequence[Finding]) -> dict[str, Any]:
    """One camera's entries for metrics.json. `findings` has the worst first."""
    decision = max((each.result for each in criteria), key=RESULTS.index)
    if findings[0].level >= BLOCKER:
        reason = f"Fix this first: {findings[0].message}"  # It may end in a command.
    elif decision == GO:
        reason = "On this recording, the rig meets every criterion."
    else:
        names = [_in_sentence(each.name) for each in criteria if each.result == decision]
        reason = f"{_OPENINGS[decision]}: {', '.join(names)}."
    return {
        "verdict": f"{HEADLINES[decision]}. {reason}",
        "decision": decision,
        "criteria": [each._asdict() for each in criteria],
    }


def cameras_verdict(cameras: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The entries for the whole robot, from each camera's metrics. The worst camera decides."""
    decision = max((each["decision"] for each in cameras.values()), key=RESULTS.index)
    working = sum(metrics["frames"] > 0 for metrics in cameras.values())
    text = f"{HEADLINES[decision]}. {working} of {len(cameras)} cameras produced depth."
    failing = [name for name, each in cameras.items() if each["decision"] == NO_GO]
    if failing:
        without_depth = [name for name in failing if not cameras[name]["frames"]]
        text += f" Fix these first: {', '.join(without_depth or failing)}."
    return {"verdict": text, "decision": decision}


def printed(metrics: Mapping[str, Any], indent: str = "  ") -> str:
    """The verdict and its criteria, for a terminal."""
    lines = [metrics["verdict"]]
    for name, camera in metrics.get("cameras", {}).items():
        lines.append(f"{indent}{name}: {printed(camera, 2 * indent)}")
    for each in metrics.get("criteria", ()):
        limits = "" if each["figure"] is None else f" ({each['limits']})"
        lines.append(f"{indent}{each['result']:<16}{each['name']}{limits}: {each['said']}")
    return "\n".join(lines)


def _in_sentence(name: str) -> str:
    return name.lower() if name[1:].islower() else name
