"""Floors, ramps and drops, and small robots that drive over them through the whole pipeline.

Lengths are in metres, in a world with z up whose origin is on the floor where the robot starts.
"""

import dataclasses
import functools
from typing import NamedTuple, Optional

import numpy as np
from rigs import PLAIN, SECOND, START_NS, cloud_of, problems, tf

from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.geometry.transforms import (
    OPTICAL_FROM_BODY,
    apply,
    rigid,
    rotation_from_angles,
)
from jetson_completion_core.pipeline.intake import Intake
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.camera import Calibration
from jetson_completion_core.settings import updated
from jetson_completion_core.simulation.camera import render
from jetson_completion_core.simulation.lidar import Lidar, spinning, weave
from jetson_completion_core.simulation.raycast import Solid, cast

GREY, PALE, BROWN = (0.45, 0.46, 0.48), (0.75, 0.73, 0.66), (0.7, 0.42, 0.2)


def pose(x_m=0.0, y_m=0.0, z_m=0.0, roll_deg=0.0, pitch_deg=0.0, yaw_deg=0.0):
    """A positive pitch looks down."""
    angles_rad = np.radians([roll_deg, pitch_deg, yaw_deg])
    return rigid(rotation_from_angles(*angles_rad), (x_m, y_m, z_m))


def block(x_m, y_m, z_m, colour=BROWN, **looks):
    """A box between these pairs of coordinates."""
    sides_m = np.array([x_m, y_m, z_m], float)
    looks = {"contrast": 0.25, "grain_m": 0.15, **looks}
    return Solid("box", sides_m.mean(axis=1), np.ptp(sides_m, axis=1) / 2, colour, **looks)


def moved(solid, place):
    """A solid without a rotation of its own, carried by a 4x4 transform."""
    centre_m = apply(place, np.array([solid.centre_m]))[0]
    return dataclasses.replace(solid, centre_m=centre_m, rotation=place[:3, :3])


def floor(x_m=(-9, 15), y_m=(-9, 9), z_m=0.0, colour=GREY, **looks):
    return block(x_m, y_m, (z_m - 4, z_m), colour, **looks)


def room(left_m=4.0, right_m=-4.0, end_m=13.0, ceiling_m=2.8):
    """Walls and a ceiling, without a floor."""
    x_m, y_m, z_m = (-8, end_m + 1), (right_m - 1, left_m + 1), (-4, ceiling_m)
    return [
        block(x_m, (left_m, left_m + 1), z_m, PALE),
        block(x_m, (right_m - 1, right_m), z_m, PALE),
        block((end_m, end_m + 1), y_m, z_m, (0.6, 0.68, 0.72)),
        block((-8, -7), y_m, z_m, PALE),
        block(x_m, y_m, (ceiling_m, ceiling_m + 1), (0.85, 0.85, 0.85)),
    ]


def table(x_m, y_m, height_m=0.75):
    legs = [
        block((x - 0.025, x + 0.025), (y - 0.025, y + 0.025), (0, height_m), (0.2, 0.2, 0.2))
        for x in (x_m[0] + 0.1, x_m[1] - 0.1)
        for y in (y_m[0] + 0.1, y_m[1] - 0.1)
    ]
    return [block(x_m, y_m, (height_m - 0.04, height_m)), *legs]


def stairs_down(start_m, y_m=(-9, 9), steps=8):
    """With the floor at their foot."""
    ends_m = [start_m + 0.28 * step for step in range(1, steps)] + [15]
    return [floor((start_m, end_m), y_m, -0.17 * (i + 1)) for i, end_m in enumerate(ends_m)]


class Ramp(NamedTuple):
    """A floor that rises by `slope_deg` from x = `start_m` to `end_m`, and is level again there."""

    start_m: float
    end_m: float
    slope_deg: float

    def height_m(self, x_m):
        run_m = np.clip(x_m, self.start_m, self.end_m) - self.start_m
        return run_m * np.tan(np.radians(self.slope_deg))

    def solids(self):
        rise_m, at_foot = self.height_m(self.end_m), pose(self.start_m, pitch_deg=-self.slope_deg)
        slab = block((0, np.hypot(self.end_m - self.start_m, rise_m)), (-9, 9), (-1, 0), GREY)
        return [
            floor((-9, self.start_m)),
            moved(slab, at_foot),
            floor((self.end_m, 15), z_m=rise_m),
        ]

    def pose(self, x_m):
        """That of a robot whose axles are half a metre apart."""
        back_m, front_m = self.height_m(x_m - 0.25), self.height_m(x_m + 0.25)
        pitch_deg = np.degrees(np.arctan2(back_m - front_m, 0.5))
        return pose(x_m, 0, (back_m + front_m) / 2, pitch_deg=pitch_deg)


