from unittest import mock

import numpy as np
import pytest

from jetson_completion_core.evaluation.obstacles import back_projected
from jetson_completion_core.geometry.transforms import apply
from jetson_completion_core.simulation.drive import SCENES, Drive
from jetson_completion_core.simulation.people import Walker
from jetson_completion_core.simulation.scenery import Scenery


def extents_m(walker, walked_m):
    """The lowest and highest corner of each part of the body, as two Nx3 arrays."""
    place = Scenery(np.random.default_rng(0))
    walker.add_to(place, walked_m)
    centres_m = np.array([solid.centre_m for solid in place.solids])
    halves_m = np.array([np.abs(solid.rotation) @ solid.half_size_m for solid in place.solids])
    return centres_m - halves_m, centres_m + halves_m


@pytest.mark.parametrize("seed", range(4))
def test_a_walker_keeps_to_the_ground_and_swings_its_legs_once_a_stride(seed):
    walker = Walker(Scenery(np.random.default_rng(seed)))
    lengths_m = []
    for walked_m in np.linspace(0, 1.4, 9):
        low_m, high_m = extents_m(walker, walked_m)
        feet = low_m[:, 2] < 0.2
        assert abs(low_m[:, 2].min()) < 0.05 and 1.2 <= high_m[:, 2].max() <= 1.95
        lengths_m.append(high_m[feet, 0].max() - low_m[feet, 0].min())
    assert lengths_m[0] == pytest.approx(lengths_m[8]) == pytest.approx(lengths_m[4])
    assert lengths_m[2] == pytest.approx(lengths_m[6]) and lengths_m[2] > lengths_m[0] + 0.1


def test_the_walker_in_the_aisle_throws_a_shadow_on_the_floor():
    drive = Drive(SCENES["aisle"])
    rgb, depth_m = drive.render(3.0)
    with mock.patch("jetson_completion_core.simulation.camera.lit_share", return_value=1):
        unshaded = drive.render(3.0)[0]
    darker = unshaded.astype(int).sum(axis=2) - rgb.sum(axis=2) > 30
    points_m = apply(
        drive.pose(3.0) @ drive.body_from_camera, back_projected(depth_m * darker, drive.camera)
    )
    assert (rgb <= unshaded).all() and np.count_nonzero(points_m[:, 2] < 0.01) > 100
