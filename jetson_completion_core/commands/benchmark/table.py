"""The benchmark's figures as Markdown, to paste into a report."""

from __future__ import annotations

from typing import Any, Callable, Mapping

from .power import describe_power

Result = Mapping[str, Any]


def report(figures: Mapping[str, Any]) -> str:
    """The result of `benchmark` as Markdown."""
    columns = [
        (case, result) for case in (figures, *figures["beside"]) for result in case["results"]
    ]
    results = [result for _, result in columns]
    lines = [
        figures["machine"],
        f"{figures['points']} points, {figures['frames']} frames",
        "",
        _row("Median / p99, ms", [_rig(case) for case, _ in columns]),
        "|---" * (1 + len(results)) + "|",
        _row("backend", [result["backend"] for result in results]),
    ]
    for name in results[0]["timings_ms"]:
        cells = ["{median:.2f} / {p99:.2f}".format(**each["timings_ms"][name]) for each in results]
        lines.append(_row(name.replace("_", " "), cells))
    for title, (key, describe) in _FIGURES.items():
        if any(key in result for result in results):
            lines.append(_row(title, [describe(r[key]) if key in r else "" for r in results]))
    memory = f"Peak memory of this process, with the first rig: {figures['peak_memory_mb']:.0f} MB."
    if "system_memory_mb" in figures:
        memory += f" Taken from the system, GPU included: {figures['system_memory_mb']:.0f} MB."
    lines += ["", f"{memory} Power: {describe_power(figures['power'])}."]
    for case, result in columns:
        if "agrees" in result:
            verb = "agrees" if result["agrees"] else "DISAGREES"
            lines.append(
                f"At {_rig(case)}, {result['backend']} {verb} with the others: "
                f"{result['difference']:.3%} apart on average, "
                f"with another surface in {result.get('surface_difference', 0):.2%} of pixels."
            )
        if "endurance" in result:
            run = result["endurance"]
            lines.append(
                f"{result['backend']}, {figures['duration']:g} s at {figures['rate']:g} Hz: "
                f"{run['dropped']} of {run['offered']} frames dropped; p99 latency "
                f"{run['latency_ms']['p99']:.1f} ms; power: {describe_power(run['power'])}."
            )
    return "\n".join(lines)


def _rig(case: Mapping[str, Any]) -> str:
    notes = {
        "distorted": case["distorted"],
        "obstacles read": case["obstacles"],
        "at the camera's rate": case["sync_rate"] == "camera",
    }
    return ", ".join([case["size"], *(note for note, holds in notes.items() if holds)])


def _row(title: str, cells: list[str]) -> str:
    return f"| {' | '.join([title, *cells])} |"


def _parity(parity: Result) -> str:
    verdict = "passes" if parity["passes"] else "FAILS"
    return f"{verdict}: depth {parity['mean']:.3%}, surface {parity['surface']:.2%}"


# A row's title: the key of its figure in a result, and how to write that.
_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "frames a second": ("fps", "{:.1f}".format),
    "frames a second that the slowest stage allows": ("overlapped_fps", "{:.1f}".format),
    "returns in the memory": ("remembered_returns", str),
    "`complete` against a network of the paper's shape": (
        "baseline",
        lambda each: "{ratio:.2f} times as fast: {complete_ms:.1f} and {paper_ms:.1f} ms".format(
            **each
        ),
    ),
    "seconds to the first frame, with any build": ("first_frame_s", "{:.1f}".format),
    "CUDA graph": ("cuda_graph", lambda used: "yes" if used else "no"),
    "parity with FP32": ("parity", _parity),
}
