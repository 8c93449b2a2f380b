import numpy as np
import pytest
from rigs import CAMERA, Rig, box, wall

from jetson_completion_core.evaluation.later_scans import LaterScans, Moment
from jetson_completion_core.geometry.transforms import rigid

ROWS = np.arange(CAMERA.height)[:, None]


def moment(index, ahead_m=0.0, first_row=0, posed=True):
    """A floor, a box and a wall from `ahead_m` along the way, with one row in 16 as the input."""
    rig = Rig([wall(20 - ahead_m), box(8 - ahead_m, 1.5), box(0.5, 0, -1.6, (100, 100, 0.2))])
    pose = rigid(None, (0, 0, ahead_m)) if posed else None
    sparse_m = rig.truth_m * (ROWS % 16 == first_row)
    depths_m = {"network": rig.truth_m.copy(), "classical": rig.truth_m} if index == 0 else None
    return Moment(index / 10, CAMERA, pose, rig.rgb, sparse_m, depths_m)


def scored(moments):
    later = LaterScans()
    for each in moments:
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


def test_a_spinning_lidar_at_rest_shows_nothing_new_and_a_livox_does():
    assert scored([moment(index, posed=False) for index in range(2)])["frames"] == 0
    summary = scored([moment(index, first_row=8 * index, posed=False) for index in range(2)])
    assert summary["frames"] == summary["network"]["right"] == 1


def test_a_rig_that_moves_without_poses_or_with_wrong_ones_is_not_scored(drive):
    assert scored([drive[0], drive[4]._replace(world_from_camera=None)])["frames"] == 0
    sunk = [each._replace(world_from_camera=rigid(None, (0, 0.4, -3))) for each in drive[1:]]
    assert scored([drive[0], *sunk])["frames"] == 0
