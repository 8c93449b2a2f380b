import pytest

pytest.importorskip("rosbags")

import bags
from rigs import Rig

from jetson_completion_core.rig.parameter_file import read_parameters


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return "check", bags.write(tmp_path / "bag", bags.entries(Rig())), "--out", "my rig.yaml"


def test_the_saved_file_holds_the_flags_and_the_printed_command_names_it(command, cli, tmp_path):
    for limit_m in 30, 12:
        printed = cli(*command, "--output.max-depth-m", limit_m)
        assert read_parameters(tmp_path / "my rig.yaml").output.max_depth_m == limit_m
    assert f"'params_file:={tmp_path}/my rig.yaml' image:=/cam/image_raw" in printed


def test_no_file_is_written_for_a_rig_that_will_not_work(command, cli, tmp_path):
    assert "my rig.yaml was not written" in cli(*command, "--sync.lidar-offset-s", 99, status=1)
    assert not (tmp_path / "my rig.yaml").exists()


def test_a_file_that_the_user_has_edited_is_never_replaced(command, cli, tmp_path):
    (tmp_path / "my rig.yaml").write_text("# mine")
    assert "was not written by `check`" in cli(*command, status=1)
    assert (tmp_path / "my rig.yaml").read_text() == "# mine"
