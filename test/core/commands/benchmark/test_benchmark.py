import json

import pytest

from jetson_completion_core.commands.benchmark.power import PowerMeter, read_watts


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
