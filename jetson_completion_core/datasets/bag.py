"""A bag as a dataset. Its frames are extracted once, as the node's network would be given them."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from pathlib import Path

from ..bags.layout import Selection, storage_files
from ..errors import DataError, FrameError
from ..files import cache_folder, write_atomically, write_json
from ..pipeline.pipeline import Pipeline
from ..rig.parameter_file import read_parameters
from ..rig.settings import PipelineSettings
from ..sensors.beams import scan_beams
from ..sensors.calibration_files import calibration_file
from .frame import Dataset, Frame
from .stored import packed, unpacked

_VERSION = 2  # Of the extracted frames. Raise it when their content changes.


class BagFrames(Dataset):
    """Frames are named by their image's stamp. Held-out beams are the labels."""

    def __init__(self, path: Path, selection: Selection) -> None:
        settings = PipelineSettings()
        if selection.params:
            settings = read_parameters(Path(selection.params).expanduser(), selection.node)
        info_file = settings.camera.info_file
        named = info_file and str(calibration_file(info_file)[0]), settings.camera.mask_file
        files = storage_files(path) + [Path(name).expanduser() for name in named if name]
        states = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        digest = hashlib.sha256(repr((_VERSION, states, selection, settings)).encode())
        index = cache_folder("bags") / digest.hexdigest()[:16] / "index.json"
        if not index.exists():
            write_json(index, _extract(path, selection, settings, index.parent))
        super().__init__(index.parent, json.loads(index.read_bytes()))

    def read(self, name: str) -> Frame:
        return unpacked(self.root / f"{name}.npz", name)


def _extract(
    path: Path, selection: Selection, settings: PipelineSettings, folder: Path
) -> list[str]:
    from ..bags.bag import Bag
    from ..bags.playback import Playback

    settings = dataclasses.replace(settings, sync=dataclasses.replace(settings.sync, rate="lidar"))
    pipeline, names = Pipeline(settings.classical()), []
    with Bag(path) as bag:
        playback = Playback(bag, selection, settings)
        for capture in playback.captures():
            try:
                outputs = pipeline.process(capture)
            except FrameError as error:
                playback.health.dropped(error.cause, str(error))
                continue
            sparse_m = outputs.network_sparse_m
            camera = capture.view.pinhole.resized(*sparse_m.shape[::-1])
            beams = camera.project_beams(
                capture.points_in_view_m(), scan_beams(capture.scan).numbers
            )[1]
            if sparse_m.any():
                names.append(str(capture.stamp_ns or capture.arrival_ns))
                write_atomically(
                    folder / f"{names[-1]}.npz",
                    packed(outputs.network_rgb, [(sparse_m, beams)], None, camera),
                )
    if not names:
        raise DataError(f"{path} has no frame with points in view; `check` says why")
    return list(dict.fromkeys(names))
