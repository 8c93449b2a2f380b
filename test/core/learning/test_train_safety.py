import shutil
from pathlib import Path

import onnx
import pytest

pytest.importorskip("torch")

from jetson_completion_core.inference.model_file import LICENCE_KEY, find_model
from jetson_completion_core.learning.model.checkpoints import Checkpoint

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
    train("--init", "default", "--set", "licence=Mine")
    model = tmp_path / "run/model.onnx"
    metadata = {entry.key: entry.value for entry in onnx.load(model).metadata_props}
    assert metadata[LICENCE_KEY] == "CC-BY-NC-SA-3.0 AND Mine"
    assert "another --init" in train("--init", "generated", status=1)
    assert "CC-BY-NC-SA-3.0 AND Mine" in train("--init", "default")

    shutil.copy(find_model("generated"), model)
    assert "has been changed" in train("--init", "default", status=1)
    assert model.read_bytes() == find_model("generated").read_bytes()


@pytest.mark.parametrize("teacher", ["model, teacher_model: large", "maps, teachers: maps"])
def test_a_teachers_licence_passes_to_its_student(train, cli, tmp_path, teacher):
    cli("teach", "generated:rooms:1", "--completion", "default", "--out", tmp_path / "maps")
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
    train("--set", chain, "--set", "network.variant=surfaces", "--set", "licence=Second")
    first, last = (
        Checkpoint(tmp_path / f"run/{run}final.safetensors") for run in ("earlier_1/", "")
    )
    assert (first.network_settings.variant, last.network_settings.variant) == ("guided", "surfaces")
    assert (last.notes["init"], last.licence) == (first.fingerprint, "First AND Second")
