"""Verdicts on scenes that hold little evidence."""

import numpy as np
import pytest

pytest.importorskip("rosbags")

import bags
import drives

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.judging import sample
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.calibration.hypotheses import NEARBY
from jetson_completion_core.calibration.trial import Trial
from jetson_completion_core.calibration.verdict import RIGHT, WRONG, judge
from jetson_completion_core.geometry.transforms import rigid, rotation_about
from jetson_completion_core.rig.settings import PipelineSettings


@pytest.fixture(scope="module")
def few_things(tmp_path_factory):
    floor, wall, *things = drives.yard(16)
    content = drives.drive([floor, wall, *things[::3]], drives.weaving(1), 16, bags.MESSAGES, 0.3)
    with Bag(bags.write(tmp_path_factory.mktemp("few") / "bag", content)) as bag:
        (sampler,) = sample([Playback(bag, Selection(), PipelineSettings())])[0].samplers.values()
    return sampler.frames


def answer(frames, turn_deg):
    turn = rigid(rotation_about(np.radians(turn_deg)))
    turned = [each.mounted(turn @ each.camera_from_lidar) for each in frames]
    return judge(Trial(turned), (), NEARBY).answer


@pytest.mark.parametrize("turn_deg", [(1.4, 0, 0), (-1.4, 0, 0), (0, 0, 1.6), (0, 0, -1.6)])
def test_a_rotation_is_not_called_right_because_a_part_of_it_fits_better(turn_deg, few_things):
    assert answer(few_things, turn_deg) == WRONG


@pytest.mark.parametrize("turn_deg", [(0, 0, 0), (0.5, 0, 0), (0, 0, 0.6)])
def test_a_small_error_stops_no_depth(turn_deg, few_things):
    assert answer(few_things, turn_deg) == RIGHT
