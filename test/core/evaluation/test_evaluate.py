import json

import pytest

SCENE = "generated:streets:1:900000"


def test_evaluate_scores_in_3d_beside_the_raw_lidar(cli, tmp_path):
    scores = tmp_path / "scores.json"
    scores.touch()
    flags = "--limit", 1, "--json", scores, "--pictures", tmp_path / "pictures"
    for precision in ("fp32", "int8"):
        assert "Raw LiDAR" in cli("evaluate", SCENE, *flags, "--precision", precision)
    obstacles = json.loads(scores.read_text())["obstacles"]
    assert obstacles["lidar"]["phantoms"] == obstacles["published"]["lost"] == 0
    assert obstacles["published"]["found"] > obstacles["lidar"]["found"]
    assert len(list(tmp_path.glob("pictures/*.png"))) == 1


def test_several_models_share_one_table_and_score_as_each_does_alone(cli, tmp_path):
    def scores(*flags):
        printed = cli("evaluate", SCENE, "--limit", 1, "--json", tmp_path / "scores.json", *flags)
        return printed.splitlines(), json.loads((tmp_path / "scores.json").read_text())

    lines, both = scores("--model", "generated", "large", "--pictures", tmp_path / "pictures")
    assert both["models"]["large"] == scores("--model", "large")[1]
    assert both["rmse_mm"] == both["models"]["generated"]["rmse_mm"]
    assert both["rmse_mm"] != both["models"]["large"]["rmse_mm"]
    for name, each in {**both["models"], "classical baseline": both["baseline"]}.items():
        (row,) = [line[len(name) :].split() for line in lines if line.startswith(f"{name}  ")]
        assert row[:2] == [f"{each['rmse_mm']:.0f}", f"{each['mae_mm']:.0f}"]
    assert len(list(tmp_path.glob("pictures/*.png"))) == 1


def test_a_dataset_without_calibration_needs_the_focal_length(cli, data):
    command = "evaluate", data / "kitti_official_16", "--limit", 1
    assert "no score in 3D" in cli(*command)
    assert "Obstacles in 3D, over 1 frames" in cli(*command, "--focal-px", 721)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("streets_0900000_0.png", lambda own: ("evaluate", SCENE, "--pictures", own.parent)),
        ("model.onnx", lambda own: ("evaluate", SCENE, "--json", own)),
        ("notes.json", lambda own: ("benchmark", "--json", own)),
        ("demo.png", lambda own: ("demo", "--out", own.parent)),
    ],
)
def test_a_file_of_the_users_is_never_replaced(cli, tmp_path, name, words):
    (tmp_path / name).write_text('{"mine": 1}')
    assert "was not written by" in cli(*words(tmp_path / name), status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}']
