import argparse
from pathlib import Path

import pytest

from jetson_completion_core.commands.options import rig_settings
from jetson_completion_core.errors import SettingsError
from jetson_completion_core.inference.model_file import shipped_folder
from jetson_completion_core.rig.parameter_file import parameter_text, read_parameters
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.settings import entries, updated
from jetson_completion_ros.arguments import readable_by_rcl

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


def repeated(form):
    """Each line holds the line before it, by alias."""
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {form.format(f'*a{n} ')}\n" for n in range(60)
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
        CLEAN.replace("\n", "\r"),
        CLEAN + "    model:\n    camera:\n    threads: ~\n    motion.body_from_lidar: ''",
        CLEAN.replace("/**", "jetson_completion")
        + "/**:\n  ros__parameters: {sync.tolerance_s: 2}",
        CLEAN.replace("/**", "/front/**"),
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
        (CLEAN + "    model: 2024-13-45", "line 7 has the value '2024-13-45'"),
        (CLEAN + "    threads: " + "9" * 5000, "not a usable number"),
        (CLEAN + "    threads: " + ":".join(["1"] * 30_000), "not a usable number"),
        (CLEAN + "    model: " + "[" * 5000, "nested more than 40 levels"),
        (CLEAN + "    model: &a [*a]", "more than 100000 values"),
        (CLEAN + repeated("[{0}, {0}, {0}, {0}]"), "more than 100000 values"),
        (CLEAN + repeated("{{<<: [{0}, {0}, {0}]}}"), "more than 100000 values"),
        (CLEAN + repeated("{{a: {0}}}"), "nested more than 40 levels"),
        (CLEAN + "#" * 2**20, "too large"),
        (CLEAN.encode() + b"# caf\xe9 ", "not text in UTF-8"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_a_wrong_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(SettingsError, match=cause):
        read(tmp_path, content)


def test_a_leading_zero_is_not_octal(tmp_path):
    assert read(tmp_path, CLEAN + "    sync.queue_size: 010").sync.queue_size == 10


SECTIONS = """/front/jetson_completion:
  ros__parameters: {threads: 3}
rear:
  jetson_completion:
    ros__parameters: {threads: 4, model: }
/rear/**:
  ros__parameters: {threads: 2, backend: classical}
/**:
  ros__parameters: {threads: 1, model: generated, camera_from_lidar: , sync.rate: }
"""


@pytest.mark.parametrize(
    ("namespace", "expected"),
    [
        ("/front", {"threads": 3, "model": "generated"}),
        ("/rear", {"threads": 4, "backend": "classical"}),
        ("/", {"threads": 1, "model": "generated"}),
    ],
)
def test_the_node_and_the_commands_take_the_same_sections(namespace, expected, tmp_path, caplog):
    with pytest.raises(SettingsError, match="several nodes .* --node"):
        read(tmp_path, SECTIONS)
    path, expected = tmp_path / "rig.yaml", updated(PipelineSettings(), expected)
    arguments = argparse.Namespace(params=str(path), node=f"{namespace}/jetson_completion")
    assert rig_settings(arguments) == expected
    assert "is not for" in caplog.text
    for_rcl = readable_by_rcl(["-r", f"__ns:={namespace}", "--params-file", str(path)], tmp_path)
    assert read_parameters(Path(for_rcl[-1])) == expected


def test_the_shipped_file_and_the_manual_give_every_parameter_at_its_default():
    path = shipped_folder("config") / "completion.yaml"
    manual = (path.parents[1] / "docs/node.md").read_text("utf-8")
    assert read_parameters(path) == PipelineSettings()
    for entry in entries(PipelineSettings()):
        assert f"{entry.name.rpartition('.')[2]}:" in path.read_text()
        assert f"`{entry.name}`" in manual
