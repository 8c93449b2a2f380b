"""Pipelines that several cameras share, so that each model or engine is loaded once."""

from __future__ import annotations

from dataclasses import fields
from typing import Any, Hashable

from ..frame.completer import CompleterSettings
from ..inference.model_file import SIZE_MULTIPLE
from ..sensors.decoder import Decoder
from .capture import Capture
from .pipeline import Pipeline


class PipelinePool:
    """Cameras with the same model and backend settings get the same pipeline. Close it after use.

    A TensorRT engine is for one size, so there the cameras of each size get one of their own.
    """

    def __init__(self, decoder: Decoder | None = None) -> None:
        self._decoder = decoder
        self.pipelines: list[Pipeline] = []
        self._in_use: dict[Hashable, tuple[Pipeline, tuple[int, ...]]] = {}

    def for_settings(self, settings: CompleterSettings) -> Pipeline:
        """The pipeline for a camera whose size is not known yet."""
        return next(iter(self._fitting(settings)), None) or self._open(settings)

    def for_capture(self, camera: Hashable, capture: Capture) -> Pipeline:
        """The pipeline for this frame. `camera` is anything that tells the cameras apart."""
        pipeline, before = self._in_use.get(camera) or (self.for_settings(capture.settings), ())
        size: tuple[int, ...] = ()
        if not pipeline.completer.backend.any_shape:
            view = capture.view.pinhole
            working = pipeline.completer.working_size(view.width, view.height)
            size = tuple(side + -side % SIZE_MULTIPLE for side in working)
        if size != before:
            sizes = dict(use for other, use in self._in_use.items() if other != camera)
            fitting = self._fitting(capture.settings)
            usable = [each for each in fitting if sizes.get(each) == size]
            usable += [each for each in fitting if each not in sizes]
            pipeline = usable[0] if usable else self._open(capture.settings)
        self._in_use[camera] = pipeline, size
        return pipeline

    def close(self) -> None:
        """Release the backends."""
        for pipeline in self.pipelines:
            pipeline.close()

    def _fitting(self, settings: CompleterSettings) -> list[Pipeline]:
        return [each for each in self.pipelines if _key(each.completer.settings) == _key(settings)]

    def _open(self, settings: CompleterSettings) -> Pipeline:
        self.pipelines.append(Pipeline(settings, self._decoder))
        return self.pipelines[-1]


def _key(settings: CompleterSettings) -> list[Any]:
    """The live settings come with each frame, so they may differ."""
    fixed = (field for field in fields(CompleterSettings) if field.metadata.get("live") is False)
    return [getattr(settings, field.name) for field in fixed]
