"""`depth/obstacles`, and the ground filter on exact depth with noise."""

import numpy as np
import pytest
from jetson_completion_core.geometry.ground import above_ground, find_ground
from rigs import PLAIN, Rig, box, wall

from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.geometry.transforms import OPTICAL_FROM_BODY, rotation_from_angles
from jetson_completion_core.sensors.decoder import Decoder
from jetson_completion_core.simulation.raycast import Solid, cast

CAMERA = Pinhole(240, 180, 150.0, 150.0, 119.5, 89.5)
HEIGHT_M, UP = 0.5, np.array([0.0, -1, 0])


def slab(start_m=-20.0, slope_deg=0.0, z_m=0.0, length_m=60.0, y_m=0.0):
    """Ground whose top passes through (`start_m`, `z_m`), and rises ahead."""
    rotation = rotation_from_angles(0, -np.radians(slope_deg), 0)
    centre_m = (start_m, y_m, z_m - HEIGHT_M) + rotation @ (length_m / 2, 0, -0.5)
    return Solid("box", centre_m, (length_m / 2, 30, 0.5), (0.5, 0.5, 0.5), rotation)


def parcel(x_m, z_m=0.0, size_m=(0.2, 0.3, 0.14)):
    return box(x_m, 0.3, z_m - HEIGHT_M + size_m[2] / 2, size_m)


def marked(ground, things, angles_deg=(0, 0), guesses=(UP,), strays=0):
    """How many points of the ground are taken for obstacles, and what share of each thing's."""
    world_from_camera = (
        rotation_from_angles(*np.radians(angles_deg), 0) @ OPTICAL_FROM_BODY[:3, :3].T
    )
    rays = CAMERA.rays().reshape(-1, 3)
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    hits, rng = (
        cast([*ground, *things], np.zeros(3), rays @ world_from_camera.T),
        np.random.default_rng(0),
    )
    seen = hits.range_m < 20
    range_m, solid = (
        hits.range_m[seen] * rng.normal(1, 0.01, seen.sum()),
        hits.solid[seen] - len(ground),
    )
    range_m[rng.integers(len(range_m), size=strays)] *= 1.6
    points_m = (rays[seen] * range_m[:, None]).astype(np.float32)
    plane = find_ground(points_m, guesses)
    found = np.ones(len(points_m), bool) if plane is None else above_ground(points_m, plane)
    return found[solid < 0].sum(), [found[solid == index].mean() for index in range(len(things))]


@pytest.mark.parametrize("angles_deg", [(0, 0), (6, -6), (-10, 25)])
@pytest.mark.parametrize("slope_deg", [0, 5, 12, -4])
def test_a_parcel_stands_out_on_a_ramp_however_the_rig_leans(slope_deg, angles_deg):
    ground = [slab(length_m=22), slab(2, slope_deg)]
    things = [parcel(1.5), parcel(3.5, 1.6 * np.tan(np.radians(slope_deg)))]
    phantoms, shares = marked(ground, things, angles_deg)
    assert phantoms <= 5 and min(shares) > 0.15


def test_a_kerb_a_fork_and_a_table_top_are_obstacles():
    kerb = box(2.5, -2, 0.06 - HEIGHT_M, (0.15, 2, 0.12))
    fork, top = parcel(2, 0.05, (0.1, 0.8, 0.05)), box(3, 1.8, 0.25, (0.8, 1.2, 0.04))
    phantoms, shares = marked([slab()], [kerb, fork, top])
    assert phantoms == 0 and min(shares) > 0.3 and shares[2] == 1


def test_stray_points_and_lower_ground_leave_the_floor_free():
    assert marked([slab()], [], strays=30)[0] <= 5
    assert marked([slab(y_m=29.7), slab(z_m=-1.2)], [])[0] < 50  # A dock, whose edge may be marked.


def test_a_wall_that_fills_the_view_is_never_the_ground():
    assert marked([], [wall(1.0)]) == marked([], [wall(1.0)], (0, 20)) == (0, [1])


@pytest.mark.parametrize(
    ("angles_deg", "lidar_up"),
    [((0, 0), -UP), ((180, 0), -UP), ((90, 0), (-1, 0, 0)), ((0, 60), (0, -0.5, -0.87))],
    ids=["LiDAR upside down", "camera upside down", "camera on its side", "camera looks down"],
)
def test_the_floor_is_found_however_the_sensors_are_mounted(angles_deg, lidar_up):
    ceiling, things = box(-9, 0, 2.5, (30, 30, 0.1)), [parcel(0.7)]
    things += [] if angles_deg[1] else [ceiling]
    phantoms, shares = marked([slab()], things, angles_deg, (np.array(lidar_up), UP))
    assert phantoms <= 5 and min(shares) > 0.3


def test_the_topic_is_the_cloud_without_the_floor():
    outputs = Rig([slab(), wall(9), parcel(2.5)]).outputs()
    clouds = (Decoder().scan(outputs.message(name, PLAIN, 1)) for name in ("points", "obstacles"))
    points_m, obstacles_m = (cloud.points_m for cloud in clouds)
    assert (points_m[:, 1] > HEIGHT_M - 0.02).sum() > 1000
    assert not (obstacles_m[:, 1] > HEIGHT_M - 0.02).any()
    assert (np.abs(obstacles_m[:, 2] - 2.6) < 0.15).sum() > 30
    assert (obstacles_m[:, 1] < 0).sum() == (points_m[:, 1] < 0).sum() > 1000
