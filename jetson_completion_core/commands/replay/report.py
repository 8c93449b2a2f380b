"""A replay's results as one page that needs no other file."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

import jinja2
import numpy as np

from ...calibration.evidence import corrected_frame
from ...calibration.sampling import Verdict
from ...calibration.verdict import RIGHT
from ...depth_images import depth_range, overlay
from ...evaluation import blind_zone
from ...evaluation.views import TITLES
from ..check.side_picture import side_picture
from . import pictures
from .gallery import Gallery
from .verdict import HEADLINES

_METHODS = {"network": "JetsonCompletion", "classical": "Interpolation"}


class CameraReport(NamedTuple):
    """One camera's part of the page. `name` is empty for a rig with a single camera."""

    name: str
    metrics: Mapping[str, Any]
    gallery: Gallery
    side: blind_zone.SideView | None
    overlays: Mapping[str, np.ndarray]  # By their captions.


def doubted_overlays(verdicts: Sequence[Verdict]) -> dict[str, np.ndarray]:
    """A scan on its image for each LiDAR whose calibration is in doubt, and as it would fit."""
    overlays = {}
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
            overlays[caption] = overlay(frame.rgb, sparse_m, range_m)
    return overlays


def render_cameras(reports: Sequence[CameraReport], whole: Mapping[str, Any]) -> str:
    """The page for one camera, or for several. `whole` is the content of metrics.json."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    return template.render(
        bag=whole["bag"],
        summary=whole if "cameras" in whole else None,
        cameras=[_section(report) for report in reports],
        headlines=HEADLINES,
        titles={**TITLES, "published": "/depth/obstacles"},
        methods=_METHODS,
        colours=pictures.CSS_COLOURS,
        depth_bar=pictures.depth_bar(),
    )


def _section(report: CameraReport) -> dict[str, Any]:
    name, metrics, gallery, side, overlays = report
    return {
        "depth_topic": None,
        **metrics,
        "name": name,
        "blocked": metrics["findings"][0]["level"] == "blocker",
        "overlays": {caption: pictures.photo(rgb) for caption, rgb in overlays.items()},
        "timeline": gallery.timeline.drawn(metrics["scored_against"]),
        "slides": gallery.slides(metrics["scored_against"]),
        "blind": blind_zone.sentences(side) if side else [],
        "side_view": side and pictures.drawing(side_picture(side)),
    }
