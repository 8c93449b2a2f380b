"""The checks for faulty input leave real, dry recordings alone."""

import pytest

pytest.importorskip("rosbags")

from jetson_completion_core.geometry.visibility import hidden
from rigs import problems

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.geometry.projection import size_within, z_buffer
from jetson_completion_core.rig.settings import PipelineSettings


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
            _, pixels, depth_m = view.locate(capture.scans[0].points_in_view_m(capture.view))
            seen = ~hidden(view, pixels, depth_m, capture.scans[0].viewpoint_m(capture.view))
            unfiltered_m = z_buffer(pixels[seen], depth_m[seen], (view.height, view.width))
            assert (capture.sparse_m(view) == unfiltered_m).all()
            assert len(capture.scans) == 1 and abs(capture.offset_s) < 0.055
            playback.health.published(True)
    assert playback.health.outputs.count == frames
    assert not problems(playback.intake, ever=True)
