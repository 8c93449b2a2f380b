"""The verdict and the repair, on one small generated drive. test/trials/ has the long trials."""

import dataclasses
import itertools
import json
import re
import shlex
import time

import cv2
import numpy as np
import pytest

for module in ("rosbags", "scipy", "jinja2", "matplotlib"):
    pytest.importorskip(module)

import bags
from rigs import SECOND, Rig, varied, wall

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.judging import sample
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.calibration import verdict
from jetson_completion_core.calibration.evidence import TIME, TRANSLATION
from jetson_completion_core.calibration.fit import refine
from jetson_completion_core.calibration.mistakes import pose_words
from jetson_completion_core.calibration.trial import Trial
from jetson_completion_core.calibration.unknowns import unknowns
from jetson_completion_core.commands.calibrate import fitting
from jetson_completion_core.commands.make_bag.fast_lio import fast_lio_records
from jetson_completion_core.commands.make_bag.records import (
    CAMERA_INFO,
    IMAGE,
    TRUE_DEPTH,
    generated_records,
)
from jetson_completion_core.geometry import transforms
from jetson_completion_core.geometry.transforms import from_pose, rigid, rotation_about, to_pose
from jetson_completion_core.pipeline.causes import finding, stops_depth
from jetson_completion_core.rig.parameter_file import read_parameters
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.simulation.drive import SCENES, Drive, DriveSettings

DRIVE = Drive(DriveSettings(seed=3, seconds=0.8, speed_m_s=12, width=576, height=192, beams=16))
TRUE = DRIVE.camera_from_lidar


def turned(*degrees):
    return rigid(rotation_about(np.radians(degrees))) @ TRUE


def flags(camera_from_lidar):
    return "--threads", 1, "--camera-from-lidar", *pose_words(camera_from_lidar)


def error_deg(pose):
    return np.degrees(np.linalg.norm(cv2.Rodrigues(from_pose(pose)[:3, :3] @ TRUE[:3, :3].T)[0]))


def frames_of(playback):
    (sampler,) = sample([playback])[0].samplers.values()
    return sampler.frames


def mounted(frames, camera_from_lidar):
    return [frame.mounted(camera_from_lidar) for frame in frames]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def content():
    records = generated_records(DRIVE, bags.MESSAGES)
    return [[topic, time_ns, message] for time_ns, topic, message in records if topic != TRUE_DEPTH]


@pytest.fixture(scope="module")
def bag(content, tmp_path_factory):
    return bags.write(tmp_path_factory.mktemp("drive") / "my bag", content)


@pytest.fixture(scope="module")
def frames(bag):
    with Bag(bag) as opened:
        return frames_of(Playback(opened, Selection(), PipelineSettings()))


def judge(frames):
    return verdict.judge(Trial(frames))


def test_the_command_in_the_blocker_repairs_the_rotation_and_the_time(bag, cli, tmp_path):
    wrong = *flags(turned(1.2, -1.0, 1.3)), "--sync.lidar-offset-s", 0.04
    printed = cli("check", bag, *wrong, status=1)
    blocker = printed.split("blocker")[1].splitlines()[0].strip()
    assert blocker.startswith("the calibration is wrong") and "ros__parameters" not in printed
    cli("replay", bag, "--out", "wrong", "--score-every", 100, *wrong, status=1)
    assert blocker in json.loads((tmp_path / "wrong/metrics.json").read_text())["verdict"]
    assert not list(tmp_path.glob("wrong/depth/*"))

    command = shlex.split(blocker.partition("Run: jetson-completion")[2])
    printed = cli(*command)
    settings = read_parameters(tmp_path / "calibrated.yaml")
    assert error_deg(settings.camera_from_lidar) < 0.25
    assert abs(settings.sync.lidar_offset_s) < 0.01 and settings.motion.odometry_topic == "/odom"
    about_y = printed.split("rotation about y (down)")[1].split()
    assert float(about_y[0]) == pytest.approx(1.0, abs=0.2) and 0 < float(about_y[2]) < 0.2
    publisher = printed.split("static_transform_publisher")[1].split()[:18]
    # The LiDAR has a parent in TF already, so the camera becomes the LiDAR's child.
    assert publisher[14:] == ["--frame-id", "lidar", "--child-frame-id", "camera_optical"]
    lidar_from_camera = transforms.from_pose(tuple(map(float, publisher[1:14:2])))
    there_and_back = lidar_from_camera @ transforms.from_pose(settings.camera_from_lidar)
    assert there_and_back == pytest.approx(np.eye(4), abs=1e-4)
    before, after = (cv2.imread(f"calibrated_{when}.png") for when in ("before", "after"))
    assert before.shape == (192, 576, 3) and (before != after).any()
    assert "This rig will work." in cli("check", bag, "--params", "calibrated.yaml")

    assert "add --overwrite" in cli(*command, status=1)
    with (tmp_path / "calibrated.yaml").open("a") as stream:
        stream.write("    pixel_budget: 100000\n")
    assert "has been changed" in cli(*command, "--overwrite", status=1)


