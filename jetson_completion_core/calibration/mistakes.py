"""The usual mistakes in writing down a calibration, and how to undo each."""

from __future__ import annotations

import dataclasses
from typing import Callable, NamedTuple

import numpy as np

from ..frame.guards import INVERTED, UPRIGHT
from ..geometry import transforms
from ..geometry.coverage import supported_pixels
from .frames import Frame


class Mistake(NamedTuple):
    """`cause` is a row of the table of causes."""

    cause: str
    words: str
    undo: Callable[[Frame], Frame]
    needs_image: bool = True  # A sound rig can have the geometry that it gives.


def _of_transform(
    words: str, undo: Callable[[Frame], np.ndarray], needs_image: bool = False
) -> Mistake:
    words = f"the transform probably {words}"
    return Mistake("transform", words, lambda frame: frame.mounted(undo(frame)), needs_image)


def _in_unit(name: str, unit_m: float, least: float) -> Mistake:
    """It is tried only on a translation of at least this length, which few rigs have in metres."""

    def undo(frame: Frame) -> np.ndarray:
        given = frame.camera_from_lidar
        factor = unit_m if np.linalg.norm(given[:3, 3]) >= least else 1
        return transforms.rigid(given[:3, :3], given[:3, 3] * factor)

    return _of_transform(f"has its translation in {name}, not in metres", undo)


def _w_last(frame: Frame) -> np.ndarray:
    x, y, z, qw, qx, qy, qz = transforms.to_pose(frame.camera_from_lidar)
    return transforms.from_pose((x, y, z, qx, qy, qz, qw))


def _mirrored(axis: int, in_cloud: str, in_image: str) -> tuple[Mistake, Mistake]:
    """Along the LiDAR's y or z. The two look alike where the sensors are close together."""
    flip = np.where(np.arange(3) == axis, -1, 1).astype(np.float32)

    def cloud(frame: Frame) -> Frame:
        points_m, measured_m = frame.points_m * flip, frame.measured_m * flip
        return dataclasses.replace(frame, measured_m=measured_m, points_m=points_m, velocity=None)

    def image(frame: Frame) -> Frame:
        return dataclasses.replace(frame, rgb=np.flip(frame.rgb, 2 - axis).copy())

    return (
        Mistake("mirrored", f"the edges meet if {in_cloud}, or if {in_image}", cloud),
        Mistake("mirrored", f"the edges meet if {in_image}, or if {in_cloud}", image),
    )


MISTAKES = (
    _of_transform(
        "ends in the camera's body frame (x forward), not in its optical frame (z forward, x right)",
        lambda frame: transforms.OPTICAL_FROM_BODY @ frame.camera_from_lidar,
    ),
    _of_transform(
        INVERTED,
        lambda frame: np.linalg.inv(frame.camera_from_lidar),
    ),
    _of_transform(
        "ends in a camera frame as OpenGL has it (y up, z back), not in the optical frame",
        lambda frame: np.diag([1.0, -1, -1, 1]) @ frame.camera_from_lidar,
    ),
    _of_transform(
        "holds the stereo baseline that CameraInfo's P holds too",
        lambda frame: np.linalg.inv(frame.view_from_camera) @ frame.camera_from_lidar,
    ),
    _in_unit("millimetres", 0.001, 30),
    _in_unit("centimetres", 0.01, 2.5),
    _of_transform("has its quaternion as w x y z, not as x y z w", _w_last, needs_image=True),
    _of_transform(
        "has the camera upside down, or the driver turns the image",
        lambda frame: np.diag([-1.0, -1, 1, 1]) @ frame.camera_from_lidar,
        needs_image=True,
    ),
    *_mirrored(1, "the cloud's y is negated", "the image is mirrored"),
    *_mirrored(2, "the cloud's z is negated", "the image is flipped top to bottom"),
)


def pose_words(matrix: np.ndarray) -> list[str]:
    """x y z qx qy qz qw, in a form that YAML and the command line both read as numbers."""
    return [f"{round(value, 6) + 0:.6f}" for value in transforms.to_pose(matrix)]


def covered_share(sparse_m: np.ndarray) -> float:
    """The share of the image that would get depth."""
    return float(supported_pixels(sparse_m).mean()) if sparse_m.any() else 0.0


def evident_mistake(frame: Frame) -> Mistake | None:
    """A mistake that one scan shows without the image.

    The LiDAR then lies on its side or misses the view, and undoing the mistake sets that right.
    """
    given, up = covered_share(frame.sparse_m()), -frame.camera_from_lidar[1, 2]
    if given and abs(up) > UPRIGHT:
        return None
    for mistake in (each for each in MISTAKES if not each.needs_image):
        fixed = mistake.undo(frame)
        fixed_up = -fixed.camera_from_lidar[1, 2]
        level = fixed_up > UPRIGHT or (fixed_up < -UPRIGHT and up < UPRIGHT)
        if level and covered_share(fixed.sparse_m()) > 1.3 * given + 0.02:
            return mistake
    return None