class Robot(NamedTuple):
    """A LiDAR with 16 beams, and a camera 10 cm under it."""

    height_m: float = 0.55  # The LiDAR's.
    pitch_deg: float = 0.0  # Of both sensors.
    base_m: Optional[float] = 0.0  # The height of base_link. With None, TF has no base frame.
    half_field_deg: float = 180.0  # The LiDAR's, to each side.
    roll_deg: float = 0.0  # The camera's.
    odometry: bool = True
    livox: bool = False  # A Mid-360 in place of the 16 beams. It looks down by only 7 degrees.
    camera: Pinhole = Pinhole(224, 144, 150.0, 150.0, 111.5, 71.5)

    @property
    def body_from_lidar(self):
        return pose(0, 0, self.height_m, 0, self.pitch_deg)

    @property
    def body_from_camera(self):
        return pose(0, 0, self.height_m - 0.1, self.roll_deg, self.pitch_deg) @ OPTICAL_FROM_BODY.T

    def sense(self, solids, world_from_body, seed, mirrors=None):
        """An image and a scan. `mirrors` gives the share of shots that the floor reflects at x, y."""
        rgb, _ = render(
            solids, self.camera, world_from_body @ self.body_from_camera, (-0.5, 0.3, 0.8)
        )
        rays = spinning(np.linspace(15, -15, 16), 720).directions
        if self.livox:
            rays = weave(20_000, (-7, 52), 17.37, 1.31, seed).directions
        rays = rays[np.abs(np.arctan2(rays[:, 1], rays[:, 0])) <= np.radians(self.half_field_deg)]
        rng, world_from_lidar = np.random.default_rng(seed), world_from_body @ self.body_from_lidar
        points_m = Lidar(noise_m=0.01).measure(solids, world_from_lidar, rays, rng)
        if mirrors:  # A reflected shot goes on as if it came from the LiDAR's mirror image.
            x_m, y_m, z_m = np.nan_to_num(apply(world_from_lidar, points_m), nan=9).T
            glances = (np.abs(z_m) < 0.02) & (rng.random(len(rays)) < mirrors(x_m, y_m))
            image = np.diag([1, 1, -1, 1]) @ world_from_lidar
            above = [each for each in solids if each.centre_m[2] + each.half_size_m[2] > 0.01]
            range_m = cast(above, image[:3, 3], rays[glances] @ image[:3, :3].T).range_m
            points_m[glances] = rays[glances] * range_m[:, None]
        return rgb ^ rng.integers(0, 2, rgb.shape, np.uint8), points_m


ROBOT = Robot()


class Frame(NamedTuple):
    """The clouds are Nx3, in the world."""

    world_from_body: np.ndarray
    points_m: np.ndarray
    obstacles_m: np.ndarray
    warnings: dict


@functools.lru_cache(None)
def _pipeline():
    return Pipeline(PipelineSettings(backend="onnxruntime", threads=1))


def drive(solids, poses, robot=ROBOT, period_s=0.25, mirrors=None, **changes):
    """One `Frame` for each of the body's poses. `period_s` may be a list of the times between them."""
    tree, base_from_body = FrameTree(), pose(z_m=-(robot.base_m or 0))
    base = "rig" if robot.base_m is None else "base_link"
    tree.add(tf(base, "lidar", base_from_body @ robot.body_from_lidar), static=True)
    tree.add(tf(base, "camera", base_from_body @ robot.body_from_camera), static=True)
    intake, frames = Intake(updated(PipelineSettings(), changes), tree), []
    calibration = Calibration.from_pinhole(robot.camera)
    intake.camera_info(PLAIN.camera_info(PLAIN.header(START_NS, "camera"), calibration))
    for number, world_from_body in enumerate(poses):
        time_ns = START_NS + round(np.resize(period_s, number).sum() * SECOND)
        if robot.odometry:
            world_from_base = world_from_body @ np.linalg.inv(base_from_body)
            tree.add(tf("odom", base, world_from_base, time_ns), static=False)
        rgb, points_m = robot.sense(solids, world_from_body, number, mirrors)
        captures = intake.image(PLAIN.image(PLAIN.header(time_ns, "camera"), rgb), time_ns)
        (capture,) = captures + intake.cloud(cloud_of(points_m, time_ns), time_ns)
        outputs = _pipeline().process(capture)
        world_from_camera = world_from_body @ robot.body_from_camera
        clouds_m = (
            apply(world_from_camera, np.column_stack([each[axis] for axis in "xyz"]))
            for each in (outputs.points, outputs.obstacles)
        )
        frames.append(Frame(world_from_body, *clouds_m, problems(intake)))
    return frames


def inside(points_m, x_m=(-99, 99), y_m=(-99, 99), z_m=(-99, 99)):
    """The points between these pairs of coordinates."""
    low_m, high_m = np.transpose([x_m, y_m, z_m])
    return points_m[((points_m > low_m) & (points_m < high_m)).all(axis=1)]
