"""The work on an image that waits for its scan. It needs no ROS."""

import dataclasses
from unittest import mock

import cv2
import numpy as np
import pytest
from rigs import SECOND, START_NS, varied

from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.sensors.decoder import Decoder, EarlyImages
from jetson_completion_ros.lookahead import Lookahead


class Camera:
    """One whose lens distorts, so that its images need rectifying."""

    def __init__(self, rig, **changes):
        self.rig = varied(rig, 0)
        self.rig.calibration = dataclasses.replace(rig.calibration, d=(0.1, 0, 0, 0, 0))
        self.intake = self.rig.intake(backend="classical", **changes)
        self.decoder = mock.Mock(wraps=Decoder())
        early = EarlyImages(self.decoder)
        self.pipeline = Pipeline(self.intake.settings, early)
        self.lookahead = Lookahead(early, self.intake.health.images)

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


def test_a_frame_uses_the_early_work_on_its_own_image_and_on_no_other(rig):
    camera = Camera(rig)
    *_, other, own = camera.drive(10, late_s=0.055)[1]
    right = [own.view.rectify(Decoder().image(each.image), 320, 192) for each in (own, other)]
    camera.lookahead.prepare(own.image)
    for capture, rgb, calls in zip((own, other), right, (0, 1)):
        camera.decoder.reset_mock()
        with mock.patch("cv2.remap", wraps=cv2.remap) as remap:
            assert np.array_equal(camera.pipeline.process(capture).rgb, rgb)
        rectified = [call for call in remap.call_args_list if call.args[0].shape == rgb.shape]
        assert camera.decoder.image.call_count == len(rectified) == calls


def test_a_damaged_image_is_left_for_its_frame_to_report(rig):
    camera = Camera(rig)
    capture = camera.drive(10, late_s=0.055)[1][-1]
    capture.image.data = capture.image.data[:100]
    camera.lookahead.prepare(capture.image)
    with camera.intake.health.guard():
        camera.pipeline.process(capture)
    assert camera.intake.health.drops == {"short_data": 1}
