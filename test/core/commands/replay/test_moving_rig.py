import dataclasses
import json

import cv2
import numpy as np
import pytest

pytest.importorskip("rosbags")

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.commands import main
from jetson_completion_core.depth_images import read_depth
from jetson_completion_core.evaluation.obstacles import Reference
from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.settings import updated


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    path = tmp_path_factory.mktemp("drive") / "bag"
    flags = "--seconds 0.6 --speed-m-s 20 --width 384 --height 128 --camera-hz 20"
    assert main(["make-bag", "generated", "--out", str(path), *flags.split()]) == 0
    return path


def captures(path, **changes):
    with Bag(path) as bag:
        return list(Playback(bag, Selection(), updated(PipelineSettings(), changes)).captures())


def swept(capture, sweep):
    return dataclasses.replace(capture, scans=(capture.scans[0]._replace(sweep=sweep),))


def test_compensation_cuts_the_error_of_using_the_previous_scan(kitti_bag):
    # With the scans 100 ms late, each image is paired with the one before its own.
    with Bag(kitti_bag) as bag:
        playback = Playback(bag, Selection(), updated(PipelineSettings(), {"sync.rate": "camera"}))
        held, real = [], playback.intake.cloud
        playback.intake.cloud = lambda *scan, number: (
            held.append(scan),
            real(*held[-2]) if held[1:] else [],
        )[1]
        previous = list(playback.captures())
    # An image's own scan is 10 ms older than it, so the labels are moved to its time too.
    own = captures(kitti_bag, **{"motion.odometry_topic": "odom"})[1:]
    pipeline, errors_m = Pipeline(PipelineSettings()), []
    assert [capture.stamp_ns for capture in previous] == [capture.stamp_ns for capture in own]
    for moved, truth in list(zip(previous, own))[1:]:  # The first has only one pose before it.
        moved = dataclasses.replace(
            moved, memory=None
        )  # It would keep the scan as it first saw it.
        results = [
            pipeline.process(each).completion.masked_m for each in (swept(moved, None), moved)
        ]
        labels_m = truth.sparse_m(truth.view.pinhole.resized(*results[0].shape[::-1]))
        window, known = np.ones((9, 9), np.uint8), labels_m > 0
        scored = known & (results[0] > 0) & (results[1] > 0)
        smooth = cv2.dilate(labels_m, window) < 1.15 * cv2.erode(
            np.where(known, labels_m, 999), window
        )
        errors_m.append(
            [
                [np.abs(m - labels_m)[where].mean() for m in results]
                for where in (scored, scored & smooth)
            ]
        )
    (plain, compensated), (plain_smooth, compensated_smooth) = np.mean(errors_m, axis=0)
    print(
        f"MAE {plain:.3f} to {compensated:.3f} m; away from edges {plain_smooth:.3f} "
        f"to {compensated_smooth:.3f} m"
    )
    assert compensated < 0.75 * plain
    assert compensated_smooth < 0.5 * plain_smooth


def test_point_times_undo_the_sweeps_own_motion(drive):
    with Bag(drive) as bag:
        truths = {
            entry.time_ns: bag.message(entry).data.view("f4")
            for entry in bag.read(["/camera/true_depth"])
        }
    errors_m = {"deskewed": [], "moved as one": [], "as recorded": []}
    for capture in captures(drive, **{"motion.odometry_topic": "odom"}):
        sweep = capture.scans[0].sweep
        middle = (sweep.now_from_start + sweep.now_from_end) / 2
        variants = sweep, sweep._replace(now_from_start=middle, now_from_end=middle), None
        for errors, variant in zip(errors_m.values(), variants):
            sparse_m = swept(capture, variant).sparse_m(capture.view.pinhole).ravel()
            truth_m = truths[capture.stamp_ns]
            errors.append(np.abs(sparse_m - truth_m)[(sparse_m > 0) & (truth_m > 0)])
    medians_m = {
        name: float(np.median(np.concatenate(errors))) for name, errors in errors_m.items()
    }
    print(medians_m)
    assert medians_m["deskewed"] < 0.6 * min(medians_m["moved as one"], medians_m["as recorded"])


