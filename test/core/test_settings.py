import pytest

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.inference.model_file import shipped_folder
from jetson_completion_core.pipeline.parameter_file import parameter_text, read_parameters
from jetson_completion_core.pipeline.settings import PipelineSettings
from jetson_completion_core.settings import entries, updated

CLEAN = """/**:
  ros__parameters:
    use_sim_time: true
    camera_from_lidar: [0.0, 0.0, 0.5, 0.0, 0.0, 0.0, 1.0]
    sync:
      tolerance_s: 1.0
"""
EXPECTED = updated(
    PipelineSettings(), {"camera_from_lidar": [0, 0, 0.5, 0, 0, 0, 1], "sync.tolerance_s": 1}
)


def read(tmp_path, content):
    (tmp_path / "rig.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_parameters(tmp_path / "rig.yaml")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(".0", ""),
        CLEAN.replace("sync:\n      ", "sync.").replace("s: 1.0", "s: 1e0"),
        CLEAN.replace("/**", "/front/jetson_completion")
        + "other:\n  ros__parameters:\n    speed: 3",
        parameter_text(EXPECTED),
    ],
)
def test_a_parameter_file_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("tolerance_s", "tolerence"), "did you mean 'sync.tolerance_s'"),
        (CLEAN.replace("s: 1.0", "s: 0,5"), "must be a number, not '0,5'"),
        (CLEAN.replace("s: 1.0", "s: -1"), "from 0 to 10"),
        (CLEAN.replace("0.5, ", ""), "camera_from_lidar: a transform is 7 numbers"),
        (CLEAN.replace("1.0]", "3.0]"), "unit quaternion"),
        (CLEAN.replace("    sync", "\tsync"), "not valid YAML"),
        (CLEAN + "    sync:\n      rate: camera", "'sync' is set twice"),
        (CLEAN.replace("ros__", "ros_"), "outside any node's parameters"),
        ("", "should hold"),
    ],
)
def test_a_wrong_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(SettingsError, match=cause):
        read(tmp_path, content)


def test_the_shipped_file_and_the_manual_give_every_parameter_at_its_default():
    path = shipped_folder("config") / "completion.yaml"
    manual = (path.parents[1] / "docs/node.md").read_text("utf-8")
    assert read_parameters(path) == PipelineSettings()
    for entry in entries(PipelineSettings()):
        assert f"{entry.name.rpartition('.')[2]}:" in path.read_text()
        assert f"`{entry.name}`" in manual
