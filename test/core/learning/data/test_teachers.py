import json
import os
import shutil

import numpy as np
import onnx
import pytest

torch = pytest.importorskip("torch")

from jetson_completion_core.datasets import open_dataset
from jetson_completion_core.datasets.teacher_maps import TeacherMaps
from jetson_completion_core.errors import SettingsError
from jetson_completion_core.inference.model_file import find_model
from jetson_completion_core.learning.data.sources import OpenSource
from jetson_completion_core.learning.recipe import Source

SCENES = "generated:rooms:1"


@pytest.fixture
def frame():
    return next(iter(open_dataset(SCENES)))


def taught(cli, out, kind, teacher, frame):
    cli("teach", SCENES, f"--{kind}", teacher, "--out", out)
    return TeacherMaps(out, kind).read(frame.name, frame.sparse_m.shape)


def test_a_checkpoint_and_its_onnx_file_teach_alike_and_teaching_resumes(cli, tmp_path, frame):
    by_file = taught(cli, tmp_path / "a", "completion", find_model("default"), frame)
    by_checkpoint = taught(
        cli, tmp_path / "b", "completion", find_model("default", ".safetensors"), frame
    )
    assert by_file.any() and np.abs(by_file - by_checkpoint).mean() < 0.02
    TeacherMaps(tmp_path / "a", "completion").path(frame.name).unlink()
    assert "1 of them new" in cli(
        "teach", SCENES, "--completion", find_model("default"), "--out", tmp_path / "a"
    )
    assert "add --overwrite" in cli(
        "teach", SCENES, "--completion", "generated", "--out", tmp_path / "a", status=1
    )


def test_teaching_never_goes_on_with_other_weights_under_the_same_name(cli, tmp_path, frame):
    teacher = shutil.copy(find_model("default"), tmp_path / os.fsdecode(b"mod\xe8le.onnx"))
    command = "teach", SCENES, "--out", tmp_path, "--completion"
    cli(*command, teacher)
    maps = TeacherMaps(tmp_path, "completion")
    maps.path(frame.name).unlink()
    shutil.copy(find_model("large"), teacher)
    assert "holds maps from other weights of" in cli(*command, teacher, status=1)


def test_another_networks_onnx_file_of_a_fixed_size_gets_the_bottom_centre(cli, tmp_path, frame):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> twice (float[1,3,200,300] rgb, float[1,1,200,300] d)'
        " => (float[1,1,200,300] out) { out = Add(d, d) }"
    )
    onnx.save(model, tmp_path / "other.onnx")
    depth_m = taught(cli, tmp_path, "completion", tmp_path / "other.onnx", frame)
    assert depth_m[56:, 42:342] == pytest.approx(2 * frame.sparse_m[56:, 42:342], abs=0.004)
    assert not depth_m[:56].any()


def test_folders_of_maps(cli, tmp_path, frame):
    (tmp_path / "maps").mkdir()
    assert "there is no map for frame" in cli(
        "teach", SCENES, "--completion", tmp_path / "maps", "--out", tmp_path, status=1
    )
    for name in open_dataset(SCENES).names:
        np.save(tmp_path / "maps" / name, frame.truth_m)
    assert taught(cli, tmp_path, "completion", tmp_path / "maps", frame) == pytest.approx(
        frame.truth_m, abs=0.004
    )
    relative = taught(cli, tmp_path, "monocular", tmp_path / "maps", frame)
    assert np.corrcoef(relative.ravel(), frame.truth_m.ravel())[0, 1] > 0.9999


def test_depth_anything_is_loaded_through_transformers(cli, tmp_path, frame):
    transformers = pytest.importorskip("transformers")
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=1,
        image_size=518,
        patch_size=14,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[4, 4, 8, 8],
        fusion_hidden_size=8,
        head_hidden_size=4,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    model = transformers.DepthAnythingForDepthEstimation(config)
    model.head.conv3.weight.data.abs_()
    model.save_pretrained(tmp_path / "tiny")
    processor = {
        "image_processor_type": "DPTImageProcessor",
        "size": {"height": 98, "width": 98},
        "keep_aspect_ratio": True,
        "ensure_multiple_of": 14,
    }
    (tmp_path / "tiny/preprocessor_config.json").write_text(json.dumps(processor))
    values = taught(cli, tmp_path, "monocular", tmp_path / "tiny", frame)
    assert values.min() > 0 and len(np.unique(values)) > 1000
    (tmp_path / "tiny/model.safetensors").unlink()
    assert "cannot be loaded" in cli(
        "teach", SCENES, "--monocular", tmp_path / "tiny", "--out", tmp_path / "x", status=1
    )


def test_a_recipe_names_a_model_that_teaches_as_its_maps_would(cli, tmp_path, frame):
    source = Source(SCENES, only=frame.name, completion_teacher="model", teacher_model="generated")
    rng, whole = np.random.default_rng(0), (slice(None), slice(None))
    taught_m = OpenSource(source, tmp_path).draw(rng).cut(whole, rng).completion_m
    expected_m = taught(cli, tmp_path, "completion", "generated", frame)
    assert expected_m.any() and np.abs(taught_m - expected_m).max() < 0.01
    with pytest.raises(SettingsError, match="teacher_model"):
        Source(SCENES, teacher_model="generated")