def test_a_right_calibration_stays_and_a_wrong_translation_is_found(frames):
    right = judge(frames)
    fit = refine(frames, right.correction)
    assert right.answer == verdict.RIGHT and np.linalg.norm(fit.correction[:3]) < 0.25
    assert not fit.correction[3:].any() and "time offset" in fit.kept[5]
    moved = mounted(frames, rigid(None, (0.2, 0, 0)) @ TRUE)
    shifted = judge(moved)
    fit = refine(moved, shifted.correction)
    assert fit.correction[TRANSLATION] == pytest.approx((-0.2, 0, 0), abs=0.04)
    assert shifted.answer == verdict.UNVERIFIED and "translation" in shifted.reason


def test_what_the_motion_cannot_show_is_kept(frames):
    def kept(**changes):
        return set(unknowns([dataclasses.replace(frame, **changes) for frame in frames]).kept)

    assert kept() == {5}
    assert kept(timed=False) == {3, 5}
    assert kept(velocity=None) == {3, 5, TIME}
    assert kept(velocity=frames[0].velocity / 20) == {5, TIME}


def test_tens_of_degrees_stop_the_depth_and_the_advised_command_repairs_them(bag, cli, tmp_path):
    printed = cli("replay", bag, "--out", "out", *flags(turned(8, -24, 11)), status=1)
    assert "produced no depth" in printed and "tens of degrees off" in printed
    assert error_deg(json.loads(printed.split("camera_from_lidar: ")[1].split(". Run")[0])) < 1.5
    page = (tmp_path / "out/report.html").read_text()
    assert "gives no depth" in page and "with the suggested transform" in page
    assert "blind zone" not in page and page.count("<img") == 2
    cli(*shlex.split(printed.split("Run: jetson-completion")[1]))
    assert error_deg(read_parameters(tmp_path / "calibrated.yaml").camera_from_lidar) < 0.25


def test_images_of_another_scene_give_no_calibration(frames):
    noise = np.random.default_rng(0).integers(0, 255, (len(frames), 24, 72, 3), np.uint8)
    others = [cv2.resize(each, (576, 192), interpolation=cv2.INTER_NEAREST) for each in noise]
    spoilt = [dataclasses.replace(frame, rgb=rgb) for frame, rgb in zip(frames[::2], others)]
    judgement = judge(spoilt)
    assert (judgement.answer, judgement.correction) == (verdict.UNVERIFIED, None)


@pytest.mark.parametrize("turn_deg", [(1.25, 0, 0), (0, -1.25, 0), (0, 0, 1.25), (2.8, 2.8, -2.8)])
def test_a_rotation_that_is_a_few_degrees_off_stops_the_depth(turn_deg, frames):
    found = judge(mounted(frames, turned(*turn_deg)))
    assert found.answer == verdict.WRONG and stops_depth(finding(found.cause, found.reason))
    assert error_deg(to_pose(found.start)) < 0.25


def test_a_livox_with_its_few_depth_edges_shows_a_small_roll(tmp_path):
    drive = Drive(dataclasses.replace(SCENES["aisle"], lidar="livox"))
    content = [
        [topic, at_ns, message] for at_ns, topic, message in fast_lio_records(drive, bags.MESSAGES)
    ]
    with Bag(bags.write(tmp_path / "bag", content)) as opened:
        scenes = frames_of(Playback(opened, Selection(), PipelineSettings()))
    rolled = rigid(rotation_about(np.radians([0, 0, 1.5]))) @ drive.camera_from_lidar
    assert judge(mounted(scenes, rolled)).cause == "misaligned"


def test_calibrate_changes_nothing_that_makes_its_held_out_score_worse(
    bag, cli, tmp_path, monkeypatch
):
    worse = np.tile([0.05, 0.0501], (8, 1))
    monkeypatch.setattr(fitting, "held_out_errors", lambda *_: worse)
    given = turned(0, 0.6, 0)
    assert "held-out beams larger" in cli("calibrate", bag, "--out", "kept.yaml", *flags(given))
    kept = read_parameters(tmp_path / "kept.yaml").camera_from_lidar
    assert from_pose(kept) == pytest.approx(given, abs=1e-5)
    printed = cli("calibrate", bag, "--out", "no.yaml", *flags(turned(0, 2, 0)), status=1)
    assert "held-out beams larger" in printed and not (tmp_path / "no.yaml").exists()


def black(content):
    dark = [[*entry[:2], dataclasses.replace(entry[2])] for entry in content]
    return bags.changed(dark, IMAGE, data=np.zeros(576 * 192 * 3, np.uint8))


def blank_wall(_):
    rig = Rig([wall(6)])
    rig.rgb = np.tile(np.linspace(90, 160, 320).astype(np.uint8)[:, None], (192, 1, 3))
    return bags.entries(rig, 8)


