import json

import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")


@pytest.mark.parametrize("sync_rate", ["lidar", "camera"])
def test_the_live_benchmark_accounts_for_its_frames_and_keeps_the_memory_at_30_hz(
    player, cli, tmp_path, sync_rate
):
    printed = cli(
        *"benchmark --size 320x192 --points 9000 --frames 1 --no-baseline --live".split(),
        *("--duration", 1.5, "--sync.rate", sync_rate, "--json", tmp_path / "live.json"),
    )
    live = json.loads((tmp_path / "live.json").read_text())["results"][0]["live"]
    assert live["published"] + sum(live["drops"].values()) == live["heard"]
    # On a busy machine, DDS's short queues lose a few messages in each direction.
    assert 0 < live["received"] <= live["published"] <= live["heard"] <= live["offered"] == 45
    assert 20 < live["thirds"][2]["memory_mb"] <= live["peak_memory_mb"] < 350
    assert len(live["memory_mb_over_time"]) == 45
    assert "comes from /odom" in live["motion"] and live["remembered_returns"] > 500
    assert not {"motion", "poses_misfit", "odometry_jump"} & set(live["problems"])
    cpu_ms = max((part["cpu_ms"] for part in live["thirds"]), key=lambda each: each.get("all", 0))
    assert 0 < cpu_ms["network"] < cpu_ms["all"] and "| CPU time a frame, ms |" in printed
    assert cpu_ms["all_but_network"] == pytest.approx(cpu_ms["all"] - cpu_ms["network"])
