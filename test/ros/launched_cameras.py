"""The shipped file for two cameras under launch_testing, with the transforms from the real tf2."""

import contextlib
import os
import unittest
from pathlib import Path

import launch_testing.actions
import launch_testing.asserts
from ament_index_python import get_package_share_directory
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from live import LATCHED
from rigs import START_NS
from robots import MS, TwoLidars

from jetson_completion_core.depth_images import encode_rgb
from jetson_completion_core.sensors.images import decode_depth
from jetson_completion_ros.harness.loopback import Player
from jetson_completion_ros.messages import MESSAGES
from launch import LaunchDescription


def generate_test_description():
    share = Path(get_package_share_directory("jetson_completion_ros"))
    arguments = {"params_file": str(share / "config/cameras.yaml"), "backend": "classical"}
    source = PythonLaunchDescriptionSource(str(share / "launch/completion.launch.py"))
    launched = IncludeLaunchDescription(source, launch_arguments=arguments.items())
    return LaunchDescription([launched, launch_testing.actions.ReadyToTest()])


def messages_at(robot, time_ns):
    image, info = robot.rig.image(time_ns, MESSAGES), robot.rig.info(time_ns, MESSAGES)
    png = encode_rgb(robot.rig.rgb, ".png")
    compressed = MESSAGES.new("sensor_msgs/CompressedImage", header=image.header, data=png)
    return {
        "/front/camera_info": info,
        "/front/image_raw": image,
        "/rear/camera_info": info,
        "/rear/image_raw/compressed": compressed,
        "/lidar/points": robot.cloud("high", time_ns, MESSAGES),
    }


class WhileRunning(unittest.TestCase):
    def test_each_camera_has_its_depth_and_the_launch_arguments_backend(self):
        robot, times_ns = TwoLidars(), iter(range(START_NS, 2 * START_NS, 100 * MS))
        with contextlib.closing(Player(os.environ)) as player:
            static = MESSAGES.new("tf2_msgs/TFMessage", transforms=robot.links(MESSAGES))
            player.advertise("/tf_static", type(static), LATCHED)
            player.publishers["/tf_static"].publish(static)
            for topic, message in messages_at(robot, 0).items():
                player.advertise(topic, type(message))
            depths = [
                player.listen(f"/{name}/depth/dense", "sensor_msgs/Image")
                for name in ("front", "rear")
            ]
            reports = player.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")

            def arrived():
                for topic, message in messages_at(robot, next(times_ns)).items():
                    player.publishers[topic].publish(message)
                player.spin(0.1)
                return all(depths) and reports

            player.wait_for(arrived, "both cameras' depth")
        for heard in depths:
            self.assertAlmostEqual(decode_depth(heard[0][0])[96, 220], 3, delta=0.05)
        self.assertEqual(reports[0][0].status[0].hardware_id, "classical")


@launch_testing.post_shutdown_test()
class AfterShutdown(unittest.TestCase):
    def test_the_node_exits_0(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)
