"""Files that users keep must open in every later release. stored/ has a sample of each format version."""

import json
from pathlib import Path

import numpy as np
import pytest

from jetson_completion_core import DepthCompleter
from jetson_completion_core.datasets import Frame
from jetson_completion_core.datasets.teacher_maps import TeacherMaps
from jetson_completion_core.errors import ModelError
from jetson_completion_core.inference.backends.engine_check import probe_frame
from jetson_completion_core.rig.parameter_file import read_parameters

STORED = Path(__file__).with_name("stored")
FRAME = Frame("probe", *probe_frame(64, 96))


@pytest.fixture(params=["version1", "version2", "version3"])
def stored(request):
    return STORED / request.param


def expected_m(stored):
    """What the sample's network made of the probe frame, as `teach` stored it."""
    return TeacherMaps(stored, "completion").read("probe", (64, 96))


def test_a_model_and_a_teachers_map(stored):
    depth_m = DepthCompleter(stored / "model.onnx", "onnxruntime").backend.infer(
        FRAME.rgb, FRAME.sparse_m
    )[0]
    assert np.abs(depth_m - expected_m(stored)).max() < 0.01


def test_a_parameter_file():
    settings = read_parameters(STORED / "version1/params.yaml")
    assert (settings.sync.rate, settings.motion.odometry_topic, settings.output.points_stride) == (
        "camera",
        "/odom",
        3,
    )


def test_a_checkpoint_predicts_and_resumes_and_a_newer_or_damaged_one_is_refused(
    stored, tmp_path, cli
):
    pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    from jetson_completion_core.learning.model.checkpoints import Checkpoint

    checkpoint, path = (
        Checkpoint(stored / "checkpoint.safetensors"),
        tmp_path / "checkpoint.safetensors",
    )
    assert (
        np.abs(checkpoint.network().predict(FRAME.rgb, FRAME.sparse_m) - expected_m(stored)).max()
        < 0.01
    )
    path.write_bytes(checkpoint.path.read_bytes())
    cli("train", stored / "recipe.yaml", "--out", tmp_path)
    licence = "unknown" if stored.name == "version1" else "Apache-2.0"
    final = Checkpoint(tmp_path / "final.safetensors")
    assert (final.notes["step"], final.licence) == (checkpoint.notes["step"] + 1, licence)

    save_file(
        load_file(checkpoint.path),
        path,
        {"jetson_completion": json.dumps({**checkpoint.notes, "format_version": 99})},
    )
    with pytest.raises(ModelError, match="format version 99.*upgrade"):
        Checkpoint(path)
    path.write_bytes(checkpoint.path.read_bytes()[:-9])
    with pytest.raises(ModelError, match="not a whole checkpoint"):
        Checkpoint(path)
