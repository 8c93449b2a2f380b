import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jetson_completion_core.inference.model_file import shipped_folder
from jetson_completion_core.learning import step as stepping
from jetson_completion_core.learning.data.batches import Batches
from jetson_completion_core.learning.model.checkpoints import Checkpoint
from jetson_completion_core.learning.recipe import load_recipe

TINY = Path(__file__).with_name("tiny.yaml")
TRAIN = ["-m", "jetson_completion_core", "train", TINY]


def same_weights(one, other):
    one, other = (load_file(run / "final.safetensors") for run in (one, other))
    return all(torch.equal(one[name], other[name]) for name in one)


KILLED = """
import os, signal, sys
from jetson_completion_core.commands import main
from jetson_completion_core.learning.monitor import Monitor

Monitor.stepped = lambda _, done, figures: done == 26 and os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    command = [sys.executable, *TRAIN, "--out"]
    options = {
        "env": {**os.environ, "OMP_NUM_THREADS": "1"},
        "stderr": subprocess.PIPE,
        "text": True,
    }
    whole = subprocess.Popen([*command, tmp_path / "whole"], **options)
    killed = [sys.executable, "-c", KILLED, "train", TINY, "--out", tmp_path / "killed"]
    assert subprocess.run(killed, **options).returncode == -signal.SIGKILL
    assert not (tmp_path / "killed/final.safetensors").exists()
    assert (
        "resuming at step 21"
        in subprocess.run([*command, tmp_path / "killed"], check=True, **options).stderr
    )
    assert "% of pixels supervised" in whole.communicate()[1]
    assert same_weights(tmp_path / "whole", tmp_path / "killed")

    tags = EventAccumulator(str(tmp_path / "whole/tensorboard")).Reload().Tags()
    assert {f"train/{term}" for term in ("completion", "sparse", "ssim", "edge")} <= set(
        tags["scalars"]
    )
    assert tags["images"]


def test_two_processes_under_torchrun_train_on_different_samples(tmp_path, cli):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, *torchrun, *TRAIN, "--out", tmp_path / "two"],
        check=True,
        env=environment,
        timeout=1200,
    )
    cli("train", TINY, "--out", tmp_path / "one")
    assert Checkpoint(tmp_path / "two/final.safetensors").notes["step"] == 45
    assert not same_weights(tmp_path / "one", tmp_path / "two")
    assert "another seed" in cli(
        "train", TINY, "--set", "seed=1", "--out", tmp_path / "one", status=1
    )


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(
    tmp_path, cli, monkeypatch
):
    real, calls = stepping.objective, iter(range(99))

    def failing(*arguments):
        loss, figures = real(*arguments)
        return loss * (float("nan") if next(calls) == 16 else 1), figures

    monkeypatch.setattr(stepping, "objective", failing)
    assert "not finite at step 17" in cli("train", TINY, "--out", tmp_path, status=1)
    checkpoint = Checkpoint(tmp_path / "checkpoint.safetensors")
    assert checkpoint.notes["step"] == 14
    assert all(weight.isfinite().all() for weight in checkpoint.network().parameters())


def test_teach_train_export_evaluate_and_the_error_falls(tmp_path, cli):
    scenes = "generated:streets:3:3"
    cli("teach", scenes, "--completion", "generated", "--out", tmp_path)
    source = json.dumps(
        [
            {
                "path": scenes,
                "completion_teacher": "maps",
                "teachers": str(tmp_path),
                "in_memory": True,
            }
        ]
    )
    errors_mm = []
    for name, changes in (
        ("untrained", ["optimiser.learning_rate=0"]),
        ("trained", ["schedule.stage1_steps=320"]),
    ):
        changes += [f"datasets={source}", "validation=[]", "schedule.checkpoint_every=500"]
        cli("train", TINY, *(f"--set={change}" for change in changes), "--out", tmp_path / name)
        cli("export", tmp_path / name / "final.safetensors", "--out", tmp_path / f"{name}.onnx")
        cli(
            "evaluate",
            scenes,
            "--model",
            tmp_path / f"{name}.onnx",
            "--json",
            tmp_path / "scores.json",
        )
        errors_mm.append(json.loads((tmp_path / "scores.json").read_text())["mae_mm"])
    assert errors_mm[1] < 0.9 * errors_mm[0]


def test_augmentation_moves_or_drops_returns_and_never_invents_one():
    source = {
        "path": "generated:streets:1",
        "labels": "beams",
        "zooms": [0.6, 1.5],
        "beam_steps": [2],
    }
    batches = Batches(
        load_recipe([TINY], {"datasets": [source], "augmentation.dropout": 0.5}), Path()
    )
    returns_m = np.concatenate([frame.sparse_m.ravel() for frame in batches.sources[0].dataset])
    for step in range(5):
        batch = batches[step]
        assert batch.sparse_m.any() and batch.labels_m.any()
        assert np.isin(batch.sparse_m, returns_m).all() and np.isin(batch.labels_m, returns_m).all()
        assert torch.equal(batch.rgb, batches[step].rgb)


def test_shifting_the_image_leaves_the_depth_in_place():
    plain = {"augmentation.colour": 0, "augmentation.flip": False, "optimiser.batch_size": 1}
    still, moved = (
        Batches(load_recipe([TINY], {**plain, "augmentation.image_shift_px": spread}), Path())[0]
        for spread in (0, 3)
    )
    assert torch.equal(still.sparse_m, moved.sparse_m)
    inner = (..., slice(10, -10), slice(10, -10))
    offsets = [(down, across) for down in range(-9, 10) for across in range(-9, 10)]
    matching = [o for o in offsets if still.rgb.roll(o, (2, 3))[inner].equal(moved.rgb[inner])]
    assert matching and (0, 0) not in matching


def test_every_shipped_recipe_loads_and_each_ablation_keeps_the_steps():
    folder = shipped_folder("config") / "training"
    paper = load_recipe([folder / "paper_kitti.yaml"])
    assert (paper.optimiser.learning_rate, paper.optimiser.batch_size) == (1e-3, 15)
    for path in folder.glob("*.yaml"):
        recipe = load_recipe([folder / "paper_kitti.yaml", path])
        assert recipe.schedule.steps == paper.schedule.steps or not path.name.startswith("ablation")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("optimiser.lr=1", "did you mean"),
        ("datasets=[{path: nowhere}]", "stage 1 learns from the completion teacher"),
        ("datasets=[{path: 'generated:rooms:1', completion_teacher: maps}]", "Run `teach`"),
    ],
)
def test_a_wrong_recipe_names_the_cause(change, cause, cli, tmp_path):
    assert cause in cli("train", TINY, "--set", change, "--out", tmp_path, status=1)
