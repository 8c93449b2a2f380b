import shlex
from pathlib import Path

import pytest

pytest.importorskip("torch")

from jetson_completion_core.learning.adapt import judged

MODEL = Path("/my run/model.onnx")


def scores(mae_mm=300, known=0.96, seen_through=0.02, phantoms=40, thin=0.2):
    return {
        "mae_mm": mae_mm,
        "rmse_mm": 3 * mae_mm,
        "published": {"right": 0.8, "known": known, "seen_through": seen_through},
        "obstacles": {"published": {"phantoms": phantoms} if phantoms else {}},
        "thin_obstacles": {"found": 0.5, "seen_through": thin},
    }


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"known": 0.89}, "known went from 96.0% to 89.0%"),
        ({"seen_through": 0.03}, "seen through went from 2.0% to 3.0%"),
        ({"phantoms": 60}, "phantoms a frame went from 40 to 60"),
        ({"thin": 0.3}, "care for thin obstacles"),
    ],
)
def test_a_lower_mean_error_does_not_excuse_a_loss(change, words):
    result = judged(scores(), scores(200, **change), MODEL)
    assert not result["better"] and words in result["verdict"]


def test_a_better_model_gets_a_launch_argument_that_a_shell_keeps_whole():
    result = judged(scores(phantoms=0), scores(200, phantoms=0), MODEL)
    assert shlex.split(result["verdict"])[-1] == f"model:={MODEL}" and result["better"]
    assert not judged(scores(), scores(299), MODEL)["better"]
