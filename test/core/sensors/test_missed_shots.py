import numpy as np
import pytest
from walks import CRATES, solid

from jetson_completion_core.geometry.transforms import rigid
from jetson_completion_core.sensors.clouds import Scan
from jetson_completion_core.sensors.messages import as_records
from jetson_completion_core.simulation.lidar import Lidar, rosette, spinning

SPINNING = spinning(np.arange(15, -16, -2.0), 900).directions
FORWARD = rosette(10_000, 70, 70, 0).directions


def ranges_m(rays, ahead=np.inf, aside=np.inf, up=np.inf, down=0.47):
    """To the walls, the ceiling and the floor of a box around the sensor."""
    with np.errstate(divide="ignore"):
        vertical_m = np.where(rays[:, 2] > 0, up, down) / np.abs(rays[:, 2])
        return np.minimum(((ahead, aside) / np.abs(rays[:, :2])).min(1), vertical_m)


def returned(rays, range_m, noise_m, lidar_m=0, decimals=9):
    range_m = range_m + np.random.default_rng(0).normal(0, noise_m, len(rays))
    with np.errstate(invalid="ignore"):
        return Scan(as_records((rays * range_m[:, None] + lidar_m).round(decimals)), 0).returned


@pytest.mark.parametrize("rays", [SPINNING, FORWARD], ids=["spinning", "forward"])
@pytest.mark.parametrize(("limit_m", "noise_m"), [(30, 0), (65.535, 0), (100, 0.02), (30, 0.02)])
def test_the_sky_at_the_maximum_range_is_no_return(rays, limit_m, noise_m):
    true_m = ranges_m(rays, aside=9)
    kept = returned(rays, np.minimum(true_m, limit_m), noise_m)
    assert not kept[true_m > limit_m].any() and kept[true_m < 0.98 * limit_m].all()


@pytest.mark.parametrize("rays", [SPINNING, FORWARD], ids=["spinning", "forward"])
@pytest.mark.parametrize("limit_m", [12, 30, 65.535])
@pytest.mark.parametrize(
    "written",
    [{"decimals": 3}, {"decimals": 2}, {"lidar_m": (0.3, 0, 0.8)}, {"lidar_m": (1.2, -0.4, 1.9)}],
    ids=["in whole millimetres", "in whole centimetres", "in a robot's frame", "in a car's frame"],
)
def test_the_sky_is_no_return_however_the_driver_writes_its_points(rays, limit_m, written):
    true_m = ranges_m(rays, aside=limit_m / 3)
    kept = returned(rays, np.minimum(true_m, limit_m), 0, **written)
    assert not kept[true_m > limit_m].any() and kept[true_m < 0.98 * limit_m].all()


def test_one_beam_or_a_window_at_the_maximum_range_is_no_return():
    window = (SPINNING[:, 0] > 0.995) & (SPINNING[:, 2] > 0)
    for missed, limit_m in (SPINNING[:, 2] > 0.25, 100), (window, 65.535):
        range_m = np.where(missed, limit_m, ranges_m(SPINNING, 8, 5, 3))
        assert (returned(SPINNING, range_m, 0) == ~missed).all()


@pytest.mark.parametrize("noise_m", [0, 0.01])
@pytest.mark.parametrize("rays", [SPINNING, FORWARD], ids=["spinning", "forward"])
@pytest.mark.parametrize(
    "box",
    [
        {},
        {"ahead": 10, "aside": 1.5, "up": 2},
        {"ahead": 6, "aside": 6},
        {"ahead": 20, "aside": 30},
    ],
    ids=["a level floor", "the middle of a corridor", "the middle of a room", "a yard"],
)
@pytest.mark.parametrize("lidar_m", [0, (0.3, 0, 0.8)])
def test_real_surfaces_at_the_farthest_range_stay(box, rays, noise_m, lidar_m):
    true_m = ranges_m(rays, **box)
    assert returned(rays, true_m, noise_m, lidar_m)[np.isfinite(true_m)].mean() > 0.997


@pytest.mark.parametrize("rays", [SPINNING, FORWARD], ids=["spinning", "forward"])
@pytest.mark.parametrize(
    ("written_m", "noise_m"),
    [(6, 0.03), (8, 0.02), (12, 0.03), (0.1, 0), (0.3, 0.01), (0.5, 0.01), (-1, 0)],
)
def test_misses_at_a_short_maximum_at_the_minimum_or_as_minus_one(rays, written_m, noise_m):
    true_m, limit_m = ranges_m(rays, aside=3), max(written_m, 6)
    missed = true_m > limit_m
    kept = returned(rays, np.where(missed, written_m, true_m), noise_m)
    assert kept[missed].mean() < 0.001 and kept[true_m < limit_m - 0.3].mean() > 0.999


def test_misses_written_as_the_point_minus_one():
    true_m = ranges_m(SPINNING, aside=9)
    points_m = np.where(true_m[:, None] > 30, -1, SPINNING * np.minimum(true_m, 30)[:, None])
    assert (Scan(as_records(points_m), 0).returned == (true_m <= 30)).all()


@pytest.mark.parametrize("noise_m", [0, 0.005, 0.02])
@pytest.mark.parametrize("rays", [SPINNING, FORWARD], ids=["spinning", "forward"])
@pytest.mark.parametrize("near_m", [0.15, 0.3, 0.6, 1])
@pytest.mark.parametrize("place", ["wall", "corridor", "floor", "box", "posts"])
def test_real_surfaces_at_the_nearest_range_stay(place, near_m, rays, noise_m):
    sides = {"wall": {"ahead": near_m}, "corridor": {"aside": near_m}, "floor": {"down": near_m}}
    true_m = ranges_m(rays, **{"ahead": 8, "aside": 6, "up": 2, **sides.get(place, {})})
    if place == "box":
        true_m = np.where(rays[:, 0] > 0.9, near_m / rays[:, 0].clip(0.9), true_m)
    if place == "posts":  # The legs of a chair, around the sensor.
        beside_rad = (np.arctan2(rays[:, 1], rays[:, 0]) + 0.3) % (np.pi / 2)
        true_m = np.where(beside_rad < 0.04 / near_m, near_m / np.hypot(*rays.T[:2]), true_m)
    assert returned(rays, true_m, noise_m, decimals=3).mean() > 0.997


def test_a_ring_on_open_ground_does_not_make_the_floor_a_huge_sphere():
    yard = [solid((-30, 30), (-30, 30), (-1, 0), 0.5), *CRATES[:2]]
    lidar, rng = Lidar(noise_m=0.01, dropout=0), np.random.default_rng(0)
    for x_m in np.linspace(0, 3, 60):
        points_m = lidar.measure(yard, rigid(None, (x_m, 0, 0.6)), SPINNING, rng)
        points_m = points_m[np.linalg.norm(points_m, axis=1) < 30]
        assert Scan(as_records(points_m), 0).returned.all()
