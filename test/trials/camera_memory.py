"""The node's peak memory with one of a bag's cameras and with all. It fails at twice as much.

    python test/trials/camera_memory.py DDAD_BAG

The bag must be of ROS 2, with one LiDAR and its mountings in /tf_static.
"""

import contextlib
import itertools
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from rclpy.serialization import deserialize_message

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import camera_playbacks
from jetson_completion_core.geometry.transforms import to_pose
from jetson_completion_core.rig.parameter_file import cameras_text
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.settings import updated
from jetson_completion_ros.harness.loopback import (
    INPUTS,
    Player,
    loopback_environment,
    node_process,
)
from jetson_completion_ros.messages import message_class

FRAMES = 8


def settings_of(playback):
    pose = to_pose(next(playback.captures()).scans[0].camera_from_lidar)
    return updated(playback.settings, {"camera_from_lidar": pose})


def peak_mb(bag, cameras, params):
    """Send each topic's first message ten times a second, until every camera has had its frames."""
    topics = {each.camera.info_topic for each in cameras} | {cameras[0].lidar.topic}
    messages = {
        topic: deserialize_message(
            bytes(next(bag.read([topic])).data), message_class(bag.topics[topic].kind)
        )
        for topic in [*topics, *(each.camera.image_topic for each in cameras)]
    }
    params.write_text(cameras_text(cameras))
    with contextlib.closing(Player(loopback_environment())) as player, node_process(
        ["--params-file", str(params), "--log-level", "error"]
    ) as player.watched:
        for topic, message in messages.items():
            player.advertise(topic, type(message))
        heard = [
            player.listen(f"/{each.cameras[0]}/depth/camera_info", "sensor_msgs/CameraInfo")
            for each in cameras
        ]
        tenths = itertools.count(10)

        def send():
            seconds, tenth = divmod(next(tenths), 10)
            for topic, message in messages.items():
                message.header.stamp.sec, message.header.stamp.nanosec = seconds, tenth * 10**8
                player.publishers[topic].publish(message)
            player.spin(0.09)
            return min(map(len, heard)) >= FRAMES

        player.wait_for(send, "every camera's depth", 300)
        status = Path(f"/proc/{player.watched.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def main():
    INPUTS.clear()  # The parameter file names the topics, so none is remapped.
    with Bag(Path(sys.argv[1])) as bag, tempfile.TemporaryDirectory() as scratch:
        playbacks = camera_playbacks(bag, Selection(), PipelineSettings(threads=1, cameras=["all"]))
        cameras = list(map(settings_of, playbacks))
        one_mb, all_mb = (
            peak_mb(bag, chosen, Path(scratch, "rig.yaml")) for chosen in (cameras[:1], cameras)
        )
    print(
        f"1 camera: {one_mb:.0f} MiB; {len(cameras)}: {all_mb:.0f} MiB; {all_mb / one_mb:.2f} times"
    )
    return all_mb >= 2 * one_mb


if __name__ == "__main__":
    sys.exit(main())
