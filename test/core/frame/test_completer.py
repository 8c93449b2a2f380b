import numpy as np
import pytest
from rigs import Rig

from jetson_completion_core import CompletionError, DepthCompleter
from jetson_completion_core.errors import FrameError
from jetson_completion_core.geometry.transforms import apply


@pytest.fixture(scope="module")
def scene():
    rig = Rig()
    return rig.rgb, rig.camera.project(apply(rig.camera_from_lidar, rig.points_m)), rig.truth_m


@pytest.fixture(scope="module", params=["onnxruntime", "classical"])
def completer(request):
    with DepthCompleter(backend=request.param) as opened:
        yield opened


@pytest.mark.parametrize("shape", [(1, 1), (33, 47), (228, 304), (5, 3000), (900, 1600)])
@pytest.mark.parametrize("share", [0, 1e-9, 0.002, 1])
def test_any_size_and_density_gives_finite_positive_depth(completer, shape, share):
    rng = np.random.default_rng(0)
    sparse_m = (rng.random(shape) < share) * rng.uniform(0.1, 300, shape)
    sparse_m[-1, 0] = 7 * (share > 0)
    result = completer.complete(np.zeros((*shape, 3), np.uint8), sparse_m)
    assert result.depth_m.shape == result.confidence.shape == result.valid.shape == shape
    assert (result.depth_m.dtype, result.confidence.dtype, result.valid.dtype) == ("f4", "f4", bool)
    assert np.isfinite(result.depth_m).all() and result.depth_m.min() > 0
    assert 0 <= result.confidence.min() <= result.confidence.max() <= 1
    assert result.valid.any() == (share > 0)


def test_one_point_supports_only_its_surroundings(completer, scene):
    sparse_m = np.zeros_like(scene[1])
    sparse_m[100, 100] = 7
    result = completer.complete(scene[0], sparse_m)
    assert result.depth_m[100, 100] == pytest.approx(7, rel=0.05)
    assert result.valid[100, 100] and result.valid.mean() < 0.02


@pytest.mark.parametrize("grey", [0, 255])
def test_a_blank_image_and_a_twentieth_of_the_scan_still_give_depth_with_less_confidence(
    scene, grey
):
    rgb, sparse_m, truth_m = scene
    thin_m = sparse_m * (np.random.default_rng(0).random(sparse_m.shape) < 0.05)
    with DepthCompleter() as completer:
        whole, thin = (
            completer.complete(rgb, sparse_m),
            completer.complete(np.full_like(rgb, grey), thin_m),
        )
    assert np.median(np.abs(thin.depth_m / truth_m - 1)) < 0.02
    assert thin.confidence.mean() < whole.confidence.mean()


def test_the_result_scales_with_the_scene(scene):
    with DepthCompleter() as completer:
        road, room = (completer.complete(scene[0], scene[1] * scale).depth_m for scale in (4, 0.25))
    assert np.abs(road / room / 16 - 1).max() < 0.005


def test_the_support_radius_can_be_set(scene):
    sparse_m = scene[1].copy()
    sparse_m[50:130, 100:200] = 0
    valid = [
        DepthCompleter(support_radius_px=radius).complete(scene[0], sparse_m).valid
        for radius in (0, 60)
    ]
    assert [mask[90, 150] for mask in valid] == [False, True]


def test_nan_means_no_return_and_the_inputs_stay_as_they_were(completer, scene):
    holed_m = np.where(scene[1] > 0, scene[1], np.nan)
    assert (
        completer.complete(scene[0], holed_m).depth_m == completer.complete(*scene[:2]).depth_m
    ).all()
    assert np.isnan(holed_m).any()


def test_wrong_arrays_and_settings_name_the_cause(completer, scene):
    rgb, sparse_m, _ = scene
    for arguments, cause in (
        ((rgb / 255, sparse_m), "HxWx3 uint8"),
        ((rgb, sparse_m[1:]), "191, 320"),
        ((rgb, sparse_m.astype(np.uint16)), "divide a KITTI PNG by 256"),
    ):
        with pytest.raises(CompletionError, match=cause):
            completer.complete(*arguments)
    with pytest.raises(CompletionError, match="did you mean 'pixel_budget'"):
        DepthCompleter(pixel_buget=5000)


def test_nan_from_the_backend_is_never_returned_and_the_next_frame_is_fine(scene, monkeypatch):
    completer = DepthCompleter()
    with monkeypatch.context() as patch:
        patch.setattr(
            completer.backend, "infer", lambda _, sparse_m: (sparse_m * np.nan, sparse_m * 0)
        )
        with pytest.raises(FrameError, match="NaN"):
            completer.complete(*scene[:2])
    assert completer.complete(*scene[:2]).valid.all()
