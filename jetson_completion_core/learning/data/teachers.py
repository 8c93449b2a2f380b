"""The two teachers, and `teach`, which writes their maps once so that training only reads them."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any, Callable

import cv2
import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from tqdm import tqdm

from ...datasets import Dataset, Frame
from ...datasets.teacher_maps import TeacherMaps
from ...depth_images import read_depth
from ...errors import DataError, ModelError
from ...files import Manifest, Results, fingerprint, plain_name, write_json
from ...frame.completer import DepthCompleter
from ...geometry.coverage import supported_pixels
from ...inference.backends.inputs import read_model
from ...inference.model_file import LICENCE_KEY, SHIPPED, VERSION_KEY, find_model
from ..model.checkpoints import Checkpoint

# HxW metres for the completion teacher, or relative inverse depth for the monocular; NaN for none.
Teacher = Callable[[Frame], np.ndarray]


def teach(dataset: Dataset, maps: TeacherMaps, source: str) -> int:
    """Write the maps that are missing, and return how many that were."""
    path = Path(source).expanduser()
    if path.resolve() == maps.folder.resolve():
        raise DataError(
            f"{source} is where these maps belong already; `train` can use them as they are"
        )
    earlier, file = maps.origin(), _model_file(source)
    note: dict[str, Any] = {"teacher": str(path.resolve()) if path.exists() else source}
    note["weights"] = fingerprint(file) if file else ""
    missing = [name for name in dataset.names if not maps.path(name).exists()]
    same_name = earlier.get("teacher") == note["teacher"]
    same_teacher = same_name and earlier.get("weights", "") == note["weights"]
    if len(missing) < len(dataset) and not same_teacher:
        raise DataError(
            f"{maps.folder} holds maps from {'other weights of ' if same_name else ''}"
            f"{earlier.get('teacher', 'another teacher')}; choose another --out, or add --overwrite"
        )
    teacher = (monocular_teacher if maps.kind == "monocular" else completion_teacher)(
        source, dataset
    )
    note["licence"] = teacher_licence(source)
    progress = tqdm(
        missing, maps.kind, initial=len(dataset) - len(missing), total=len(dataset), disable=None
    )
    manifest = Manifest(maps.folder, "teach")
    try:
        for count, name in enumerate(progress):
            values = teacher(dataset.read(name))
            if not (count or same_teacher):  # Only now is the teacher known to work.
                Results(maps.folder, "teach", True, merge=True).check([maps.note.name])
                write_json(maps.note, note)
                manifest.add(maps.note)
            maps.write(name, values)
            manifest.add(maps.path(name))
            if count % 100 == 0:
                manifest.save()
    finally:
        if manifest.files:
            manifest.save()
    return len(missing)


def teacher_licence(source: str) -> str:
    """The licence that one of our models or checkpoints carries. It is empty for any other teacher."""
    file = _model_file(source)
    if file is None:
        return ""
    if file.suffix == ".safetensors":
        return Checkpoint(file).licence
    try:
        model = onnx.load_model_from_string(read_model(file))
    except DecodeError as error:
        raise ModelError(f"{file} is not an ONNX model or a checkpoint: {error}") from error
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return str(metadata.get(LICENCE_KEY, "unknown")) if VERSION_KEY in metadata else ""


def _model_file(source: str) -> Path | None:
    path = find_model(source) if source in SHIPPED else Path(source).expanduser()
    return path if path.is_file() else None


def completion_teacher(source: str, dataset: Dataset) -> Teacher:
    """From a folder of maps, an ONNX file, one of our checkpoints, or a shipped model's name."""
    path = Path(source).expanduser()
    if source not in SHIPPED and path.is_dir():
        return _Folder(path, dataset)
    if path.suffix == ".safetensors":
        network = Checkpoint(path).network().to(_device())
        return lambda frame: np.where(
            supported_pixels(frame.sparse_m), network.predict(frame.rgb, frame.sparse_m), np.nan
        )
    if source not in SHIPPED:
        foreign = _ForeignOnnx(path)
        if VERSION_KEY not in foreign.session.get_modelmeta().custom_metadata_map:
            return foreign
    completer = DepthCompleter(source)
    return lambda frame: completer.complete(frame.rgb, frame.sparse_m).masked_m


def monocular_teacher(source: str, dataset: Dataset) -> Teacher:
    """From a folder of maps, or Depth Anything by its hub name or its folder."""
    path = Path(source).expanduser()
    if path.is_dir() and not (path / "config.json").exists():
        return _Folder(path, dataset, relative=True)
    return _DepthAnything(str(path) if path.is_dir() else source)


