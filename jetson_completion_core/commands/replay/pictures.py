"""The report's pictures of one frame, as data URLs."""

from __future__ import annotations

import base64
from typing import Any, Mapping

import cv2
import numpy as np

from ...depth_images import colourise, depth_range
from ...evaluation.cloud_scores import FrameScore
from ...evaluation.later_scans import Moment
from ...evaluation.metrics import SEEN_THROUGH_RATIO, TOO_NEAR_RATIO
from ...evaluation.obstacles import back_projected, is_obstacle
from ...evaluation.rig_scale import Floor, level_axes

# From Okabe and Ito's palette, which people with a colour vision deficiency can tell apart.
_COLOURS = {
    "near_enough": (0, 158, 115),
    "too_far": (213, 94, 0),
    "too_near": (86, 180, 233),
    "unknown": (240, 228, 66),
    "obstacle": (0, 114, 178),
    "other": (190, 196, 204),
    "phantom": (0, 0, 0),
    "missed": (204, 121, 167),
}
CSS_COLOURS = {name: "#{:02x}{:02x}{:02x}".format(*rgb) for name, rgb in _COLOURS.items()}
_PHOTO_PIXELS, _JPEG_QUALITY = 200_000, 70
_TOP_HEIGHT_PX, _TOP_WIDTH_PX = 320, 480
_ROUND_M = np.outer(10.0 ** np.arange(-2, 4), (1, 2, 5)).ravel()
_GRID, _INK = (225, 228, 232), (87, 96, 106)


def frame_pictures(moment: Moment, score: FrameScore | None) -> dict[str, Any]:
    """`images` by their names in the page, and the depth scale's `ticks` as (place, label)."""
    assert moment.depths_m and moment.cloud
    # Round ends change seldom, so the colours stay the same from one frame to the next.
    ends = np.clip(np.searchsorted(_ROUND_M, depth_range(moment.sparse_m)), 1, len(_ROUND_M) - 1)
    ticks_m = _ROUND_M[ends[0] - 1 : ends[1] + 1]
    places = np.log(ticks_m / ticks_m[0]) / np.log(ticks_m[-1] / ticks_m[0])
    grey = np.dstack([cv2.cvtColor(moment.rgb, cv2.COLOR_RGB2GRAY)] * 3)
    depth_m, floor = moment.depths_m["network"], moment.cloud.floor
    tinted = cv2.addWeighted(colourise(depth_m, (ticks_m[0], ticks_m[-1])), 0.7, grey, 0.3, 0)
    layers = _by_height(moment.cloud.points_m, floor)
    if score:
        layers.update(missed=score.missed_m, phantom=score.phantoms_m, too_far=score.seen_through_m)
    returns_m = back_projected(moment.sparse_m, moment.camera)
    images = {
        "depth": photo(np.where(depth_m[..., None] > 0, tinted, grey)),
        "errors": photo(_errors(grey, score)),
        "obstacles": drawing(_from_above(layers, floor)),
        "lidar": drawing(_from_above(_by_height(returns_m, floor), floor)),
    }
    ticks = [(round(float(place), 3), f"{tick_m:g} m") for place, tick_m in zip(places, ticks_m)]
    return {"images": images, "ticks": ticks}


def depth_bar() -> str:
    """The colours of the depth scale, from its near end to its far end."""
    return drawing(colourise(np.geomspace(1, 10, 256)[None], (1, 10)))


def photo(rgb: np.ndarray) -> str:
    """As a JPEG of bounded size."""
    zoom = (_PHOTO_PIXELS / (rgb.shape[0] * rgb.shape[1])) ** 0.5
    if zoom < 1:
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return _data_url(rgb, "jpeg", cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY)


def drawing(rgb: np.ndarray) -> str:
    """As a PNG."""
    return _data_url(rgb, "png", cv2.IMWRITE_PNG_COMPRESSION, 6)


def _data_url(rgb: np.ndarray, kind: str, *options: int) -> str:
    content = cv2.imencode(f".{kind}", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1]
    return f"data:image/{kind};base64,{base64.b64encode(content.tobytes()).decode()}"


def _errors(grey: np.ndarray, score: FrameScore | None) -> np.ndarray:
    """The reference returns on the dimmed image. The worse an error, the later it is drawn."""
    picture = grey // 2
    if score:
        scored = score.truth_m > 0
        ratio = np.nan_to_num(score.depth_m) / np.where(scored, score.truth_m, 1)
        kinds = {
            "near_enough": (ratio >= TOO_NEAR_RATIO) & (ratio <= SEEN_THROUGH_RATIO),
            "unknown": ratio == 0,
            "too_near": (ratio > 0) & (ratio < TOO_NEAR_RATIO),
            "too_far": ratio > SEEN_THROUGH_RATIO,
        }
        for name, pixels in kinds.items():
            _paint(picture, pixels & scored, name, 2)
    return picture


def _by_height(points_m: np.ndarray, floor: Floor) -> dict[str, np.ndarray]:
    if floor.plane is None:
        return {"obstacle": points_m}
    in_the_way = is_obstacle(points_m, floor.plane, floor.scale)
    return {"other": points_m[~in_the_way], "obstacle": points_m[in_the_way]}


def _from_above(layers: Mapping[str, np.ndarray], floor: Floor) -> np.ndarray:
    """Nx3 points by their colours' names. The camera is at the bottom centre, and looks up the page."""
    picture = np.full((_TOP_HEIGHT_PX, _TOP_WIDTH_PX, 3), 255, np.uint8)
    range_m, camera_px = floor.scale.range_m, (_TOP_WIDTH_PX // 2, _TOP_HEIGHT_PX - 1)
    px_per_m = 0.95 * _TOP_HEIGHT_PX / range_m
    step_m = _ROUND_M[np.searchsorted(_ROUND_M, range_m / 6)]
    rings_m = np.arange(step_m, 1.01 * range_m, step_m)
    for ring_m in rings_m:
        cv2.circle(picture, camera_px, round(ring_m * px_per_m), _GRID)
    for name, points_m in layers.items():
        places = (points_m @ level_axes(floor.up))[:, ::2] * (px_per_m, -px_per_m) + camera_px
        inside = ((places >= 0) & (places < (_TOP_WIDTH_PX, _TOP_HEIGHT_PX))).all(1)
        columns, rows = places[inside].astype(int).T
        marked = np.zeros(picture.shape[:2], bool)
        marked[rows, columns] = True
        _paint(picture, marked, name, 2 if name in ("other", "obstacle") else 4)
    for ring_m in rings_m:
        corner = camera_px[0] + 3, camera_px[1] - round(ring_m * px_per_m) + 14
        cv2.putText(picture, f"{ring_m:g} m", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.45, _INK)
    return cv2.drawMarker(picture, camera_px, _INK, cv2.MARKER_TRIANGLE_UP, 16, 2)


def _paint(picture: np.ndarray, pixels: np.ndarray, colour: str, dot_px: int) -> None:
    dots = cv2.dilate(pixels.view(np.uint8), np.ones((dot_px, dot_px), np.uint8))
    picture[dots > 0] = _COLOURS[colour]
