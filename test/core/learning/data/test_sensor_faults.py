"""Unhit bars, mixed returns and camera faults, as `augment` applies them."""

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from jetson_completion_core.datasets import Frame
from jetson_completion_core.learning.data.batches import augment
from jetson_completion_core.learning.data.sources import LoadedFrame
from jetson_completion_core.learning.recipe import Augmentation, Source

ROWS, COLUMNS = np.mgrid[:64, :96]
STRIPES = np.dstack([np.where(COLUMNS % 8 < 4, 100, 160)] * 3).astype(np.uint8)
WALL_M = np.full(ROWS.shape, 3, np.float32)


def samples(truth_m, source=None, count=30, **changes):
    """Of a whole frame with a return in every pixel, which only the changes alter."""
    frame = Frame("scene", STRIPES, truth_m, truth_m)
    loaded = LoadedFrame(frame, truth_m, 1 / truth_m, source or Source())
    settings = Augmentation(crop=truth_m.shape, colour=0, flip=False, **changes)
    rng = np.random.default_rng(0)
    return [augment(loaded, settings, rng) for _ in range(count)]


def test_an_unhit_bar_is_in_the_image_and_the_labels_but_in_no_return():
    for sample in samples(WALL_M, Source(unhit_bars=1), mixed_returns=1):
        bar = sample.labels_m != WALL_M
        assert (sample.sparse_m == WALL_M).all()
        assert bar.any(0).sum() > 30 and bar.sum(0).max() < 12
        assert sample.labels_m[bar].max() <= 0.8 * 3
        assert (sample.completion_m == sample.labels_m).all() and not sample.monocular.any()
        assert (sample.rgb != STRIPES).any(2)[bar].mean() > 0.9


def test_no_remembered_return_shows_the_wall_through_an_unhit_bar():
    frame = Frame("wall", STRIPES, WALL_M * (ROWS % 16 == 0), WALL_M)
    loaded = LoadedFrame(frame, WALL_M, WALL_M, Source(unhit_bars=1, remembered=1))
    rng = np.random.default_rng(0)
    drawn = [augment(loaded, Augmentation(crop=(64, 96)), rng) for _ in range(10)]
    assert any(sample.remembered_m.any() for sample in drawn)
    assert not any(sample.remembered_m[sample.labels_m < 3].any() for sample in drawn)


def test_earlier_scans_may_have_hit_a_bar():
    rng, frame = np.random.default_rng(0), Frame("scene", STRIPES, WALL_M * (ROWS % 8 == 0), WALL_M)
    loaded = LoadedFrame(frame, WALL_M, 1 / WALL_M, Source(unhit_bars=1, remembered=1))
    drawn = [
        augment(loaded, Augmentation(crop=(64, 96), remembered_bars=1), rng) for _ in range(30)
    ]
    ratios = np.concatenate(
        [(each.remembered_m / each.labels_m)[each.labels_m < 3] for each in drawn]
    )
    assert 0.01 < (ratios > 0).mean() < 0.25 and np.abs(ratios[ratios > 0] - 1).max() < 0.03


def test_a_sample_may_get_several_bars():
    drawn = samples(WALL_M, Source(unhit_bars=1), most_pasted=3)
    assert {len(np.unique(each.labels_m)) - 1 for each in drawn} == {1, 2, 3}


@pytest.mark.parametrize(("wall_m", "mixes"), [(3.1, False), (4.0, True), (9.0, False)])
def test_mixed_returns_lie_between_an_edge_and_a_background_close_behind_it(wall_m, mixes):
    truth_m = np.where(COLUMNS < 40, WALL_M, np.float32(wall_m))
    for sample in samples(truth_m, count=5, mixed_returns=1):
        mixed = sample.sparse_m != truth_m
        assert set(COLUMNS[mixed]) == ({40} if mixes else set())
        assert ((sample.sparse_m[mixed] > 3) & (sample.sparse_m[mixed] < wall_m)).all()
        assert (sample.labels_m == truth_m).all()


def test_far_ground_gives_no_mixed_returns():
    ground_m = (1000 / (ROWS + 12)).astype(np.float32)  # Its rows lie 0.2 to 6 m apart.
    for sample in samples(ground_m, count=5, mixed_returns=1):
        assert (sample.sparse_m == ground_m).all()


def test_camera_faults_blur_add_noise_dim_and_glare_and_leave_the_depth_alone():
    seen = set()
    for sample in samples(WALL_M, camera_faults=1):
        rgb = sample.rgb
        assert rgb.dtype == np.uint8
        assert (sample.sparse_m == WALL_M).all() and (sample.labels_m == WALL_M).all()
        if abs(rgb.mean() - 130) > 3:
            seen.add("dim" if rgb.mean() < 130 else "glare")
        elif rgb.std() != STRIPES.std():
            seen.add("blur" if rgb.std() < STRIPES.std() else "noise")
    assert seen == {"dim", "glare", "blur", "noise"}


def test_a_compressed_image_is_among_the_camera_faults():
    files = (cv2.imencode(".jpg", STRIPES, (cv2.IMWRITE_JPEG_QUALITY, q))[1] for q in range(70))
    compressed = {cv2.imdecode(file, cv2.IMREAD_COLOR).tobytes() for file in files}
    drawn = {sample.rgb.tobytes() for sample in samples(WALL_M, camera_faults=1)}
    assert drawn & compressed - {STRIPES.tobytes()}


def test_stray_returns_are_few_and_nearer_and_in_no_label():
    for sample in samples(WALL_M, count=5, stray_returns=1):
        stray = sample.sparse_m != WALL_M
        assert 0 < stray.mean() < 0.06 and (sample.sparse_m[stray] < 0.71 * 3).all()
        assert (sample.labels_m == WALL_M).all() and (sample.rgb == STRIPES).all()
