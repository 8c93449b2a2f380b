import copy

import cv2
import numpy as np
import pytest

pytest.importorskip("rosbags")
pytest.importorskip("scipy")

import bags
from rigs import SECOND, Rig, box, wall
from rosbags.typesys import get_types_from_msg

from jetson_completion_core.bags.writer import BagWriter
from jetson_completion_core.calibration.mistakes import pose_words
from jetson_completion_core.commands.make_bag.fast_lio import custom_msg
from jetson_completion_core.commands.replay.gallery import Gallery
from jetson_completion_core.commands.replay.scoring import Scorer
from jetson_completion_core.datasets import kitti_raw
from jetson_completion_core.depth_images import read_depth
from jetson_completion_core.geometry.transforms import (
    OPTICAL_FROM_BODY,
    apply,
    rigid,
    rotation_about,
)

IMAGE, INFO, POINTS = "/cam/image_raw", "/cam/camera_info", "/points"


@pytest.fixture(scope="module")
def rig():
    return Rig()


@pytest.fixture(scope="module")
def yard():
    """Enough outlines to judge a calibration by, from one place."""
    places = (5, 2, 0.8), (7, -2.6, -1.3), (4, 0.3, -0.7), (8, -0.9, 1.4), (6, 2.1, -1), (9, -4, 1)
    crates = [box(*at, size_m=(0.2, 0.1 * at[0], 0.13 * at[0])) for at in places]
    return Rig([wall(), *crates], above_m=0.2)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def without(topic):
    return lambda content: [entry for entry in content if entry[0] != topic]


def second(topic):
    return lambda content: (
        content + [[f"/rear{topic}", *entry[1:]] for entry in content if entry[0] == topic]
    )


def setting(topic, **fields):
    return lambda content: bags.changed(content, topic, **fields)


def shifted(topics, seconds, first=0):
    def change(content):
        for entry in content[first:]:
            if entry[0] in topics:
                entry[2].header.stamp.sec += seconds
                entry[1] += max(seconds, 0) * SECOND
        return content

    return change


def packets(content):
    kind = "velodyne_msgs/msg/VelodyneScan"
    bags.typestore().register(get_types_from_msg("uint32 count", kind))
    return [*without(POINTS)(content), ["/packets", content[0][1], bags.typestore().types[kind](0)]]


BLOCKERS = {
    "the bag has no sensor_msgs/PointCloud2": without(POINTS),
    "name a calibration file in camera.info_file": without(INFO),
    "/cam/image_raw, /rear/cam/image_raw. Name one with --image": second(IMAGE),
    "/points, /rear/points. Name one with --points": second(POINTS),
    "run its driver's converter": packets,
    "no transform from 'lidar' to 'camera'": without("/tf_static"),
    "the camera is not calibrated": setting(INFO, k=[0] * 9, p=[0] * 12),
    "the image is 320x192, but CameraInfo is for 640x384": setting(INFO, width=640, height=384),
    "distortion model 'omni' is not": setting(INFO, distortion_model="omni", d=[0.1]),
    "the images are 'h264' video": setting(IMAGE, encoding="h264"),
    "bytes, but has 9": setting(POINTS, data=np.zeros(9, np.uint8)),
    "the cloud claims 2147483648 points": setting(POINTS, width=2**31),
    "the scan has no points": setting(POINTS, width=0),
    "The clocks differ by 1599996516.0 s": shifted([POINTS], 3484 - 1_600_000_000),
    "stamped 0; set sync.clock to arrival": setting(
        IMAGE, header=bags.MESSAGES.header(0, "camera")
    ),
}
WARNINGS = {
    "stamps jump back 1 times": shifted([IMAGE, POINTS], -4, first=7),
    "the images have a gap of 2.1 s": shifted([IMAGE, POINTS], 2, first=7),
}


@pytest.mark.parametrize("message", [*BLOCKERS, *WARNINGS])
def test_each_fault_gets_its_message(message, rig, cli, tmp_path):
    content = {**BLOCKERS, **WARNINGS}[message](bags.entries(rig))
    assert message in cli(
        "check", bags.write(tmp_path / "bag", content), status=int(message in BLOCKERS)
    )


