"""Scoring corrections of a calibration by how well the depth edges then meet the image's edges.

A correction is seven numbers: a rotation vector in degrees and a translation in metres, both along
the camera's x, y and z, and seconds to add to the scan's time. The rotation is about the LiDAR's
origin, so it leaves the translation as it is.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from ..geometry import transforms
from .contrast import Contrast
from .edges import bearings_rad, find_edges, upright
from .frames import Frame
from .pacing import pause

ROTATION, TRANSLATION, TIME = slice(0, 3), slice(3, 6), 6
HEIGHT = 4  # The translation along the camera's y.
COARSE_RAD, FINE_RAD = 0.0042, 0.0021  # The size of a cell of the image.

_MARGIN_RAD = np.radians(6)  # Edges this far outside the view can be turned into it.
_CROWD_RAD = 0.035
_OUTLINE_RATIO = 1.25  # Edges whose ranges differ by less can be of one outline.
_NARROW_GAP_RAD = np.radians(0.3)
_MAX_EDGES = 1500  # In a frame.
_MAX_ROWS = 1200  # OpenCV samples maps of up to 32767 rows, and those of a frame are stacked.
_BATCH = 60_000  # Look-ups at a time, to stay within the CPU's cache.


def corrected(camera_from_lidar: np.ndarray, correction: np.ndarray) -> np.ndarray:
    """The 4x4 transform after a correction."""
    rotation = transforms.rotation_about(np.radians(correction[ROTATION]))
    return transforms.rigid(
        rotation @ camera_from_lidar[:3, :3], camera_from_lidar[:3, 3] + correction[TRANSLATION]
    )


def corrected_frame(frame: Frame, correction: np.ndarray) -> Frame:
    """The frame as it would be with a corrected calibration and time offset."""
    if frame.velocity is not None:
        drift_m = transforms.apply(frame.velocity * correction[TIME], frame.points_m)
        frame = dataclasses.replace(frame, points_m=frame.points_m + drift_m)
    return frame.mounted(corrected(frame.camera_from_lidar, correction))


def as_matrices(corrections: np.ndarray) -> np.ndarray:
    """Kx7 corrections as Kx3x7 matrices, which act on an edge's position, its velocity, and 1."""
    vectors = np.radians(corrections[:, ROTATION])
    angles = np.linalg.norm(vectors, axis=1)[:, None, None] / np.pi
    cross = np.cross(np.eye(3), vectors[:, None])
    rotations = np.eye(3) + np.sinc(angles) * cross + np.sinc(angles / 2) ** 2 / 2 * cross @ cross
    drifts = rotations * corrections[:, TIME, None, None]
    return np.concatenate([rotations, drifts, corrections[:, TRANSLATION, None]], axis=2)


def bent(
    columns: np.ndarray, rows: np.ndarray, k: np.ndarray, k1: float
) -> tuple[np.ndarray, np.ndarray]:
    """Where these pixels lie behind a lens with the radial distortion `k1`."""
    right, down = columns - k[0, 2], rows - k[1, 2]
    # Past the view, the polynomial would fold points back into it.
    factors = np.maximum(1 + k1 * ((right / k[0, 0]) ** 2 + (down / k[1, 1]) ** 2), 0.6)
    columns, rows = right * factors + k[0, 2], down * factors + k[1, 2]
    return columns.astype(np.float32), rows.astype(np.float32)


def edge_weights(
    places_rad: np.ndarray, gaps_rad: np.ndarray, across_beams: np.ndarray
) -> np.ndarray:
    """Edges close together tell much the same, and one in a wide gap between beams tells little."""
    cells = np.floor(places_rad / _CROWD_RAD).astype(int)
    keys = (cells[:, 0] * 1000 + cells[:, 1]) * 2 + across_beams
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    widths = np.where(across_beams, np.maximum(gaps_rad / _NARROW_GAP_RAD, 1), 1)
    weights = counts[groups] ** -0.75 * widths**-0.7
    return weights.astype(np.float32)


def _outlines(level_m: np.ndarray, across_beams: np.ndarray) -> np.ndarray:
    """A number for each edge, which is the same along an upright or a level line, in any frame."""
    azimuths_rad, elevations_rad = bearings_rad(level_m).T
    along_rad: np.ndarray = np.choose(across_beams, [azimuths_rad, elevations_rad])
    places = along_rad // _CROWD_RAD
    ranges = np.log(np.hypot(*level_m.T[:2]) + 0.1) // np.log(_OUTLINE_RATIO)
    return ((ranges * 1000 + places) * 2 + across_beams).astype(int)


