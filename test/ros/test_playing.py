"""What replay.launch.py runs in place of the bare player."""

import select
import subprocess
import sys

import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from jetson_completion_core.pipeline.health import Health
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_ros.diagnostics import Diagnostics


def test_it_waits_for_the_node_and_plays_again_after_a_build(player, rig, tmp_path):
    plays, backend = (
        tmp_path / "plays",
        Pipeline(rig.settings(backend="classical")).completer.backend,
    )
    plays.touch()
    health = Health()
    ours = Diagnostics("jetson_completion", health, backend, ())

    def report(status=None, times=1):
        for _ in range(times):
            status = status or ours.status(health.findings(), 0)
            player.publishers["/diagnostics"].publish(DiagnosticArray(status=[status]))
            player.spin(0.1)
        return plays.read_text()

    command = sys.executable, "-m", "jetson_completion_ros.playing", "sh", "-c", 'printf x >> "$0"'
    with subprocess.Popen([*command, plays], stdout=subprocess.PIPE) as process:
        try:
            player.advertise("/diagnostics", DiagnosticArray)
            assert report(DiagnosticStatus(name="battery"), 5) == ""
            backend.activity = "building"
            player.wait_for(
                lambda: report() and select.select([process.stdout], [], [], 0)[0], "the first play"
            )
            assert report(times=5) == "x" and process.poll() is None
            backend.activity = ""
            player.wait_for(lambda: report() and process.poll() is not None, "the end")
            assert (process.returncode, plays.read_text()) == (0, "xx")
        finally:
            process.kill()
