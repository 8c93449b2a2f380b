from unittest import mock

import numpy as np
import pytest
from rigs import PLAIN, SECOND, START_NS, Rig, tf

from jetson_completion_core.frame.scans import Deskewing
from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.transforms import rigid, rotation_about
from jetson_completion_core.pipeline.causes import BLOCKER, STALE, worst_first
from jetson_completion_core.pipeline.intake import Intake

MS = 10**6


@pytest.fixture(scope="module")
def rig():
    return Rig()


def feed(intake, rig, image_ns=START_NS, scan_ns=START_NS, frames=3):
    captures = []
    for step_ns in range(0, frames * 100 * MS, 100 * MS):
        captures += intake.image(rig.image(image_ns and image_ns + step_ns), SECOND + step_ns)
        captures += intake.cloud(rig.cloud(scan_ns + step_ns), SECOND + step_ns)
    return captures


def worst(intake):
    return worst_first(intake.health.findings())[0]


def test_two_clocks_are_named_and_either_parameter_fixes_it(rig):
    stamps = 1560843465 * SECOND, 3484 * SECOND
    intake = rig.intake()
    assert not feed(intake, rig, *stamps)
    assert worst(intake).level == BLOCKER
    assert "The clocks differ by 1560839981.0 s" in worst(intake).message
    assert "sync.lidar_offset_s to about 1560839981.000" in worst(intake).message
    for hint in {"sync.clock": "arrival"}, {"sync.lidar_offset_s": 1560839981}:
        assert len(feed(rig.intake(**hint), rig, *stamps)) == 3


def test_images_stamped_zero_are_named_and_arrival_time_fixes_it(rig):
    intake = rig.intake()
    assert not feed(intake, rig, image_ns=0)
    assert "the images are stamped 0; set sync.clock to arrival" in worst(intake).message
    assert len(feed(rig.intake(**{"sync.clock": "arrival"}), rig, image_ns=0)) == 3


@pytest.mark.parametrize("stamped_at_ms", [0, 100])
def test_the_image_is_the_one_taken_as_the_beam_crossed_the_view(rig, stamped_at_ms):
    # The camera's view is crossed 70 ms into the sweep; most of the shots point elsewhere.
    wide = Rig()
    wide.points_m = np.vstack([-rig.points_m, -rig.points_m, rig.points_m, -rig.points_m[::2]])
    times_s = np.linspace(0, 0.1, len(wide.points_m), dtype=np.float32) - stamped_at_ms / 1000
    intake = rig.intake()
    for time_ms in range(-30, 150, 33):
        intake.image(rig.image(START_NS + time_ms * MS), 0)
    (capture,) = intake.cloud(wide.cloud(START_NS + stamped_at_ms * MS, time=times_s), 0)
    assert capture.stamp_ns == START_NS + 69 * MS


def test_it_is_never_silent_about_publishing_nothing(rig):
    intake = Intake(rig.settings(camera_from_lidar=[]))
    assert worst(intake)[:2] == (STALE, "images")
    feed(intake, rig)
    assert "no CameraInfo has arrived" in worst(intake).message
    intake = rig.intake(camera_from_lidar=[])
    feed(intake, rig)
    assert "no transform from 'lidar' to 'camera'" in worst(intake).message
    intake.poll(4 * SECOND)
    assert worst(intake).message == "no image has arrived for 2.8 s"


def test_a_bad_message_costs_one_frame(rig):
    intake, cloud = rig.intake(), rig.cloud(START_NS - SECOND)
    cloud.data = cloud.data[:99]
    assert intake.cloud(cloud, 0) == []
    assert len(feed(intake, rig)) == 3
    assert intake.health.drops == {"short_data": 1}


def test_a_calibration_file_stands_in_for_the_topic(rig, tmp_path):
    matrix = list(rig.calibration.k)
    text = (
        f"image_width: 320\nimage_height: 192\ncamera_matrix: {matrix}\ndistortion_coefficients: []"
    )
    (tmp_path / "info.yaml").write_text(text)
    intake = Intake(rig.settings(**{"camera.info_file": str(tmp_path / "info.yaml")}))
    assert feed(intake, rig)[0].view.pinhole == rig.camera


