"""Import paths and names of earlier releases, and where each of them is now.

An old path gives the very module that the new path gives, so that classes, pickles and patches
agree between the two. Nothing in this package uses an old name.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Old: new. A plain path is a module, and "module:name" is a name in a module or in its classes.
# Paths are under jetson_completion_core, or under jetson_completion_ros if they start with "ros.".
MOVED = {
    "completer": "inference.completer",
    "model_file": "inference.model_file",
    "support": "inference.validity",
    "surfaces": "inference.flying_pixels",
    "backends": "inference.backends",
    "backends.base": "inference.backends.base",
    "backends.classical": "inference.backends.classical",
    "backends.cuda": "inference.backends.cuda",
    "backends.engine_cache": "inference.backends.engine_cache",
    "backends.engine_check": "inference.backends.engine_check",
    "backends.onnx_runtime": "inference.backends.onnx_runtime",
    "backends.precision": "inference.backends.precision",
    "backends.tensorrt_builder": "inference.backends.tensorrt_builder",
    "backends.tensorrt_runtime": "inference.backends.tensorrt_runtime",
    "rig_settings": "pipeline.settings",
    "parameter_file": "pipeline.parameter_file",
    "intake": "pipeline.intake",
    "outputs": "pipeline.outputs",
    "diagnosis.findings": "pipeline.findings",
    "diagnosis.health": "pipeline.health",
    "diagnosis.alignment": "calibration.alignment",
    "diagnosis.rig": "calibration.rig",
    "recordings.bag": "bags.bag",
    "recordings.layout": "bags.layout",
    "recordings.playback": "bags.playback",
    "recordings.storage": "bags.storage",
    "recordings.topics": "bags.topics",
    "recordings.writer": "bags.writer",
    "recordings.check": "tools.check",
    "recordings.replay": "tools.replay",
    "recordings.report": "tools.report",
    "recordings.scoring": "tools.scoring",
    "recordings.drives": "tools.make_bag",
    "evaluation.benchmark": "benchmark.latency",
    "evaluation.power": "benchmark.power",
    "evaluation.workload": "benchmark.workload",
    "learning.blocks": "learning.model.blocks",
    "learning.fill": "learning.model.fill",
    "learning.networks": "learning.model.networks",
    "learning.checkpoints": "learning.model.checkpoints",
    "learning.export": "learning.model.export",
    "learning.batches": "learning.data.batches",
    "learning.sources": "learning.data.sources",
    "learning.teachers": "learning.data.teachers",
    "diagnosis": "",  # A package that now holds only old paths.
    "recordings": "",
    "ros.endurance": "ros.harness.soak",
    "ros.loopback": "ros.harness.loopback",
    "extras:naming_the_cure": "extras:install_hints",
    "inference.flying_pixels:enlarged": "inference.resizing:enlarged",
    "learning.data.batches:augmented": "_released:_augmented",
    "learning.data.sources:Material": "learning.data.sources:LoadedFrame",
    "pipeline:Pipeline": "pipeline.pipeline:Pipeline",
    "pipeline:STAGES": "pipeline.pipeline:STAGES",
    "pipeline:project": "pipeline.sparse_input:project",
    "pipeline:timed": "pipeline.pipeline:timed",
    "pipeline.health:Health.troubled": "pipeline.health:Health.warn",
    "ros.harness.soak:endure": "ros.harness.soak:soak_test",
    "ros.node:CompletionNode.tend": "ros.node:CompletionNode.poll",
    "simulation.camera:photograph": "simulation.camera:render",
    "simulation.drive:Drive.photograph": "simulation.drive:Drive.render",
}


def _augmented(material: Any, settings: Any, rng: Any) -> Any:
    """`augment`, with the argument names that it was released with."""
    return _resolve("learning.data.batches:augment")(material, settings, rng)


def _absolute(path: str) -> str:
    return f"jetson_completion_{path}" if path.startswith("ros.") else f"{__package__}.{path}"


def _resolve(path: str) -> Any:
    module, _, name = path.partition(":")
    found = importlib.import_module(_absolute(module))
    for part in filter(None, name.split(".")):
        found = getattr(found, part)
    return found


def _add_old_names(module: ModuleType, names: dict[str, str]) -> None:
    """A module's own names are looked up on first use, since they may now be in a later module."""

    def old_name(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return _resolve(names[name])

    vars(module)["__getattr__"] = old_name
    for name, new in names.items():
        owner, _, method = name.rpartition(".")
        if owner:
            setattr(getattr(module, owner), method, _resolve(new))


class _Finder:
    """Serves the old paths, and adds the old names to a module once it has been imported."""

    def __init__(self) -> None:
        self._modules: dict[str, str] = {}
        self._names: dict[str, dict[str, str]] = {}
        for old, new in MOVED.items():
            module, _, name = old.partition(":")
            if name:
                self._names.setdefault(_absolute(module), {})[name] = new
            else:
                self._modules[_absolute(module)] = new

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._modules:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        spec: Any = PathFinder.find_spec(name, path) if name in self._names else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_add_names(module: ModuleType) -> None:
                execute(module)
                _add_old_names(module, self._names[name])

            spec.loader.exec_module = execute_and_add_names
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's empty module serves until `exec_module` replaces it."""

    def exec_module(self, module: ModuleType) -> None:
        new = self._modules[module.__name__]
        if new:
            sys.modules[module.__name__] = _resolve(new)


def install() -> None:
    """Make the old paths importable."""
    sys.meta_path.insert(0, _Finder())
