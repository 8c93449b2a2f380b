"""The rig's motion, found without being asked for, and clouds that must not be moved twice."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest
from rigs import PLAIN, START_NS, Rig, cloud_of, problems, published, tf, varied

from jetson_completion_core.frame.scans import Deskewing
from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.transforms import (
    apply,
    rigid,
    rotation_from_angles,
    to_pose,
)
from jetson_completion_core.rig.rig import Camera
from jetson_completion_core.settings import updated

MS = 10**6
RIG = Rig(elevations_deg=(15, -15, 8))
BODY_FROM_CAMERA = np.linalg.inv(RIG.camera_from_lidar)  # The body is at the LiDAR.
TIMES_S = np.linspace(-0.02, 0.02, len(RIG.points_m), dtype=np.float32)


def pose(time_ms):
    """Half a kilometre from the origin, at 10 m/s."""
    return rigid(rotation_from_angles(0, 0, 1), (500, 20, 0)) @ rigid(None, (time_ms / 100, 0, 0))


def drive(
    topics=(), links=(), in_tf=False, fixed="odom", body="base_link", frame="lidar", **changes
):
    """Each scan is 40 ms older than its image. In a `frame` that is `fixed`, it stands still."""
    tree, made, mount = FrameTree(), [], changes.pop("mount", "")
    poses = {"lidar": np.eye(4), "camera": BODY_FROM_CAMERA}
    for link in links:
        tree.add(tf(mount or body or "base_link", link, poses[link]), static=True)
    columns, ahead_ms = changes.pop("columns", {}), changes.pop("odometry_ahead_ms", 0)
    intake = RIG.intake(tree, **changes)
    intake.camera = Camera(intake.settings, tuple(topics))
    for number in range(7):
        for time_ms in range(100 * number - 80, 100 * number + 20, 20):
            header = PLAIN.header(START_NS + (time_ms + ahead_ms) * MS, fixed)
            if len(topics) == 1 or "motion.odometry_topic" in changes:
                intake.odometry(PLAIN.odometry(header, body, pose(time_ms)), 0)
            if in_tf:
                tree.add(tf(fixed, body, pose(time_ms), START_NS + time_ms * MS), static=False)
        time_ns, now = START_NS + 100 * number * MS, varied(RIG, number)
        frame_from_now = pose(100 * number) if frame == fixed else rigid(None, (0.4, 0, 0))
        cloud = cloud_of(apply(frame_from_now, now.points_m), time_ns - 40 * MS, frame, **columns)
        made += published(
            intake, intake.image(now.image(time_ns), time_ns) + intake.cloud(cloud, time_ns)
        )
    return SimpleNamespace(intake=intake, captures=made, found=problems(intake, ever=True))


def error_m(run):
    capture = run.captures[-1]
    true_m = apply(RIG.camera_from_lidar, varied(RIG, 6).points_m)
    return np.nanmax(np.abs(capture.scans[0].points_in_view_m(capture.view) - true_m))


FAST_LIO = {"topics": ["/Odometry"], "fixed": "camera_init", "body": "body", "in_tf": True}
FAST_LIO.update(links=["camera"], mount="livox_frame", camera_from_lidar=[])
SOURCES = {
    **{
        f"FAST-LIO's {frame}, with the camera on the Livox in TF": {**FAST_LIO, "frame": frame}
        for frame in ("livox_frame", "body", "camera_init")
    },
    "the only topic": {"topics": ["/odom"], "links": ["lidar"]},
    "a topic, through the camera's frame": {"topics": ["/odom"], "links": ["camera"]},
    "a topic without a child frame": {"topics": ["/odom"], "links": ["lidar"], "body": ""},
    "TF": {"links": ["lidar"], "in_tf": True},
    "a robot's own odom frame": {"links": ["camera"], "in_tf": True, "fixed": "bot/odom"},
    "TF, beside several topics": {"topics": ["/a", "/b"], "links": ["lidar"], "in_tf": True},
    "FAST-LIO, with a Livox": {
        "topics": ["/Odometry"],
        "fixed": "camera_init",
        "body": "body",
        "frame": "livox_frame",
    },
    "a world cloud, by odometry": {
        "topics": ["/Odometry"],
        "fixed": "camera_init",
        "body": "body",
        "frame": "camera_init",
    },
    "a world cloud, and a camera in TF": {
        "topics": ["/odom"],
        "links": ["camera"],
        "frame": "odom",
        "camera_from_lidar": [],
    },
    "a world cloud, by TF": {
        "links": ["camera"],
        "in_tf": True,
        "fixed": "map",
        "frame": "map",
        "camera_from_lidar": [],
    },
    "a world cloud with times": {
        "topics": ["/odom"],
        "frame": "odom",
        "columns": {"time": TIMES_S},
    },
    "a deskewed topic": dict(
        topics=["/odom"],
        links=["lidar"],
        columns={"time": TIMES_S},
        **{"lidar.topic": "/points_deskewed"},
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_scan_is_moved_once_and_the_camera_is_placed_in_the_world(source, caplog):
    caplog.set_level(logging.INFO)
    run = drive(**SOURCES[source])
    stands_in = source.startswith(("FAST-LIO's body", "FAST-LIO's camera_init"))
    assert error_m(run) < 0.005 and list(run.found) == ["lio_cloud"] * stands_in
    assert run.captures[-1].world_from_camera == pytest.approx(
        pose(600) @ BODY_FROM_CAMERA, abs=1e-4
    )
    assert len({capture.timeline for capture in run.captures[2:]}) == 1
    capture = run.captures[-1]
    lidar_m = capture.scans[0].view_from_lidar(capture.view, Deskewing(), 0)[:3, 3]
    assert np.linalg.norm(lidar_m) < 0.5
    assert caplog.text.count("motion comes from") + caplog.text.count("is in the fixed frame") == 1


@pytest.mark.parametrize(
    ("given", "subject", "words"),
    [
        ({}, "", "there is no Odometry topic"),
        ({"topics": ["/odom"]}, "", "set motion.body_from_lidar"),
        (dict(topics=["/odom"], links=["lidar"], **{"motion.source": "none"}), "", "is none"),
        ({"topics": ["/a", "/b"]}, "several_odometries", "/a or /b"),
        ({"topics": ["/odom"], "body": ""}, "child_frame", "empty child_frame_id"),
    ],
)
def test_without_a_source_the_scan_stays_and_the_reason_is_given(given, subject, words):
    run = drive(**given)
    assert (
        error_m(run) == pytest.approx(0.4, abs=0.001) and run.captures[-1].world_from_camera is None
    )
    assert list(run.found) == [subject] * bool(subject) and words in run.intake.health.motion


def test_the_advice_for_several_topics_and_for_an_unplaced_lidar_works():
    assert error_m(drive(["/a", "/b"], ["lidar"], **{"motion.odometry_topic": "/b"})) < 0.005
    assert not drive(["/a", "/b"], **{"motion.source": "none"}).found
    for body in "", "base_link":
        run = drive(["/odom"], body=body, **{"motion.body_from_lidar": [0, 0, 0, 0, 0, 0, 1]})
        assert error_m(run) < 0.005 and not run.found


def test_a_world_cloud_without_poses_gives_no_depth_and_a_sensor_frame_named_map_does():
    run = drive(frame="odom")
    assert not run.captures and "fixed frame 'odom'" in run.found["no_transform"].message
    assert len(drive(frame="map").captures) == 7


@pytest.mark.parametrize("ahead_ms", [-1_500_000_000_000, 37_000])
def test_odometry_on_another_clock_is_named(ahead_ms):
    run = drive(["/odom"], ["lidar"], odometry_ahead_ms=ahead_ms)
    assert list(run.found) == ["odometry_clock"] and len(run.captures) == 7
    assert f"{abs(ahead_ms) // 1000}.0 s" in run.found["odometry_clock"].message


def go_on(intake, time_ms, shift_m=0):
    """The next capture of a `drive`."""
    time_ns, now = START_NS + time_ms * MS, varied(RIG, time_ms)
    shifted = rigid(None, (0, shift_m, 0)) @ pose(time_ms)
    intake.odometry(PLAIN.odometry(PLAIN.header(time_ns, "odom"), "base_link", shifted), 0)
    arrival_ns = intake.health.now_ns + 100 * MS
    intake.image(now.image(time_ns), arrival_ns)
    (capture,) = published(intake, intake.cloud(now.cloud(time_ns), arrival_ns))
    return capture


def test_the_odometry_that_works_is_kept_when_a_second_topic_appears():
    run = drive(["/odom"], ["lidar"])
    run.intake.camera = Camera(run.intake.settings, ("/lio/odometry", "/odom"))
    capture = go_on(run.intake, 700)
    assert capture.world_from_camera is not None and not problems(run.intake)
    assert capture.timeline == run.captures[-1].timeline


def test_an_extrinsic_that_differs_by_rounding_keeps_the_timeline():
    run, timelines = drive(["/odom"], ["lidar"]), []
    for number, change in enumerate([0, 1e-7, -6e-5, 2e-4, 0.02]):
        rounded = np.add(to_pose(RIG.camera_from_lidar), change * np.float64([1, 1, 1, 1, 0, 0, 0]))
        settings = updated(run.intake.settings, {"camera_from_lidar": rounded.tolist()})
        run.intake.camera = Camera(settings, ("/odom",))
        timelines.append(go_on(run.intake, 700 + 100 * number).timeline)
    assert np.diff(timelines).tolist() == [0, 0, 0, 1]


def test_the_timeline_ends_with_a_loop_a_jump_of_the_odometry_or_a_new_calibration():
    intake = drive(["/odom"], ["lidar"]).intake

    def timeline(time_ms, shift_m=0):
        return go_on(intake, time_ms, shift_m).timeline

    timelines = [timeline(700), timeline(800), timeline(900, 10), timeline(1000, 10)]
    intake.camera = Camera(updated(intake.settings, {"sync.lidar_offset_s": 0.001}), ("/odom",))
    timelines += [timeline(1100, 10), timeline(1200, 10), timeline(0), timeline(100)]
    assert (np.diff(timelines) != 0).tolist() == [False, True] * 3 + [False]