@pytest.mark.parametrize("source", [[], ["--motion.fixed-frame", "odom"]])
def test_replay_at_the_cameras_rate_by_odometry_or_tf(source, drive, cli, tmp_path):
    def replayed(name, *flags):
        cli(
            "replay",
            drive,
            "--out",
            tmp_path / name,
            "--sync.rate",
            "camera",
            "--depth-topic",
            "/camera/true_depth",
            *flags,
        )
        return json.loads((tmp_path / name / "metrics.json").read_text())

    moved, plain = replayed("moved", *source), replayed("plain", "--motion.fixed-frame", "nowhere")
    assert moved["frames"] == plain["frames"] >= 9
    # Without poses the motion is measured in the images, which takes a frame or two to begin.
    assert moved["depth_topic"]["mae_mm"] < plain["depth_topic"]["mae_mm"]
    assert "the rig's motion comes from" in json.dumps(moved["findings"])
    assert "measured without odometry" in json.dumps(plain["findings"])


def test_adapting_compares_on_frames_that_it_did_not_train_on_and_says_when_it_is_worse(
    drive, cli, tmp_path
):
    pytest.importorskip("torch")
    changes = ["schedule.stage2_steps=6", "schedule.warmup_steps=0", "optimiser.learning_rate=0.03"]
    printed = cli(
        "train", "--bag", drive, "--out", tmp_path, *(f"--set={change}" for change in changes)
    )
    comparison = json.loads((tmp_path / "comparison.json").read_text())
    assert (comparison["better"], comparison["after"]["frames"]) == (False, 1)
    assert "Keep the model that you have" in printed and "seen through" in printed
    thin = [comparison[when]["thin_obstacles"]["seen_through"] for when in ("before", "after")]
    assert 0 < thin[0] != thin[1] and cv2.imread(str(tmp_path / "comparison.png")).any()


def test_with_odometry_the_published_depth_is_scored_and_the_blind_zone_is_told(
    drive, cli, tmp_path
):
    printed = cli("replay", drive, "--out", tmp_path, "--depth-topic", "/camera/true_depth")
    figures = json.loads((tmp_path / "metrics.json").read_text())
    assert figures["scored_against"] == "later_scans" and "False free space" in printed
    later, exact = figures["later_scans"]["network"], figures["depth_topic"]
    assert later["right"] / later["known"] == pytest.approx(
        exact["right"] / exact["known"], abs=0.15
    )
    floor = f"a beam reaches is {figures['blind_zone']['nearest_floor_m']:.1f} m ahead"
    assert floor in (tmp_path / "report.html").read_text()
    assert floor in cli("check", drive, "--overlay", tmp_path / "points.png")
    assert cv2.imread(str(tmp_path / "points_side.png")).any()


def test_on_a_real_drive_the_phantoms_are_about_those_that_dense_sweeps_show(data, cli, tmp_path):
    flags = "--score-every", 4, "--write-bag", "--bag-topics", "obstacles"
    cli("replay", data / "traffic_16/bag", "--out", tmp_path, *flags)
    with Bag(tmp_path / "bag") as written:
        clouds = {
            each.time_ns: written.message(each) for each in written.read(["/depth/obstacles"])
        }
    counted = json.loads((tmp_path / "metrics.json").read_text())["later_scans"]["obstacles"]
    dense = []
    for path in (data / "traffic_16/reference").glob("*.npz"):
        stored, depth_m = np.load(path), read_depth(tmp_path / f"depth/{path.stem}.png")
        camera = Pinhole.from_matrix(stored["k"], *depth_m.shape[::-1])
        sweep_m, input_m = (stored[name].astype(np.float32) for name in ("sweep_m", "input_m"))
        # Accumulated sweeps would hold a trail behind each moving car, and forgive phantoms in it.
        reference = Reference(sweep_m, input_m, camera)
        cloud_m = clouds[int(path.stem)].data.view("f4").reshape(-1, 4)[:, :3]
        dense.append(reference.score_points(cloud_m, depth_m)[0]["phantoms"])
    print(counted, np.mean(dense))
    assert 0.5 < counted["published"]["phantoms"] / np.mean(dense) < 2
