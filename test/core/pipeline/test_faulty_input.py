"""Input that looks sound and is not, and the order in which its findings come."""

import dataclasses

import numpy as np
import pytest
from rigs import PLAIN, SECOND, START_NS, Rig, cloud_of, problems, published, tf, varied

from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.transforms import rigid, rotation_about, rotation_from_angles
from jetson_completion_core.pipeline.causes import BLOCKER, WARNING
from jetson_completion_core.sensors.camera import Calibration

MS = 10**6
ODOMETRY = {"motion.odometry_topic": "odom", "motion.body_from_lidar": [0, 0, 0, 0, 0, 0, 1]}


@pytest.fixture(scope="module")
def rig():
    return Rig()


def run(intake, rig, frames, image=None, cloud=None, before=None, lag_ms=0):
    """A frame every 100 ms. `image` and `cloud` make the messages; `before` hears every 10th ms."""
    captures = []
    for number in frames:
        time_ns, now = START_NS + 100 * number * MS, varied(rig, number)
        for time_ms in range(100 * number - 50, 100 * number + 50, 10) if before else ():
            before(time_ms)
        made = intake.image(image(time_ns) if image else now.image(time_ns), time_ns)
        made += intake.cloud(cloud(time_ns) if cloud else now.cloud(time_ns - lag_ms * MS), time_ns)
        captures += published(intake, made)
    return captures


def first(intake, ever=False):
    return next(iter(problems(intake, ever).values()))


def test_a_sound_rig_has_no_finding(rig):
    intake = rig.intake()
    assert len(run(intake, rig, range(20))) == 20 and not problems(intake, ever=True)


@pytest.mark.parametrize(("kind", "sensor"), [("image", "camera"), ("cloud", "LiDAR")])
def test_a_frozen_sensor_is_named_still_gets_depth_and_is_forgotten(kind, sensor, rig):
    intake = rig.intake()
    assert len(run(intake, rig, range(8), **{kind: getattr(rig, kind)})) == 8
    (finding,) = problems(intake).values()
    assert finding.level == WARNING and f"the {sensor} has sent the same" in finding.message
    run(intake, rig, range(8, 40))
    assert not problems(intake)


def with_fields(message, **fields):
    vars(message).update(fields)
    return message


