"""A replay's results as one page that needs no other file."""

from __future__ import annotations

import base64
import io
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

import jinja2
import numpy as np
from matplotlib.figure import Figure

from ...calibration.evidence import corrected_frame
from ...calibration.sampling import Verdict
from ...calibration.verdict import RIGHT
from ...depth_images import depth_range, encode_rgb, overlay
from ...evaluation import blind_zone
from ...evaluation.obstacles import Obstacles
from ...evaluation.series import Series
from ...evaluation.views import TITLES, top_view
from ..check.side_picture import side_picture
from .scoring import Trace
from .verdict import cameras_verdict

_METHODS = {"network": "JetsonCompletion", "classical": "Interpolation"}
_PLOTS = {
    "Share of the image with depth": "valid_share",
    "Image time less scan time (ms)": "offset_ms",
    "Time in the network (ms)": "network",
}


class CameraReport(NamedTuple):
    """One camera's part of the page. `name` is empty for a rig with a single camera."""

    name: str
    metrics: Mapping[str, Any]
    series: Series
    trace: Trace
    obstacles: Mapping[str, Obstacles]
    side: blind_zone.SideView | None
    overlays: Mapping[str, np.ndarray]  # By their captions.


def doubted_overlays(verdicts: Sequence[Verdict]) -> dict[str, np.ndarray]:
    """A scan on its image for each LiDAR whose calibration is in doubt, and as it would fit."""
    pictures = {}
    for verdict in verdicts:
        judgement, frame = verdict.judgement, verdict.frames[len(verdict.frames) // 2]
        if judgement is None or judgement.answer == RIGHT:
            continue
        frames = {"as calibrated now": frame}
        if judgement.start is not None:
            frames["with the suggested transform"] = frame.mounted(judgement.start)
        elif judgement.correction is not None:
            frames["as it fits best"] = corrected_frame(frame, judgement.correction)
        maps_m = {how: each.sparse_m() for how, each in frames.items()}
        range_m = depth_range(np.stack(list(maps_m.values())))
        for how, sparse_m in maps_m.items():
            caption = f"The scan from '{verdict.frame_id}', {how}"
            caption += "" if sparse_m.any() else ": no return is in view"
            pictures[caption] = overlay(frame.rgb, sparse_m, range_m)
    return pictures


def render_cameras(reports: Sequence[CameraReport]) -> str:
    """The page for one camera, or for several with a table of them all at its top."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    return template.render(
        bag=reports[0].metrics["bag"],
        summary=reports[0].name and cameras_verdict({r.name: r.metrics for r in reports}),
        cameras=[_section(report) for report in reports],
        titles=TITLES,
        methods=_METHODS,
    )


def _section(report: CameraReport) -> dict[str, Any]:
    name, metrics, series, trace, obstacles, side, overlays = report
    frames = [
        {
            "title": "Among the best" if 2 * index < len(trace.examples) else "Among the worst",
            "example": example,
            "jpeg": _embedded(example.picture, ".jpg"),
        }
        for index, example in enumerate(trace.examples)
    ]
    headline, _, details = metrics["verdict"].partition(". ")
    blocked = metrics["findings"][0]["level"] == "blocker"
    if blocked:  # The page gives the finding in full just below.
        headline, details = (
            f"This rig gives {'wrong or too little' if metrics['valid_share'] else 'no'} depth",
            "",
        )
    return {
        "depth_topic": None,
        **metrics,
        "name": name,
        "headline": headline.rstrip("."),
        "details": details,
        "blocked": blocked,
        "overlays": {caption: _embedded(rgb, ".jpg") for caption, rgb in overlays.items()},
        "plots": _plots(series, trace.series) if series.count else "",
        "examples": frames,
        "top_view": obstacles and _embedded(top_view(obstacles), ".png"),
        "blind": blind_zone.sentences(side) if side else [],
        "side_view": side and _embedded(side_picture(side), ".png"),
    }


def _embedded(rgb: np.ndarray, suffix: str) -> str:
    return base64.b64encode(encode_rgb(rgb, suffix)).decode()


def _plots(series: Series, scores: Series) -> str:
    figure = Figure((10, 5.5), layout="constrained")
    first, *others = figure.subplots(2, 2, sharex=True).flat
    style: dict[str, Any] = {"marker": ".", "markersize": 3, "linewidth": 1}
    for name, label in _METHODS.items():
        first.plot(scores.column("time_s"), scores.column(name), label=label, **style)
    first.set_title("Share of the scored returns within 5 %", fontsize=11)
    first.set_ylim(0, 1.02)
    first.legend(frameon=False)
    for axes, (title, name) in zip(others, _PLOTS.items()):
        axes.plot(series.column("time_s"), series.column(name), **style)
        axes.axhline(0, color="grey", linewidth=0.5)
        axes.set_title(title, fontsize=11)
        axes.update_datalim([(0, 1)], updatex=False)  # Shares have their whole range, noise none.
        axes.autoscale_view()
    figure.supxlabel("Seconds into the bag", fontsize=11)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return base64.b64encode(content.getvalue()).decode()
