"""The shipped weights on real recordings. The limits sit just above docs/accuracy.md's figures."""

import json

import pytest

pytest.importorskip("scipy")


@pytest.fixture
def scores(cli, data, tmp_path):
    def run(folder, *flags):
        cli("evaluate", data / folder, "--json", tmp_path / "scores.json", *flags)
        return json.loads((tmp_path / "scores.json").read_text())

    return run


@pytest.mark.parametrize(
    ("folder", "limits"),
    [
        ("kitti_val_64", {"rmse_mm": 760, "mae_mm": 220}),
        ("kitti_val_32", {"rmse_mm": 930, "mae_mm": 275}),
        ("kitti_val_16", {"rmse_mm": 1110, "mae_mm": 345}),
        ("nyu_val", {"rel": 0.0203}),
    ],
)
def test_the_default_model_keeps_its_scores(scores, folder, limits):
    measured = scores(folder)
    assert {name: measured[name] for name in limits if measured[name] > limits[name]} == {}
    assert measured["valid_share"] > 0.99


def test_confidence_finds_the_errors_and_a_black_image_costs_little(scores):
    seeing, blind = scores("kitti_val_64"), scores("kitti_val_64", "--black")
    assert seeing["confident_rmse_mm"] < seeing["rmse_mm"] / 2
    assert all(blind[name] < 1.1 * seeing[name] for name in ("rmse_mm", "mae_mm"))


@pytest.mark.parametrize("folder", ["kitti_val_64", "kitti_val_32", "kitti_val_16"])
def test_the_generated_model_beats_linear_interpolation(scores, folder):
    measured = scores(folder, "--model", "generated", "--baseline", "linear")
    assert all(measured[name] < measured["baseline"][name] for name in ("rmse_mm", "mae_mm"))


def test_error_pictures_are_written(scores, tmp_path):
    assert scores("other_rigs", "--pictures", tmp_path)["labels"] == "held-out beams"
    assert len(list(tmp_path.glob("*.png"))) == 2
