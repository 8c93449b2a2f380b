import json
from collections import Counter

import pytest

from jetson_completion_core.commands.benchmark import command
from jetson_completion_core.commands.benchmark.power import PowerMeter, read_watts
from jetson_completion_core.commands.benchmark.workload import Case, Workload
from jetson_completion_core.commands.make_bag.records import IMAGE, ODOMETRY, POINTS
from jetson_completion_core.frame.frozen import FreezeCheck
from jetson_completion_core.frame.picture import Picture
from jetson_completion_core.geometry.conflicts import TransformWatch
from jetson_completion_core.geometry.transforms import pose_numbers
from jetson_completion_core.sensors.decoder import Decoder


def monitors(folder, **rails):
    hwmon = folder / "7-0040/hwmon/hwmon4"
    hwmon.mkdir(parents=True)
    for number, (label, (millivolts, milliamperes)) in enumerate(rails.items(), start=1):
        for name, value in (
            (f"in{number}_label", label),
            (f"in{number}_input", millivolts),
            (f"curr{number}_input", milliamperes),
        ):
            (hwmon / name).write_text(f"{value}\n")
    (hwmon / "in7_label").write_text("sum of shunt voltages\n")
    return folder


def test_power_is_vdd_in_or_else_the_sum(tmp_path):
    assert read_watts(monitors(tmp_path / "nx", VDD_SOC=(5000, 300), VDD_IN=(5000, 2400))) == 12
    with PowerMeter(
        monitors(tmp_path / "agx", VDD_GPU_SOC=(20000, 500), VDD_CPU_CV=(20000, 100))
    ) as meter:
        pass
    assert meter.summary() == {"mean_w": 12, "peak_w": 12}


def test_unreadable_power_is_unavailable_and_not_zero(tmp_path, monkeypatch):
    def refuse(_):
        raise PermissionError

    folder = monitors(tmp_path, VDD_IN=(5000, 2400))
    monkeypatch.setattr(type(folder), "read_text", refuse)
    with PowerMeter(folder) as meter:
        pass
    assert meter.summary() == {"unavailable": "the monitor is readable by root only"}


def test_by_default_a_usual_rig_is_timed_at_both_rates_beside_the_papers(
    cli, tmp_path, monkeypatch
):
    assert (command._USUAL.size, command._PAPER.size) == ((1280, 720), (1216, 352))
    monkeypatch.setattr(command, "_USUAL", command._USUAL._replace(size=(160, 96)))
    monkeypatch.setattr(command, "_PAPER", command._PAPER._replace(size=(192, 64)))
    flags = "--backend classical --points 8000 --frames 2 --json".split()
    printed = cli("benchmark", *flags, tmp_path / "figures.json")
    usual = "160x96, distorted, obstacles read"
    assert f"| {usual} | {usual}, at the camera's rate | 192x64 |" in printed
    assert len(json.loads((tmp_path / "figures.json").read_text())["beside"]) == 2


@pytest.mark.parametrize(
    ("sync_rate", "rate_hz", "scans"), [("lidar", 30, 30), ("camera", 30, 11), ("lidar", 60, 60)]
)
def test_a_second_of_the_rig_has_its_rates_and_one_plausible_odometry(sync_rate, rate_hz, scans):
    workload, watch = Workload(Case((32, 32), sync_rate=sync_rate), 64, rate_hz), TransformWatch()
    records = list(workload.records(10**10, rate_hz))
    counts = Counter(record.topic for record in records)
    assert (counts[IMAGE], counts[POINTS]) == (rate_hz, scans) and 100 <= counts[ODOMETRY] < 130
    for time_ns, _, message in (record for record in records if record.topic == ODOMETRY):
        pose = message.pose.pose
        watch.add("odom", "body", pose_numbers(pose.position, pose.orientation), time_ns)
        assert not watch.conflict("odom", "body")


@pytest.mark.parametrize("every", [1, 3, 6])
def test_the_rigs_camera_does_not_look_frozen_to_a_node_that_drops_frames(every):
    records, check = Workload(Case((160, 96)), 64, 30).records(10**10, 25), FreezeCheck()
    for image in [record.message for record in records if record.topic == IMAGE][::every]:
        check.add(Picture(Decoder().image(image)))
        assert check.is_new


def test_the_benchmark_compares_backends_and_accounts_for_every_frame(cli, tmp_path):
    printed = cli(
        *("benchmark", "--size", "256x128", "--points", 8000, "--frames", 3, "--distorted"),
        *("--backend", "onnxruntime", "classical", "--precision", "fp32", "fp16"),
        *("--duration", 0.2, "--rate", 1000, "--json", tmp_path / "figures.json"),
    )
    results = json.loads((tmp_path / "figures.json").read_text())["results"]
    assert [result.get("agrees") for result in results] == [True, True, None, None]
    baseline = results[0]["baseline"]  # Which is faster depends on what else the machine does.
    assert baseline["ratio"] == baseline["paper_ms"] / baseline["complete_ms"] > 0
    assert "baseline" not in results[2]
    for result in results:
        assert result["remembered_returns"] > 500
        timings = result["timings_ms"]
        assert 0 < timings["network"]["median"] < timings["pipeline"]["median"]
        assert 0 < result["endurance"]["dropped"] < result["endurance"]["offered"] == 200
    assert "| frames a second |" in printed
    with pytest.raises(SystemExit):
        cli("benchmark", "--size", "99999x99999")
