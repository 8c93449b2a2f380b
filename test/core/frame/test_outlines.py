"""An object's own pattern, which behaves as a cover's does."""

import numpy as np
import pytest
from spoiled import CLOTH, covered, faults, noisy
from walks import CRATES, ahead, changed, room, run, solid, walk


def beside_a_van(left_m, speed_m_s):
    def scene(time_s):
        along_m = np.add((1, 6), speed_m_s * time_s)
        return [solid(along_m, (left_m, left_m + 1.6), (0.1, 2.2), 0.4), *room(30, 5), *CRATES[1:]]

    def with_a_logo(frame):
        return np.where((frame.solid == 0)[..., None], noisy(CLOTH, frame.time_s), frame.rgb)

    return changed(walk(scene, ahead(speed_m_s), 8), rgb=with_a_logo)


@pytest.mark.parametrize(("left_m", "speed_m_s"), [(0.9, 1.5), (1.2, 3)])
def test_a_patterned_van_that_keeps_pace_alongside_keeps_its_depth(left_m, speed_m_s):
    results = run(beside_a_van(left_m, speed_m_s))
    assert not any(each.prepared.image_fault for each in results)
    assert results[-1].right(results[-1].frame.solid == 0) > 0.6


def test_cloth_that_reaches_past_the_van_is_still_noticed():
    assert faults(covered(beside_a_van(0.9, 1.5), 0, np.s_[:, :230]))[-1]


def test_cloth_that_ends_where_a_wall_ends_is_noticed_as_that_end_comes_nearer():
    frames = walk([solid((-3, 6), (1.2, 1.8), (0, 2.4), 0.5), *room(30, 5)], ahead(0.4), 12)
    assert faults(covered(frames, 0, np.s_[:, :116]))[-1] and not any(faults(frames))
