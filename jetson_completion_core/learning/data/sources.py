"""A recipe's datasets, opened: whole frames with their input, labels and teachers' maps."""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Iterator, NamedTuple

import cv2
import numpy as np

from ...datasets import Frame, generated, open_dataset
from ...datasets.frame import draw_points
from ...datasets.teacher_maps import KINDS, TeacherMaps
from ...errors import DataError, SettingsError
from ...frame.neighbours import without_hidden
from ..recipe import Source
from .teachers import Teacher, completion_teacher, teacher_licence


class Sample(NamedTuple):
    """An HxWx3 image and HxW maps, in which 0 means no value."""

    rgb: np.ndarray
    sparse_m: np.ndarray
    labels_m: np.ndarray
    completion_m: np.ndarray
    monocular: np.ndarray
    remembered_m: np.ndarray


class LoadedFrame:
    """A frame with its teachers' maps, from which samples are cut."""

    def __init__(
        self, frame: Frame, completion_m: np.ndarray, monocular: np.ndarray, source: Source
    ) -> None:
        self.frame, self.source = frame, source
        self.returns = np.flatnonzero(frame.sparse_m > 0)
        self.median_m = (
            float(np.median(frame.sparse_m.flat[self.returns])) if len(self.returns) else 1
        )
        self._teachers = completion_m, monocular
        self._truth_m = None if source.labels == "beams" else frame.truth_m
        self._labels_m = without_hidden(frame.sparse_m) if self._truth_m is None else self._truth_m
        if source.labels == "both" and frame.truth_m is not None:
            # KITTI's truth leaves out thin and leafy things, which are obstacles all the same.
            unlabelled = cv2.dilate(frame.truth_m, np.ones((3, 3), np.uint8)) == 0
            self._labels_m = frame.truth_m + without_hidden(frame.sparse_m) * unlabelled

    def cut(self, window: tuple[slice, slice], rng: np.random.Generator) -> Sample:
        """A part of the frame, with a newly drawn input."""
        frame, source = self.frame, self.source
        sparse_m, labels_m = frame.sparse_m[window], self._labels_m[window]
        if self._truth_m is not None and (frame.sampled or rng.random() < source.points_share):
            count = round(rng.choice(source.points) * sparse_m.size / frame.sparse_m.size)
            sparse_m = draw_points(labels_m, count, rng)
        elif frame.beams is not None:
            step, beams = rng.choice(source.beam_steps), frame.beams[window]
            kept = np.arange(beams.max() + 2) % step == rng.integers(step)
            if step == 1 and self._truth_m is None:
                kept = rng.random(len(kept)) >= source.held_out
            if step > 1 and source.uneven and rng.random() < source.uneven:
                sparse_m = sparse_m * _uneven_beams(beams, step, rng)
            else:
                sparse_m = sparse_m * kept[beams]
        if self._truth_m is None:
            labels_m = labels_m * (sparse_m == 0)
        elif source.labels == "both":
            labels_m = np.where(sparse_m > 0, self._truth_m[window], labels_m)
        completion_m, monocular = (values[window] for values in self._teachers)
        return Sample(
            frame.rgb[window], sparse_m, labels_m, completion_m, monocular, np.zeros_like(sparse_m)
        )


class OpenSource:
    """Reads the frames that a `Source` selects."""

    def __init__(self, source: Source, data: Path) -> None:
        self.source = source
        is_generated = source.path.startswith(generated.PREFIX)
        location = source.path if is_generated else data / Path(source.path).expanduser()
        self.dataset = open_dataset(location, source.bag)
        names = [
            name
            for name in self.dataset.names[: round(len(self.dataset) * source.first_share)]
            if fnmatchcase(name, source.only) and not fnmatchcase(name, source.exclude)
        ]
        if not names:
            raise SettingsError(
                f"'only', 'exclude' and 'first_share' leave none of the frames of '{source.path}'"
            )
        count = min(source.limit or len(names), len(names))
        self.names = [names[index * len(names) // count] for index in range(count)]
        self._kept: dict[str, LoadedFrame] = {}
        self._roles = dict(zip(KINDS, (source.completion_teacher, source.monocular_teacher)))
        root = data / Path(source.teachers).expanduser() if source.teachers else self.dataset.root
        self._maps = {
            kind: TeacherMaps(root, kind) for kind in KINDS if self._roles[kind] == "maps"
        }
        for kind, maps in self._maps.items():
            missing = [name for name in self.names if not maps.path(name).exists()]
            if missing:
                raise DataError(
                    f"{len(missing)} of {count} frames have no {kind} teacher's map, such as "
                    f"{maps.path(missing[0])}. Run `teach`, or set {kind}_teacher to none"
                )

    def teacher_licences(self) -> list[str]:
        """Those of the teachers that are models of ours."""
        licences = [maps.origin().get("licence", "") for maps in self._maps.values()]
        if self.source.teacher_model:
            licences.append(teacher_licence(self.source.teacher_model))
        return list(filter(None, licences))

    def stored_maps(self, frame: Frame) -> list[np.ndarray]:
        """The frame's teacher maps that are read from disk."""
        return [maps.read(frame.name, frame.sparse_m.shape) for maps in self._maps.values()]

    def draw(self, rng: np.random.Generator) -> LoadedFrame:
        """A random frame."""
        name = self.names[rng.integers(len(self.names))]
        loaded = self._kept.get(name)
        if loaded is None:
            frame = self.dataset.read(name)
            completion_m, monocular = (self._teacher(kind, frame) for kind in KINDS)
            loaded = LoadedFrame(frame, completion_m, monocular, self.source)
        if self.source.in_memory:
            self._kept[name] = loaded
        return loaded

    def scored_frames(self) -> Iterator[Frame]:
        """Every frame once, with a truth and the same input each time."""
        for index, name in enumerate(self.names):
            frame = self.dataset.read(name)
            step = self.source.beam_steps[index % len(self.source.beam_steps)]
            if step > 1 and frame.beams is not None:
                frame = frame.keeping(frame.beams % step == 0)
            yield frame.for_scoring()

    @cached_property
    def _model(self) -> Teacher:
        """Opened on first use, so that each worker process has its own."""
        return completion_teacher(self.source.teacher_model, self.dataset)

    def _teacher(self, kind: str, frame: Frame) -> np.ndarray:
        if self._roles[kind] == "none":
            return np.zeros(frame.sparse_m.shape, np.float32)
        if self._roles[kind] == "maps":
            return self._maps[kind].read(frame.name, frame.sparse_m.shape)
        if self._roles[kind] == "model":
            return np.nan_to_num(self._model(frame))
        if frame.truth_m is None:
            raise SettingsError(f"'{self.source.path}' has no truth to stand in for a teacher")
        if kind == "completion":
            return frame.truth_m
        return (frame.truth_m > 0) / np.maximum(frame.truth_m, 1e-3)


def _uneven_beams(beams: np.ndarray, step: int, rng: np.random.Generator) -> np.ndarray:
    """HxW bool: about every `step`-th beam, with some in pairs and some that start or break off."""
    count, width = beams.max() + 2, beams.shape[1]
    position = np.arange(count) * rng.uniform(0.8, 1.25) + rng.normal(0, 0.15, count)
    drift = np.linspace(0, rng.normal(0, 0.3), width) + rng.normal(0, 0.03, width)
    kept = (position[:, None] + drift + rng.uniform(0, step)) % step < 1
    return kept[beams, np.arange(width)]
