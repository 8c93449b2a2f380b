from pathlib import Path

import pytest

pytest.importorskip("torch")

from jetson_completion_core.inference.model_file import find_model, shipped_folder
from jetson_completion_core.learning.data.sources import OpenSource
from jetson_completion_core.learning.model.checkpoints import Checkpoint
from jetson_completion_core.learning.model.networks import NetworkSettings, build_network
from jetson_completion_core.learning.recipe import Source, load_recipe
from jetson_completion_core.learning.validation import validate


@pytest.fixture(scope="module")
def halls():
    return [OpenSource(Source("generated:halls:1:100000", limit=1), Path())]


def test_the_shares_count_only_what_the_network_is_confident_of(halls):
    network = Checkpoint(find_model("default", ".safetensors")).network()
    trusting = validate(network, halls)[0]
    network.trunk.pixel_logits.bias.data -= 1000
    doubting = validate(network, halls)[0]
    assert trusting["known"] >= trusting["right"] > 0.3
    assert doubting["known"] == doubting["seen_through"] == doubting["too_near"] == 0
    assert doubting["rmse_mm"] == trusting["rmse_mm"]


def test_a_network_without_surfaces_is_validated_by_its_errors_alone(halls):
    network = build_network(NetworkSettings("paper", (8,) * 4, (1,) * 4)).eval()
    scores = validate(network, halls)[0]
    assert scores["rmse_mm"] > 0 and "known" not in scores


def test_the_default_model_is_never_trained_on_its_validation_scenes():
    recipe = load_recipe([shipped_folder("config") / "training/shipped_generated.yaml"])
    trained, validated = (
        {name for source in sources for name in OpenSource(source, Path()).names}
        for sources in (recipe.datasets, recipe.validation)
    )
    assert validated and not trained & validated
