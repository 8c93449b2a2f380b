import pytest

from jetson_completion_core.commands.replay.verdict import verdict
from jetson_completion_core.pipeline.causes import OK, Finding


def said(ours, plain, way="later_scans"):
    network, classical = (
        {"right": right, "seen_through": wrong, "too_near": 0, "known": 0.99, "mae_mm": mae_mm}
        for right, wrong, mae_mm in (ours, plain)
    )
    scores = {"frames": 5, "network": network, "classical": classical, "held_out_by": "time"}
    metrics = {"frames": 5, "scored_against": way, way: scores, "valid_share": 0.8}
    return verdict({**metrics, "settings": {"backend": "auto"}}, [Finding(OK, "alignment", "")])


@pytest.mark.parametrize(
    ("ours", "plain", "headline"),
    [
        ((0.94, 0.02, 300), (0.90, 0.06, 200), "It works on this rig"),
        ((0.85, 0.02, 300), (0.90, 0.06, 200), "It works on this rig"),
        ((0.85, 0.08, 100), (0.90, 0.06, 200), "interpolation does better"),
        ((0.50, 0.40, 100), (0.40, 0.50, 200), "much of the depth is off"),
    ],
)
def test_the_headline_goes_by_right_and_wrong_pixels_not_by_outliers(ours, plain, headline):
    assert headline in said(ours, plain).partition(". ")[0]


def test_half_a_scan_is_named_as_such_and_never_condemns_the_published_depth():
    text = said((0.85, 0.08, 300), (0.9, 0.06, 200), "held_out")
    assert "half of each scan held out" in text and "does better" not in text
    assert "The published depth was scored on later scans" in said((0.9, 0, 1), (0.8, 0, 1))