REFUSALS = {
    "black or blank": black,
    "blank wall": blank_wall,
    "too few frames": lambda content: [e for e in content if e[1] <= content[0][1] + SECOND // 5],
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_bag_that_cannot_tell_gets_advice_and_no_file(cause, content, cli, tmp_path):
    bag = bags.write(tmp_path / "bag", REFUSALS[cause](content))
    printed = cli("calibrate", bag, "--out", "rig.yaml", status=1)
    assert cause in printed and "record half a minute" in printed
    assert list(tmp_path.iterdir()) == [bag]
    assert "ros__parameters" in cli("check", bag)


def test_a_long_bag_is_sampled_from_end_to_end_however_busy_the_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count(0, 60).__next__)
    rig, content = Rig(elevations_deg=(5, -5, 3)), []
    for second in range(400):
        time_ns = (1000 + second) * SECOND
        rig.rgb = np.full((192, 320, 3), second // 2, np.uint8)
        rig.rgb[:, 1:] = np.random.default_rng(second).integers(0, 255, (1, 11, 1)).repeat(29, 1)
        content += [
            ["/cam/camera_info", time_ns, rig.info(time_ns, bags.MESSAGES)],
            ["/cam/image_raw", time_ns, rig.image(time_ns, bags.MESSAGES)],
            ["/points", time_ns, varied(rig, second).cloud(time_ns, bags.MESSAGES)],
        ]
    with Bag(bags.write(tmp_path / "bag", content)) as bag:
        playback = Playback(bag, Selection(), rig.settings())
        seconds = [2 * int(frame.rgb[0, 0, 0]) for frame in frames_of(playback)]
    assert playback.health.images.count <= 48
    assert len(seconds) == 24 and seconds[0] < 5 and seconds[-1] > 390


@pytest.mark.parametrize(("fx", "fy"), [(1, 4 / 3), (1.5, 1.5), (0.8, 0.8)])
def test_a_wrong_focal_length_is_named_with_the_factors_that_mend_it(fx, fy, frames):
    camera = frames[0].camera
    camera = dataclasses.replace(camera, fx=camera.fx * fx, fy=camera.fy * fy)
    found = judge([dataclasses.replace(frame, camera=camera) for frame in frames])
    assert (found.answer, found.cause) == (verdict.WRONG, "focal_length")
    factors = [float(word) for word in re.findall(r"[\d.]+(?= \(f)", found.reason)]
    assert factors == pytest.approx([1 / fx, 1 / fy], rel=0.02)


def test_images_that_are_rectified_twice_are_named_and_the_advice_mends_that(
    content, cli, tmp_path
):
    copied = [[*entry[:2], dataclasses.replace(entry[2])] for entry in content]
    bag = bags.write(tmp_path / "bag", bags.changed(copied, CAMERA_INFO, d=[-0.2, 0, 0, 0, 0]))
    blocker = cli("check", bag, "--threads", 1, status=1).splitlines()[1]
    assert "distortion of k1 = +" in blocker and "set camera.rectified" in blocker
    assert "This rig will work." in cli("check", bag, "--threads", 1, "--camera.rectified")


def left_handed(frame, flip=(1, -1, 1)):
    flip = np.float32(flip)
    return dataclasses.replace(
        frame, measured_m=frame.measured_m * flip, points_m=frame.points_m * flip
    )


SPOILERS = {
    "OpenGL": lambda frame: frame.mounted(np.diag([1, -1, -1, 1]) @ TRUE),
    "baseline": lambda frame: dataclasses.replace(
        frame, view_from_camera=rigid(None, (-0.5, 0, 0))
    ).mounted(TRUE),
    "y is negated": left_handed,
    "z is negated": lambda frame: left_handed(frame, (1, 1, -1)),
    "image is mirrored": lambda frame: dataclasses.replace(frame, rgb=frame.rgb[:, ::-1].copy()),
    "top to bottom": lambda frame: dataclasses.replace(frame, rgb=frame.rgb[::-1].copy()),
    "upside down": lambda frame: frame.mounted(np.diag([-1, -1, 1, 1]) @ TRUE),
    "in millimetres": lambda frame: frame.mounted(rigid(TRUE[:3, :3], 1000 * TRUE[:3, 3])),
    "in centimetres": lambda frame: frame.mounted(rigid(TRUE[:3, :3], 100 * TRUE[:3, 3])),
    "w x y z": lambda frame: frame.mounted(
        from_pose(np.take(to_pose(TRUE), [0, 1, 2, 6, 3, 4, 5]))
    ),
}


@pytest.mark.parametrize("words", SPOILERS)
def test_another_convention_is_named_with_the_transform_that_mends_it(words, frames):
    spoilt = [SPOILERS[words](frame) for frame in frames[::2]]
    found = judge(spoilt)
    assert found.answer == verdict.WRONG and words in found.reason
    if found.cause != "mirrored":
        assert spoilt[0].mounted(found.start).view_from_lidar == pytest.approx(TRUE, abs=1e-6)
