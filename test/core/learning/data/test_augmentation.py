import dataclasses

import numpy as np
import pytest

pytest.importorskip("torch")

from jetson_completion_core.datasets import Frame
from jetson_completion_core.learning.data.batches import augment
from jetson_completion_core.learning.data.sources import LoadedFrame
from jetson_completion_core.learning.recipe import Augmentation, Source

ROWS, COLUMNS = np.mgrid[:160, :224]
TRUTH_M = (100 - ROWS / 2 + COLUMNS / 100).astype(np.float32)
RETURNS = (ROWS >= 60) & (ROWS % 2 == 0)
RGB = np.dstack([ROWS, COLUMNS, ROWS * 0]).astype(np.uint8)  # Each pixel says where it is from.
FRAME = Frame("ramp", RGB, TRUTH_M * RETURNS, TRUTH_M, np.where(RETURNS, ROWS // 2, -1))
PLAIN = Augmentation(crop=(64, 96), colour=0)


def samples(source=None, frame=FRAME, count=20, **changes):
    loaded = LoadedFrame(frame, TRUTH_M, 1 / TRUTH_M, source or Source())
    settings, rng = dataclasses.replace(PLAIN, **changes), np.random.default_rng(0)
    return [augment(loaded, settings, rng) for _ in range(count)]


def truth_behind(rgb):
    return TRUTH_M[rgb[..., 0].astype(int), rgb[..., 1].astype(int)]


def test_the_image_and_every_map_are_cropped_mirrored_and_scaled_together():
    gain, mirrored = 12 / np.median(TRUTH_M[RETURNS]), set()
    for rgb, sparse_m, labels_m, completion_m, monocular, _ in samples(typical_depth_m=12):
        truth_m = truth_behind(rgb)
        assert labels_m == pytest.approx(gain * truth_m) and (completion_m == labels_m).all()
        assert (sparse_m == labels_m)[sparse_m > 0].all()
        assert monocular == pytest.approx(1 / truth_m)
        mirrored.add(bool(rgb[0, 0, 1] > rgb[0, 1, 1]))
    assert mirrored == {False, True}


def test_a_hole_takes_returns_and_leaves_labels():
    for rgb, sparse_m, labels_m, *_ in samples(holes=1, far_crops=True):
        scanned = RETURNS[rgb[..., 0].astype(int), 0]
        assert 0 < np.count_nonzero(sparse_m) < scanned.sum()
        assert labels_m.all()
    assert np.count_nonzero(FRAME.sparse_m) == RETURNS.sum()


def test_far_crops_are_farther_and_hold_little_sky():
    plain, far = (samples(count=200, far_crops=on) for on in (False, True))
    assert min(s.rgb[0, 0, 0] for s in far) > 40 > min(s.rgb[0, 0, 0] for s in plain)
    nearest = [np.mean([s.rgb[0, 0, 0] > 85 for s in each]) for each in (plain, far)]
    assert nearest[1] < nearest[0] / 2


def test_uneven_beams_keep_the_share_but_not_the_spacing():
    gaps, shares = set(), []
    for sample in samples(Source(beam_steps=(4,), uneven=1), count=60, far_crops=True):
        gaps.update(np.diff(np.flatnonzero(sample.sparse_m[:, 0])))
        shares.append((sample.sparse_m[24:] > 0).mean())
    assert np.mean(shares) == pytest.approx(1 / 8, rel=0.15)
    assert {6, 8, 10} <= gaps


def test_held_out_beams_are_never_both_input_and_label():
    holed = dataclasses.replace(FRAME, truth_m=TRUTH_M * (COLUMNS < 100))
    for labels in ("beams", "both"):
        for rgb, sparse_m, labels_m, *_ in samples(Source(labels=labels, beam_steps=(2,)), holed):
            has_truth = (rgb[..., 1] <= 100) & (labels == "both")
            scanned = RETURNS[rgb[..., 0].astype(int), 0]
            assert ((sparse_m > 0) ^ (labels_m > 0) == scanned)[~has_truth].all()
            assert labels_m[has_truth & (rgb[..., 1] < 100)].all()


def test_remembered_returns_are_mostly_right_and_never_on_a_fresh_one():
    errors = []
    for sample in samples(Source(remembered=1), typical_depth_m=12):
        remembered = sample.remembered_m > 0
        assert not (remembered & (sample.sparse_m > 0)).any()
        errors += list(sample.remembered_m[remembered] / sample.labels_m[remembered] - 1)
    assert 0.002 < np.median(np.abs(errors)) < 0.02


def test_a_pasted_obstacle_is_in_the_image_the_labels_and_the_returns_alike():
    pasted = [
        s
        for s in samples(Source(obstacles=1), flip=False)
        if s.labels_m.min() < 0.9 * s.labels_m[0, 0] and not s.monocular.any()
    ]
    assert len(pasted) > 10
    for sample in pasted:
        assert (sample.sparse_m == sample.labels_m)[sample.sparse_m > 0].all()
        assert sample.rgb[..., 2].any() or (sample.rgb[..., 0] != sample.rgb[:, :1, 0]).any()


@pytest.mark.parametrize("exact_edges", [False, True])
def test_clutter_changes_the_image_alone(exact_edges):
    source = Source(exact_edges=exact_edges)
    plain, cluttered = (samples(source, count=1, clutter=p, flip=False)[0] for p in (0, 1))
    assert np.array_equal(plain.rgb, cluttered.rgb) == exact_edges
    assert all(map(np.array_equal, plain[1:], cluttered[1:]))


def test_past_the_outermost_beam_the_labels_go_on_for_a_margin():
    full = dataclasses.replace(FRAME, sparse_m=TRUTH_M, beams=None)
    margins_px = set()
    for sample in samples(frame=full, outer_beams=1):
        returned, labelled = sample.sparse_m > 0, sample.labels_m > 0
        assert not returned.all() and labelled[returned].all()
        whole = returned.any(axis=0) & ~labelled.all(axis=0)
        margins_px.update((labelled & ~returned).sum(axis=0)[whole])
    assert margins_px == {14}


def test_remembered_returns_get_range_noise_and_fresh_ones_do_not():
    clean, noisy = (
        samples(Source(remembered=1), count=1, flip=False, remembered_noise_m=most_m)[0]
        for most_m in (0, 0.3)
    )
    off_m = (noisy.remembered_m - clean.remembered_m)[clean.remembered_m > 0]
    assert 0.001 < off_m.std() < 0.35 and np.array_equal(clean.sparse_m, noisy.sparse_m)
    assert np.array_equal(clean.remembered_m > 0, noisy.remembered_m > 0)
