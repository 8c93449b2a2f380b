import numpy as np
import pytest
from rigs import CAMERA, Rig, box, wall

from jetson_completion_core.evaluation.cloud_scores import Cloud
from jetson_completion_core.evaluation.later_scans import LaterScans, Moment
from jetson_completion_core.evaluation.obstacles import ROAD, back_projected, is_obstacle
from jetson_completion_core.evaluation.rig_scale import Floor
from jetson_completion_core.geometry.transforms import rigid

ROWS = np.arange(CAMERA.height)[:, None]
PLANE = np.array([0, -1, 0, 1.5])


def moment(index, ahead_m=0.0, first_row=0, posed=True, others=()):
    """A floor, a box and a wall from `ahead_m` along the way, with one row in 16 as the input."""
    floor = box(0.5, 0, -1.6, (100, 100, 0.2))
    rig = Rig([wall(20 - ahead_m), box(8 - ahead_m, 1.5), floor, *others])
    pose = rigid(None, (0, 0, ahead_m)) if posed else None
    sparse_m = rig.truth_m * (ROWS % 16 == first_row)
    depths_m = {"network": rig.truth_m.copy(), "classical": rig.truth_m} if index == 0 else None
    return Moment(index / 10, CAMERA, pose, rig.rgb, sparse_m, depths_m)


def scored(moments):
    later = LaterScans()
    for each in moments:
        if each.depths_m:
            points_m = back_projected(each.depths_m["network"], CAMERA)
            floor = Floor(PLANE, PLANE[:3], ROAD, 0.27)
            each = each._replace(cloud=Cloud(points_m[is_obstacle(points_m, PLANE)], floor))
        later.add(each)
    later.finish()
    return later.summary()


@pytest.fixture(scope="module")
def drive():
    return [moment(index, 0.7 * index) for index in range(5)]


def changed(drive, window, factor):
    depth_m = drive[0].depths_m["network"].copy()
    depth_m[window] *= factor
    return scored(
        [drive[0]._replace(depths_m={**drive[0].depths_m, "network": depth_m}), *drive[1:]]
    )


def test_exact_depth_is_right_by_later_scans_and_has_no_phantom(drive):
    summary = scored(drive)
    assert summary["frames"] == 1 and summary["network"]["right"] > 0.97
    obstacles = summary["obstacles"]
    assert obstacles["published"]["phantoms"] == 0 and obstacles["published"]["found"] > 0.95


@pytest.mark.parametrize(("factor", "share"), [(1.3, "seen_through"), (0.7, "too_near")])
def test_what_was_published_between_the_beams_is_what_counts(drive, factor, share):
    summary = changed(drive, ROWS[:, 0] % 16 > 0, factor)
    assert summary["network"][share] > 0.9 and summary["classical"][share] < 0.03


def test_a_wall_in_the_air_is_a_phantom(drive):
    assert changed(drive, np.s_[82:95, 200:300], 0.6)["obstacles"]["published"]["phantoms"] > 20


def test_someone_who_walks_into_view_later_is_no_false_free_space():
    def walker(index):
        return [box(10 - 0.7 * index, 0.7 * index - 3.5, -0.6, (0.3, 0.5, 1.8))]

    moments = [moment(index, 0.7 * index, others=walker(index)) for index in range(5)]
    assert scored(moments)["obstacles"]["all"]["seen_through"] < 0.01


def test_a_bar_that_only_later_beams_hit_is_a_thin_thing_that_was_seen_through(drive):
    def bar(index):
        return [box(10 - 0.7 * index, -2, -0.8, (0.1, 3, 0.2))]

    moments = [moment(index, 0.7 * index, 4 * index % 16, others=bar(index)) for index in range(5)]
    assert np.array_equal(moments[0].sparse_m, drive[0].sparse_m)
    assert scored(moments)["obstacles"]["thin_and_low"]["shown"] > 0.9
    thin = scored([drive[0], *moments[1:]])["obstacles"]["thin_and_low"]
    assert thin["voxels"] >= 10 and thin["seen_through"] > 0.9


def test_a_spinning_lidar_at_rest_shows_nothing_new_and_a_livox_does():
    assert scored([moment(index, posed=False) for index in range(2)])["frames"] == 0
    summary = scored([moment(index, first_row=8 * index, posed=False) for index in range(2)])
    assert summary["frames"] == summary["network"]["right"] == 1


def test_a_rig_that_moves_without_poses_or_with_wrong_ones_is_not_scored(drive):
    assert scored([drive[0], drive[4]._replace(world_from_camera=None)])["frames"] == 0
    sunk = [each._replace(world_from_camera=rigid(None, (0, 0.4, -3))) for each in drive[1:]]
    assert scored([drive[0], *sunk])["frames"] == 0
