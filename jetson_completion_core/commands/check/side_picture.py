"""The blind zone, drawn from the side."""

from __future__ import annotations

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ...evaluation.blind_zone import DISTANCES_M, TILT_DEG, SideView

_AHEAD_M, _SAME_BEAM_RAD = 11.5, np.radians(0.25)
_BEAM, _BLIND, _VIEW = "#1464c8", "#cf222e", "#fff3cd"


def side_picture(view: SideView) -> np.ndarray:
    """HxWx3 uint8: the rig as it is, and below that with the LiDAR tilted."""
    panels = {"As mounted": view, f"With the LiDAR tilted {TILT_DEG}° down": view.tilted(TILT_DEG)}
    figure = Figure((10, 5.6), dpi=110)
    figure.subplots_adjust(left=0.065, right=0.99, bottom=0.09, top=0.94, hspace=0.2)
    bottom_m = 0 if view.has_floor else -1.3
    top_m = max(bottom_m + 2.6, view.origins_m[:, 1].max() + 0.4)
    for axes, (title, each) in zip(figure.subplots(2, sharex=True), panels.items()):
        edges_m = [
            (each.camera_height_m, each.camera_height_m + _AHEAD_M * s) for s in each.camera_slopes
        ]
        axes.fill_between((0, _AHEAD_M), *edges_m, color=_VIEW, label="The camera's view")
        kinds = np.column_stack([each.origins_m * 100, np.arctan(each.slopes) / _SAME_BEAM_RAD])
        drawn = np.unique(kinds.round(), axis=0, return_index=True)[1]
        lines = [
            [(ahead_m, height_m), (_AHEAD_M, height_m + (_AHEAD_M - ahead_m) * slope)]
            for (ahead_m, height_m), slope in zip(each.origins_m[drawn], each.slopes[drawn])
        ]
        axes.add_collection(LineCollection(lines, colors=_BEAM, linewidths=0.5, label="Beams"))
        axes.plot(0, each.camera_height_m, "ks")
        if each.nearest_floor_m is not None:
            label = f"Floor that no beam reaches: {each.nearest_floor_m:.1f} m"
            axes.plot((0, each.nearest_floor_m), (0, 0), color=_BLIND, linewidth=6, label=label)
        for distance_m in DISTANCES_M:
            gap_m = each.widest_gap_m(distance_m)
            if gap_m:
                axes.bar(distance_m, gap_m[1] - gap_m[0], 0.14, gap_m[0], color=_BLIND, zorder=3)
                axes.annotate(
                    f"{gap_m[1] - gap_m[0]:.2f} m",
                    (distance_m + 0.16, max(np.mean(gap_m), bottom_m + 0.15)),
                    color=_BLIND,
                    va="center",
                    bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
                )
        axes.set(xlim=(min(each.origins_m[:, 0].min(), 0) - 0.3, _AHEAD_M), ylim=(bottom_m, top_m))
        axes.set_ylabel("Above the floor, m" if each.has_floor else "Above the camera, m")
        axes.set_title(title, fontsize=11, loc="left")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3, frameon=False, fontsize=9)
    figure.supxlabel("Ahead of the camera, m", fontsize=10)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
