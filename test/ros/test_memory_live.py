import numpy as np
import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")
pytest.importorskip("rosbags")

from jetson_completion_core.bags.writer import BagWriter
from jetson_completion_core.commands.make_bag import records as made
from jetson_completion_core.depth_images import read_depth
from jetson_completion_core.geometry.transforms import to_pose
from jetson_completion_core.rig.settings import MotionSettings, PipelineSettings
from jetson_completion_core.sensors.clouds import stamp_ns
from jetson_completion_core.sensors.images import decode_depth
from jetson_completion_core.simulation.drive import Drive, DriveSettings
from jetson_completion_ros.messages import MESSAGES, message_class


def test_the_node_finds_the_odometry_and_remembers_what_replay_does(start, player, cli, tmp_path):
    drive = Drive(DriveSettings(0, 1.4, 1.0, 320, 224, beams=16, scene="aisle"))
    motion = MotionSettings(body_from_lidar=to_pose(drive.body_from_lidar))
    live = start(
        PipelineSettings(camera_from_lidar=to_pose(drive.camera_from_lidar), motion=motion)
    )
    with BagWriter(tmp_path / "bag") as writer:
        for record in made.generated_sensors(drive, BagWriter.messages):
            writer.write(record.topic, record.time_ns, record.message)
    out = tmp_path / "run"
    cli(
        "replay",
        tmp_path / "bag",
        "--params",
        tmp_path / "params.yaml",
        "--out",
        out,
        "--score-every",
        99,
    )

    live.connect()
    player.advertise(made.ODOMETRY, message_class("nav_msgs/Odometry"), 100)
    scans = 0
    for record in made.generated_sensors(drive, MESSAGES):
        player.play([record])
        player.spin(0.02)
        if record.topic == made.POINTS:
            scans += 1
            player.wait_for(lambda scans=scans: len(live.depths) == scans, "depth")
    for message, _ in live.depths:
        replayed_m = read_depth(out / f"depth/{stamp_ns(message)}.png")
        assert np.abs(np.nan_to_num(decode_depth(message)) - replayed_m).max() <= 1 / 256
    assert (replayed_m[190:, 60:260] > 0).mean() > 0.5  # Under the lowest beam.
    assert live.says("model_licence")[1]["model_licence"] == "Apache-2.0"
    assert "under the licence Apache-2.0" in (tmp_path / "node.log").read_text()
