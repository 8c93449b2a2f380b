"""A replay's results as one page that needs no other file."""

from __future__ import annotations

import base64
import io
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

import jinja2
import numpy as np
from matplotlib.figure import Figure

from ...depth_images import encode_rgb
from ...evaluation.obstacles import Obstacles
from ...evaluation.series import Series
from ...evaluation.views import TITLES, top_view
from ...pipeline.findings import BLOCKER, WARNING, Finding

_PLOTS = {
    "Error on held-out beams (MAE, mm)": {
        "network_mae_mm": "network",
        "classical_mae_mm": "interpolation",
    },
    "Share of the image with depth": {"valid_share": ""},
    "Image time less scan time (ms)": {"offset_ms": ""},
    "Time in the network (ms)": {"network": ""},
}


class Example(NamedTuple):
    """A frame to show."""

    mae_mm: float
    time_s: float
    picture: np.ndarray


class CameraReport(NamedTuple):
    """One camera's part of the page. `name` is empty for a rig with a single camera."""

    name: str
    metrics: Mapping[str, Any]
    series: Series
    examples: Sequence[Example]
    obstacles: Mapping[str, Obstacles] | None = None


def cameras_verdict(reports: Sequence[CameraReport]) -> str:
    """The result for all cameras in a sentence or two."""
    working = sum(report.metrics["frames"] > 0 for report in reports)
    text = f"{working} of {len(reports)} cameras produced depth."
    blocked = [each.name for each in reports if each.metrics["findings"][0]["level"] == "blocker"]
    return f"{text} Fix these first: {', '.join(blocked)}." if blocked else text


def verdict(metrics: Mapping[str, Any], findings: Sequence[Finding]) -> str:
    """The result in a sentence or two. `findings` has the worst first."""
    if findings[0].level >= BLOCKER:
        return f"Fix this first: {findings[0].message}."
    if not metrics["frames"]:
        return f"This camera produced no depth: {findings[0].message}."
    network, classical = metrics["held_out"]["network"], metrics["held_out"]["classical"]
    if not network["frames"]:
        return "The bag produced depth, but too few points are in view to score it."
    gain = 1 - network["mae_mm"] / max(classical["mae_mm"], 1e-6)
    opening = "It works on this rig."
    if any(each.subject == "alignment" and each.level == WARNING for each in findings):
        opening = "It runs, but the calibration is not verified."
    elif gain < 0:
        opening = "It runs, but interpolation does better on this rig."
    held_out = (
        "half of each sweep's time"
        if metrics["held_out"]["held_out_by"] == "time"
        else "every other beam"
    )
    compared = ""  # The classical backend is interpolation itself.
    if gain:
        compared = f", {abs(gain):.0%} {'less' if gain > 0 else 'more'} than interpolation's "
        compared += f"{classical['mae_mm']:.0f} mm"
    return (
        f"{opening} With {held_out} held out, depth is off by {network['mae_mm']:.0f} mm on average"
        f"{compared}. {metrics['valid_share']:.0%} of the image has depth."
    )


def render_cameras(reports: Sequence[CameraReport]) -> str:
    """The page for one camera, or for several with a table of them all at its top."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    return template.render(
        bag=reports[0].metrics["bag"],
        summary=reports[0].name and cameras_verdict(reports),
        cameras=[_section(report) for report in reports],
        titles=TITLES,
    )


def _section(report: CameraReport) -> dict[str, Any]:
    name, metrics, series, examples, obstacles = report
    frames = [
        {
            "title": "Among the best" if 2 * index < len(examples) else "Among the worst",
            "example": example,
            "jpeg": base64.b64encode(encode_rgb(example.picture, ".jpg")).decode(),
        }
        for index, example in enumerate(examples)
    ]
    from_above = obstacles and base64.b64encode(encode_rgb(top_view(obstacles), ".png")).decode()
    return {
        "depth_topic": None,
        **metrics,
        "name": name,
        "plots": _plots(series) if series.count else "",
        "examples": frames,
        "top_view": from_above,
    }


def _plots(series: Series) -> str:
    figure, time_s = Figure((10, 5.5), layout="constrained"), series.column("time_s")
    for axes, (title, lines) in zip(figure.subplots(2, 2, sharex=True).flat, _PLOTS.items()):
        for name, label in lines.items():
            values = series.column(name)
            known = np.isfinite(values)
            axes.plot(time_s[known], values[known], ".-", markersize=3, linewidth=1, label=label)
        axes.axhline(0, color="grey", linewidth=0.5)
        axes.set_title(title, fontsize=11)
        if len(lines) > 1:
            axes.legend(frameon=False)
    figure.supxlabel("Seconds into the bag", fontsize=11)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return base64.b64encode(content.getvalue()).decode()
