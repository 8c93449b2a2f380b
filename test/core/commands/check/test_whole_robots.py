"""Bags with several cameras and LiDARs, and the bag that `replay` writes."""

import json

import cv2
import numpy as np
import pytest

pytest.importorskip("rosbags")

import bags
from rigs import START_NS, Rig
from robots import EXTRA, MAIN, TwoLidars

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import (
    Playback,
    camera_playbacks,
    captures_of,
)
from jetson_completion_core.commands.calibrate import fitting
from jetson_completion_core.depth_images import read_depth
from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.transforms import rigid
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.rig.parameter_file import camera_parameters
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.rig.topics import camera_names
from jetson_completion_core.settings import updated

BOTH = "--points", MAIN, "--lidar.extra-topics", EXTRA, "--backend", "classical"


@pytest.fixture(scope="module")
def robot():
    return TwoLidars()


@pytest.fixture(scope="module")
def bag(robot, tmp_path_factory):
    return bags.write(tmp_path_factory.mktemp("robot") / "bag", robot.entries(bags.MESSAGES))


def tree_of(written):
    tree = FrameTree()
    for entry in written.read(["/tf_static", "/tf"]):
        tree.add(written.message(entry), static=entry.topic == "/tf_static")
    return tree


def test_the_file_from_check_replays_all_cameras_into_one_report_and_bag(robot, bag, cli, tmp_path):
    assert "--cameras all" in cli("check", bag, status=1)
    assert "--lidar.extra-topics" in cli("check", bag, "--cameras", "all", status=1)
    printed = cli("check", bag, "--cameras", "all", *BOTH, "--overlay", tmp_path / "points.png")
    assert f"'{EXTRA}': a scan has" in printed and (tmp_path / "points_rear.png").exists()
    params, out = tmp_path / "rig.yaml", tmp_path / "out"
    params.write_text(printed[printed.index("# Save as") :] + "    output.max_depth_m: 10\n")
    cli("replay", bag, "--params", params, "--out", out, "--write-bag", "--storage", "mcap")
    front, rear = (sorted(out.glob(f"{name}/depth/*.png")) for name in ("front", "rear"))
    assert (len(front), len(rear), front[0].stem) == (3, 3, str(START_NS))
    robot.assert_whole(read_depth(front[0]))
    assert read_depth(rear[0]).max() <= 10
    metrics = json.loads((out / "metrics.json").read_text())
    assert (metrics["frames"], list(metrics["cameras"])) == (6, ["front", "rear"])
    assert (out / "report.html").read_text().count("Accuracy per pixel") == 2
    assert (out / "bag/bag.mcap").exists()
    with Bag(out / "bag") as written:
        for topic in "/tf", "/rear/depth/dense_mm", "/front/depth/camera_info":
            assert written.topics[topic].messages == 3
        pose = tree_of(written).at("odom", "camera", START_NS)
    assert np.allclose(pose[:3, 2], (1, 0, 0))
    assert "add --write-bag" in cli("replay", bag, "--out", out, "--storage", "mcap", status=1)
    assert "was not written by" in cli("make-bag", "generated", "--out", out / "bag", status=1)


def test_cameras_share_each_scan_and_a_broken_one_stops_no_other(robot, cli, tmp_path):
    content = robot.entries(bags.MESSAGES, cameras=("front", "rear", "broken"))
    path = bags.write(tmp_path / "bag", bags.changed(content, "/broken/image_raw", encoding="<b>"))
    with Bag(path) as opened:
        settings = updated(PipelineSettings(), {"cameras": ["front", "rear"]})
        captures = list(captures_of(camera_playbacks(opened, Selection(points=MAIN), settings)))
    assert (len(captures), len({id(capture.scans[0].scan) for _, capture in captures})) == (6, 3)
    printed = cli("replay", path, "--out", tmp_path / "out", "--cameras", "broken", "rear", *BOTH)
    assert "1 of 2 cameras produced depth. Fix these first: broken." in printed
    assert "&lt;b&gt;" in (tmp_path / "out/report.html").read_text()
    assert "choose among: broken, front" in cli("check", path, "--cameras", "left", status=1)


def test_a_camera_that_now_fails_keeps_its_earlier_depth(robot, bag, cli, tmp_path):
    flags = "--out", tmp_path / "out", "--cameras", "all", *BOTH, "--overwrite"
    assert "interpolation" not in cli("replay", bag, *flags).partition("produced depth")[2]
    content = bags.changed(robot.entries(bags.MESSAGES), "/front/image_raw", encoding="none")
    printed = cli("replay", bags.write(tmp_path / "broken", content), *flags, status=1)
    assert "the earlier results stay, since the camera 'front'" in printed
    assert len(list(tmp_path.glob("out/*/depth/*.png"))) == 6


