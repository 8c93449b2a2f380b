"""What is blamed, and what is changed, when the mounting is exact and something else is not."""

import copy
import re

import numpy as np
import pytest

for module in ("rosbags", "scipy", "jinja2", "matplotlib"):
    pytest.importorskip(module)

import bags
import drives
from rigs import SECOND, START_NS, box, cloud_of

from jetson_completion_core.geometry.transforms import from_pose, inverse, rigid
from jetson_completion_core.rig.parameter_file import read_parameters
from jetson_completion_core.sensors.clouds import stamp_ns
from jetson_completion_core.sensors.decoder import Decoder

MESSAGES, PATH = bags.MESSAGES, drives.weaving()
FAST = "--backend", "classical"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def weaving():
    """Each scan is taken 40 ms after its image, so the motion matters."""
    return drives.drive(drives.yard(), PATH, 20, MESSAGES, scan_after_s=0.04)


def restamped(content, late_s):
    """The images arrive when they did, but their stamps are wrong."""
    content = copy.deepcopy(content)
    for topic, _, message in content:
        if topic.startswith("/cam"):
            message.header = MESSAGES.header(stamp_ns(message) + round(late_s * SECOND), "camera")
    return content


def with_odometry(content, pose_at):
    def odometry(header, time_ns):
        return MESSAGES.odometry(header, "body", pose_at((time_ns - START_NS) / SECOND))

    return [
        [topic, time_ns, odometry(message.header, time_ns) if topic == "/odom" else message]
        for topic, time_ns, message in content
    ]


def complaints(printed):
    return re.findall(r"^  (?:warning|blocker) +(.*)", printed, re.MULTILINE)


def assert_the_mount_stays(settings):
    change = from_pose(settings.camera_from_lidar) @ inverse(drives.CAMERA_FROM_LIDAR)
    assert np.abs(change[:3, :3] - np.eye(3)).max() < np.radians(0.2)
    assert settings.camera_from_lidar[:3] == pytest.approx(drives.CAMERA_FROM_LIDAR[:3, 3])


def test_the_sound_rig_gets_no_warning(weaving, cli, tmp_path):
    printed = cli("check", bags.write(tmp_path / "bag", weaving))
    assert "This rig will work." in printed and not complaints(printed)


@pytest.mark.parametrize("late_s", [-0.9, -0.1, 0.13, 0.5])
def test_wrong_image_stamps_give_no_depth_and_an_offset_that_mends_them(
    late_s, weaving, cli, tmp_path
):
    bag = bags.write(tmp_path / "bag", restamped(weaving, late_s))
    printed = cli("replay", bag, "--out", "out", *FAST, status=1)
    (offset_s,) = re.findall(r"Set sync.lidar_offset_s to about ([-\d.]+)", printed)
    assert float(offset_s) == pytest.approx(late_s, abs=0.02) and "produced no depth" in printed
    assert "calibration is right" in cli("check", bag, f"--sync.lidar-offset-s={offset_s}")


def test_calibrate_puts_a_late_clock_into_the_time_offset(weaving, cli, tmp_path):
    cli(
        "calibrate",
        bags.write(tmp_path / "bag", restamped(weaving, 0.3)),
        "--out",
        "rig.yaml",
        *FAST,
    )
    settings = read_parameters(tmp_path / "rig.yaml")
    assert_the_mount_stays(settings)
    assert settings.sync.lidar_offset_s == pytest.approx(0.3, abs=0.01)


def test_80_ms_on_a_slow_straight_drive_move_no_mount(cli, tmp_path):
    content = drives.drive(drives.yard(), drives.weaving(1.0, 0), 30, MESSAGES)
    bag = bags.write(tmp_path / "bag", restamped(content, 0.08))
    printed = cli("calibrate", bag, "--out", "rig.yaml", *FAST)
    assert_the_mount_stays(read_parameters(tmp_path / "rig.yaml"))
    assert re.search(r"z \(forward\) +kept: .*cannot be told apart from a time offset", printed)
    assert re.search(
        r"offset +kept, though \+[78]\d.* ms fits best: .*a wrong translation", printed
    )
    assert "right already" not in printed


