import os

import cv2
import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")


def test_the_demo_runs_through_the_node_and_without_it(cli, tmp_path):
    for name, flags in ("node", []), ("direct", ["--no-ros"]):
        printed = cli(
            "demo",
            "--out",
            tmp_path / name,
            "--seconds",
            0.6,
            "--width",
            384,
            "--height",
            128,
            *flags,
        )
        assert "Hz" in printed and ("without the node" in printed) == bool(flags)
        assert float(printed.split("%)")[0].rpartition("(")[2]) < 5
        assert cv2.imread(str(tmp_path / name / "demo.png")).shape == (324, 784, 3)


def test_a_domain_in_which_a_node_runs_is_not_chosen_again(player, monkeypatch):
    from jetson_completion_ros.harness import loopback

    taken = int(os.environ["ROS_DOMAIN_ID"])
    monkeypatch.setattr(loopback, "_DOMAINS", [taken, taken + 1])
    monkeypatch.delenv("ROS_DOMAIN_ID")
    assert taken not in {int(loopback.loopback_environment()["ROS_DOMAIN_ID"]) for _ in range(20)}
