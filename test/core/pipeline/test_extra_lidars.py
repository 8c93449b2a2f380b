"""LiDARs on topics of their own."""

from types import SimpleNamespace

import numpy as np
import pytest
from rigs import PLAIN, START_NS, cloud_of, problems, published, sparse_of, tf
from robots import EXTRA, MS, TwoLidars

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.transforms import OPTICAL_FROM_BODY, apply, rigid, to_pose
from jetson_completion_core.pipeline.causes import WARNING


@pytest.fixture(scope="module")
def robot():
    return TwoLidars()


def intake_of(robot, tree=None, **changes):
    if tree is None:
        tree = FrameTree()
        tree.add(SimpleNamespace(transforms=robot.links()), static=True)
    return robot.rig.intake(tree, **{"lidar.extra_topics": [EXTRA], **changes})


def play(robot, intake, frames, low=None, high=None):
    """`low` and `high` give a frame's cloud from its number and time, or None."""
    captures = []
    for number in range(frames):
        time_ns = START_NS + 100 * MS * number
        captures += published(intake, intake.image(robot.rig.image(time_ns), time_ns))
        for topic, lidar, make in (0, "low", low), (1, "high", high):
            cloud = make(number, time_ns) if make else robot.cloud(lidar, time_ns)
            if cloud is not None:
                captures += published(intake, intake.cloud(cloud, time_ns, topic))
    return captures


@pytest.mark.parametrize("camera_in_tf", [True, False])
def test_camera_from_lidar_is_for_the_main_lidar_alone(robot, camera_in_tf):
    tree = None
    if not camera_in_tf:
        tree, poses = FrameTree(), robot.camera_from
        tree.add(tf("low", "high", np.linalg.inv(poses["low"]) @ poses["high"]), static=True)
    intake = intake_of(robot, tree)
    captures = play(robot, intake, 4)
    assert [len(capture.scans) for capture in captures] == [2] * 4
    assert captures[-1].scans[0].scan.frame_id == "low"
    robot.assert_whole(sparse_of(captures[-1]))
    assert problems(intake) == {}


@pytest.mark.parametrize("body_given", [False, True])
def test_each_scan_is_deskewed_from_its_own_time(robot, body_given):
    changes = {"motion.odometry_topic": "odom"}
    if body_given:
        changes["motion.body_from_lidar"] = to_pose(OPTICAL_FROM_BODY.T @ robot.camera_from["low"])
    intake = intake_of(robot, **changes)
    for ms in range(-100, 500, 20):  # At 10 m/s.
        header, pose = PLAIN.header(START_NS + ms * MS, "odom"), rigid(None, (ms / 100, 0, 0))
        intake.odometry(PLAIN.odometry(header, "body", pose), START_NS)
    captures = play(
        robot,
        intake,
        4,
        lambda _, time_ns: robot.cloud("low", time_ns + 10 * MS, ahead_m=0.1),
        lambda _, time_ns: robot.cloud("high", time_ns - 40 * MS, ahead_m=-0.4),
    )
    for placed in captures[-1].scans:
        lidar = placed.scan.frame_id
        true_m = apply(robot.camera_from[lidar], robot.points_m[lidar])
        assert np.abs(placed.points_in_view_m(captures[-1].view) - true_m).max() < 0.005
    assert len(captures[-1].scans) == 2


def test_two_topics_in_one_frame_are_two_lidars(robot):
    low_from_high = np.linalg.inv(robot.camera_from["low"]) @ robot.camera_from["high"]
    moved_m = apply(low_from_high, robot.points_m["high"])
    intake = intake_of(robot, FrameTree())
    captures = play(robot, intake, 4, high=lambda _, time_ns: cloud_of(moved_m, time_ns, "low"))
    assert [len(capture.scans) for capture in captures] == [2] * 4


@pytest.mark.parametrize(("lidar", "name"), [("low", "'points'"), ("high", EXTRA)])
def test_depth_goes_on_without_either_lidar_and_takes_it_back(robot, lidar, name):
    def stopping(number, time_ns):
        return None if 4 <= number < 18 else robot.cloud(lidar, time_ns)

    intake = intake_of(robot)
    assert len(play(robot, intake, 18, **{lidar: stopping})) >= 17
    silent = [found for found in problems(intake).values() if "repeated" not in found.subject]
    assert [(found.level, name in found.message) for found in silent] == [(WARNING, True)]
    captures = play(robot, intake_of(robot), 22, **{lidar: stopping})
    assert [len(capture.scans) for capture in captures[-2:]] == [2, 2]


def test_scans_that_come_late_and_in_the_other_order_lose_no_lidar(robot):
    intake, captures = intake_of(robot), []
    for number in range(12):
        time_ns = START_NS + 100 * MS * number
        order, late_ns = [(0, "low"), (1, "high")], 0
        if number % 3 == 2:
            order, late_ns = order[::-1], 70 * MS
        captures += published(intake, intake.image(robot.rig.image(time_ns), time_ns))
        for topic, lidar in order:
            cloud = robot.cloud(lidar, time_ns)
            captures += published(intake, intake.cloud(cloud, time_ns + late_ns, topic))
    assert [len(capture.scans) for capture in captures] == [2] * 12


def test_a_slow_lidar_with_jitter_is_not_given_up_beside_a_fast_one(robot):
    intake, captures, rng = intake_of(robot), [], np.random.default_rng(0)
    sent = [(ms + rng.integers(50), ms, 0, "low") for ms in range(0, 8000, 100)]
    sent += [(ms + rng.integers(50), ms, 1, "high") for ms in range(0, 8000, 50)]
    sent += [(ms, ms, 0, "camera") for ms in range(0, 8000, 50)]
    for arrival_ms, ms, topic, sensor in sorted(sent):
        time_ns, arrival_ns = START_NS + ms * MS, START_NS + int(arrival_ms) * MS
        if sensor == "camera":
            captures += intake.image(robot.rig.image(time_ns), arrival_ns)
        else:
            captures += intake.cloud(robot.cloud(sensor, time_ns), arrival_ns, topic)
    assert len(captures) > 75 and {len(capture.scans) for capture in captures[2:]} == {2}


@pytest.mark.parametrize("lidar", ["low", "high"])
def test_a_lidar_on_another_clock_is_left_out(robot, lidar):
    intake = intake_of(robot)
    captures = play(robot, intake, 5, **{lidar: lambda _, ns: robot.cloud(lidar, ns - 10**12)})
    assert len(captures) >= 3 and all(len(capture.scans) == 1 for capture in captures)
    assert f"the scan from '{lidar}' is left out" in problems(intake)["lidar"].message


def test_a_frozen_lidar_and_one_in_centimetres_are_named(robot):
    def moving(number, time_ns):
        return robot.cloud("low", time_ns, ahead_m=number / 1000)

    def centimetres(_, time_ns):
        return cloud_of(robot.points_m["high"] * 100, time_ns, "high")

    intake = intake_of(robot)
    assert [len(capture.scans) for capture in play(robot, intake, 7, moving, centimetres)] == [
        1
    ] * 7
    assert f"the LiDAR '{EXTRA}' has sent the same" in problems(intake)["repeated_scans"].message
    assert "'high' is left out: the cloud's unit seems to be" in problems(intake)["lidar"].message


def test_a_lidar_that_never_comes_is_named(robot):
    intake = intake_of(robot)
    assert len(play(robot, intake, 5, high=lambda *_: None)) == 5
    assert EXTRA in problems(intake)["silent_lidar"].message
    with pytest.raises(SettingsError, match="each further topic once"):
        robot.rig.settings(**{"lidar.extra_topics": ["a", "/a"]})