UPSIDE_DOWN = np.diag([1.0, -1, -1, 1])
BAD_ODOMETRY = {
    "upside down": lambda t: UPSIDE_DOWN @ PATH(t) @ UPSIDE_DOWN,
    "without a pose": lambda t: np.eye(4),
    "of the wrong sign": lambda t: rigid(PATH(t)[:3, :3].T, -PATH(t)[:3, 3]),
    "far too fast": lambda t: rigid(PATH(t)[:3, :3], 10 * PATH(t)[:3, 3]),
}


@pytest.mark.parametrize("kind", BAD_ODOMETRY)
def test_bad_odometry_is_named_and_written_nowhere(kind, weaving, cli, tmp_path):
    bag = bags.write(tmp_path / "bag", with_odometry(weaving, BAD_ODOMETRY[kind]))
    (said,) = complaints(cli("check", bag))
    assert "the odometry does not fit" in said
    assert "the odometry does not fit" in cli("calibrate", bag, "--out", "rig.yaml", *FAST)
    settings = read_parameters(tmp_path / "rig.yaml")
    assert_the_mount_stays(settings)
    assert abs(settings.sync.lidar_offset_s) < 0.008 and not settings.motion.odometry_topic


def test_an_odometry_topic_that_appears_later_is_no_rival(weaving, cli, tmp_path):
    later = [["/lio", *entry[1:]] for entry in weaving[len(weaving) // 2 :] if entry[0] == "/odom"]
    printed = cli(
        "check", bags.write(tmp_path / "bag", sorted(weaving + later, key=lambda e: e[1]))
    )
    assert "motion comes from /odom" in printed and not complaints(printed)


@pytest.mark.parametrize("odometry", [True, False])
def test_a_cloud_in_feet_is_named(odometry, weaving, cli, tmp_path):
    def in_feet(cloud):
        return cloud_of(Decoder().scan(cloud).points_m / 0.3048, stamp_ns(cloud), "lidar", MESSAGES)

    content = [
        [topic, time_ns, in_feet(message) if topic == "/points" else message]
        for topic, time_ns, message in weaving
        if odometry or topic != "/odom"
    ]
    said = complaints(cli("check", bags.write(tmp_path / "bag", content), status=1))
    assert "in feet" in said[0] and "must publish metres" in said[0]
    assert any("times as far as by its odometry" in each for each in said) == odometry


@pytest.mark.parametrize("place", drives.PLAIN_PLACES)
def test_an_exact_calibration_in_a_plain_place_is_not_called_wrong(place, cli, tmp_path):
    content = drives.drive(drives.PLAIN_PLACES[place], drives.weaving(3, 0), 12, MESSAGES)
    assert "blocker" not in cli("check", bags.write(tmp_path / "bag", content))


@pytest.mark.parametrize("late_s", [-1.2, 1.4])
def test_images_that_are_over_a_second_off_give_no_depth(late_s, cli, tmp_path):
    content = restamped(drives.drive(drives.yard(), PATH, 50, MESSAGES), late_s)
    for entry in content:  # They are stamped on arrival, so only their content shows the delay.
        entry[1] = stamp_ns(entry[2]) + 1 if entry[0].startswith("/cam") else entry[1]
    bag = bags.write(tmp_path / "bag", sorted(content, key=lambda entry: entry[1]))
    (offset_s,) = re.findall(r"lidar_offset_s to about ([-\d.]+)", cli("check", bag, status=1))
    assert float(offset_s) == pytest.approx(late_s, abs=0.02)


@pytest.mark.parametrize(("late_s", "crates"), [(0.04, 0), (0.5, 1)])
def test_along_a_row_of_posts_only_other_things_prove_a_lag(late_s, crates, cli, tmp_path):
    """The rig passes a post every half second."""
    places_m = [(x_m, y_m) for x_m in range(2, 30) for y_m in (-1.5, 1.5)]
    solids = [drives.FLOOR, drives.slab((5, 6), (-2, 9), 0.7), drives.slab((-6, -5), (-2, 9), 0.7)]
    solids += [box(*each, 0.7, (0.15, 0.15, 3), colour=(0.2,) * 3) for each in places_m]
    solids += [
        box(6.3 + 2.2 * n, 0.8 * (-1) ** n, -0.3, (0.4, 0.4, 1), colour=(0.8, 0.3, 0.2))
        for n in range(crates)
    ]
    content = restamped(drives.drive(solids, drives.weaving(2, 0), 40, MESSAGES), late_s)
    printed = cli("check", bags.write(tmp_path / "bag", content), status=int(bool(crates)))
    assert ("stamped 0.50 s late" in printed) == bool(crates)
