"""The commands of docs/training.md's walk through the paper, on two frames in KITTI's layout."""

import json

import numpy as np
import pytest

pytest.importorskip("torch")

from doubles.gpu import VERSIONS, Gpu

from jetson_completion_core.datasets import open_dataset
from jetson_completion_core.datasets.teacher_maps import TeacherMaps
from jetson_completion_core.depth_images import write_depth, write_rgb
from jetson_completion_core.learning.model.checkpoints import Checkpoint

DRIVES = "2011_09_26_drive_0001_sync", "2011_09_26_drive_0009_sync"  # The second validates.
NUMBER = "0000000005"
SHORT = """
network: {widths: [8, 8, 8, 8], depths: [1, 1, 1, 1]}
augmentation: {crop: [64, 96]}
optimiser: {batch_size: 2}
schedule: {stage1_steps: 2, stage2_steps: 2, finetune_steps: 1}
"""


@pytest.fixture(scope="module")
def frame():
    return next(iter(open_dataset("generated:streets:1")))


@pytest.fixture
def kitti(frame, tmp_path):
    for drive in DRIVES:
        write_rgb(tmp_path / f"kitti/raw/2011_09_26/{drive}/image_02/data/{NUMBER}.png", frame.rgb)
        for kind, depth_m in ("groundtruth", frame.truth_m), ("velodyne_raw", frame.sparse_m):
            path = f"kitti/train/{drive}/proj_depth/{kind}/image_02/{NUMBER}.png"
            write_depth(tmp_path / path, depth_m)
        (tmp_path / f"maps/{drive}/image_02").mkdir(parents=True)
        np.save(tmp_path / f"maps/{drive}/image_02/{NUMBER}.npy", frame.truth_m)
    return tmp_path / "kitti"


def test_maps_in_the_documented_layout_are_taken_and_a_missing_one_is_named(
    kitti, frame, cli, tmp_path
):
    command = "teach", kitti / "train", "--completion", tmp_path / "maps"
    cli(*command)
    stored_m = TeacherMaps(kitti / "train", "completion").read(
        f"{DRIVES[1]}/image_02/{NUMBER}", frame.truth_m.shape
    )
    assert np.abs(stored_m - frame.truth_m)[frame.truth_m < 250].max() < 1 / 256
    (tmp_path / f"maps/{DRIVES[1]}/image_02/{NUMBER}.npy").unlink()
    assert f"maps/{DRIVES[1]}/image_02/{NUMBER}.png" in cli(*command, "--overwrite", status=1)


def test_with_a_shipped_teacher_the_recipe_ends_in_a_benchmarked_engine(kitti, cli, tmp_path):
    cli("teach", kitti / "train", "--completion", "large", "--monocular", tmp_path / "maps")
    (tmp_path / "short.yaml").write_text(SHORT)
    run, figures = tmp_path / "run", tmp_path / "figures.json"
    cli("train", "paper_kitti", tmp_path / "short.yaml", "--data", kitti, "--out", run)
    final, model = Checkpoint(run / "final.safetensors"), run / "model.onnx"
    assert (final.network_settings.variant, final.notes["step"]) == ("paper", 5)
    assert f"\n{model}  " in cli("evaluate", kitti / "train", "--model", model, "large")
    with Gpu(VERSIONS[0]).installed() as gpu:
        engine = "--model", model, "--size", "96x64", "--precision", "fp16"
        engine += "--engine-cache", tmp_path / "engines"
        cli("build-engine", *engine)
        built = len(gpu.builds)
        cli("benchmark", *engine, "--frames", 2, "--no-baseline", "--json", figures)
    (result,) = json.loads(figures.read_text())["results"]
    assert result["parity"]["passes"] and len(gpu.builds) == built > 1
