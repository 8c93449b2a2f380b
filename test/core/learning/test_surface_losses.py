import numpy as np
import pytest

torch = pytest.importorskip("torch")

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.learning.model.surfaces import Mixture, SurfacePrediction, log_tolerance
from jetson_completion_core.learning.recipe import LossSettings
from jetson_completion_core.learning.surface_losses import (
    doubt_loss,
    mixture_loss,
    no_farther,
    rightness,
    within_reach,
)


def full(value, channels=1, shape=(8, 16)):
    return torch.full((1, channels, *shape), float(value))


def edge_m():
    """A box at 5 m on the left, and a wall at 20 m on the right."""
    depth_m = full(20, shape=(32, 256))
    depth_m[..., :128] = 5
    return depth_m


def cost(target_m, near_share, far_share):
    surfaces = full(np.log(10)), full(0, 16), full(np.log(0.5)), full(np.log(2))
    mixture = Mixture(
        *surfaces, full(near_share, 16), full(far_share, 16), full(-30, 3), full(0, 14)
    )
    return float(mixture_loss(mixture, target_m))


@pytest.mark.parametrize(("depth_m", "share"), [(10, 0.8 * 0.7), (5, 0.2 * 0.7), (20, 0.3)])
def test_a_label_costs_the_log_of_its_surfaces_probability(depth_m, share):
    target_m = full(depth_m, shape=(32, 64))
    target_m[..., ::2] = 0
    assert cost(target_m, 0.2, 0.3) == pytest.approx(-np.log(share), abs=1e-3)


def test_two_surfaces_explain_a_fence_far_better_than_their_mean():
    target_m = full(5, shape=(32, 64))
    target_m[..., ::2, :] = 20
    assert cost(target_m, 1, 0.5) == pytest.approx(np.log(2), abs=1e-3)
    assert cost(target_m, 0, 0) > 10
    assert cost(target_m * 0, 0, 0) == 0


def test_the_tolerance_in_metres():
    depth_m = torch.tensor([2.0, 10, 20, 40, 200])
    tolerance_m = log_tolerance(depth_m.log()).exp() * depth_m
    assert tolerance_m.tolist() == pytest.approx([0.12, 0.35, 0.35, 1.143, 12], rel=1e-3)


@pytest.mark.parametrize(
    ("column", "depth_m", "expected"),
    [
        (40, 5.1, 1),
        (140, 5, 1),  # The box is a little too wide, which is no phantom.
        (200, 5, 0),
        (127, 10, 0),  # A flying pixel.
        (125, 20, 1),
    ],
)
def test_a_surface_is_right_where_a_label_is_close_in_3d(column, depth_m, expected):
    pixel = torch.tensor([[16 * 256 + column]])
    right = rightness(full(depth_m, shape=(32, 256)), edge_m(), pixel)
    assert float(right) == pytest.approx(expected, abs=0.05)


def flat(depth_m, logit):
    """The prediction of a wall, 32x64 pixels, between beams that all hit it."""
    mixture = Mixture(full(np.log(depth_m)), full(0, 16), *[None] * 5, full(0, 14))
    wall_m, logit = full(depth_m, shape=(32, 64)), full(logit, shape=(32, 64)).requires_grad_()
    return SurfacePrediction(wall_m, None, wall_m, logit, None, mixture)


def test_between_sparse_beams_nothing_is_called_a_phantom():
    beams_m = torch.zeros(1, 1, 32, 64)
    beams_m[..., 0, :] = 20
    assert doubt_loss(flat(20, 8), beams_m, LossSettings()) < 0.01
    assert doubt_loss(flat(20, 8), beams_m / 2, LossSettings()) > 7


def test_seeing_through_a_bar_costs_most_and_a_fence_may_be_published_as_solid():
    def pull(truth_m, predicted_m):
        prediction = flat(predicted_m, 0)
        doubt_loss(prediction, truth_m, LossSettings(phantom=0)).backward()
        return prediction.logit.grad[0, 0] * 2 * 32 * 64

    bar_m, fence_m, costs = full(20, shape=(32, 64)), full(20, shape=(32, 64)), LossSettings()
    bar_m[..., 12:14, :], fence_m[..., ::4] = 5, 5
    assert pull(bar_m, 20)[[2, 12], 30].tolist() == pytest.approx(
        [-1, costs.too_far + costs.seen_through]
    )
    assert float(pull(bar_m, 5)[25, 30]) == pytest.approx(costs.too_near)
    assert float(pull(bar_m, 5)[12, 30]) == pytest.approx(-costs.thin)
    assert float(pull(5 * bar_m, 100)[12, 30]) == pytest.approx(
        costs.too_far + costs.seen_through * (8.5 / 25) ** 2
    )
    assert pull(fence_m, 5)[8:24, 8:56].max() <= 0


def test_the_mean_does_not_learn_what_no_return_shows():
    labels_m = full(20, shape=(32, 64))
    labels_m[..., 12, :], labels_m[..., 20, :] = 5, 19
    kept = within_reach(flat(20, 0).mixture, labels_m)[0, 0, :, 0] > 0
    assert (~kept).nonzero().tolist() == [[12]]


@pytest.mark.parametrize(("scene", "right"), [("ground", True), ("step", False)])
def test_between_two_beams_the_far_ground_is_right_and_the_air_behind_a_step_is_not(scene, right):
    rows = torch.arange(64.0)[:, None].expand(64, 64)
    ground_m = 400 / (rows - 12).clamp(min=1)  # 20 m at row 32, and a quarter more at row 28.
    truth_m = ground_m if scene == "ground" else torch.where(rows < 30, 25.0, 20.0)
    measured_m, between_m = (truth_m * (rows % 4 == 0))[None, None], full(22.2, shape=(64, 64))
    assert (float(rightness(between_m, measured_m, torch.tensor([[30 * 64 + 32]]))) > 0.5) == right


@pytest.mark.parametrize(("ratio", "expected_m"), [(0, [4, 19, 60]), (1.1, [4, 19, 22])])
def test_labels_behind_every_return_around_them_can_be_limited(ratio, expected_m):
    candidates = full(0, 14)
    candidates[:, 5] = np.log(2)
    mixture = Mixture(full(np.log(10)), full(0, 16), *[None] * 5, candidates)
    target_m = full(0, shape=(32, 64))
    target_m[..., 0, :3] = torch.tensor([4, 19, 60])
    limited_m = no_farther(mixture, target_m, ratio)
    assert limited_m[limited_m > 0].tolist() == pytest.approx(expected_m)


def test_a_limit_in_front_of_the_farthest_return_is_refused():
    with pytest.raises(SettingsError, match="such as 1.03"):
        LossSettings(farthest=0.03)
