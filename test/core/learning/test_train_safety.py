import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

pytest.importorskip("torch")

from jetson_completion_core.depth_images import write_depth, write_rgb
from jetson_completion_core.files import claimed
from jetson_completion_core.inference.model_file import LICENCE_KEY, find_model
from jetson_completion_core.learning.model.checkpoints import Checkpoint

OLD_CHECKPOINT = Path(__file__).parents[2] / "stored/version2/checkpoint.safetensors"
RECIPE = """
datasets: [{path: "generated:rooms:1"}]
augmentation: {crop: [64, 64]}
optimiser: {batch_size: 2}
schedule: {stage1_steps: 0, stage2_steps: 2}
"""


@pytest.fixture
def train(cli, tmp_path):
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    return lambda *flags, **options: cli(
        "train", tmp_path / "recipe.yaml", "--out", tmp_path / "run", *flags, **options
    )


@pytest.mark.parametrize("name", ["model.onnx", "final.safetensors", "best.safetensors"])
def test_someones_model_is_never_replaced(train, tmp_path, name):
    (tmp_path / "run").mkdir()
    shutil.copy(find_model("default", Path(name).suffix), tmp_path / "run" / name)
    assert name in train(status=1)
    assert [path.name for path in (tmp_path / "run").iterdir()] == [name]


def test_the_licence_follows_the_weights_and_another_init_is_never_resumed(train, tmp_path):
    train("--init", "large", "--set", "licence=Mine")
    model = tmp_path / "run/model.onnx"
    metadata = {entry.key: entry.value for entry in onnx.load(model).metadata_props}
    assert metadata[LICENCE_KEY] == "CC-BY-NC-SA-3.0 AND Mine"
    assert "another --init" in train("--init", "generated", status=1)
    assert "CC-BY-NC-SA-3.0 AND Mine" in train("--init", "large")

    shutil.copy(find_model("generated"), model)
    assert "has been changed" in train("--init", "large", status=1)
    assert model.read_bytes() == find_model("generated").read_bytes()


@pytest.mark.parametrize("teacher", ["model, teacher_model: large", "maps, teachers: maps"])
def test_a_teachers_licence_passes_to_its_student(train, cli, tmp_path, teacher):
    cli("teach", "generated:rooms:1", "--completion", "large", "--out", tmp_path / "maps")
    datasets = f"datasets=[{{path: 'generated:rooms:1', completion_teacher: {teacher}}}]"
    printed = train("--data", tmp_path, "--set", datasets, "--set", "licence=Apache-2.0")
    assert "licence: CC-BY-NC-SA-3.0 AND Apache-2.0" in printed


def test_a_licence_that_is_corrected_later_is_added_for_good(train):
    train("--set", "licence=Apache-2.0")
    assert "licence: Apache-2.0 AND CC-BY-NC-4.0" in train("--set", "licence=CC-BY-NC-4.0")
    assert "licence: Apache-2.0 AND CC-BY-NC-4.0" in train()


def test_earlier_runs_come_first_and_hand_on_their_weights(train, tmp_path):
    (tmp_path / "first.yaml").write_text(RECIPE + "licence: First")
    chain = f"earlier_runs=[{tmp_path / 'first.yaml'}]"
    train("--set", chain, "--set", "network.depths=[2, 2, 3, 2]", "--set", "licence=Second")
    first, last = (
        Checkpoint(tmp_path / f"run/{run}final.safetensors") for run in ("earlier_1/", "")
    )
    assert [each.network_settings.stages[1][0] for each in (first, last)] == [1, 2]
    assert (last.notes["init"], last.licence) == (first.fingerprint, "First AND Second")


@pytest.mark.parametrize(
    ("flags", "variant"),
    [
        ([], "guarded"),
        (["--set", "network.widths=[8, 8, 8, 8]"], "guarded"),
        (["--init", OLD_CHECKPOINT], "surfaces"),
        (["--init", OLD_CHECKPOINT, "--set", "network.variant=guarded"], "guarded"),
    ],
)
def test_a_recipe_without_a_variant_gets_the_shipped_one_or_that_of_init(
    train, tmp_path, flags, variant
):
    train(*flags)
    final = Checkpoint(tmp_path / "run/final.safetensors")
    assert final.network_settings.variant == final.notes["recipe"]["network"]["variant"] == variant


def test_an_older_variant_is_not_trained_from_fresh_weights(train):
    assert "set network.variant to guarded" in train("--set", "network.variant=guided", status=1)


def test_a_stored_run_is_never_resumed_as_another_variant(cli, tmp_path):
    shutil.copy(OLD_CHECKPOINT, tmp_path)
    command = "train", OLD_CHECKPOINT.with_name("recipe.yaml"), "--out", tmp_path
    assert "another network.variant" in cli(*command, "--set=network.variant=guarded", status=1)


def test_other_data_under_the_same_name_is_never_resumed(train, tmp_path):
    def record(depth_m):
        write_rgb(tmp_path / "mine/image/a.png", np.full((64, 64, 3), 99, np.uint8))
        write_depth(tmp_path / "mine/groundtruth_depth/a.png", np.full((64, 64), depth_m))

    flags = "--data", tmp_path, "--set", "datasets=[{path: mine}]"
    for _ in range(2):
        record(3.0)
        train(*flags)
    record(4.0)
    assert "other data than is now in mine" in train(*flags, status=1)


def test_a_second_run_in_the_folder_is_refused_before_it_writes(train, tmp_path):
    with claimed(tmp_path / "run"):
        assert "another run is writing into" in train(status=1)
    assert not (tmp_path / "run").exists()


def test_a_full_disk_is_one_line_with_the_path(train, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tensorboard.summary.writer.record_writer.RecordWriter.write", full)
    (line,) = train(status=1).splitlines()
    assert "No space left on device" in line and str(tmp_path / "run") in line


def test_a_run_resumes_in_a_folder_whose_name_is_not_utf_8(train, tmp_path):
    out = tmp_path / os.fsdecode(b"Stra\xdfe")
    for _ in range(2):
        assert str(out / "model.onnx") in train("--out", out)
