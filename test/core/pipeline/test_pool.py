"""Which cameras share a pipeline, and which parameters each camera gets."""

from types import SimpleNamespace

import pytest

from jetson_completion_core.errors import SettingsError
from jetson_completion_core.inference.backends.classical import ClassicalBackend
from jetson_completion_core.inference.model_file import shipped_folder
from jetson_completion_core.pipeline.pool import PipelinePool
from jetson_completion_core.rig.parameter_file import (
    camera_parameters,
    cameras_text,
    read_parameters,
)
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.settings import updated


def capture(width, **changes):
    view = SimpleNamespace(pinhole=SimpleNamespace(width=width, height=96))
    return SimpleNamespace(view=view, settings=PipelineSettings(backend="classical", **changes))


def test_cameras_share_a_backend_unless_its_settings_differ():
    pool = PipelinePool()
    first = pool.for_capture("a", capture(320))
    assert pool.for_capture("b", capture(640, support_radius_px=9)) is first
    assert pool.for_capture("c", capture(320, pixel_budget=2000)) is not first


def test_an_engine_serves_the_cameras_of_its_size(monkeypatch):
    monkeypatch.setattr(ClassicalBackend, "any_shape", False)
    pool = PipelinePool()
    steps = [("a", 320), ("b", 640), ("c", 300), ("a", 320), ("b", 960), ("c", 960), ("a", 64)]
    used = [pool.for_capture(camera, capture(width)) for camera, width in steps]
    assert [pool.pipelines.index(each) for each in used] == [0, 1, 0, 0, 1, 1, 0]


@pytest.mark.parametrize("node", ["", "/robot/jetson_completion"])
def test_each_camera_gets_the_common_parameters_and_its_own(node, tmp_path, caplog):
    path = shipped_folder("config") / "cameras.yaml"
    assert read_parameters(path, node).cameras == ("front", "rear")
    front, rear = cameras = [camera_parameters(path, node, name) for name in ("front", "rear")]
    assert (front.output.max_depth_m, rear.output.max_depth_m) == (0, 20)
    assert front.output.size == rear.output.size == "network"
    assert (front.cameras, front.camera.image_topic) == (("front",), "/front/image_raw")
    (tmp_path / "again.yaml").write_text(cameras_text(cameras))
    assert camera_parameters(tmp_path / "again.yaml", node, "rear") == rear
    assert not caplog.text


def test_a_section_for_a_camera_that_is_not_listed_is_reported(tmp_path, caplog):
    text = (shipped_folder("config") / "cameras.yaml").read_text()
    (tmp_path / "typo.yaml").write_text(text.replace("/rear/jetson", "/back/jetson"))
    read_parameters(tmp_path / "typo.yaml")
    assert "'/back/jetson_completion'" in caplog.text
    for names in ["a", "a"], ["../a"], ["1"]:
        with pytest.raises(SettingsError, match="cannot be a camera's namespace"):
            updated(PipelineSettings(), {"cameras": names})
