import numpy as np
import pytest
from rigs import CAMERA, Rig, box, wall

from jetson_completion_core.evaluation import obstacles
from jetson_completion_core.evaluation.views import top_view
from jetson_completion_core.geometry.transforms import apply, rigid, rotation_about

FLOOR = box(0.5, 0, -1.6, (100, 100, 0.2))


@pytest.fixture(scope="module")
def scene():
    """A box at 5 m, a wall at 20 m and a floor, with one row in 16 as the input."""
    truth_m = Rig([wall(), box(5), FLOOR]).truth_m
    return truth_m, truth_m * (np.arange(len(truth_m)) % 16 == 0)[:, None]


def figures(scene, depth_m):
    return obstacles.Reference(*scene, CAMERA).score(depth_m)[0]


def test_the_truth_is_perfect_and_the_input_finds_only_a_part(scene):
    assert figures(scene, scene[0]) == {
        "phantoms": 0,
        "unverified": 0,
        "found": 1,
        "lost": 0,
        "known": 1,
    }
    alone = figures(scene, scene[1])
    assert (alone["phantoms"], alone["lost"], alone["known"]) == (0, 0, 1 / 16)
    assert 0.2 < alone["found"] < 0.7


def test_a_phantom_is_counted_once_a_voxel_and_only_at_an_obstacles_height(scene):
    depth_m = scene[0].copy()
    depth_m[97:99, 31:33] = 12.1  # In the air, at the camera's height.
    depth_m[5, 31] = 12.1  # Above a robot.
    depth_m[97, 60] = 19.7  # Close enough to the wall.
    assert figures(scene, depth_m)["phantoms"] == 1


def test_a_real_surface_between_sparse_rays_is_unverified_and_no_phantom(scene):
    rows = np.arange(len(scene[0]))[:, None]
    held_out_m, input_m = (scene[0] * (rows % 64 == first) for first in (0, 32))
    result = obstacles.Reference(held_out_m, input_m, CAMERA, ground=np.array([0, -1, 0, 1.5]))
    figures = result.score(scene[0])[0]
    assert figures["phantoms"] == 0 and figures["unverified"] > 100


def test_rays_that_graze_a_slope_do_not_make_it_a_phantom():
    rays = CAMERA.rays()
    slope_m = np.clip(1.5 / np.maximum(rays[..., 1] + 0.1, 1e-3), 0, 99).astype(np.float32)
    rows = np.arange(len(slope_m))[:, None]
    held_out_m, input_m = (slope_m * (rows % 8 == first) for first in (0, 4))
    result = obstacles.Reference(held_out_m, input_m, CAMERA, ground=np.array([0, -1, 0, 1.5]))
    assert result.score(slope_m)[0]["phantoms"] == 0
    assert result.score_points(obstacles.back_projected(slope_m, CAMERA))[0]["phantoms"] > 50


@pytest.mark.parametrize(
    ("factor", "lost"), [(np.nan, True), (1.25, True), (1.15, False), (0.5, False)]
)
def test_an_obstacle_is_lost_when_it_is_unknown_or_pushed_back(scene, factor, lost):
    assert figures(scene, scene[0] * np.float32(factor))["lost"] == lost


def test_the_ground_is_found_under_a_tilted_camera_and_not_in_a_wall(scene):
    points_m = obstacles.back_projected(scene[0], CAMERA)
    level = obstacles.ground_plane(points_m)
    assert level == pytest.approx([0, -1, 0, 1.5], abs=0.02)
    tilted_m = apply(rigid(rotation_about((0.3, 0, 0.1))), points_m)
    flags = obstacles.is_obstacle(tilted_m, obstacles.ground_plane(tilted_m))
    assert (flags == obstacles.is_obstacle(points_m, level)).mean() > 0.99
    assert obstacles.ground_plane(points_m[points_m[:, 2] > 19.99]) is None


def test_distances_are_exact():
    points_m, others_m = np.random.default_rng(0).uniform(0, 9, (2, 700, 3))
    exact_m = np.linalg.norm(points_m[:, None] - others_m, axis=2).min(1)
    assert obstacles.distances_m(points_m, others_m) == pytest.approx(exact_m, abs=1e-4)


def test_the_view_from_above_shows_a_phantom_in_red_where_it_is(scene):
    scores, depth_m = obstacles.ObstacleScores(), scene[0].copy()
    depth_m[97, 31] = 12.5  # Half of the range ahead, and to the left.
    picture = top_view(scores.add(depth_m, scene[1], scene[0], CAMERA))
    rows, columns = np.nonzero((picture[..., 0] > 200) & (picture[..., 1] < 60))
    assert rows.mean() == pytest.approx(30 + 200, abs=3)
    assert columns.mean() / picture.shape[1] == pytest.approx(0.75 - 5.35 / 57, abs=0.01)
    assert scores.summary()["published"]["phantoms"] == scores.summary()["frames"] == 1
