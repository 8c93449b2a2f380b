"""Pictures in 3D: obstacles from above, and a cloud from any side."""

from __future__ import annotations

from typing import Mapping

import cv2
import numpy as np

from ..geometry import transforms
from ..geometry.projection import Pinhole, z_buffer
from .obstacles import RANGE_M, VOXEL_M, Obstacles, back_projected

TITLES = {"lidar": "Raw LiDAR", "published": "JetsonCompletion"}
_PX_PER_M = 16
_HALF_WIDTH_M = 14
_MISSED, _CONFIRMED, _PHANTOM = (185, 185, 185), (20, 100, 200), (230, 40, 30)
_UNVERIFIED = (165, 205, 240)
_PAPER, _GRID, _INK = (255, 255, 255), (232, 232, 232), (30, 30, 30)


def top_view(voxels: Mapping[str, Obstacles]) -> np.ndarray:
    """One panel for each of `TITLES`: confirmed blue, unverified pale, phantoms red, missed grey."""
    return np.hstack([titled(_from_above(voxels[name]), title) for name, title in TITLES.items()])


def _from_above(obstacles: Obstacles) -> np.ndarray:
    height, width = round(RANGE_M * _PX_PER_M), 2 * _HALF_WIDTH_M * _PX_PER_M
    picture = np.full((height, width, 3), _PAPER, np.uint8)
    for range_m in range(5, round(RANGE_M) + 1, 5):
        cv2.circle(picture, (width // 2, height), range_m * _PX_PER_M, _GRID, 1, cv2.LINE_AA)
    dot = np.ones((round(VOXEL_M * _PX_PER_M),) * 2, np.uint8)
    layers = {
        _MISSED: obstacles.missed_m,
        _UNVERIFIED: obstacles.unverified_m,
        _CONFIRMED: obstacles.confirmed_m,
        _PHANTOM: obstacles.phantoms_m,
    }
    for colour, points_m in layers.items():
        points_m = points_m[np.abs(points_m[:, 0]) < _HALF_WIDTH_M - VOXEL_M]
        marked = np.zeros((height, width), np.uint8)
        rows = height - 1 - (points_m[:, 2] * _PX_PER_M).astype(int)
        marked[rows, (points_m[:, 0] * _PX_PER_M).astype(int) + width // 2] = 1
        picture[cv2.dilate(marked, dot) > 0] = colour
    return picture


def cloud_view(
    points_m: np.ndarray, colours: np.ndarray, camera: Pinhole, view_from_cloud: np.ndarray
) -> np.ndarray:
    """Nx3 points with Nx3 uint8 colours, as dots of 2x2 pixels that `camera` sees."""
    indices, pixels, depth_m = camera.locate(transforms.apply(view_from_cloud, points_m))
    dot = np.array([0, 1, camera.width, camera.width + 1])
    pixels = np.minimum(pixels[:, None] + dot, camera.width * camera.height - 1).ravel()
    indices, depth_m = indices.repeat(len(dot)), depth_m.repeat(len(dot))
    nearest = z_buffer(pixels, depth_m, (camera.height, camera.width)).ravel()[pixels] == depth_m
    picture = np.full((camera.height * camera.width, 3), _PAPER, np.uint8)
    picture[pixels[nearest]] = colours[indices[nearest]]
    return picture.reshape(camera.height, camera.width, 3)


def clouds_side_by_side(
    rgb: np.ndarray, maps_m: Mapping[str, np.ndarray], camera: Pinhole
) -> np.ndarray:
    """One panel for each of `TITLES`: its depth map as a coloured cloud, from above and behind."""
    viewer = Pinhole(640, 400, 500, 500, 319.5, 199.5)
    cloud_from_view = transforms.rigid(
        transforms.rotation_about((-0.17, -0.08, 0)), (1.5, -2.2, -1)
    )
    panels = []
    for name, title in TITLES.items():
        points_m, colours = back_projected(maps_m[name], camera), rgb[maps_m[name] > 0]
        picture = cloud_view(points_m, colours, viewer, np.linalg.inv(cloud_from_view))
        panels.append(titled(picture, title))
    return np.hstack(panels)


def titled(picture: np.ndarray, title: str) -> np.ndarray:
    """With a line of text above it, and a margin."""
    framed = cv2.copyMakeBorder(picture, 30, 4, 4, 4, cv2.BORDER_CONSTANT, value=_PAPER)
    return cv2.putText(framed, title, (8, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _INK, 1, cv2.LINE_AA)
