import json

import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")


def test_the_live_benchmark_accounts_for_its_frames(player, cli, tmp_path):
    cli(
        "benchmark",
        *"--size 320x192 --points 9000 --frames 1 --live --duration 1.5 --rate 10 --json".split(),
        tmp_path / "live.json",
    )
    live = json.loads((tmp_path / "live.json").read_text())["results"][0]["live"]
    assert live["received"] + sum(live["drops"].values()) == live["offered"] == 15
    assert 20 < live["thirds"][2]["memory_mb"] < 400
