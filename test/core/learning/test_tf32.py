import pytest

torch = pytest.importorskip("torch")

from jetson_completion_core.learning import training
from jetson_completion_core.learning.data import teachers


def open_for_training():
    with training._process_group() as device:
        return device.type


@pytest.mark.parametrize("open_device", [open_for_training, teachers._device])
def test_a_gpu_is_never_used_with_tf32(monkeypatch, open_device):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    assert open_device() == "cuda" and not torch.backends.cudnn.allow_tf32
