import numpy as np
import pytest
from rigs import CAMERA

from jetson_completion_core.evaluation import blind_zone
from jetson_completion_core.evaluation.obstacles import Rays
from jetson_completion_core.geometry.transforms import rotation_about

VLP_16_DEG = np.arange(-15, 16, 2)


def scan(height_m=0.5, elevations_deg=VLP_16_DEG, camera_m=0.4, pitch_rad=0.0):
    """A level LiDAR over a floor, in a round room of 15 m, in a camera's optical frame."""
    up, around = np.meshgrid(np.radians(elevations_deg), np.radians(np.arange(-60, 60, 0.4)))
    rays = np.stack([np.sin(around), -np.tan(up), np.cos(around)], axis=-1).reshape(-1, 3)
    reach_m = np.minimum(height_m / np.maximum(rays[:, 1], 1e-9), 15)
    origin_m, turn = np.array([0, camera_m - height_m, 0]), rotation_about((pitch_rad, 0, 0))
    return Rays(turn @ origin_m, (origin_m + rays * reach_m[:, None]) @ turn.T)


@pytest.mark.parametrize("pitch_rad", [0, 0.2])
def test_a_vlp_16_at_half_a_metre_however_the_camera_is_pitched(pitch_rad):
    view = blind_zone.side_view([scan(pitch_rad=pitch_rad)], CAMERA)
    figures = blind_zone.summary(view)
    assert figures["nearest_floor_m"] == pytest.approx(0.5 / np.tan(np.radians(15)), rel=0.05)
    assert list(figures["hidden_height_m"].values()) == pytest.approx(
        [0.074, 0.186, 0.357], rel=0.04
    )
    tilted_m = figures["tilted_down_10_deg"]["nearest_floor_m"]
    assert tilted_m == pytest.approx(0.5 / np.tan(np.radians(25)), rel=0.05)


def test_under_a_high_lidar_more_can_hide_and_a_second_one_fills_that():
    roof, bumper = scan(1.8), scan(0.3)
    alone, both = (blind_zone.side_view(scans, CAMERA) for scans in ([roof], [roof, bumper]))
    assert alone.widest_gap_m(2) == pytest.approx((0, 1.26), abs=0.08)
    assert both.widest_gap_m(2)[0] > 0.7 and both.nearest_floor_m < 1.3


def test_beams_that_end_on_the_robot_reach_no_floor():
    origin_m, ends_m = scan()
    steep = (ends_m - origin_m)[:, 1] > 0.17 * np.hypot(ends_m[:, 0], ends_m[:, 2])
    ends_m[steep] = origin_m + (ends_m[steep] - origin_m) * 0.2
    view = blind_zone.side_view([Rays(origin_m, ends_m)], CAMERA)
    assert view.nearest_floor_m == pytest.approx(0.5 / np.tan(np.radians(9)), rel=0.05)


def test_a_lidar_that_looks_up_is_told_so():
    view = blind_zone.side_view([scan(elevations_deg=VLP_16_DEG + 16)], CAMERA)
    assert "reach no floor" in blind_zone.sentences(view)[0]


def test_scattered_rays_leave_gaps_for_a_thin_thing():
    origin_m, ends_m = scan(elevations_deg=np.arange(-15, 15, 0.05))
    few = np.random.default_rng(0).random(len(ends_m)) < 0.02
    bottom_m, top_m = blind_zone.side_view([Rays(origin_m, ends_m[few])], CAMERA).widest_gap_m(5)
    assert top_m - bottom_m > 0.15
