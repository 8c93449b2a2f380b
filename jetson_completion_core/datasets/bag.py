"""A bag as a dataset. Its frames are extracted once, as the node's network would be given them."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

from ..bags.layout import Selection, storage_files
from ..errors import DataError
from ..files import cache_folder, write_atomically, write_json
from ..pipeline.pipeline import Pipeline
from ..rig.parameter_file import camera_parameters, read_parameters
from ..rig.rig import Rig
from ..rig.settings import PipelineSettings
from ..sensors.beams import scan_beams
from ..sensors.calibration_files import calibration_file
from ..settings import updated
from .frame import Dataset, Frame
from .stored import packed, unpacked

if TYPE_CHECKING:
    from ..bags.playback import Playback

_VERSION = 3  # Of the extracted frames. Raise it when their content changes.


class BagFrames(Dataset):
    """Frames are named by their image's stamp, and of several cameras by theirs too.

    Held-out beams are the labels.
    """

    def __init__(self, path: Path, selection: Selection) -> None:
        from ..bags.bag import Bag  # Only a bag needs the libraries that read one.
        from ..bags.playback import camera_playbacks

        settings, settings_of = PipelineSettings(), None
        if selection.params:
            params = Path(selection.params).expanduser()
            settings = read_parameters(params, selection.node)
            settings_of = functools.partial(camera_parameters, params, selection.node)
        with Bag(path) as bag:
            playbacks = camera_playbacks(bag, selection, settings, settings_of)
            index = _cache_of(path, selection, playbacks[0].rig) / "index.json"
            if not index.exists():
                write_json(index, _extract(playbacks, index.parent))
        super().__init__(index.parent, json.loads(index.read_bytes()))

    def read(self, name: str) -> Frame:
        return unpacked(self.root / f"{name}.npz", name)


def _cache_of(path: Path, selection: Selection, rig: Rig) -> Path:
    cameras = [camera.settings.camera for camera in rig.cameras]
    files = storage_files(path) + [calibration_file(c.info_file)[0] for c in cameras if c.info_file]
    files += [Path(camera.mask_file).expanduser() for camera in cameras if camera.mask_file]
    states = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    digest = hashlib.sha256(repr((_VERSION, states, selection, rig)).encode())
    return cache_folder("bags") / digest.hexdigest()[:16]


def _extract(playbacks: list[Playback], folder: Path) -> list[str]:
    from ..bags.judging import judge_recording
    from ..bags.playback import captures_of

    # At the camera's rate, a scan would come several times.
    playbacks = [
        each.again(
            dataclasses.replace(
                each.camera,
                settings=updated(each.settings, {"sync.rate": "lidar", "memory.seconds": 0}),
            )
        )
        for each in playbacks
    ]
    judge_recording(playbacks)
    pipelines, names = {each: Pipeline(each.settings.classical()) for each in playbacks}, []
    for playback, capture in captures_of(playbacks):
        with playback.health.guard():
            frame = next(pipelines[playback].steps(capture))
            rgb, sparse_m = frame.rgb, frame.sparse_m
            camera, first = (
                capture.view.pinhole.resized(*sparse_m.shape[::-1]),
                capture.scans[0],
            )
            numbers = scan_beams(first.scan).numbers
            beams = camera.project_beams(first.points_in_view_m(capture.view), numbers)[1]
            playback.health.published(bool(sparse_m.any()))
            if sparse_m.any():
                suffix = f"_{playback.name}" if len(playbacks) > 1 else ""
                names.append(f"{capture.stamp_ns or capture.arrival_ns}{suffix}")
                content = packed(rgb, [(sparse_m, beams)], None, camera)
                write_atomically(folder / f"{names[-1]}.npz", content)
    if not names:
        cause = playbacks[0].findings()[0].message
        raise DataError(f"{playbacks[0].bag.path} has no frame with points in view: {cause}")
    return list(dict.fromkeys(names))