H264 = np.frombuffer(b"\0\0\0\1\x67" * 9, np.uint8)
FAULTS = {
    "the images are stamped 0": lambda rig: {"image": lambda ns: rig.image(0)},
    "the scans are stamped 0": lambda rig: {"cloud": lambda ns: rig.cloud(0)},
    "the images' stamps stand still": lambda rig: {"image": lambda ns: rig.image(START_NS)},
    "the scans' stamps stand still": lambda rig: {"cloud": lambda ns: rig.cloud(START_NS)},
    "too large": lambda rig: {"image": lambda ns: with_fields(rig.image(ns), width=30000)},
    "'h264' video": lambda rig: {
        "image": lambda ns: PLAIN.new(
            "", header=PLAIN.header(ns, "camera"), format="h264", data=H264
        )
    },
    "'H.265' video": lambda rig: {
        "image": lambda ns: with_fields(rig.image(ns), encoding="H.265", width=0)
    },
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_true_cause_leads_and_goes_when_it_is_fixed(cause, rig, caplog):
    intake = rig.intake()
    run(intake, rig, range(30), **FAULTS[cause](rig))
    for ever in (False, True):
        assert cause in first(intake, ever).message and first(intake, ever).level == BLOCKER
        assert "no_image" not in problems(intake, ever)
    assert cause in caplog.text and "no image came" not in caplog.text
    assert len(run(intake, rig, range(30, 70))) == 40 and not problems(intake)


def test_a_coarse_clock_is_not_one_that_stands_still(rig):
    intake = rig.intake()
    for time_ms in range(0, 2000, 25):
        intake.image(rig.image(START_NS + time_ms // 100 * 100 * MS), time_ms * MS)
    assert not intake.health.drops


def test_a_clock_that_is_set_is_named_before_the_frame_that_it_costs(rig):
    intake, hour_ns = rig.intake(), 3600 * SECOND
    run(intake, rig, range(3))
    for number in range(3, 6):
        time_ns = START_NS + 100 * number * MS
        made = intake.image(varied(rig, number).image(time_ns + hour_ns), time_ns)
        scan_ns = time_ns + (hour_ns if number > 3 else 0)
        published(intake, made + intake.cloud(varied(rig, number).cloud(scan_ns), time_ns))
    assert list(problems(intake)) == ["clock_step", "no_image"]
    assert "step by +3600 s" in first(intake).message


def test_one_frame_without_a_pose_is_one_of_so_many(rig):
    def odometry(time_ms):
        if time_ms > 40:
            intake.odometry(
                PLAIN.odometry(PLAIN.header(START_NS + time_ms * MS, "o"), "", rigid()), 0
            )

    intake = rig.intake(**ODOMETRY)
    run(intake, rig, range(80), before=odometry)
    assert first(intake, ever=True).message.startswith("in 1 of 80 frames")
    assert not problems(intake)


def driving(time_ms):
    return rigid(rotation_from_angles(0, 0, time_ms / 5000), (time_ms / 100, 0, 0))


def shifts_m(rig, source, poses):
    """How far each scan, 40 ms older than its image, is moved."""

    def publish(time_ms):
        for extra_ms, pose in poses(time_ms):
            time_ns = START_NS + (time_ms + extra_ms) * MS
            if source == "topic":
                intake.odometry(PLAIN.odometry(PLAIN.header(time_ns, "odom"), "", pose), 0)
            tree.add(tf("odom", "lidar", pose, time_ns), static=False)

    tree = FrameTree()
    intake = rig.intake(tree, **(ODOMETRY if source == "topic" else {"motion.fixed_frame": "odom"}))
    captures = run(intake, rig, range(15), before=publish, lag_ms=40)[2:]
    sweeps = [capture.scans[0].sweep for capture in captures]
    moved = [np.linalg.norm(sweep.now_from_start[:3, 3]) if sweep else 0 for sweep in sweeps]
    return np.array(moved), problems(intake)


@pytest.mark.parametrize("source", ["topic", "tf"])
@pytest.mark.parametrize("jump", [rigid(None, (0, 10, 0)), rigid(rotation_from_angles(0, 0, 1))])
def test_no_frame_is_moved_by_a_jump_in_the_odometry(source, jump, rig):
    moved_m, found = shifts_m(rig, source, lambda ms: [(0, driving(ms))])
    assert moved_m == pytest.approx(0.4, abs=0.01) and "odometry_jump" not in found
    moved_m, found = shifts_m(
        rig, source, lambda ms: [(0, jump @ driving(ms) if ms > 780 else driving(ms))]
    )
    assert moved_m == pytest.approx(0.4, abs=0.02)
    assert "'odom' jumps" in found["odometry_jump"].message


@pytest.mark.parametrize("source", ["topic", "tf"])
@pytest.mark.parametrize("later_ms", [0, 5])
def test_two_odometry_publishers_move_no_frame(source, later_ms, rig):
    moved_m, found = shifts_m(
        rig, source, lambda ms: [(0, driving(ms)), (later_ms, rigid(None, (0, 1, 0)) @ driving(ms))]
    )
    assert moved_m.max() < 0.42 and "two publishers disagree" in found["motion"].message


def test_jittering_stamps_and_hard_braking_are_no_jump(rig):
    def poses(time_ms):
        seconds = min(time_ms / 1000, 1.0)
        return [(int(rng.integers(-4, 5)), rigid(None, (30 * seconds - 15 * seconds**2, 0, 0)))]

    rng = np.random.default_rng(0)
    assert not shifts_m(rig, "topic", poses)[1]


def test_two_publishers_of_the_extrinsic_are_named(rig):
    right, wrong = rig.camera_from_lidar, rigid(rotation_about((0, 0.2, 0))) @ rig.camera_from_lidar

    def publish(time_ms):
        pose = wrong if time_ms % 20 and time_ms < 1000 else right
        tree.add(tf("camera", "lidar", pose, START_NS + time_ms * MS), static=False)
        tree.add(
            tf("camera", "unrelated", wrong if time_ms % 20 else right, START_NS), static=False
        )

    tree = FrameTree()
    intake = rig.intake(tree, camera_from_lidar=[])
    assert not run(intake, rig, range(10), before=publish)
    assert (
        "two publishers disagree about the transform from 'camera' to 'lidar'"
        in first(intake).message
    )
    assert len(run(intake, rig, range(10, 65), before=publish)) > 30 and not problems(intake)

    tree = FrameTree()
    intake = rig.intake(tree, camera_from_lidar=[])
    for poses, subjects in ([right, right], []), ([wrong], ["tf_rivals"]):
        for pose in poses:
            tree.add(tf("camera", "lidar", pose), static=True)
        run(intake, rig, [len(subjects)])
        assert list(problems(intake)) == subjects


@pytest.mark.parametrize("tf_late_ms", [0, 55])
def test_a_pan_head_is_placed_by_tf_at_the_images_stamp(tf_late_ms, rig):
    def panned(time_ms):
        return rigid(rotation_about((0, 0.1 * np.sin(time_ms / 70), 0))) @ rig.camera_from_lidar

    def publish(time_ms):
        time_ms -= tf_late_ms
        tree.add(tf("camera", "lidar", panned(time_ms), START_NS + time_ms * MS), static=False)

    tree = FrameTree()
    intake = rig.intake(tree, camera_from_lidar=[])
    captures = run(intake, rig, range(12), before=publish)
    assert len(captures) == 12 and not problems(intake)
    for number, capture in enumerate(captures):
        error = np.abs(capture.scans[0].camera_from_lidar - panned(100 * number)).max()
        assert error < (0.006 if tf_late_ms else 1e-6)


def scaled_k(factor, focal=None):
    fx, cx, cy = focal or 300 * factor, 159.5 * factor, 95.5 * factor
    return {"k": (fx, 0, cx, 0, fx, cy, 0, 0, 1), "p": (0,) * 12}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (scaled_k(2), "intrinsics fit about 639x383"),
        (scaled_k(0.5), "intrinsics fit about 160x96"),
        ({**scaled_k(1.5), "width": 0, "height": 0}, "intrinsics fit about"),
        (scaled_k(1, 1e9), "focal length of 1e+09"),
        (scaled_k(1, 0.004), "must be in pixels"),
        ({"r": (1, 0, 0, 1, 0, 0, 0, 0, 1)}, "R is not a rotation"),
        ({"r": (1e300,) * 9}, "R is not a rotation"),
        ({"p": (300, 0, 159.5, 1e12, 0, 300, 95.5, 0, 0, 0, 1, 0)}, "baseline"),
        ({"binning": (2**31, 2**31)}, "is for 0x0"),
    ],
)
def test_absurd_intrinsics_give_a_finding_that_names_camera_info(change, words, rig):
    intake = rig.intake()
    intake.camera_info(
        PLAIN.camera_info(rig.info().header, dataclasses.replace(rig.calibration, **change))
    )
    run(intake, rig, range(3))
    finding = first(intake)
    assert finding.level == BLOCKER and "CameraInfo" in finding.message and words in finding.message
    intake.camera_info(rig.info())
    assert len(run(intake, rig, range(3, 36))) == 33 and not problems(intake)


def test_an_image_that_is_cropped_at_the_top_is_no_finding(rig):
    cropped = dataclasses.replace(
        rig.calibration, k=(300, 0, 165, 0, 300, 30, 0, 0, 1), p=(0,) * 12
    )
    intake = rig.intake()
    intake.camera_info(PLAIN.camera_info(rig.info().header, cropped))
    assert run(intake, rig, range(2)) and not problems(intake)


@pytest.mark.parametrize("clock", ["stamp", "arrival"])
def test_a_stamp_that_no_header_can_hold_is_a_counted_drop(rig, clock):
    intake, image, cloud = rig.intake(**{"sync.clock": clock}), rig.image(), rig.cloud()
    for message in image, cloud:
        message.header.stamp.sec, message.header.stamp.nanosec = 2**31 - 1, 10**9
    assert intake.image(image, 0) + intake.cloud(cloud, 0) == []
    assert intake.health.drops == {"bad_stamp": 2 if clock == "stamp" else 1}


@pytest.mark.parametrize("evidence", ["odometry", "image"])
def test_a_lidar_that_is_frozen_while_the_rig_moves_stops_the_depth_until_it_thaws(evidence, rig):
    def odometry(time_ms):
        header = PLAIN.header(START_NS + time_ms * MS, "odom")
        intake.odometry(PLAIN.odometry(header, "", driving(time_ms)), 0)

    def panning(time_ns):
        rgb = np.roll(rig.rgb, (time_ns - START_NS) // (5 * MS), axis=1)
        return PLAIN.image(PLAIN.header(time_ns, "camera"), rgb)

    intake = rig.intake(**(ODOMETRY if evidence == "odometry" else {}))
    moving = {"before": odometry} if evidence == "odometry" else {"image": panning}
    assert len(run(intake, rig, range(20), cloud=rig.cloud, **moving)) == 4
    assert first(intake)[:2] == (BLOCKER, "frozen_lidar")
    assert len(run(intake, rig, range(20, 23), **moving)) == 3


@pytest.mark.parametrize("scale", [100, 1000, 0.001])
def test_a_cloud_in_another_unit_gets_no_depth_until_it_is_in_metres(scale, rig):
    intake = rig.intake()
    assert not run(intake, rig, range(3), cloud=lambda ns: cloud_of(rig.points_m * scale, ns))
    assert first(intake)[:2] == (BLOCKER, "unit") and len(run(intake, rig, [3])) == 1


@pytest.mark.parametrize("cause", [cause for cause in FAULTS if "stamp" in cause])
def test_arrival_time_mends_bad_stamps_as_advised(cause, rig):
    intake = rig.intake()
    run(intake, rig, range(6), **FAULTS[cause](rig))
    assert "set sync.clock to arrival" in first(intake).message
    captures = run(rig.intake(**{"sync.clock": "arrival"}), rig, range(6), **FAULTS[cause](rig))
    assert [capture.offset_s for capture in captures] == [0] * 6


def test_binning_mends_another_resolution_as_advised(rig):
    intake, large = rig.intake(), Calibration.from_pinhole(rig.camera.resized(640, 384))
    intake.camera_info(PLAIN.camera_info(rig.info().header, large))
    assert not run(intake, rig, [0]) and "fill in binning" in first(intake).message
    intake.camera_info(
        PLAIN.camera_info(rig.info().header, dataclasses.replace(large, binning=(2, 2)))
    )
    assert run(intake, rig, [1])[0].view.pinhole == rig.camera
