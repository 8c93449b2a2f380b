"""The work on an image that waits for its scan. It needs no ROS."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from rigs import SECOND, START_NS, varied

from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.sensors.camera import CameraView
from jetson_completion_core.sensors.decoder import Decoder
from jetson_completion_ros.lookahead import Lookahead


class Camera:
    """One whose lens distorts, so that its images need rectifying."""

    def __init__(self, rig, **changes):
        self.rig = varied(rig, 0)
        self.rig.calibration = dataclasses.replace(rig.calibration, d=(0.1, 0, 0, 0, 0))
        self.intake = self.rig.intake(backend="classical", **changes)
        self.decoder = mock.Mock(wraps=Decoder())
        self.pipeline = Pipeline(self.intake.settings, self.decoder)
        self.lookahead = Lookahead(self.intake.health.images)

    def drive(self, image_hz, late_s):
        """A second with a 10 Hz LiDAR. Returns the images that were expected, and the captures."""
        images = [(n / image_hz, n / image_hz, "image") for n in range(image_hz)]
        scans = [(n / 10 + late_s, n / 10, "cloud") for n in range(10)]
        expected, captures = [], []
        for number, (arrival_s, stamp_s, kind) in enumerate(sorted(images + scans)):
            message = getattr(varied(self.rig, number), kind)(START_NS + round(stamp_s * SECOND))
            new = getattr(self.intake, kind)(message, round(arrival_s * SECOND))
            if kind == "image" and not new and self.lookahead.expects(message):
                expected.append(message)
            for capture in new:
                self.lookahead.follow(capture, self.pipeline)
            captures += new
        return expected, captures


@pytest.mark.parametrize("image_hz", [10, 30, 60])
def test_only_the_images_that_scans_will_choose_are_expected(rig, image_hz):
    expected, captures = Camera(rig).drive(image_hz, late_s=0.055)
    assert len(captures) == 10
    assert list(map(id, expected)) == [id(capture.image) for capture in captures[2:]]


@pytest.mark.parametrize(("late_s", "rate"), [(0.15, "lidar"), (0.055, "camera")])
def test_none_is_expected_where_the_work_would_be_lost(rig, late_s, rate):
    expected, captures = Camera(rig, **{"sync.rate": rate}).drive(30, late_s)
    assert len(captures) >= 10 and not expected


def test_a_frame_gets_the_early_work_on_its_own_image_and_on_no_other(rig):
    camera = Camera(rig)
    *_, other, own = camera.drive(10, late_s=0.055)[1]
    camera.lookahead.work_on(own.image).track()
    assert camera.lookahead.follow(other, camera.pipeline) is None
    image = camera.lookahead.follow(own, camera.pipeline)
    *_, outputs = camera.pipeline.steps(own, image=image())
    assert np.array_equal(outputs.rgb, own.view.rectify(Decoder().image(own.image), 320, 192))
    assert camera.decoder.image.call_count == 1


def test_early_work_is_not_used_once_the_lens_has_changed(rig):
    camera = Camera(rig)
    own = camera.drive(10, late_s=0.055)[1][-1]
    camera.lookahead.work_on(own.image)
    changed = dataclasses.replace(own, view=CameraView(rig.calibration, 320, 192, rectified=False))
    assert camera.lookahead.follow(changed, camera.pipeline) is None
