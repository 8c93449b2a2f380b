"""A rig that moves among solids, and its frames on their way through `complete`."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from rigs import box

from jetson_completion_core import DepthCompleter
from jetson_completion_core.frame.complete import complete
from jetson_completion_core.frame.memory import Memory
from jetson_completion_core.frame.picture import Picture
from jetson_completion_core.frame.reading import CompleterSettings, Reading
from jetson_completion_core.frame.scans import PlacedScan
from jetson_completion_core.geometry.motion import Sweep
from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.geometry.transforms import OPTICAL_FROM_BODY, inverse, rigid
from jetson_completion_core.sensors.camera import Calibration, CameraView
from jetson_completion_core.sensors.clouds import Scan
from jetson_completion_core.sensors.messages import as_records
from jetson_completion_core.settings import updated
from jetson_completion_core.simulation.camera import render, trace
from jetson_completion_core.simulation.lidar import Lidar, spinning

CAMERA = Pinhole(320, 224, 208.0, 208.0, 159.5, 111.5)
BODY_FROM_CAMERA = rigid(None, (0, 0, 0.5)) @ OPTICAL_FROM_BODY.T
BODY_FROM_LIDAR = rigid(None, (0, 0, 0.58))
BEAMS = spinning(np.linspace(15, -15, 16), 1000).directions
BLIND = np.s_[185:, 60:260]  # The floor under the lowest beam.


def solid(x_m, y_m, z_m, colour, contrast=0.25):
    """A box between these values of x, y and z."""
    size_m = [np.ptp(each) for each in (x_m, y_m, z_m)]
    looks = {"colour": np.broadcast_to(colour, 3), "contrast": contrast, "grain_m": 0.2}
    return box(x_m[0], np.mean(y_m), np.mean(z_m), size_m, **looks)


def room(length_m=11, half_m=4, contrast=0.25):
    x_m, y_m, z_m = (-7, length_m + 1), (-half_m - 1, half_m + 1), (0, 3)
    return [
        solid(x_m, y_m, (-1, 0), 0.5, contrast),
        solid(x_m, y_m, (3, 4), 0.9, contrast),
        *(solid(each, y_m, z_m, 0.7, contrast) for each in ((-7, -6), (length_m, length_m + 1))),
        solid(x_m, (half_m, half_m + 1), z_m, (0.6, 0.7, 0.6), contrast),
        solid(x_m, (-half_m - 1, -half_m), z_m, (0.6, 0.6, 0.8), contrast),
    ]


CRATES = [
    solid((5, 6), (1.5, 2.5), (0, 1.2), (0.8, 0.3, 0.2)),
    solid((6.5, 7), (-3, -2), (0, 1.8), (0.2, 0.4, 0.8)),
    solid((-3, -2), (-1, 1), (0, 1.5), (0.3, 0.7, 0.3)),
]


def ahead(speed_m_s):
    """A path: world_from_body at each time."""
    return lambda time_s: rigid(None, (speed_m_s * time_s, 0, 0))


class Frame(NamedTuple):
    time_s: float
    rgb: np.ndarray
    points_m: np.ndarray
    scan_s: float  # When the scan was taken, all at once.
    odometry: object  # A path, or None.
    truth_m: np.ndarray
    solid: np.ndarray  # HxW: the number of the solid that each pixel shows.


def walk(
    solids,
    path,
    count,
    image_hz=10,
    scan_age_s=0.0,
    rays=BEAMS,
    noise=1.5,
    camera=CAMERA,
    casting=None,
):
    """Frames with a 10 Hz LiDAR. `solids` may be a function of the time.

    The solids from the number `casting` on throw shadows.
    """
    scene, rng = solids if callable(solids) else lambda _: solids, np.random.default_rng(0)

    @functools.lru_cache(maxsize=None)
    def scan(time_s):
        lidar = Lidar(noise_m=0.01 * bool(noise), dropout=0)
        return lidar.measure(scene(time_s), path(time_s) @ BODY_FROM_LIDAR, rays, rng)

    frames = []
    for number in range(count):
        time_s, scan_s = number / image_hz, number * 10 // image_hz / 10 - scan_age_s
        seen = scene(time_s), camera, path(time_s) @ BODY_FROM_CAMERA
        rgb, truth_m = render(*seen, (-0.5, 0.3, 0.8), seen[0][casting:] if casting else ())
        rgb = (rgb + rng.normal(0, noise, rgb.shape)).clip(0, 255).round().astype(np.uint8)
        numbers = trace(*seen).hits.solid.reshape(truth_m.shape)
        frames.append(Frame(time_s, rgb, scan(scan_s), scan_s, path, truth_m, numbers))
    return frames


@functools.lru_cache(maxsize=None)
def drive(speed_m_s=1.0):
    """Through a room with crates."""
    return tuple(walk(room() + CRATES, ahead(speed_m_s), 16))


def changed(frames, first=0, **changes):
    """From the frame `first` on, each field is set by a function of the frame."""
    return [
        frame._replace(**{name: make(frame) for name, make in changes.items()})
        if number >= first % len(frames)
        else frame
        for number, frame in enumerate(frames)
    ]


@functools.lru_cache(maxsize=None)
def _backend():
    return DepthCompleter(backend="onnxruntime", threads=1).backend


def reading_of(frame, camera=CAMERA, **settings):
    view = CameraView(Calibration.from_pinhole(camera), camera.width, camera.height, True)
    pose = sweep = None
    if frame.odometry:
        now, then = (
            frame.odometry(each) @ BODY_FROM_LIDAR for each in (frame.time_s, frame.scan_s)
        )
        pose, step = frame.odometry(frame.time_s) @ BODY_FROM_CAMERA, inverse(now) @ then
        sweep = Sweep(0, 0, step, step)
    extrinsic, age_s = inverse(BODY_FROM_CAMERA) @ BODY_FROM_LIDAR, frame.time_s - frame.scan_s
    scan, name = Scan(as_records(frame.points_m), 0), id(frame.points_m)
    placed = PlacedScan(scan, extrinsic, sweep, age_s, "lidar", name)
    settings = updated(CompleterSettings(), settings)
    return Reading(view, camera, (placed,), settings, frame.time_s, None, pose)


@dataclasses.dataclass
class Result:
    """The network runs only for a frame whose depth is asked for."""

    frame: Frame
    steps: object

    def __post_init__(self):
        self.prepared = next(self.steps)
        remembered_m = self.prepared.network_input.remembered_m
        self.remembered_m = 0 * self.frame.truth_m if remembered_m is None else remembered_m

    @functools.cached_property
    def depth_m(self):
        return list(self.steps)[-1].completion.surface_m

    @property
    def ratio(self):
        """Of the published depth to the true one; 0 where it is unknown."""
        return np.nan_to_num(self.depth_m / np.maximum(self.frame.truth_m, 1e-3))

    def right(self, where=np.s_[:]):
        return (np.abs(self.ratio - 1) < 0.05)[where].mean()


def run(frames, memory=None, reuses_scans=False, **settings):
    memory, results = memory or Memory(), []
    for frame in frames:
        reading = reading_of(frame, **settings)._replace(reuses_scans=reuses_scans)
        results.append(Result(frame, complete(_backend(), Picture(frame.rgb), reading, memory)))
        memory.tidy()
    return results