def test_the_camera_may_change_its_resolution(rig):
    intake, small = rig.intake(), Rig(camera=rig.camera.resized(160, 96))
    feed(intake, rig, frames=1)
    assert not feed(intake, small, START_NS + SECOND, START_NS + SECOND, frames=1)
    assert intake.health.drops == {"size_mismatch": 1}
    intake.camera_info(small.info())
    assert (
        feed(intake, small, START_NS + 2 * SECOND, START_NS + 2 * SECOND)[0].view.pinhole
        == small.camera
    )


def test_odometry_moves_a_reused_scan_and_its_absence_is_said(rig):
    changes = {
        "sync.rate": "camera",
        "motion.odometry_topic": "odom",
        "motion.body_from_lidar": [0, 0, 0, 0, 0, 1, 0],
    }
    intake = rig.intake(**changes)
    intake.cloud(rig.cloud(), 0)
    (still,) = intake.image(rig.image(START_NS + 50 * MS), 0)
    assert any("measured without odometry" in f.message for f in intake.health.findings())
    for time_ms in (0, 60):
        header = PLAIN.header(START_NS + time_ms * MS, "odom")
        intake.odometry(PLAIN.odometry(header, "", rigid(None, (-time_ms / 100, 0, 0))), 0)
    (moved,) = intake.image(rig.image(START_NS + 100 * MS), 0)
    assert still.scans[0].points_in_view_m(still.view) - moved.scans[0].points_in_view_m(
        moved.view
    ) == pytest.approx(np.broadcast_to((0, 0, 1), rig.points_m.shape), abs=1e-4)
    assert moved.scans[0]._replace(sweep=None).points_in_view_m(moved.view) == pytest.approx(
        still.scans[0].points_in_view_m(still.view)
    )


def test_a_camera_that_pans_is_placed_at_the_images_time_or_not_at_all(rig):
    def panned(time_ms):
        return rigid(rotation_about((0, time_ms / 2000, 0))) @ rig.camera_from_lidar

    tree = FrameTree()
    intake = rig.intake(tree, camera_from_lidar=[])
    for time_ms in (0, 100, 200, 9000):
        newest_ms = min(time_ms, 200) + 80
        link = PLAIN.transform(
            PLAIN.header(START_NS + newest_ms * MS, "camera"), "lidar", panned(newest_ms)
        )
        tree.add(PLAIN.new("", transforms=[link]), static=False)
        captures = feed(intake, rig, *[START_NS + time_ms * MS] * 2, frames=1)
        if time_ms == 200:
            assert captures[0].scans[0].camera_from_lidar == pytest.approx(panned(200), abs=1e-3)
    assert (captures, intake.health.drops) == ([], {"no_transform": 1})


def test_the_lidars_place_on_the_body_comes_from_tf_and_moves_its_viewpoint(rig):
    tree = FrameTree()
    tree.add(tf("body", "lidar", rigid(rotation_about((0, 0, np.pi / 2)), (1, 0, 0))), static=True)
    intake = rig.intake(tree, **{"motion.odometry_topic": "odom"})
    for time_ms in (0, 50):  # The body drives ahead, which is to the LiDAR's right.
        header = PLAIN.header(START_NS + time_ms * MS, "odom")
        intake.odometry(PLAIN.odometry(header, "body", rigid(None, (time_ms / 100, 0, 0))), 0)
    (capture,) = feed(intake, rig, START_NS + 50 * MS, frames=1)
    lidar_m = capture.scans[0].view_from_lidar(capture.view, Deskewing(), 0)[:3, 3]
    assert lidar_m == pytest.approx(np.array([-0.5, -0.05, 0]))
    assert capture.offset_s == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("changes", "image_ms"),
    [({}, 50), ({"sync.policy": "exact"}, 0), ({"sync.clock": "arrival"}, 150)],
)
def test_a_sweep_counts_from_its_stamp_or_back_from_its_arrival(rig, changes, image_ms):
    intake, times_s = (
        rig.intake(**changes),
        np.linspace(0, 0.1, len(rig.points_m), dtype=np.float32),
    )
    for time_ms in range(-50, 250, 50):
        intake.image(rig.image(START_NS + time_ms * MS), SECOND + time_ms * MS)
    (capture,) = intake.cloud(rig.cloud(START_NS, time=times_s), SECOND + 200 * MS)
    assert capture.stamp_ns == START_NS + image_ms * MS


def test_tf_is_told_when_time_goes_back(rig):
    frames = FrameTree()
    frames.restart = mock.Mock()
    intake = rig.intake(frames)
    feed(intake, rig, frames=5)
    assert not frames.restart.called
    feed(intake, rig, frames=2)
    assert frames.restart.call_count == 1
