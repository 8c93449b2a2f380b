"""The checks for faulty input leave real, dry recordings alone."""

import pytest

pytest.importorskip("rosbags")

from rigs import problems

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.frame.complete import prepare_alone
from jetson_completion_core.frame.picture import Picture
from jetson_completion_core.geometry.projection import size_within
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.images import decode_image


@pytest.mark.parametrize(
    ("name", "camera", "points", "frames"),
    [
        ("obstacles_16/bag", "", "", 12),
        ("calibration_16/bag", "", "", 24),
        *(("many_sensors/ddad", f"camera_0{n}", "", 3) for n in (1, 7, 8)),
        ("many_sensors/pandaset", "front", "/merged/points", 1),
    ],
)
def test_every_scan_is_paired_whole_and_no_return_is_rejected(name, camera, points, frames, data):
    selection = Selection(image=camera and f"{camera}/image_raw/compressed", points=points)
    with Bag(data / name) as bag:
        playback = Playback(bag, selection, PipelineSettings())
        for capture in playback.captures():
            full = capture.view.pinhole
            view = full.resized(*size_within(full.width, full.height, 428032))
            rgb = capture.view.rectify(decode_image(capture.image), view.width, view.height)
            prepared = prepare_alone(Picture(rgb), capture.reading(view))
            assert not prepared.rejected[0] and not prepared.image_fault
            assert len(capture.scans) == 1 and abs(capture.offset_s) < 0.055
            playback.health.published(True)
    assert playback.health.outputs.count == frames
    assert not problems(playback.intake, ever=True)