def test_a_named_topic_settles_two_cameras_and_overlays_are_not_overwritten(rig, cli, tmp_path):
    bag = bags.write(tmp_path / "bag", second(INFO)(second(IMAGE)(bags.entries(rig))))
    for _ in range(2):
        printed = cli("check", bag, "--image", "rear/cam/image_raw")
    assert (
        "image:=/rear/cam/image_raw camera_info:=/rear/cam/camera_info points:=/points" in printed
    )
    assert [cv2.imread(name).shape for name in ("overlay.png", "overlay_2.png")] == [
        (192, 320, 3)
    ] * 2


def test_a_lidar_that_barely_reaches_the_view_or_looks_away(rig, cli, tmp_path):
    few, away = copy.copy(rig), copy.copy(rig)
    few.points_m, away.points_m = rig.points_m[5000:5100], -rig.points_m
    assert "the rest will be NaN" in cli("check", bags.write(tmp_path / "few", bags.entries(few)))
    assert "no point of the scan is in the camera's view" in cli(
        "check", bags.write(tmp_path / "away", bags.entries(away)), status=1
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.linalg.inv, "is inverted"),
        (OPTICAL_FROM_BODY.T.__matmul__, "ends in the camera's body frame"),
        (rigid(rotation_about(np.radians([0, 0, 2]))).__matmul__, "depth edges miss the image's"),
    ],
)
def test_a_wrong_transform_on_kitti_is_named(spoil, message, data, kitti_bag, cli):
    true = kitti_raw.read_rig(kitti_raw.find_drives(data / "kitti_raw")[0])[1]
    flags = "--threads", 1, "--camera-from-lidar", *pose_words(spoil(true))
    assert message in cli("check", kitti_bag, *flags, status=1)


@pytest.mark.parametrize("ahead_deg", [0, 90, 180, -90])
def test_an_inverted_transform_is_named_whichever_axis_looks_ahead(ahead_deg, yard, cli, tmp_path):
    turned, turn = copy.copy(yard), rigid(rotation_about((0, 0, np.radians(ahead_deg))))
    all_around_m = np.vstack([yard.points_m, yard.points_m * (-1, -1, 1)])
    turned.points_m = apply(turn, all_around_m)
    right = yard.camera_from_lidar @ turn.T
    turned.camera_from_lidar = np.linalg.inv(right)
    printed = cli("check", bags.write(tmp_path / "bag", bags.entries(turned, 2)), status=1)
    assert "is inverted" in printed and ", ".join(pose_words(right)[:3]) in printed


def test_an_exact_rig_at_rest_is_right_and_a_wrong_one_is_never_all_ok(yard, cli, tmp_path):
    bag = bags.write(tmp_path / "bag", bags.entries(yard))
    assert "This rig will work." in cli("check", bag)
    wrong = rigid(rotation_about(np.radians([0, 20, 0]))) @ yard.camera_from_lidar
    printed = cli("check", bag, "--camera-from-lidar", *pose_words(wrong))
    assert "warning  the calibration is not verified" in printed and "at rest" in printed
    assert "This rig will work" not in printed and "ros__parameters" in printed


@pytest.mark.parametrize(
    ("scale", "unit"), [(1000, "millimetres"), (50, "centimetres"), (0.001, "kilometres")]
)
def test_a_cloud_in_another_unit_is_a_blocker_that_names_it(scale, unit, rig, cli, tmp_path):
    scaled = copy.copy(rig)
    scaled.points_m = rig.points_m * scale
    printed = cli("check", bags.write(tmp_path / "bag", bags.entries(scaled)), status=1)
    assert f"unit seems to be {unit}" in printed.split("blocker")[1]


def test_an_overlay_that_cannot_be_written_costs_no_findings(rig, cli, tmp_path):
    (tmp_path / "file").touch()
    bag = bags.write(tmp_path / "bag", bags.entries(rig))
    printed = cli("check", bag, "--overlay", "file/overlay.png")
    assert "could not be written" in printed and "4 pairs" in printed
    assert "ros__parameters" in printed


