"""Finding a rotation that is tens of degrees from the given one.

There are millions of candidates, so the edges are grouped into patches of the scan. A patch's score
is tabulated once for every place in the image and every tilt, and a candidate then costs one look-up
for each patch. The result is rough, and only says where the ordinary search should look.
"""

from __future__ import annotations

from typing import Sequence

import cv2
import numpy as np

from ..geometry import transforms
from .contrast import Contrast
from .edges import bearings_rad, find_edges, upright
from .evidence import edge_weights
from .frames import Frame, spread

MAX_TILT_DEG = 45

_CELL_DEG = 0.4
_PATCH_DEG = 12
_PATCHES_AROUND = 360 // _PATCH_DEG
_TILTS_DEG = np.arange(-48, 49, 12)
_PAD = round(_PATCH_DEG * 0.75 / _CELL_DEG)  # Cells from a patch's middle to past its corners.
_FRAMES, _EDGES_PER_FRAME = 12, 3000
_APART_DEG = 5


def distant_rotations(frames: Sequence[Frame], count: int) -> list[np.ndarray]:
    """The most promising 3x3 rotations from the LiDAR to the view, best first.

    They have any heading, and a pitch and a roll of up to 45 degrees about the nearest upright,
    upside-down or sideways mounting.
    """
    frames = spread(frames, _FRAMES)
    level_from_lidar = upright(frames[0].measured_m)
    up = (frames[0].view_from_lidar[:3, :3] @ level_from_lidar.T)[:, 2]
    quarters = round(np.arctan2(up[0], -up[1]) / (np.pi / 2))
    view_from_standing = transforms.rotation_about((0, 0, quarters * np.pi / 2))
    panorama = _Panorama(frames[0], view_from_standing @ transforms.OPTICAL_FROM_BODY[:3, :3])
    tables: dict[int, np.ndarray] = {}
    for frame in frames:
        _tabulate(tables, frame, level_from_lidar, panorama)
    angles_rad = np.radians(np.arange(-MAX_TILT_DEG, MAX_TILT_DEG + 1))
    pitches, rolls = (
        np.array([transforms.rotation_about(axis * angle) for angle in angles_rad])
        for axis in np.eye(3)[[1, 0]]
    )
    tilts = (rolls[None] @ pitches[:, None]).reshape(-1, 3, 3).astype(np.float32)
    scores = _candidate_scores(tables, tilts, panorama).reshape(len(pitches), len(rolls), 360)
    found = []
    for _ in range(count):
        pitch, roll, heading = np.unravel_index(scores.argmax(), scores.shape)
        around = (heading + np.arange(-_APART_DEG, _APART_DEG + 1)) % 360
        rows, columns = (
            slice(max(int(at) - _APART_DEG, 0), int(at) + _APART_DEG + 1) for at in (pitch, roll)
        )
        scores[rows, columns, around] = -np.inf
        yaw = transforms.rotation_about((0, 0, -np.radians(heading)))
        found.append(
            panorama.view_from_body @ rolls[roll] @ pitches[pitch] @ yaw @ level_from_lidar
        )
    return found


class _Panorama:
    """The camera's view on a grid of azimuth and elevation, about a body frame that stands upright."""

    def __init__(self, frame: Frame, view_from_body: np.ndarray) -> None:
        self.view_from_body, camera = view_from_body, frame.camera
        bearings_deg = np.degrees(
            bearings_rad(camera.rays()[::8, ::8].reshape(-1, 3) @ view_from_body)
        )
        self.low_deg, self.high_deg = bearings_deg.min(axis=0), bearings_deg.max(axis=0)
        # Three samples to a cell each way, which `Contrast` averages.
        ends_deg = zip(self.low_deg, self.high_deg)
        cells = [
            np.arange(3 * int((high - low) / _CELL_DEG + 2)) / 3 - 1 / 3 for low, high in ends_deg
        ]
        azimuth, elevation = np.meshgrid(
            *(np.radians(low + steps * _CELL_DEG) for low, steps in zip(self.low_deg, cells))
        )
        self.size = len(cells[0]) // 3, len(cells[1]) // 3
        pixels = _rays(azimuth, elevation) @ (camera.matrix @ view_from_body).T
        self._sources = (pixels[..., :2] / np.maximum(pixels[..., 2:], 1e-3)).astype(np.float32)

    def of(self, rgb: np.ndarray) -> np.ndarray:
        """The image on this grid, at three times its resolution."""
        return cv2.remap(rgb, self._sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)  # type: ignore[call-overload]


