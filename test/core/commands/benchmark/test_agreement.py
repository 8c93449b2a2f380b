import json

import numpy as np
import pytest
from doubles.gpu import Gpu

from jetson_completion_core.commands.benchmark.agreement import Answer, agreement
from jetson_completion_core.commands.benchmark.machine import describe_machine

VALID = np.arange(100).reshape(10, 10) >= 10
SMALL = "benchmark --no-baseline --size 160x96 --points 8000 --frames 2".split()


def answer(gain=1.0, precision="fp16", model="a", flipped=0):
    depth_m, surface_m = np.full((2, 10, 10), 10.0)
    surface_m[5, :flipped] = 30
    return Answer(model, precision, [depth_m * gain, np.ones((10, 10)), surface_m])


@pytest.mark.parametrize(
    ("other", "agrees"),
    [
        (answer(1.004), True),
        (answer(1.006), False),
        (answer(0.994), False),
        (answer(np.resize([0.98, 1.02], (10, 10))), False),
        (answer(np.where(VALID, 1, 2)), True),
        (answer(np.nan), False),
        (answer(flipped=2), False),
        (answer(1.008, "int8", flipped=2), True),
        (answer(1.02, "int8"), False),
        (answer(2, model="b"), None),
    ],
)
def test_two_runs_of_one_model_must_agree(other, agrees):
    answers = [answer(), other]
    assert [agreement(each, answers, VALID).get("agrees") for each in answers] == [agrees] * 2


def test_the_worst_peer_decides():
    answers = [answer(), answer(1.1), answer()]
    result = agreement(answers[0], answers, VALID)
    assert (result["agrees"], result["difference"]) == (False, pytest.approx(1 / 11))


def test_one_command_builds_checks_and_measures_and_fails_for_a_bad_cached_engine(cli, tmp_path):
    command = [*SMALL, "--engine-cache", tmp_path, "--json", tmp_path / "figures.json"]
    with Gpu("8.5.2.2").installed() as gpu:
        printed = cli(*command)
        for text in "| complete |", "| CUDA graph | yes |", "| parity with FP32 | passes", "Power":
            assert text in printed
        (sound,) = json.loads((tmp_path / "figures.json").read_text())["results"]
        gpu.gain = 1.003  # Beyond the parity check's limit, and within that between backends.
        assert "| FAILS" in cli(*command, status=1)
        assert len(gpu.builds) == 3  # One build, of three engines.
    (result,) = json.loads((tmp_path / "figures.json").read_text())["results"]
    assert result["parity"]["mean"] == pytest.approx(0.003, abs=1e-4 + sound["parity"]["mean"])
    assert result["overlapped_fps"] > result["fps"]


def test_the_benchmark_fails_when_backends_disagree_on_its_frame_only(cli, tmp_path):
    def wrong_except_on_the_probe_frame(maps):
        if not 5 < np.median(maps["depth_m"][40:, 28:40]) < 7:
            maps["depth_m"] *= 1.02

    command = [*SMALL, "--engine-cache", tmp_path, "--backend", "tensorrt", "onnxruntime"]
    with Gpu("8.5.2.2").installed() as gpu:
        gpu.spoil = wrong_except_on_the_probe_frame
        printed = cli(*command, status=1)
    assert printed.count("DISAGREES") == 2 and "| passes" in printed


def test_a_jetson_is_described_with_its_release_and_power_mode(tmp_path):
    for name, text in {
        "proc/device-tree/model": "NVIDIA Jetson Xavier NX Developer Kit\0",
        "etc/nv_tegra_release": "# R35 (release), REVISION: 4.1, GCID: 33958178, BOARD: t186ref\n",
        "var/lib/nvpmodel/status": "pmode:0008 fmode:quiet",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    line = describe_machine(tmp_path)
    assert line.startswith("NVIDIA Jetson Xavier NX Developer Kit, ")
    assert "L4T 35.4.1, power mode 8; Python" in line
