import numpy as np
import pytest

torch = pytest.importorskip("torch")

from jetson_completion_core.learning import losses
from jetson_completion_core.learning.data.batches import Batch
from jetson_completion_core.learning.model.networks import Prediction
from jetson_completion_core.learning.recipe import LossSettings, Schedule

RNG = np.random.default_rng(0)
A, B = RNG.uniform(0.5, 2, (2, 12, 16))
DEPTH_M = 5 * A


def maps(*arrays):
    return [torch.tensor(np.array(array, float))[None, None] for array in arrays]


def test_the_metric_loss_is_l1_plus_l2_where_the_teacher_is_not_zero():
    assert losses.metric_loss(*maps([[1, 5, 9]], [[2, 2, 0]]), LossSettings()) == pytest.approx(
        (1 + 3) / 2 + (1 + 9) / 2
    )
    shaped = LossSettings(squared=0, root=2, relative=3)
    expected = 2 + 2 * 5**0.5 + 3 * (np.log(2) + np.log(2.5)) / 2
    assert losses.metric_loss(*maps([[1, 5, 9]], [[2, 2, 0]]), shaped) == pytest.approx(expected)
    wary = LossSettings(squared=0, farther=0.5)
    assert losses.metric_loss(*maps([[1, 5]], [[2, 2]]), wary) == pytest.approx((1 + 1.5 * 3) / 2)


def test_ssim_against_a_loop_over_windows():
    values = []
    for row, column in np.ndindex(6, 10):
        a, b = (image[row : row + 7, column : column + 7].ravel() for image in (A, B))
        level = (2 * a.mean() * b.mean() + 1e-4) / (a.mean() ** 2 + b.mean() ** 2 + 1e-4)
        values.append(
            level * (2 * np.cov(a, b, bias=True)[0, 1] + 9e-4) / (a.var() + b.var() + 9e-4)
        )
    assert losses.ssim_loss(*maps(A, B, np.ones_like(A))) == pytest.approx(1 - np.mean(values))


def test_the_edge_loss_compares_gradients():
    expected = sum(np.abs(np.diff(A, axis=axis) - np.diff(B, axis=axis)).mean() for axis in (0, 1))
    assert losses.edge_loss(*maps(A, B, np.ones_like(A))) == pytest.approx(expected)


def test_ripple_is_the_to_and_fro_that_the_teacher_lacks():
    flat_m = np.full((9, 4), 10.0)
    edge_m, stripe_m, holed_m = flat_m.copy(), flat_m.copy(), flat_m.copy()
    edge_m[4:], stripe_m[4], holed_m[0] = 20, 20, 0
    assert losses.ripple_loss(*maps(stripe_m, flat_m)) == pytest.approx(2 * np.log(2))
    for harmless in [
        (edge_m, flat_m),
        (stripe_m, stripe_m),
        (flat_m, stripe_m),
        (stripe_m, holed_m),
    ]:
        assert losses.ripple_loss(*maps(*harmless)) == pytest.approx(0)


def test_a_perfect_student_matches_a_scaled_and_shifted_monocular_teacher():
    sparse_m = DEPTH_M * (RNG.random(A.shape) < 0.2)
    assert max(losses.structure_losses(*maps(DEPTH_M, 3 / DEPTH_M + 0.2, sparse_m))) < 1e-4
    assert min(losses.structure_losses(*maps(5 * B, 3 / DEPTH_M + 0.2, sparse_m))) > 0.1


def test_the_confidence_loss_is_least_at_the_true_error():
    def cost(expected_error):
        depth_m, log_error, target_m = maps([[4]], [[np.log(expected_error)]], [[5]])
        return losses.confidence_loss(Prediction(depth_m, log_error), target_m)

    assert cost(0.503) == pytest.approx(0, abs=1e-6)  # 1 m over the root of 4 m, and the floor.
    assert cost(1.006) == pytest.approx(0.5 + np.log(2) - 1)


def test_the_objective_switches_at_t1_and_t2():
    schedule, settings = (
        Schedule(3, 2, 1),
        LossSettings(sparse=0.5, structure=0.3, ssim=2, edge=4, confidence=0),
    )
    labels_m = DEPTH_M * (RNG.random(A.shape) < 0.25)
    batch, prediction = (
        Batch(*maps(A, labels_m, labels_m, DEPTH_M, 1 / DEPTH_M, 0 * A)),
        Prediction(*maps(5 * B, A)),
    )
    results = [
        losses.objective(prediction, batch, schedule.stage(step), settings) for step in range(6)
    ]
    terms = results[3][1]
    structure = 0.3 * (2 * terms["ssim"] + 4 * terms["edge"])
    first, labels = float(terms["completion"]), 0.5 * float(terms["sparse"])
    assert [float(total) for total, _ in results] == pytest.approx(
        [first] * 3 + [first + labels + float(structure)] * 2 + [labels]
    )
    assert (terms["supervised"], results[5][1]["supervised"]) == pytest.approx(
        (1, (labels_m > 0).mean())
    )
    assert Schedule(3, 2, 1, single_stage=True).stage(0) == "stage2"


def test_the_weights_follow_validation_within_bounds():
    weights = losses.AdaptiveWeights()
    for step in range(9):
        weights.observe({"mae_mm": 200 + step, "rmse_mm": 900 - step})
    assert weights.applied(LossSettings()) == LossSettings(sparse=2)
    weights.observe({"mae_mm": 100, "rmse_mm": 950})
    assert weights.gains == pytest.approx({"sparse": 2**0.5, "edge": 1.25, "ssim": 1.25})


def test_alignment_ignores_hidden_returns_and_refuses_an_inverted_teacher():
    measured_m = DEPTH_M.copy()
    measured_m[::4, ::4] *= 4
    monocular, inverse, known = maps(3 / DEPTH_M + 0.2, 1 / measured_m, np.ones_like(A))
    aligned, usable = losses.align(monocular, inverse, known)
    assert usable and (aligned * maps(DEPTH_M)[0] - 1).abs().max() < 0.005
    assert not losses.align(-monocular, inverse, known)[1]


def test_unknown_pixels_take_no_part_in_the_structure_losses():
    known, spoilt = np.ones_like(A), A.copy()
    known[0, 0], spoilt[0, 0] = 0, 50
    assert losses.edge_loss(*maps(A, spoilt, known)) == 0
    assert losses.ssim_loss(*maps(A, spoilt, known)) == pytest.approx(0, abs=1e-9)


def test_a_recipe_switches_the_ripple_loss_on():
    batch = Batch(*maps(A, DEPTH_M, DEPTH_M, np.full_like(A, 5), 0 * A, 0 * A))
    prediction, settings = Prediction(*maps(DEPTH_M, A)), LossSettings()
    plain, _ = losses.objective(prediction, batch, "stage1", settings)
    total, terms = losses.objective(prediction, batch, "stage1", LossSettings(ripple=3))
    assert total - plain == pytest.approx(3 * terms["ripple"]) and terms["ripple"] > 0.1
