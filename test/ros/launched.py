"""A launch_testing test, which test_launch.py runs on loopback."""

import contextlib
import os
import tempfile
import unittest
from pathlib import Path

import launch_testing.actions
import launch_testing.asserts
from ament_index_python import get_package_share_directory
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from live import Live
from rigs import Rig

from jetson_completion_core.rig.parameter_file import parameter_text
from jetson_completion_core.sensors.images import decode_depth
from jetson_completion_ros.harness.loopback import INPUTS, Player
from launch import LaunchDescription

RIG = Rig()
SCRATCH = tempfile.TemporaryDirectory()


def generate_test_description():
    params = Path(SCRATCH.name) / "my rig.yaml"
    params.write_text(parameter_text(RIG.settings(backend="classical")), "utf-8-sig")
    arguments = {
        **INPUTS,
        "params_file": str(params),
        "namespace": "front",
        "model": "generated",
        "backend": "onnxruntime",
    }
    path = (
        Path(get_package_share_directory("jetson_completion_ros")) / "launch/completion.launch.py"
    )
    launched = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(path)), launch_arguments=arguments.items()
    )
    return LaunchDescription([launched, launch_testing.actions.ReadyToTest()])


class WhileRunning(unittest.TestCase):
    def test_depth_comes_in_the_namespace_from_the_chosen_model(self):
        with contextlib.closing(Player(os.environ)) as player:
            live = Live(player).connect(namespace="/front")
            self.assertAlmostEqual(decode_depth(live.depth(RIG))[96, 160], 5, delta=0.05)
            self.assertIn("generated.onnx", live.says("ONNX Runtime")[1]["backend"])


@launch_testing.post_shutdown_test()
class AfterShutdown(unittest.TestCase):
    def test_the_node_exits_0(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)
