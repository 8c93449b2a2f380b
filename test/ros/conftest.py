import contextlib
import subprocess

import pytest
from rigs import Rig


@pytest.fixture(scope="session")
def rig():
    return Rig()


@pytest.fixture
def player():
    pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")
    from jetson_completion_ros.harness.loopback import Player, loopback_environment

    with contextlib.closing(Player(loopback_environment())) as opened:
        yield opened


@pytest.fixture
def start(player, tmp_path):
    """Starts the node as its own process, and returns what drives it."""
    from live import Live

    from jetson_completion_core.rig.parameter_file import parameter_text
    from jetson_completion_ros.harness.loopback import node_process

    with contextlib.ExitStack() as stack:

        def run(settings, *arguments):
            content = settings if isinstance(settings, bytes) else parameter_text(settings).encode()
            (tmp_path / "params.yaml").write_bytes(content)
            log = stack.enter_context((tmp_path / "node.log").open("w"))
            arguments = ["--params-file", str(tmp_path / "params.yaml"), *arguments]
            player.watched = stack.enter_context(
                node_process(arguments, stdout=log, stderr=subprocess.STDOUT)
            )
            stack.callback(lambda: print((tmp_path / "node.log").read_text()))
            return Live(player, tmp_path / "node.log")

        yield run