def _rays(azimuth_rad: np.ndarray, elevation_rad: np.ndarray) -> np.ndarray:
    flat = np.cos(elevation_rad)
    return np.stack(
        [flat * np.cos(azimuth_rad), flat * np.sin(azimuth_rad), np.sin(elevation_rad)], axis=-1
    )


def _tabulate(
    tables: dict[int, np.ndarray], frame: Frame, level_from_lidar: np.ndarray, panorama: _Panorama
) -> None:
    """Add a frame to the tables: for each row of patches, tilt x patch x the panorama's cells."""
    edges = find_edges(frame.measured_m, level_from_lidar)
    camera_m = np.linalg.inv(frame.view_from_lidar)[:3, 3]
    middles_m = (frame.points_m[edges.indices] + edges.gaps_m / 2 - camera_m) @ level_from_lidar.T
    bearings = bearings_rad(middles_m)
    gaps_rad = np.linalg.norm(edges.gaps_m, axis=1) / np.linalg.norm(middles_m, axis=1)
    weights = edge_weights(bearings, gaps_rad, edges.across_beams)
    draws = np.random.default_rng(0).random(len(weights))
    chosen = np.argsort(draws / weights)[:_EDGES_PER_FRAME]
    # The next wider gap, since a patch is placed less exactly than a single edge.
    gaps_px = 3 * (np.degrees(gaps_rad[chosen]) / _CELL_DEG + 1)
    contrast = Contrast(panorama.of(frame.rgb), 3, gaps_px, edges.across_beams[chosen])
    maps = np.pad(contrast.maps, ((0, 0), (_PAD, _PAD), (_PAD, _PAD)))
    bearings_deg = np.degrees(bearings[chosen])
    patches = np.rint(bearings_deg / _PATCH_DEG).astype(int)
    offsets = (bearings_deg - patches * _PATCH_DEG) @ (1, 1j) / _CELL_DEG
    turned = offsets[:, None] * np.exp(1j * np.radians(_TILTS_DEG))
    corners = np.rint(np.stack([turned.real, turned.imag], axis=-1)).astype(int) + _PAD
    width, height = panorama.size
    shape = (len(_TILTS_DEG), _PATCHES_AROUND, height, width)
    for (column, row), layer, weight, at in zip(patches, contrast.layers, weights[chosen], corners):
        if row not in tables:
            tables[row] = np.zeros(shape, np.float32)
        weighted = maps[layer] * weight
        for table, (left, top) in zip(tables[row][:, column % _PATCHES_AROUND], at.tolist()):
            table += weighted[top : top + height, left : left + width]


def _candidate_scores(
    tables: dict[int, np.ndarray], tilts: np.ndarray, panorama: _Panorama
) -> np.ndarray:
    """For each of the Kx3x3 tilts, the score at each whole degree of heading."""
    scores = np.zeros((_PATCH_DEG, len(tilts), _PATCHES_AROUND), np.float32)
    reach_deg = int(min(np.abs([panorama.low_deg[0], panorama.high_deg[0]]).max() + 10, 90))
    for row, table in tables.items():
        by_place = np.ascontiguousarray(np.moveaxis(table, 1, -1))
        for azimuth_deg in range(-reach_deg, reach_deg + 1):
            ends_rad = np.radians([[azimuth_deg, azimuth_deg + 1], [row * _PATCH_DEG] * 2])
            middle, beside = (
                np.degrees(bearings_rad(tilts @ ray)) for ray in _rays(*ends_rad).astype(np.float32)
            )
            cells = np.rint((middle - panorama.low_deg) / _CELL_DEG).astype(int)
            seen = np.flatnonzero(((cells >= 0) & (cells < panorama.size)).all(axis=1))
            tilt_deg = np.degrees(np.arctan2(*(beside - middle)[seen].T[::-1]))
            tilt = np.digitize(tilt_deg, (_TILTS_DEG[:-1] + _TILTS_DEG[1:]) / 2)
            # The patch at 12 k degrees appears at this azimuth if the heading is 12 k less it.
            shift, remainder = divmod(-azimuth_deg, _PATCH_DEG)
            values = by_place[tilt, cells[seen, 1], cells[seen, 0]]
            scores[remainder, seen] += np.roll(values, shift, axis=1)
    return scores.transpose(1, 2, 0).reshape(len(tilts), 360)
