import numpy as np
import pytest

from jetson_completion_core.evaluation.metrics import Scores, depth_errors
from jetson_completion_core.evaluation.series import Series


def test_each_metric_against_values_worked_out_by_hand():
    errors = depth_errors(np.array([11.0, 14, 4, 99]), np.array([10.0, 20, 2, 0]))
    assert errors == pytest.approx(
        {
            "rmse_mm": 3696.85,  # The root of (1 + 36 + 4) / 3.
            "mae_mm": 3000,
            "irmse_per_km": 144.962,  # Of 9.091, 21.429 and 250.
            "imae_per_km": 93.506,
            "rel": 1.4 / 3,
            "within_5_percent": 0,
            "delta1": 1 / 3,
            "delta2": 2 / 3,
            "delta3": 2 / 3,
        },
        rel=1e-5,
    )


def test_the_root_is_taken_per_image_and_bands_go_by_the_truth():
    scores = Scores()
    scores.add(np.full(9, 4.0), np.full(9, 3.0))
    scores.add(np.full(2, 42.0), np.full(2, 39.0))
    summary = scores.summary()
    assert summary["rmse_mm"] == 2000
    assert {band: row["mae_mm"] for band, row in summary["bands"].items()} == {
        "0-5 m": 1000,
        "20-40 m": 3000,
    }


def test_a_series_stays_small_and_spans_the_whole_run():
    series = Series(64)
    for value in range(10_000):
        series.add({"value": value})
    assert len(series.column("value")) < 64
    assert series.spread("value")["median"] == pytest.approx(5000, rel=0.05)
