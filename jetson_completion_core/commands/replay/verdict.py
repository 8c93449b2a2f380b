"""A replay's result in words. The first sentence is the report's headline."""

from __future__ import annotations

import re
from typing import Any, Mapping, Sequence

from ...pipeline.causes import BLOCKER, WARNING, Finding

_MOST_WRONG = 0.25  # Of the scored returns, over 10 % off.


def cameras_verdict(cameras: Mapping[str, Mapping[str, Any]]) -> str:
    """For all cameras, from each one's metrics."""
    working = sum(metrics["frames"] > 0 for metrics in cameras.values())
    text = f"{working} of {len(cameras)} cameras produced depth."
    blocked = [name for name, each in cameras.items() if each["findings"][0]["level"] == "blocker"]
    return f"{text} Fix these first: {', '.join(blocked)}." if blocked else text


def verdict(metrics: Mapping[str, Any], findings: Sequence[Finding]) -> str:
    """For one camera. `findings` has the worst first."""
    if findings[0].level >= BLOCKER:
        return f"Fix this first: {findings[0].message}"  # It may end in a command.
    if not metrics["frames"]:
        return f"This camera produced no depth: {findings[0].message}."
    scores = metrics[metrics["scored_against"]]
    if not scores["frames"]:
        return "The bag produced depth, but too few points are in view to score it."
    ours, plain = scores["network"], scores["classical"]
    published = metrics["scored_against"] == "later_scans"
    compared = metrics["settings"]["backend"] != "classical"  # That is interpolation itself.
    opening = "It works on this rig."
    if any(
        each.subject in ("alignment", "sideways") and each.level == WARNING for each in findings
    ):
        opening = (
            "It runs, but the calibration is not verified. No figure here can show an error in it, "
            "so look at the scan on the image."
        )
    elif _wrong(ours) > _MOST_WRONG:
        opening = "It runs, but much of the depth is off."
    elif (
        published
        and compared
        and plain["right"] > ours["right"] + 0.02
        and _wrong(plain) <= _wrong(ours)
    ):
        opening = "It runs, but interpolation does better on this rig."
    if published:
        scored = "The published depth was scored on later scans' returns between the beams"
    else:
        part = "half of each scan" if scores["held_out_by"] == "time" else "every other beam"
        scored = (
            f"No later scan could check the published depth, so a harder case was scored, with {part} "
            "held out"
        )
    text = (
        f"{opening} {scored}: {ours['right']:.0%} are within 5 %, {_wrong(ours):.0%} are over 10 % "
        f"off, and {1 - ours['known']:.0%} have no depth."
    )
    if compared:
        text += f" Interpolation has {plain['right']:.0%} within 5 %, and {_wrong(plain):.0%} off."
    text += f" Of the whole image, {metrics['valid_share']:.0%} has depth."
    return re.sub(r"(?<=\d)%", " %", text)


def _wrong(shares: Mapping[str, float]) -> float:
    return shares["seen_through"] + shares["too_near"]