def test_a_deskewed_scan_without_rings_is_not_called_non_repetitive(yard, cli, tmp_path):
    deskewed = copy.copy(yard)  # Into the body's frame, as many stacks publish it.
    deskewed.points_m = yard.points_m + np.outer(yard.shots.phases, (1, 0, 0)) + (1, 0, 1.8)
    deskewed.camera_from_lidar = yard.camera_from_lidar @ rigid(None, (-1.5, 0, -1.8))
    printed = cli("check", bags.write(tmp_path / "bag", bags.entries(deskewed, 2)))
    assert "publish `ring`" in printed and "repetitive" not in printed


def test_one_empty_scan_is_no_blocker_and_late_bad_images_are_seen(rig, cli, tmp_path):
    content = bags.entries(rig, 14)
    content[3 * 10][2].width, content[-2][2].encoding = 0, "h264"
    assert "'h264' video" in cli("check", bags.write(tmp_path / "bag", content))


def test_a_named_overlay_replaces_an_earlier_one_and_no_other_picture(rig, cli, tmp_path):
    bag = bags.write(tmp_path / "bag", bags.entries(rig, 1))
    (tmp_path / "photo.png").write_bytes(b"mine")
    printed = cli("check", bag, "--overlay", "photo.png")
    assert "photo.png is not an earlier overlay" in printed and "# Save as" in printed
    assert (tmp_path / "photo.png").read_bytes() == b"mine"
    for _ in range(2):
        assert "on the image: new.png" in cli("check", bag, "--overlay", "new.png")


def test_a_file_for_int8_can_be_checked_and_scored(rig, cli, tmp_path):
    bag = bags.write(tmp_path / "bag", bags.entries(rig, 1))
    assert 'precision: "int8"' in cli("check", bag, "--precision", "int8")
    scorer = Scorer(rig.settings(precision="int8"), 1, Gallery())
    assert scorer.conclude()["held_out"]["frames"] == 0


def test_the_printed_file_leaves_a_transform_to_tf(rig, cli, tmp_path):
    printed = cli("check", bags.write(tmp_path / "bag", bags.entries(rig, 1)))
    assert "camera_from_lidar" not in printed.split("# Save as")[1]


def test_a_frame_that_changes_for_good_under_a_given_pose_is_a_blocker(rig, cli, tmp_path):
    content = bags.entries(rig, 8)
    for entry in content[-7::3]:
        entry[2].header.frame_id = "os_lidar"
    pose = "--camera-from-lidar", *pose_words(rig.camera_from_lidar)
    assert "(lidar, os_lidar)" in cli(
        "check", bags.write(tmp_path / "bag", content), *pose, status=1
    )


def test_an_inverted_pose_gets_no_depth_and_no_training_frames_unless_that_is_asked(
    rig, cli, tmp_path
):
    inverted = copy.copy(rig)
    inverted.camera_from_lidar = np.linalg.inv(rig.camera_from_lidar)
    bag = bags.write(tmp_path / "bag", bags.entries(inverted, 2))
    replay = "replay", bag, "--out", "out", "--backend", "classical"
    advice = cli(*replay, status=1).split("Try camera_from_lidar: [")[1].split("]")[0]
    assert "is inverted" in cli("complete", bag, "--out", "maps", status=1)
    cli(*replay, "--output.when-far-off", "publish")
    cli(*replay, "--overwrite", "--camera-from-lidar", *advice.split(", "))
    assert read_depth(next(tmp_path.glob("out/depth/*")))[96, 160] == pytest.approx(5, abs=0.05)


def test_livoxs_own_message_gives_the_depth_of_its_point_cloud(rig, cli, tmp_path):
    content = bags.entries(rig, 1)
    offsets_s = np.zeros(len(rig.points_m))
    custom = custom_msg(BagWriter.messages, content[3][2].header, rig.points_m, offsets_s)
    depths_m = []
    for name, cloud in ("plain", content[3][2]), ("custom", custom):
        bag = bags.write(tmp_path / name, [*content[:3], [POINTS, content[3][1], cloud]])
        cli("replay", bag, "--out", f"{name}_out", "--backend", "classical")
        depths_m.append(read_depth(next(tmp_path.glob(f"{name}_out/depth/*"))))
    assert depths_m[0].any() and (depths_m[0] == depths_m[1]).all()
