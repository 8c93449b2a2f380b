"""What a step must keep to, so that a GPU can replay it as a CUDA graph."""

import weakref
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode

from jetson_completion_core.learning import step, training
from jetson_completion_core.learning.data.batches import Batches
from jetson_completion_core.learning.model.networks import build_network
from jetson_completion_core.learning.recipe import load_recipe
from jetson_completion_core.settings import updated

CHANGES = {
    "datasets": [{"path": "generated:streets:3"}],
    "optimiser.name": "muon",
    "network.variant": "guarded",
    "network.drop_rate": 0,
    "schedule.stage1_steps": 0,
    "schedule.freeze_norms_at": 0,
}
RECIPE = load_recipe([Path(__file__).with_name("tiny.yaml")], CHANGES)


def stepper_on(device):
    torch.manual_seed(0)
    network = build_network(RECIPE.network).to(device)
    return step.Stepper(network, RECIPE, torch.device(device)), network


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        self.names.append(function.overloadpacket.__name__)
        return function(*arguments, **(options or {}))


def test_steps_without_a_teacher_are_alike_and_exchange_no_value_with_python():
    (stepper, _), batches, seen = stepper_on("cpu"), Batches(RECIPE, Path()), []
    stepper.step(batches[0], 0, RECIPE.loss)
    for batch in batches[1], batches[2]:
        with Operations() as operations:
            stepper._work(batch)
        seen.append(operations.names)
    assert seen[0] == seen[1] and len(seen[0]) > 1000
    assert not {"_local_scalar_dense", "lift_fresh", "nonzero", "index"} & set(seen[0])


def test_a_gradient_that_overflows_leaves_the_weights_and_the_next_step_sound():
    (stepper, network), batch = stepper_on("cpu"), Batches(RECIPE, Path())[0]
    stepper.step(batch, 0, RECIPE.loss)  # Its momentum alone would move the weights.
    stepper.scaler = torch.amp.GradScaler("cpu", 3e38, backoff_factor=1e-36)
    before = torch.nn.utils.parameters_to_vector(network.parameters())
    for done, changes in enumerate([False, True], 1):
        assert stepper.step(batch, done, RECIPE.loss)
        now = torch.nn.utils.parameters_to_vector(network.parameters())
        assert now.isfinite().all() and now.equal(before) != changes


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU that PyTorch can use")
def test_a_replayed_step_learns_as_a_plain_one_does(monkeypatch):
    def losses():
        (stepper, _), batches = stepper_on("cuda"), Batches(RECIPE, Path())
        return [stepper.step(batches[done], done, RECIPE.loss)["sparse"] for done in range(12)]

    replayed = losses()
    monkeypatch.setattr(step, "Replayed", lambda work, _: work)
    assert replayed == pytest.approx(losses(), rel=0.01)


def test_a_finished_run_lets_go_of_its_step_before_the_next_begins(tmp_path, monkeypatch):
    def counted(*arguments):
        alive.append(len(steppers))
        steppers.add(stepper := step.Stepper(*arguments))
        return stepper

    steppers, alive = weakref.WeakSet(), []
    monkeypatch.setattr(training, "Stepper", counted)
    recipe = updated(RECIPE, {"schedule.stage2_steps": 1, "validation": []})
    training.train(recipe, Path(), tmp_path, earlier=[recipe])
    assert alive == [0, 0]
