"""The verdict and the repair for two cameras and two LiDARs, of which some are turned in TF."""

import copy
import json
import re
import shlex

import numpy as np
import pytest

for module in ("rosbags", "scipy", "jinja2", "matplotlib"):
    pytest.importorskip(module)

import bags

from jetson_completion_core.commands.make_bag.records import (
    CAMERA_INFO,
    IMAGE,
    POINTS,
    generated_records,
)
from jetson_completion_core.geometry.transforms import from_pose, rigid, rotation_about
from jetson_completion_core.rig.parameter_file import camera_parameters, node_parameters
from jetson_completion_core.rig.rig import Camera
from jetson_completion_core.simulation.drive import Drive, DriveSettings

DRIVE = Drive(DriveSettings(seed=3, seconds=0.8, speed_m_s=12, width=576, height=192, beams=16))
CAMERAS, LIDARS = ("front", "left"), ("roof", "bumper")
TRUE = {
    **dict.fromkeys(LIDARS, DRIVE.body_from_lidar),
    **dict.fromkeys(CAMERAS, DRIVE.body_from_lidar @ np.linalg.inv(DRIVE.camera_from_lidar)),
}
PARAMETERS = """/**:
  ros__parameters:
    use_sim_time: true
    backend: classical
    lidar.topic: /roof/points
    lidar.extra_topics: [/bumper/points]
    motion.odometry_topic: /odom
"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(PARAMETERS)


@pytest.fixture(scope="module")
def records():
    return list(generated_records(DRIVE, bags.MESSAGES))


def robot_bag(records, path, turned):
    """Each sensor has a twin in the same place. TF has the one that is `turned` 2.3 degrees off."""
    copies = {IMAGE: ("image_raw", CAMERAS), CAMERA_INFO: ("camera_info", CAMERAS)}
    copies[POINTS] = "points", LIDARS
    content = [[topic, time_ns, message] for time_ns, topic, message in records if topic == "/odom"]
    body, start_ns = content[0][2].child_frame_id, records[0].time_ns
    for time_ns, topic, message in records:
        suffix, frames = copies.get(topic, ("", ()))
        for frame in frames:
            twin = copy.deepcopy(message)
            twin.header.frame_id = frame
            content.append([f"/{frame}/{suffix}", time_ns, twin])
    poses = {**TRUE, turned: TRUE[turned] @ rigid(rotation_about(np.radians([1.3, 1.3, 1.3])))}
    header = bags.MESSAGES.header(start_ns, body)
    links = [bags.MESSAGES.transform(header, frame, pose) for frame, pose in poses.items()]
    static = ["/tf_static", start_ns, bags.MESSAGES.new("tf2_msgs/TFMessage", transforms=links)]
    return bags.write(path, sorted([static, *content], key=lambda entry: entry[1]))


def test_the_command_from_check_keeps_every_sensor_and_prints_a_tree(records, cli, tmp_path):
    bag = robot_bag(records, tmp_path / "bag", "left")
    printed = cli("check", bag, "--params", "mine.yaml", "--cameras", "all", status=1)
    (command,) = set(re.findall("blocker.*Run: jetson-completion (.*)", printed))
    printed = cli(*shlex.split(command))
    written = tmp_path / "calibrated.yaml"
    assert node_parameters(written)["use_sim_time"] is True
    assert node_parameters(written)["cameras"] == list(CAMERAS)
    assert camera_parameters(written, "", "left").lidar.extra_topics == ("/bumper/points",)
    for name in CAMERAS:
        for lidar, frame in zip(Camera(camera_parameters(written, "", name)).lidars, LIDARS):
            true = np.linalg.inv(TRUE[name]) @ TRUE[frame]
            assert np.allclose(from_pose(lidar.camera_from_lidar), true, atol=0.01)
    links = [line.split()[1::2] for line in re.findall("static_transform_publisher (.*)", printed)]
    assert {tuple(link[7:]) for link in links} == {("roof", f) for f in (*CAMERAS, "bumper")}
    for *pose, parent, child in links:
        true = np.linalg.inv(TRUE[parent]) @ TRUE[child]
        assert np.allclose(from_pose(list(map(float, pose))), true, atol=0.01)


def test_replay_judges_the_further_lidar_too(records, cli, tmp_path):
    bag = robot_bag(records, tmp_path / "bag", "bumper")
    flags = "--params", "mine.yaml", "--image", "/front/image_raw", "--score-every", 100
    cli("replay", bag, "--out", "out", *flags, status=1)
    verdict = json.loads((tmp_path / "out/metrics.json").read_text())["verdict"]
    assert verdict.startswith(
        "No-go. Fix this first: the LiDAR '/bumper/points': the calibration is wrong"
    )