class FrameEdges:
    """A frame's depth edges in and around the camera's view. They stay fixed during a search."""

    def __init__(self, frame: Frame) -> None:
        pause()
        self.frame = frame
        rotation = frame.view_from_lidar[:3, :3].astype(np.float32)
        sector = np.flatnonzero(self._near_view(frame.measured_m @ rotation.T, 1.5 * _MARGIN_RAD))
        level_from_lidar = upright(frame.measured_m)
        edges = find_edges(frame.measured_m[sector], level_from_lidar)
        middles_m = frame.points_m[sector[edges.indices]] + edges.gaps_m / 2
        seen_m = transforms.apply(frame.view_from_lidar, middles_m)
        kept = self._near_view(middles_m @ rotation.T, _MARGIN_RAD) & (seen_m[:, 2] > 0.3)
        middles_m, seen_m, gaps_m = middles_m[kept], seen_m[kept], edges.gaps_m[kept] @ rotation.T
        places = seen_m[:, :2] / seen_m[:, 2:]
        gaps = np.abs(gaps_m[:, :2] - places * gaps_m[:, 2:]) / seen_m[:, 2:]
        self.gaps_px, self.vertical = gaps.max(axis=1) * frame.camera.fx, gaps[:, 1] > gaps[:, 0]
        self.weights = edge_weights(places, gaps.max(axis=1), edges.across_beams[kept])
        level_m = frame.measured_m[sector[edges.indices[kept]]] @ level_from_lidar.T
        self.outlines = _outlines(level_m, edges.across_beams[kept])
        velocity = np.zeros((3, 4)) if frame.velocity is None else frame.velocity
        drifts = transforms.apply(velocity, middles_m)
        columns = [middles_m @ rotation.T, drifts @ rotation.T, np.ones(len(drifts), np.float32)]
        self.states = np.column_stack(columns)  # Nx7, for `as_matrices`.

    def _near_view(self, points_m: np.ndarray, margin_rad: float) -> np.ndarray:
        camera, near = self.frame.camera, points_m[:, 2] > 0
        sides = (camera.cx, camera.width, camera.fx), (camera.cy, camera.height, camera.fy)
        for axis, (centre, length, focal) in enumerate(sides):
            ends_rad = np.arctan(np.array([-centre, length - centre]) / focal)
            low, high = np.tan(np.clip(ends_rad + (-margin_rad, margin_rad), -1.4, 1.4))
            near &= (points_m[:, axis] > low * points_m[:, 2]) & (
                points_m[:, axis] < high * points_m[:, 2]
            )
        return near


class Scorer:
    """One frame's score for any number of corrections. By chance alone it is 0."""

    def __init__(self, edges: FrameEdges, cell_rad: float, rgb: np.ndarray | None = None) -> None:
        """`rgb` is an image to use in place of the frame's own."""
        pause()
        self.edges, frame = edges, edges.frame
        # The heaviest edges are the isolated ones, which a dense scan would otherwise crowd out.
        draws = np.random.default_rng(0).random(len(edges.weights))
        chosen = np.argsort(draws / edges.weights)[:_MAX_EDGES]
        self._states = np.ascontiguousarray(edges.states[chosen].T)
        self.weights, self.outlines = edges.weights[chosen], edges.outlines[chosen]
        cell_px = max(cell_rad * frame.camera.fx, 1, frame.camera.height / _MAX_ROWS)
        rgb = frame.rgb if rgb is None else rgb
        self._contrast = Contrast(rgb, cell_px, edges.gaps_px[chosen], edges.vertical[chosen])
        self._k = frame.camera.resized(*self._contrast.size).matrix
        self._origin = self._k @ frame.view_from_lidar[:3, 3]
        self.grids: dict[bytes, np.ndarray] = {}  # Scores that a search has kept.

    def scores(self, matrices: np.ndarray, bend: float = 0, edges: int = _MAX_EDGES) -> np.ndarray:
        """K scores, for corrections from `as_matrices`, behind a lens with this radial distortion.

        Fewer `edges` give a rough score sooner.
        """
        weights, projections = self.weights[:edges], self._projections(matrices)
        batch = min(_BATCH // (len(weights) + 1) + 1, 10_000)
        parts = (projections[:, start : start + batch] for start in range(0, len(matrices), batch))
        return np.concatenate([self._values(part, bend, edges) @ weights for part in parts])

    def values(self, matrices: np.ndarray) -> np.ndarray:
        """KxN: how well each edge meets one in the image, before its weight."""
        return self._values(self._projections(matrices), 0, _MAX_EDGES)

    def _projections(self, matrices: np.ndarray) -> np.ndarray:
        """3xKx7 float32: from an edge's state to its homogeneous pixel."""
        by_axis = matrices.transpose(1, 0, 2).reshape(3, -1)
        projections = (self._k @ by_axis).reshape(3, len(matrices), 7)
        projections[:, :, -1] += self._origin[:, None]
        return projections.astype(np.float32)

    def _values(self, projections: np.ndarray, bend: float, edges: int) -> np.ndarray:
        pause()
        if not len(self.weights):
            return np.zeros((projections.shape[1], 0), np.float32)
        columns, rows, depth_m = projections @ self._states[:, :edges]
        np.maximum(depth_m, 0.05, out=depth_m)
        columns /= depth_m
        rows /= depth_m
        if bend:
            columns, rows = bent(columns, rows, self._k, bend)
        return self._contrast.at(columns, rows, rough=edges < _MAX_EDGES)
