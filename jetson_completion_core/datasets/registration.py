"""The LiDAR's motion between two sweeps, by point-to-plane ICP."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ..geometry import transforms

_VOXEL_M = 0.3
_NEIGHBOURS = 8
_SCALES_M = (1.0, 0.5, 0.3, 0.2, 0.1, 0.05, 0.05, 0.03, 0.03)  # Of the robust weight, by step.


class Planes:
    """The flat parts of a sweep, thinned: a point and a normal for each voxel."""

    def __init__(self, points_m: np.ndarray) -> None:
        voxels = np.floor(points_m / _VOXEL_M).astype(np.int64) @ (1 << 40, 1 << 20, 1)
        thinned_m = points_m[np.unique(voxels, return_index=True)[1]].astype(float)
        around_m = thinned_m[cKDTree(thinned_m).query(thinned_m, _NEIGHBOURS)[1]]
        around_m -= around_m.mean(1, keepdims=True)
        spreads, axes = np.linalg.eigh(around_m.transpose(0, 2, 1) @ around_m)
        flat = (spreads[:, 0] < 0.1 * spreads[:, 1]) & (spreads[:, 1] > 0.05 * spreads[:, 2])
        self.points_m, self.normals = thinned_m[flat], axes[flat, :, 0]
        self._tree = cKDTree(self.points_m)

    def register(self, other: Planes, guess: np.ndarray) -> tuple[np.ndarray, float]:
        """own_from_other, refined from a guess, and the share of `other` that then fits to 10 cm."""
        pose, source_m = guess, other.points_m[::2]
        for scale_m in _SCALES_M:
            moved_m = transforms.apply(pose, source_m).astype(float)
            distance_m, nearest = self._tree.query(moved_m)
            normals = self.normals[nearest]
            error_m = ((self.points_m[nearest] - moved_m) * normals).sum(1)
            weights = (distance_m < 0.6 + 2 * scale_m) / (1 + (error_m / scale_m) ** 2) ** 2
            jacobian = np.hstack([np.cross(moved_m, normals), normals])
            weighted = jacobian.T * weights
            step = np.linalg.solve(weighted @ jacobian + 1e-3 * np.eye(6), weighted @ error_m)
            pose = transforms.rigid(transforms.rotation_about(step[:3]), step[3:]) @ pose
        return pose, float(((np.abs(error_m) < 0.1) & (distance_m < 1)).mean())
