from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from rigs import Rig, box, wall

from jetson_completion_core import DepthCompleter
from jetson_completion_core.frame.completion import enlarge_surface
from jetson_completion_core.frame.mask import Masking
from jetson_completion_core.frame.network import NetworkInput, NetworkRun
from jetson_completion_core.frame.returns import Returns
from jetson_completion_core.frame.tuning import SURFACE_CONFIDENCE
from jetson_completion_core.geometry.resizing import resized_nearest
from jetson_completion_core.geometry.transforms import apply

VERSION_1 = Path(__file__).parents[2] / "stored/version1/model.onnx"


def masked(sparse_m, top, *maps):
    least = np.full([-(-side // 4) for side in sparse_m.shape], SURFACE_CONFIDENCE, np.float32)
    frame = NetworkInput(None, None, sparse_m, None, (top, top), sparse_m.max(), lambda: least)
    return Masking(frame, NetworkRun(top, maps), np.zeros(sparse_m.shape, bool)).completion()


def test_the_surface_is_unknown_in_doubt_and_never_contradicts_a_return():
    sparse_m = np.zeros((6, 5), np.float32)
    sparse_m[2, :2] = 4, 30
    mean_m, surface_m, confidence = (np.full((2, 5), v, np.float32) for v in (9, 10, 0.9))
    confidence[0, :3] = 0.99 * SURFACE_CONFIDENCE
    result, expected_m = masked(sparse_m, 2, mean_m, confidence, surface_m), np.full((6, 5), np.nan)
    expected_m[2:4] = [[4, 30, np.nan, 10, 10], [10, 10, 10, 10, 10]]
    np.testing.assert_array_equal(result.surface_m, expected_m)
    # The return behind the surface may be one that the camera cannot see.
    assert result.depth_m[2, :2].tolist() == [4, 9] and (result.depth_m[3:] == 9).all()
    assert result.confidence[2, :2].tolist() == pytest.approx([1, SURFACE_CONFIDENCE])
    assert not result.confidence[[0, 1, 4, 5]].any() and not result.valid[[0, 1, 4, 5]].any()


@pytest.mark.parametrize(("top", "rows"), [(0, 30), (3, 22), (9, 21), (6, 3), (29, 1)])
def test_a_mask_that_two_threads_share_has_each_row_in_its_place(top, rows):
    rng, shape = np.random.default_rng(0), (30, 10)
    least = rng.choice(np.float32([0.2, 0.6]), (8, 3))
    maps = tuple(rng.uniform(0.01, 1, (3, rows, 10)).astype(np.float32))
    frame = NetworkInput(
        None, None, np.zeros(shape, np.float32), None, (top, top), 9.0, lambda: least
    )
    off_scene = rng.random(shape) < 0.1
    masking = Masking(frame, NetworkRun(top, maps), off_scene)
    masking.take_a_share()
    result, band = masking.completion(), np.s_[top : top + rows, :10]
    known = (maps[1] >= least.repeat(4, 0).repeat(4, 1)[band]) & ~off_scene[band]
    expected_m, margins = np.where(known, maps[2], np.nan), ((top, 30 - top - rows), (0, 0))
    np.testing.assert_array_equal(
        result.surface_m, np.pad(expected_m, margins, constant_values=np.nan)
    )
    np.testing.assert_array_equal(result.depth_m, np.pad(maps[0], margins, "edge"))


def test_the_mean_is_never_farther_than_the_farthest_return():
    sparse_m, ones = np.array([[4, 30, 0, 0]], np.float32), np.ones((1, 4), np.float32)
    mean_m = np.array([[4, 30, 29, 200]], np.float32)
    result = masked(sparse_m, 0, mean_m, ones, mean_m)
    assert result.depth_m.tolist() == [[4, 30, 29, 30]]


@pytest.mark.parametrize("pixel_budget", [320 * 192, 200 * 120])
@pytest.mark.parametrize(
    "settings", [{}, {"model": "large"}, {"model": VERSION_1}, {"backend": "classical"}]
)
def test_every_model_keeps_the_returns_and_leaves_the_air_empty(settings, pixel_budget):
    rig = Rig([wall(), box(5)], elevations_deg=(22, -22, 24))
    sparse_m = rig.camera.project(apply(rig.camera_from_lidar, rig.points_m))
    with DepthCompleter(pixel_budget=pixel_budget, **settings) as completer:
        result = completer.complete(rig.rgb, sparse_m)
    assert (result.surface_m == sparse_m)[sparse_m > 0].all()
    flying = [((m > 6) & (m < 18)).sum() for m in (result.surface_m, result.depth_m)]
    assert flying[0] <= 0.05 * flying[1]
    assert (result.surface_m > 0).mean() > 0.85


def test_enlarging_interpolates_a_slope_but_not_an_edge():
    row_m = np.float32([[10, 10.1, 10.2, 20, np.nan, 20]])
    expected_m = [10, 10.025, 10.075, 10.125, 10.175, 10.2, 20, 20, np.nan, np.nan, 20, 20]
    large_m = enlarge_surface(row_m, Returns.blank(), np.empty((1, 12), np.float32))
    np.testing.assert_allclose(large_m[0], expected_m, rtol=1e-6)
    assert resized_nearest(np.arange(6)[None], 2, 1).tolist() == [[1, 4]]


@pytest.mark.parametrize("model, rows", [("generated", 80), ("large", 80), (VERSION_1, 96)])
def test_the_network_gets_no_more_rows_than_its_file_needs(model, rows):
    sparse_m, rgb = np.zeros((192, 96), np.float32), np.full((192, 96, 3), 90, np.uint8)
    sparse_m[60:121:6] = 5
    with DepthCompleter(model, "onnxruntime") as completer:
        infer = completer.backend.infer = mock.Mock(wraps=completer.backend.infer)
        assert completer.complete(rgb, sparse_m).surface_m[60:121] == pytest.approx(5, rel=0.02)
    assert len(infer.call_args.args[0]) == rows
