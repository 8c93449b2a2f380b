"""Topics that carry parts of scans, several LiDARs or several cameras."""

import dataclasses

import numpy as np
import pytest
from rigs import (
    PLAIN,
    SECOND,
    START_NS,
    Rig,
    box,
    cloud_of,
    problems,
    published,
    sparse_of,
    tf,
    varied,
    wall,
)

from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.transforms import apply, rigid, rotation_from_angles
from jetson_completion_core.pipeline.causes import BLOCKER
from jetson_completion_core.pipeline.intake import Intake
from jetson_completion_core.sensors.camera import Calibration

MS = 10**6


@pytest.fixture(scope="module")
def rig():
    return Rig()


def all_round(rig):
    """The rig's scan, and three copies of it that point away from the camera."""
    rotations = [rigid(rotation_from_angles(0, 0, n * np.pi / 2)) for n in range(4)]
    return np.vstack([apply(rotation, rig.points_m) for rotation in rotations])


def play(intake, rig, clouds, frames):
    """`clouds` are (ms, points, frame), and there is an image every 100 ms."""
    events = [(100 * n, None, "") for n in range(frames)] + list(clouds)
    captures = []
    for order, (time_ms, points_m, frame) in enumerate(sorted(events, key=lambda each: each[0])):
        time_ns = START_NS + round(time_ms * MS)
        if points_m is None:
            made = intake.image(varied(rig, order).image(time_ns), time_ns)
        else:
            made = intake.cloud(cloud_of(points_m, time_ns, frame), time_ns + order)
        captures += published(intake, made)
    return captures + intake.poll(time_ns + SECOND // 2)


def sectors(count):
    def split(points_m):
        turn = np.arctan2(points_m[:, 1], points_m[:, 0]) / (2 * np.pi) % 1  # A seam lies ahead.
        return [(100 * n / count, (turn * count).astype(int) == n) for n in range(count)]

    return split


PARTS = {
    "halves": sectors(2),
    "thirds": sectors(3),
    "packets": sectors(12),
    "upper and lower head": lambda points_m: [(0, points_m[:, 2] > 0), (20, points_m[:, 2] <= 0)],
    "interleaved heads": lambda points_m: [(0, np.s_[::2]), (0, np.s_[1::2])],
}


@pytest.mark.parametrize("kind", PARTS)
@pytest.mark.parametrize("read_ahead", [False, True])
def test_parts_are_joined_into_whole_scans(kind, read_ahead, rig):
    points_m, intake = all_round(rig), rig.intake()
    points_m = points_m[np.isfinite(points_m[:, 0])]
    parts = PARTS[kind](points_m)
    clouds = [(100 * n + ms, points_m[part], "lidar") for n in range(6) for ms, part in parts]
    if read_ahead:
        times_ns = [START_NS + round(ms * MS) for ms, _, _ in clouds]
        intake.read_ahead([], [], [(cloud_of(c[1], ns), ns) for c, ns in zip(clouds, times_ns)])
    captures = play(intake, rig, clouds, 7)
    whole = sparse_of(play(rig.intake(), rig, [(0, points_m, "lidar")], 1)[0])
    assert len(captures) >= 6 - (kind == "packets")  # Moving their seam costs half a turn.
    assert all((sparse_of(each) == whole).all() for each in captures[0 if read_ahead else 2 :])
    if parts[-1][0]:
        assert captures[-1].scans[0].scan.offsets_s.max() == pytest.approx(parts[-1][0] / 1000)


def test_a_lost_part_costs_only_its_own_sector(rig):
    points_m = all_round(rig)
    points_m = points_m[np.isfinite(points_m[:, 0])]
    parts = sectors(3)(points_m)
    clouds = [(100 * n + ms, points_m[part], "lidar") for n in range(8) for ms, part in parts]
    del clouds[14]
    sizes = [len(each.scans[0].scan) / len(points_m) for each in play(rig.intake(), rig, clouds, 9)]
    assert sorted(sizes[-5:]) == pytest.approx([2 / 3, 1, 1, 1, 1], abs=0.05)


def test_a_driver_that_changes_to_half_turns_and_back_is_followed(rig):
    points_m = all_round(rig)
    points_m = points_m[np.isfinite(points_m[:, 0])]
    clouds = [(100 * n, points_m, "lidar") for n in (*range(6), *range(12, 18))]
    halves = sectors(2)(points_m)
    clouds += [(100 * n + ms, points_m[part], "lidar") for n in range(6, 12) for ms, part in halves]
    captures = play(rig.intake(), rig, clouds, 18)
    sizes = {(each.stamp_ns - START_NS) // (100 * MS): len(each.scans[0].scan) for each in captures}
    assert {sizes[number] for number in (5, 9, 10, 11, 12, 15, 16, 17)} == {len(points_m)}


def test_whole_scans_are_never_joined_or_delayed(rig):
    points_m, rng, intake = all_round(rig), np.random.default_rng(0), rig.intake()
    left, right = points_m[points_m[:, 1] > 0], points_m[points_m[:, 1] < 0]
    few = [points_m[rng.random(len(points_m)) < 0.002] for _ in range(4)]
    scans = [points_m, left, points_m, *few, points_m[:0], points_m, left, right, points_m]
    for number, scan_m in enumerate(scans):
        time_ns = START_NS + 100 * number * MS
        intake.image(rig.image(time_ns), time_ns)
        (capture,) = intake.cloud(cloud_of(scan_m, time_ns), time_ns)
        assert len(capture.scans[0].scan) == len(scan_m)


@pytest.fixture(scope="module")
def two_lidars():
    """One LiDAR sees the left of the view. The other, high up and rotated, sees the right."""
    solids, tree = [wall(), box(3, -0.6)], FrameTree()
    low, high = Rig(solids), Rig(solids, above_m=0.5, elevations_deg=(20, -30, 50))
    rotated = rigid(rotation_from_angles(0, 0, 1.0))
    tree.add(tf("camera", "low", low.camera_from_lidar), static=True)
    tree.add(tf("camera", "high", high.camera_from_lidar @ np.linalg.inv(rotated)), static=True)
    scans = {
        "low": low.points_m[low.points_m[:, 1] > -0.02 * low.points_m[:, 0]],
        "high": apply(rotated, high.points_m[high.points_m[:, 1] < 0]),
    }
    return low, tree, [(100 * n, scans[frame], frame) for n in range(12) for frame in scans]


def test_two_lidars_on_one_topic_each_get_their_own_transform_and_viewpoint(two_lidars):
    rig, tree, clouds = two_lidars
    captures = play(rig.intake(tree, camera_from_lidar=[]), rig, clouds, 12)
    assert [len(each.scans) for each in captures] == [1] + [2] * 11
    assert all(len({placed.scan.stamp_ns for placed in each.scans}) == 1 for each in captures)
    sparse_m = sparse_of(captures[-1])
    hit = sparse_m > 0
    assert hit[:, :150].sum() > 1000 and hit[:, 170:].sum() > 1000
    assert (np.abs(sparse_m[hit] - rig.truth_m[hit]) < 0.1).mean() > 0.985
    assert sparse_m[60:130, 185:255].max() < 3.1  # The high one sees the wall behind the box.


def test_depth_goes_on_when_one_of_two_lidars_stops_or_has_no_transform(two_lidars):
    rig, tree, clouds = two_lidars
    stopping = [cloud for cloud in clouds if cloud[2] == "high" or cloud[0] < 400]
    captures = play(rig.intake(tree, camera_from_lidar=[]), rig, stopping, 12)
    assert [each.scans[0].scan.frame_id for each in captures[-5:]] == ["high"] * 5
    intake = rig.intake(tree, camera_from_lidar=[])
    unknown = [(ms, points_m, frame.replace("low", "rear")) for ms, points_m, frame in clouds]
    assert len(play(intake, rig, unknown, 12)) >= 11
    assert "the scan from 'rear' is left out" in problems(intake)["lidar"].message


def test_one_camera_from_lidar_for_two_lidars_is_a_blocker(two_lidars):
    rig, _, clouds = two_lidars
    intake = rig.intake()
    assert len(play(intake, rig, clouds, 12)) <= 1
    first = next(iter(problems(intake, ever=True).values()))
    assert first.level == BLOCKER and "several LiDAR frames (low, high)" in first.message


def test_a_lidar_that_changes_its_frame_goes_on_by_tf_and_stops_under_a_given_pose(rig):
    clouds = [(100 * n, varied(rig, n).points_m, "old" if n < 3 else "new") for n in range(9)]
    tree = FrameTree()
    for frame in "old", "new":
        tree.add(tf("camera", frame, rig.camera_from_lidar), static=True)
    intake = rig.intake(tree, camera_from_lidar=[])
    assert [len(each.scans) for each in play(intake, rig, clouds, 9)] == [1] * 9
    intake = rig.intake()
    assert len(play(intake, rig, clouds, 9)) == 3
    assert "(old, new)" in problems(intake)["several_lidars"].message


def with_infos(rig, infos):
    intake, captures = Intake(rig.settings()), []
    for time_ns in range(START_NS, START_NS + 400 * MS, 100 * MS):
        for frame, calibration in infos:
            intake.camera_info(PLAIN.camera_info(PLAIN.header(time_ns, frame), calibration))
        intake.image(rig.image(time_ns), time_ns)
        captures += intake.cloud(rig.cloud(time_ns), time_ns)
    return [capture.view.calibration for capture in captures], problems(intake)


def test_of_two_cameras_on_one_info_topic_the_images_own_is_used(rig):
    own = rig.calibration
    wide = Calibration.from_pinhole(dataclasses.replace(rig.camera, fx=200, fy=200))
    small = Calibration.from_pinhole(rig.camera.resized(160, 96))
    uncalibrated = PLAIN.new("", **{**vars(own), "k": (0,) * 9, "p": (0,) * 12})
    for infos in (
        [("camera", own), ("other", wide)],
        [("other", wide), ("/camera", own)],
        [("camera", own), ("other", uncalibrated)],
        [("any name, if it is alone", own)],
    ):
        assert with_infos(rig, infos)[0] == [own] * 4
    assert with_infos(rig, [("camera", own), ("camera", small)])[0] == [own] * 3
    used, found = with_infos(rig, [("left", own), ("right", wide)])
    assert not used and "several cameras (left, right)" in found["several_cameras"].message
    used, found = with_infos(rig, [("camera", own), ("camera", wide)])
    assert len(used) == 1 and "CameraInfo alternates" in found["several_cameras"].message


@pytest.mark.parametrize(
    ("image", "info", "info_topic", "used"),
    [
        ("cam_color_optical", "cam_depth_optical", "/cam/camera_info", False),
        ("cam0", "cam1", "/cam/camera_info", False),
        ("wide", "cam", "/other/camera_info", False),
        ("cam_optical_frame", "cam_link", "/other/camera_info", True),
        ("usb_cam", "head_camera", "/cam/camera_info", True),
    ],
)
def test_another_cameras_camera_info_is_refused_and_a_file_mends_that(
    image, info, info_topic, used, rig, tmp_path
):
    def captures(intake):
        intake.camera_info(PLAIN.camera_info(PLAIN.header(START_NS, info), rig.calibration))
        intake.image(PLAIN.image(PLAIN.header(START_NS, image), rig.rgb), 0)
        return intake.cloud(rig.cloud(), 0)

    topics = {"camera.image_topic": "/cam/image_raw", "camera.info_topic": info_topic}
    intake = Intake(rig.settings(**topics))
    assert bool(captures(intake)) == used
    if not used:
        assert (
            f"'{info}', but the image is in '{image}'"
            in problems(intake)["other_camera_info"].message
        )
        text = f"image_width: 320\nimage_height: 192\ncamera_matrix: {list(rig.calibration.k)}\n"
        (tmp_path / "info.yaml").write_text(text + "distortion_coefficients: []")
        assert captures(Intake(rig.settings(**{"camera.info_file": str(tmp_path / "info.yaml")})))


@pytest.mark.parametrize("given", [True, False])
def test_two_cameras_frames_on_one_image_topic_are_refused(given, rig):
    tree, captures = FrameTree(), []
    for frame in "camera", "camera_link":
        tree.add(tf("lidar", frame, np.linalg.inv(rig.camera_from_lidar)), static=True)
    intake = rig.intake(tree, **({} if given else {"camera_from_lidar": []}))
    for number, frame in enumerate(["camera", "camera_link"] * 4):
        time_ns, now = START_NS + 100 * MS * number, varied(rig, number)
        intake.image(PLAIN.image(PLAIN.header(time_ns, frame), now.rgb), time_ns)
        captures += intake.cloud(now.cloud(time_ns), time_ns)
    assert len(captures) == (1 if given else 2)
    assert "(camera, camera_link)" in problems(intake)["several_cameras"].message


@pytest.mark.parametrize(("others_m", "baseline_m"), [([-0.12], 0), ([0.12], -0.12), ([], -0.12)])
def test_a_baseline_that_tf_has_too_is_applied_once(others_m, baseline_m, rig):
    tree = FrameTree()
    tree.add(tf("camera", "lidar", rig.camera_from_lidar), static=True)
    for x_m in others_m:
        tree.add(tf("camera", "other", rigid(None, (x_m, 0, 0))), static=True)
    intake = rig.intake(tree, camera_from_lidar=[])
    right = Calibration.from_pinhole(rig.camera, (-0.12 * rig.camera.fx, 0))
    intake.camera_info(PLAIN.camera_info(rig.info().header, right))
    (capture,) = play(intake, rig, [(0, rig.points_m, "lidar")], 1)
    assert capture.view.view_from_camera[0, 3] == pytest.approx(baseline_m)


@pytest.mark.parametrize(("count", "clockwise"), [(4, True), (348, True), (348, False)])
def test_a_turn_first_heard_in_mid_view_is_whole_and_gets_its_seam_out_of_view(
    count, clockwise, rig
):
    turn = np.repeat(np.arange(1392) / 1392, 4)
    azimuth = 2 * np.pi * turn * (-1 if clockwise else 1)
    points_m = (
        10 * np.c_[np.cos(azimuth), np.sin(azimuth), np.resize([-0.1, 0, 0.1, 0.2], len(turn))]
    )
    points_m[(turn > 0.3) & (turn < 0.35)] = np.nan  # The sky.
    clouds = [
        (100 * (number + part / count), part_m * (1 + number / 100), "lidar")
        for number in range(5)
        for part, part_m in enumerate(np.split(points_m, count))
    ]
    capture = play(rig.intake(), rig, clouds, 6)[-1]
    scan = capture.scans[0].scan
    seen = capture.view.pinhole.locate(capture.scans[0].points_in_view_m(capture.view))[0]
    assert len(scan) == len(points_m) and np.ptp(scan.offsets_s[seen]) < 0.03
