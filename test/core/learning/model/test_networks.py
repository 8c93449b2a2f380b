from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from jetson_completion_core import DepthCompleter
from jetson_completion_core.datasets import Frame, open_dataset
from jetson_completion_core.errors import ModelError
from jetson_completion_core.evaluation.metrics import depth_errors
from jetson_completion_core.inference.backends.engine_check import probe_frame
from jetson_completion_core.inference.model_file import SHIPPED, find_model
from jetson_completion_core.learning.model.blocks import freeze_norms, fuse
from jetson_completion_core.learning.model.cells import unpack
from jetson_completion_core.learning.model.checkpoints import Checkpoint
from jetson_completion_core.learning.model.export import export_onnx
from jetson_completion_core.learning.model.growth import grow
from jetson_completion_core.learning.model.networks import NetworkSettings, build_network
from jetson_completion_core.learning.model.older_variants import NETWORKS

VARIANTS = [
    {"variant": "guided"},
    {"variant": "paper"},
    {"variant": "paper", "upsampling": "deconv", "mask_channel": False},
    {"variant": "surfaces"},
    {},
    {"variant": "guarded", "cell_columns": 4},
]
FRAME = Frame("probe", *probe_frame(96, 160))


def randomised(settings):
    torch.manual_seed(0)
    settings = NetworkSettings(**settings)
    network = NETWORKS.get(settings.variant, build_network)(settings)
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.running_mean.normal_(0, 0.3)
            norm.running_var.uniform_(1, 3)
            norm.weight.data.uniform_(0.3, 1)
            norm.bias.data.normal_(0, 0.3)
    return network.eval()


@pytest.mark.parametrize("settings", VARIANTS)
def test_fusing_and_exporting_leave_the_output_unchanged(settings, tmp_path):
    network = randomised(settings)
    fused, expected_m = fuse(network), network.predict(FRAME.rgb, FRAME.sparse_m)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in fused.modules())
    assert fused.predict(FRAME.rgb, FRAME.sparse_m) == pytest.approx(expected_m, rel=1e-4)
    export_onnx(network, tmp_path / "model.onnx")
    backend = DepthCompleter(tmp_path / "model.onnx", "onnxruntime").backend
    assert backend.infer(FRAME.rgb, FRAME.sparse_m)[0] == pytest.approx(expected_m, rel=1e-3)


def test_the_paper_variant_has_the_papers_size():
    parameters = sum(p.numel() for p in fuse(randomised(VARIANTS[1])).parameters())
    assert parameters == pytest.approx(4.11e6, rel=0.03)


@pytest.mark.parametrize("name", SHIPPED)
def test_each_shipped_onnx_file_is_its_checkpoint(name):
    expected_m = (
        Checkpoint(find_model(name, ".safetensors")).network().predict(FRAME.rgb, FRAME.sparse_m)
    )
    backend = DepthCompleter(name, "onnxruntime").backend
    assert backend.infer(FRAME.rgb, FRAME.sparse_m)[0] == pytest.approx(expected_m, rel=1e-3)


def test_a_trunk_that_really_computes_in_fp16_keeps_the_rmse(data):
    # ONNX Runtime would compute the half-precision graph in FP32 on a CPU; torch does not.
    whole, half = (
        fuse(Checkpoint(find_model("default", ".safetensors")).network()) for _ in range(2)
    )
    half.trunk.half().register_forward_pre_hook(
        lambda _, inputs: tuple(part.half() for part in inputs)
    )
    dataset = open_dataset(data / "kitti_official_64")
    for frame in map(dataset.read, dataset.names[::3]):
        depths_m = [network.predict(frame.rgb, frame.sparse_m) for network in (whole, half)]
        exact, rounded = (depth_errors(depth_m, frame.truth_m)["rmse_mm"] for depth_m in depths_m)
        assert not np.array_equal(*depths_m)
        assert rounded == pytest.approx(exact, rel=0.01)


def test_a_grown_network_starts_where_the_smaller_one_ended():
    small = randomised({"widths": (16,) * 4, "depths": (1,) * 4})
    wider = {"widths": (80, 32, 32, 48), "depths": (2, 1, 3, 1)}
    large = build_network(NetworkSettings(**wider)).eval()
    grow(small, large)
    assert large.predict(FRAME.rgb, FRAME.sparse_m) == pytest.approx(
        small.predict(FRAME.rgb, FRAME.sparse_m), rel=1e-4
    )
    with pytest.raises(ModelError, match="cannot start a smaller one"):
        grow(large, small)


@pytest.mark.parametrize("columns", [4, 8])
def test_a_guarded_network_takes_over_the_weights_of_narrower_cells(columns):
    stored = Checkpoint(Path(__file__).parents[3] / "stored/version2/checkpoint.safetensors")
    settings = replace(stored.network_settings, variant="guarded", cell_columns=columns)
    grown = build_network(settings).eval()
    stored.initialise(grown)
    old, new = (each.trunk.gates[0].weight for each in (stored.network(), grown))
    assert torch.equal(new[:: columns // 4], old)
    rgb = torch.rand(1, 3, 8, 16) * 255
    wide = rgb.repeat_interleave(columns // 4, 3)
    assert torch.allclose(
        grown.trunk.colour(wide)[:, :16], stored.network().trunk.colour(rgb), atol=1e-3
    )


@pytest.mark.parametrize("variant", ["surfaces", "guarded"])
def test_training_and_inference_compute_the_same_surfaces(variant):
    network = randomised({"variant": variant})
    freeze_norms(network)
    rgb = torch.tensor(FRAME.rgb).permute(2, 0, 1)[None].float()
    inputs = rgb, torch.tensor(FRAME.sparse_m)[None, None]
    with torch.no_grad():
        inferred = network.eval()(*inputs)
    trained = network.train()(*inputs)
    assert torch.allclose(inferred.depth_m, trained.depth_m, rtol=1e-4)
    assert torch.allclose(inferred.confidence, trained.confidence, atol=1e-3)


@pytest.mark.parametrize(
    ("near_logit", "far_logit", "winner"),
    [
        (-1, -1, 0),
        (1, -1, 1),
        (1, 0.5, 2),
        (-1, 0.5, 2),
        (-0.4, -0.4, 2),
        (-0.1, -2, 1),
        (99, -99, 1),
    ],
)
def test_the_depth_is_the_surfaces_mean_and_the_surface_the_likeliest(
    near_logit, far_logit, winner
):
    network = randomised({"variant": "surfaces"})
    for gate, logit in zip(network.trunk.gates, (near_logit, far_logit)):
        gate.weight.data.zero_()
        gate.bias.data.fill_(logit)
    with torch.no_grad():
        prediction = network(torch.zeros(1, 3, 96, 160), torch.tensor(FRAME.sparse_m)[None, None])
    mixture = prediction.mixture
    logs = [
        unpack((ratio + mixture.log_base).expand(-1, 16, -1, -1))
        for ratio in (mixture.smooth, mixture.near, mixture.far)
    ]
    near, far = 1 / (1 + np.exp([-near_logit, -far_logit]))
    mean = (1 - far) * ((1 - near) * logs[0] + near * logs[1]) + far * logs[2]
    assert torch.allclose(prediction.depth_m.log(), mean, atol=1e-4)
    assert torch.allclose(prediction.surface_m.log(), logs[winner], atol=1e-4)
