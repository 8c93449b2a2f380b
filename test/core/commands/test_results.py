"""No command loses a file of the user's, or its own earlier results."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("rosbags")

import bags
from rigs import CAMERA, Rig
from rosbags import rosbag2

from jetson_completion_core import DepthCompleter
from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.commands.replay import run as replay
from jetson_completion_core.depth_images import read_depth, read_rgb, write_depth, write_rgb
from jetson_completion_core.files import plain_name

FAST = "--backend", "classical"


@pytest.fixture(scope="module")
def rig():
    return Rig(camera=CAMERA.resized(96, 64))


@pytest.fixture(scope="module")
def bag(rig, tmp_path_factory):
    return bags.write(tmp_path_factory.mktemp("results") / "bag", bags.entries(rig, 3))


@pytest.fixture(autouse=True)
def quick_report(monkeypatch):
    monkeypatch.setattr(replay, "render_cameras", lambda *_: "the report")


def content(folder):
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def plant(folder, *names):
    for name in names:
        write_depth(folder / name, np.ones((2, 2)))
    return {name: (folder / name).read_bytes() for name in names}


def test_replay_replaces_its_own_files_and_no_others(bag, cli, tmp_path):
    command = "replay", bag, "--out", tmp_path, *FAST
    cli(*command, "--write-bag")
    theirs = plant(tmp_path, "depth/000001.png", "depth/17.png", "video.mp4", "bag/notes.txt")
    assert "video.mp4 exists and was not written" in cli(
        *command, "--overwrite", "--video", status=1
    )
    cli(*command, "--overwrite", "--duration", 0.1)
    files = content(tmp_path)
    assert theirs.items() <= files.items()
    assert sorted(name.partition("/")[0] for name in files.keys() - theirs.keys()) == [
        ".jetson-completion-replay.json",
        "depth",
        "metrics.json",
        "report.html",
    ]


def test_replay_spares_another_programs_metrics_and_a_bag_in_its_folder(bag, cli, tmp_path):
    shutil.copytree(bag, tmp_path / "bag")
    command = "replay", bag, "--out", tmp_path, "--overwrite", *FAST
    assert "was not written" in cli(*command, "--write-bag", status=1)
    cli(*command)
    cli(*command)
    assert content(tmp_path / "bag") == content(bag)
    (tmp_path / "metrics.json").write_text('{"accuracy": 0.9}')
    assert "metrics.json exists and was not written" in cli(*command, status=1)


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(28, "No space left on device"), 1), (KeyboardInterrupt, 130)]
)
def test_a_replay_that_fails_late_leaves_the_earlier_results(
    failure, status, bag, cli, tmp_path, monkeypatch
):
    def fail(*_):
        raise failure

    command = "replay", bag, "--out", tmp_path, "--overwrite", "--write-bag", "--video", *FAST
    cli(*command)
    before = content(tmp_path)
    monkeypatch.setattr(replay, "render_cameras", fail)
    assert len(cli(*command, "--duration", 0.2, status=status).splitlines()) == 1
    assert content(tmp_path) == before


@pytest.mark.parametrize("name", ["run #3", "50%20d", "what?", os.fsdecode(b"Stra\xdfe")])
def test_any_name_will_do_for_a_folder(name, rig, cli, tmp_path, monkeypatch):
    if not name.isascii():
        monkeypatch.undo()  # The real report holds the name.
    source = bags.write(tmp_path / name, bags.entries(rig, 2))
    cli("replay", source, "--out", source / name, "--write-bag", "--video", *FAST)
    with Bag(source / name / "bag") as written:
        assert written.topics["/depth/dense"].messages == 2
    with plain_name(source / name / "video.mp4") as video:
        assert cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT) == 2
    assert list(tmp_path.iterdir()) == [source]


def test_make_bag_replaces_only_its_own_bag_and_only_with_a_whole_one(
    bag, rig, cli, tmp_path, monkeypatch
):
    def full(*_):
        raise RuntimeError("database or disk is full")

    command = "make-bag", "generated", "--seconds", 0.1, "--overwrite", "--out"
    theirs = bags.write_compressed(tmp_path / "theirs", bags.entries(rig, 1), "MESSAGE")
    assert "was not written by `make-bag`" in cli(*command, theirs, status=1)
    ours = tmp_path / "ours"
    cli(*command, ours)
    notes, before = plant(ours, "notes.txt"), content(ours)
    with monkeypatch.context() as patch:
        patch.setattr(rosbag2.Writer, "write", full)
        assert cli(*command, ours, status=1).endswith(
            "cannot be written: database or disk is full\n"
        )
    assert content(ours) == before
    cli(*command, ours, "--storage", "mcap")
    assert set(content(ours)) == {
        ".jetson-completion-make-bag.json",
        "metadata.yaml",
        "ours.mcap",
        *notes,
    }


@pytest.fixture
def frames(rig, tmp_path):
    """A dataset of two frames."""
    sparse_m = rig.truth_m * (np.arange(64) % 4 == 0)[:, None]
    for name in "ab":
        write_rgb(tmp_path / f"data/image/{name}.png", rig.rgb)
        write_depth(tmp_path / f"data/velodyne_raw/{name}.png", sparse_m)
    return tmp_path / "data"


def test_complete_spares_other_depth_and_gives_none_without_returns(frames, cli, tmp_path, caplog):
    out = tmp_path / "out"
    command, theirs = (
        ("complete", frames, "--out", out, "--overwrite", *FAST),
        plant(out, "depth/b.png"),
    )
    assert "was not written by `complete`" in cli(*command, status=1) and content(out) == theirs
    (out / "depth/b.png").unlink()
    write_depth(frames / "velodyne_raw/b.png", np.zeros((64, 96)))
    for _ in range(2):
        assert "1 frames" in cli(*command)
    assert "b has no LiDAR return in view" in caplog.text
    assert {Path(name).name for name in content(out) if name[0] != "."} == {"a.png"}


def test_complete_spares_another_programs_maps_and_previews(frames, rig, cli, tmp_path):
    out = tmp_path / "out"
    plant(out, "depth/a.png")
    write_rgb(out / "preview/a.png", rig.rgb)
    before = content(out)
    assert "not written by" in cli("complete", frames, "--out", out, "--overwrite", *FAST, status=1)
    assert content(out) == before


def test_evaluate_replaces_its_own_pictures_and_no_others(frames, rig, cli, tmp_path):
    for name in "ab":
        write_depth(frames / f"groundtruth_depth/{name}.png", rig.truth_m)
    out = tmp_path / "out"
    command = "evaluate", frames, "--pictures", out, *FAST
    cli(*command)
    cli(*command)
    write_rgb(out / "a.png", np.vstack([rig.rgb] * 3))
    assert "a.png exists and was not written" in cli(*command, status=1)


def test_scores_replace_earlier_scores_and_no_other_json(frames, rig, cli, tmp_path):
    for name in "ab":
        write_depth(frames / f"groundtruth_depth/{name}.png", rig.truth_m)
    scores = tmp_path / "scores.json"
    for _ in range(2):
        cli("evaluate", frames, "--json", scores, *FAST)
    scores.write_text('{"rmse_mm": 700, "results": "from my own script"}')
    for command in ("evaluate", frames), ("benchmark",):
        assert "was not written by" in cli(*command, "--json", scores, *FAST, status=1)


@pytest.mark.parametrize("flags", [[], ["--surface"]])
def test_complete_writes_and_shows_what_the_node_would_publish(flags, frames, rig, cli, tmp_path):
    sparse_m = read_depth(frames / "velodyne_raw/a.png") * (np.arange(64) > 40)[:, None]
    write_depth(frames / "velodyne_raw/a.png", sparse_m)
    cli("complete", frames, "--out", tmp_path, "--threads", 1, *flags)
    with DepthCompleter(threads=1) as completer:
        result = completer.complete(rig.rgb, sparse_m)
    surface_m = np.nan_to_num(result.surface_m)
    assert not surface_m.all()
    assert np.abs(read_depth(tmp_path / "published/a.png") - surface_m).max() < 0.01
    assert np.array_equal(read_rgb(tmp_path / "preview/a.png").any(axis=2), surface_m > 0)
    expected_m = surface_m if flags else result.depth_m
    assert np.abs(read_depth(tmp_path / "depth/a.png") - expected_m).max() < 0.01


def test_teach_keeps_the_earlier_maps_if_it_fails_and_spares_foreign_ones(frames, cli, tmp_path):
    pytest.importorskip("torch")
    command = "teach", frames, "--overwrite", "--completion"
    cli(*command, frames / "velodyne_raw")
    before, other = content(frames), tmp_path / "other"
    write_depth(other / "a.png", np.ones((64, 96)))
    assert "no map for frame b" in cli(*command, other, status=1) and content(frames) == before
    write_depth(other / "b.png", np.ones((64, 96)))
    cli(*command, other, "--monocular", frames / "image", status=1)
    assert content(frames) == before
    cli(*command, other)
    note = frames / "teacher_completion/teacher.json"
    assert json.loads(note.read_text())["teacher"] == str(other)
    assert content(frames)["teacher_completion/b.png"] == (other / "b.png").read_bytes()
    edited = plant(frames, "teacher_completion/a.png")
    assert "a.png exists and was not written" in cli(*command, other, status=1)
    assert edited.items() <= content(frames).items()
    (frames / "teacher_completion/.jetson-completion-teach.json").unlink()
    assert "was not written by `teach`" in cli(*command, frames / "velodyne_raw", status=1)


def test_export_replaces_neither_its_input_nor_a_foreign_model(cli, tmp_path):
    pytest.importorskip("torch")
    from jetson_completion_core.inference.model_file import find_model

    checkpoint = shutil.copy(find_model("generated", ".safetensors"), tmp_path)
    command = "export", checkpoint, "--overwrite", "--out"
    (tmp_path / "link.onnx").symlink_to(checkpoint)
    assert "is the input" in cli(*command, tmp_path / "link.onnx", status=1)
    plant(tmp_path, "model.onnx")
    assert "was not written by `export`" in cli(*command, tmp_path / "model.onnx", status=1)
    trained = shutil.copy(find_model("generated"), tmp_path)
    assert "was not written by `export`" in cli(*command, trained, status=1)
    for _ in range(2):
        cli(*command, tmp_path / "exported.onnx")


def test_without_its_manifest_a_copy_of_results_is_the_users(bag, cli, tmp_path):
    cli("replay", bag, "--out", tmp_path / "out", *FAST)
    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    (copy / "report.html").write_text("my notes")
    before = content(copy)
    assert "was not written" in cli("replay", bag, "--out", copy, "--overwrite", *FAST, status=1)
    assert content(copy) == before


def test_the_demo_spares_a_picture_of_the_users(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    theirs = plant(tmp_path, "demo_output/demo.png")
    assert "was not written by `demo`" in cli("demo", "--no-ros", "--seconds", 0.2, status=1)
    assert content(tmp_path) == theirs