def _device() -> str:
    torch.backends.cudnn.allow_tf32 = False  # Its 10 bits are too few for the fill.
    return "cuda" if torch.cuda.is_available() else "cpu"


class _Folder:
    """16-bit PNGs or .npy arrays, named like the frames."""

    def __init__(self, folder: Path, dataset: Dataset, relative: bool = False) -> None:
        self._folder, self._relative = folder, relative
        self._last_parts = Counter(Path(name).name for name in dataset.names)

    def __call__(self, frame: Frame) -> np.ndarray:
        short = Path(frame.name).name
        names = [
            frame.name,
            frame.name.replace("/", "_"),
        ]
        if self._last_parts[short] == 1:
            names.append(short)
        names += [
            frame.name.replace("_sync_image_", f"_sync_{kind}_")
            for kind in ("velodyne_raw", "groundtruth_depth")
        ]
        paths = [self._folder / f"{name}{suffix}" for name in names for suffix in (".png", ".npy")]
        path = next(filter(Path.exists, paths), None)
        if path is None:
            raise DataError(
                f"there is no map for frame {frame.name}: expected {paths[0]} or {paths[1].name}"
            )
        try:
            values = (
                read_depth(path)
                if path.suffix == ".png"
                else np.load(path).squeeze().astype(np.float32)
            )
        except (ValueError, EOFError) as error:
            raise DataError(f"{path} is not a map: {error}") from error
        if self._relative and values.ndim == 2:
            return cv2.resize(values, frame.sparse_m.shape[::-1])
        if values.shape != frame.sparse_m.shape:
            raise DataError(
                f"{path} has the shape {values.shape}, but its frame {frame.sparse_m.shape}"
            )
        return values


class _ForeignOnnx:
    """Takes 1x1xHxW metres, and perhaps 1x3xHxW RGB from 0 to 1. Its first output is metres."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        try:
            with plain_name(path) as link:
                self.session = onnxruntime.InferenceSession(
                    link, providers=onnxruntime.get_available_providers()
                )
        except Exception as error:  # Its errors share no narrower base class.
            raise ModelError(
                f"{path} is not a folder of maps, an ONNX model or a checkpoint: {error}"
            ) from error

    def __call__(self, frame: Frame) -> np.ndarray:
        planes = {1: frame.sparse_m[None], 3: frame.rgb.transpose(2, 0, 1) / np.float32(255)}
        inputs, (height, width) = self.session.get_inputs(), frame.sparse_m.shape
        if any(len(entry.shape) != 4 or entry.shape[1] not in planes for entry in inputs):
            found = ", ".join(f"{entry.name} {entry.shape}" for entry in inputs)
            raise ModelError(
                f"a teacher takes 1x1xHxW metres and 1x3xHxW RGB, but this one takes: {found}"
            )
        # A model of a fixed size gets the bottom centre, as KITTI's benchmark crops it.
        rows, columns = (
            size if isinstance(size, int) else own + -own % 32
            for size, own in zip(inputs[0].shape[2:], (height, width))
        )
        top, left = max(height - rows, 0), max(width - columns, 0) // 2
        window, depth_m = (
            np.s_[top : top + rows, left : left + columns],
            np.full((height, width), np.nan, np.float32),
        )
        used = depth_m[window].shape
        padding = ((0, 0), (0, rows - used[0]), (0, columns - used[1]))
        feeds = {
            entry.name: np.pad(planes[entry.shape[1]][(..., *window)], padding)[None]
            for entry in inputs
        }
        depth_m[window] = self.session.run(None, feeds)[0].reshape(rows, columns)[
            : used[0], : used[1]
        ]
        return depth_m


class _DepthAnything:
    def __init__(self, name: str) -> None:
        from transformers import AutoImageProcessor, AutoModelForDepthEstimation

        try:
            self._processor = AutoImageProcessor.from_pretrained(name)
            self._model: Any = (
                AutoModelForDepthEstimation.from_pretrained(name).to(_device()).eval()
            )
        except (OSError, ValueError) as error:
            raise ModelError(
                f"'{name}' cannot be loaded as a monocular teacher ({str(error).splitlines()[0]}). Give a "
                "hub name, a folder that holds the model, or a folder of maps"
            ) from error

    @torch.no_grad()
    def __call__(self, frame: Frame) -> np.ndarray:
        pixels = self._processor(frame.rgb, return_tensors="pt").pixel_values.to(_device())
        values = self._model(pixel_values=pixels).predicted_depth[0].float()
        if getattr(self._model.config, "depth_estimation_type", "") == "metric":
            values = 1 / values.clamp(min=0.05)
        return cv2.resize(values.cpu().numpy(), frame.sparse_m.shape[::-1])