def test_calibrate_writes_one_file_and_keeps_a_camera_that_it_cannot_refine(
    robot, bag, cli, tmp_path, monkeypatch
):
    def only_rear(playback, evidence):
        if playback.name == "front":
            return fitting.Calibrated(playback.camera, ["front is too dark"], [], (), ["too dark"])
        camera = playback.camera.calibrated(1, rigid(None, (1, 2, 3)), 0.02)
        return fitting.Calibrated(camera, ["refined"], [], (robot.rig.rgb,) * 2, [])

    command = "calibrate", bag, "--cameras", "all", *BOTH, "--out", tmp_path / "rig.yaml"
    refused = cli(*command, status=1)
    assert f"rear: {MAIN} keeps its calibration" in refused and "several LiDARs" not in refused
    monkeypatch.setattr(fitting, "_calibrated", only_rear)
    (tmp_path / "photo_rear.png").write_bytes(b"mine")
    printed = cli(*command, "--overlay", tmp_path / "photo.png", "--overwrite")
    assert "front is too dark" in printed
    assert (tmp_path / "photo_rear.png").read_bytes() == b"mine"
    front, rear = (camera_parameters(tmp_path / "rig.yaml", "", name) for name in ("front", "rear"))
    assert (front.camera_from_lidar, rear.lidar.extra_poses[:3]) == ((), (1, 2, 3))
    assert (rear.camera_from_lidar, rear.lidar.extra_offsets_s) == ((), (0.02,))
    assert (rear.lidar.extra_topics, rear.camera.image_topic) == ((EXTRA,), "/rear/image_raw")


@pytest.mark.parametrize("recorded", ["ros1", "none", "wrong"])
def test_the_written_bag_has_the_transform_that_was_used(recorded, cli, tmp_path):
    rig, flags = Rig(), []
    if recorded == "ros1":
        path = bags.write_ros1(tmp_path / "in.bag", rig, 1)
    else:
        content = bags.entries(rig, 1)
        content[0][2].transforms[0].transform.translation.x = 9.0
        path = bags.write(tmp_path / "in", content[recorded == "none" :])
        flags = ["--camera-from-lidar", *(f"{n:.9f}" for n in rig.settings().camera_from_lidar)]
    cli("replay", path, "--out", tmp_path, "--write-bag", "--backend", "classical", *flags)
    with Bag(tmp_path / "bag") as written:
        pose = tree_of(written).latest("camera", "lidar")[0]
    assert np.allclose(pose, rig.camera_from_lidar, atol=1e-6)


def test_cameras_are_named_by_what_tells_their_topics_apart():
    assert list(camera_names(["/s/cam/left/image", "/s/cam/right/image", "/s/0/image"])) == [
        "cam_left",
        "cam_right",
        "camera_0",
    ]


def test_pandasets_two_lidars_give_the_depth_of_their_merged_cloud(data):
    depths_m, pipeline = [], Pipeline(PipelineSettings(backend="onnxruntime"))
    with Bag(data / "many_sensors/pandaset") as opened:
        for main, *extra in ["/merged/points"], ["/pandar64/points", "/pandargt/points"]:
            selection = Selection(image="/front/image_raw/compressed", points=main)
            settings = updated(PipelineSettings(), {"lidar.extra_topics": extra})
            (capture,) = Playback(opened, selection, settings).captures()
            depths_m.append(pipeline.process(capture).network_depth_m)
    merged_m, apart_m = map(np.nan_to_num, depths_m)
    same = (np.abs(merged_m - apart_m) <= 0.001 * merged_m).mean()
    print(f"{same:.2%} of the pixels agree")
    assert same > 0.99 and (merged_m > 0).mean() > 0.5


def test_ddads_six_cameras_replay_together_and_a_mask_takes_the_car_out(data, cli, tmp_path):
    mask = np.full((1216, 1936), 255, np.uint8)
    cv2.fillPoly(mask, [np.array([(0, 750), (1700, 1130), (1936, 1216), (0, 1216)])], 0)
    cv2.imwrite(str(tmp_path / "car.png"), mask)
    section = {"ros__parameters": {"camera.mask_file": str(tmp_path / "car.png")}}
    (tmp_path / "rig.yaml").write_text(
        json.dumps(
            {"/**": {"ros__parameters": {"backend": "classical", "pixel_budget": 40000}}}
            | {"/camera_07/jetson_completion": section}
        )
    )
    flags = "--cameras", "all", "--params", tmp_path / "rig.yaml", "--duration", 1.15
    printed = cli("replay", data / "many_sensors/ddad", "--out", tmp_path, *flags)
    assert "6 of 6 cameras produced depth" in printed
    masked_m = read_depth(next(tmp_path.glob("camera_07/depth/*.png")))
    assert masked_m.any() and not masked_m[mask == 0].any()
    with Bag(data / "many_sensors/ddad") as opened:
        settings = PipelineSettings(backend="classical", pixel_budget=40000, cameras=("camera_07",))
        capture = next(camera_playbacks(opened, Selection(), settings)[0].captures())
    assert (Pipeline(settings).process(capture).depth_m[mask == 0] > 0).any()
