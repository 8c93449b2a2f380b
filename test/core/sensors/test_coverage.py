import cv2
import numpy as np
import pytest

from jetson_completion_core.geometry.coverage import Coverage, supported_pixels


def beams(gap_px, rows=slice(60, 181)):
    sparse_m = np.zeros((240, 321), np.float32)
    sparse_m[rows][::gap_px, ::2] = 10
    return sparse_m


@pytest.mark.parametrize("gap_px", [6, 12, 24, 30])
def test_the_gap_between_beams_is_measured_and_filled(gap_px):
    coverage = Coverage.of_map(beams(gap_px))
    assert coverage.half_gap_px == pytest.approx(gap_px / 2, rel=0.1)
    assert supported_pixels(beams(gap_px))[60:181].all()


def test_wide_gaps_count_by_the_area_that_they_cover():
    sparse_m = beams(24, slice(0, 169)) + beams(6, slice(174, 240))
    assert Coverage.of_map(sparse_m).half_gap_px == pytest.approx(12, rel=0.1)


def test_a_narrow_margin_past_the_outermost_beams_is_valid():
    rows = np.flatnonzero(supported_pixels(beams(24))[:, 160])
    assert 6 <= 60 - rows[0] <= 12 and 6 <= rows[-1] - 180 <= 12


@pytest.mark.parametrize("gap_px", [6, 24])
def test_a_hole_is_unknown_up_to_the_returns_around_it(gap_px):
    sparse_m = beams(gap_px)
    sparse_m[85:156, 100:220] = 0
    valid = supported_pixels(sparse_m)
    assert not valid[91:152, 130:190].any()
    assert valid[sparse_m > 0].all() and valid[60:181, :90].all()


def test_a_lone_return_is_valid_wherever_it_lies_in_its_cell():
    for row, column in np.ndindex(3, 3):
        sparse_m = np.zeros((50, 50), np.float32)
        sparse_m[21 + row, 30 + column] = 5
        valid = supported_pixels(sparse_m)
        moments = cv2.moments(valid.view(np.uint8))
        assert (moments["m01"] / moments["m00"], moments["m10"] / moments["m00"]) == (22, 31)


def test_validity_follows_the_local_density():
    sparse_m = np.zeros((480, 640), np.float32)
    sparse_m[::4, :520:2] = sparse_m[::36, 520::2] = 10
    sparse_m[200:240, 100:160] = 0  # No taller than a gap in the sparse part.
    valid = supported_pixels(sparse_m)
    assert valid[:460, 540:].all() and not valid[208:234, 115:145].any()
