"""A small rig in front of simple scenes, and its messages."""

import copy

import numpy as np

from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.geometry.transforms import OPTICAL_FROM_BODY, rigid, to_pose
from jetson_completion_core.pipeline.intake import Intake
from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.camera import Calibration
from jetson_completion_core.sensors.messages import Messages, as_records
from jetson_completion_core.settings import updated
from jetson_completion_core.simulation.camera import render
from jetson_completion_core.simulation.lidar import Lidar, spinning
from jetson_completion_core.simulation.raycast import Solid

SECOND = 10**9
START_NS = 1_600_000_000 * SECOND
CAMERA = Pinhole(320, 192, 300.0, 300.0, 159.5, 95.5)
PLAIN = Messages()


def box(x_m, y_m=0.0, z_m=0.0, size_m=(0.2, 1.0, 1.0), **looks):
    """Its front is `x_m` ahead of the camera."""
    looks.setdefault("colour", (0.7, 0.2, 0.2))
    return Solid("box", (x_m + size_m[0] / 2, y_m, z_m), np.divide(size_m, 2), **looks)


def wall(x_m=20.0):
    return box(x_m, size_m=(1, 200, 200), colour=(0.6, 0.6, 0.6))


class Rig:
    """The camera looks along x from the origin, with the LiDAR `above_m` over it."""

    def __init__(
        self, solids=None, above_m=0.05, elevations_deg=(22, -22, 45), camera=CAMERA, left_m=0.0
    ):
        solids = solids or [wall(), box(5)]
        self.camera = camera
        self.rgb, self.truth_m = render(solids, camera, OPTICAL_FROM_BODY.T, (-0.6, 0, 0.8))
        shots = spinning(np.linspace(*elevations_deg), 1000)
        self.shots = shots.only(shots.directions[:, 0] > 0.75)
        world_from_lidar, rng = rigid(None, (0, left_m, above_m)), np.random.default_rng(0)
        lidar = Lidar(noise_m=0.005, dropout=0)
        self.points_m = lidar.measure(solids, world_from_lidar, self.shots.directions, rng)
        self.camera_from_lidar = OPTICAL_FROM_BODY @ world_from_lidar
        self.calibration = Calibration.from_pinhole(camera)

    def image(self, stamp_ns=START_NS, messages=PLAIN):
        return messages.image(messages.header(stamp_ns, "camera"), self.rgb)

    def info(self, stamp_ns=START_NS, messages=PLAIN):
        return messages.camera_info(messages.header(stamp_ns, "camera"), self.calibration)

    def cloud(self, stamp_ns=START_NS, messages=PLAIN, **columns):
        return messages.cloud(
            messages.header(stamp_ns, "lidar"), as_records(self.points_m, **columns)
        )

    def settings(self, **changes):
        known = {"camera_from_lidar": to_pose(self.camera_from_lidar), "backend": "onnxruntime"}
        return updated(PipelineSettings(), {**known, **changes})

    def intake(self, frames=None, **changes):
        intake = Intake(self.settings(**changes), frames)
        intake.camera_info(self.info())
        return intake

    def outputs(self, **changes):
        intake = self.intake(**changes)
        intake.image(self.image(), 0)
        (capture,) = intake.cloud(self.cloud(), 0)
        return Pipeline(intake.settings).process(capture)


def varied(rig, seed):
    """The same rig a moment later: its image and its ranges have other noise."""
    other, rng = copy.copy(rig), np.random.default_rng(seed)
    other.rgb = rig.rgb ^ rng.integers(0, 2, rig.rgb.shape, np.uint8)
    other.points_m = rig.points_m * rng.normal(1, 1e-4, (len(rig.points_m), 1)).astype(np.float32)
    return other


def cloud_of(points_m, stamp_ns, frame="lidar", messages=PLAIN, **columns):
    return messages.cloud(messages.header(stamp_ns, frame), as_records(points_m, **columns))


def tf(parent, child, parent_from_child, stamp_ns=0, messages=PLAIN):
    link = messages.transform(messages.header(stamp_ns, parent), child, parent_from_child)
    return messages.new("tf2_msgs/TFMessage", transforms=[link])


def sparse_of(capture):
    return capture.sparse_m(capture.view.pinhole)


def problems(intake, ever=False):
    """Each subject with a warning or worse, in the order in which they are shown."""
    findings = intake.health.findings(ever)
    return {finding.subject: finding for finding in findings if finding.level}


def published(intake, captures):
    """Count the captures as the node does once it has completed them."""
    for _ in captures:
        intake.health.published(True)
    return captures
