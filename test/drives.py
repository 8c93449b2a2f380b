"""A rig that drives among a few solids, as a bag's content. Each scan is of one instant."""

import numpy as np
from rigs import SECOND, START_NS, box, cloud_of, tf

from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.geometry.transforms import OPTICAL_FROM_BODY, rigid, rotation_about
from jetson_completion_core.sensors.camera import Calibration
from jetson_completion_core.simulation.camera import render
from jetson_completion_core.simulation.lidar import Lidar, spinning

CAMERA = Pinhole(256, 160, 180.0, 180.0, 127.5, 79.5)
BODY_FROM_LIDAR = rigid(None, (0, 0, 0.15))  # The body is at the camera, 0.8 m above the floor.
CAMERA_FROM_LIDAR = OPTICAL_FROM_BODY @ BODY_FROM_LIDAR


def slab(y_m, z_m, grey):
    """It runs along the whole drive, between these values of y and of z."""
    size_m = 120, np.ptp(y_m), np.ptp(z_m)
    return box(-40, np.mean(y_m), np.mean(z_m), size_m, colour=(grey,) * 3, contrast=0.5)


FLOOR, WALL = slab((-60, 60), (-2, -0.8), 0.4), slab((1.2, 2), (-2, 3), 0.7)
PLAIN_PLACES = {
    "wall": [FLOOR, WALL],
    "corridor": [FLOOR, WALL, slab((-2, -1.1), (-2, 3), 0.6), slab((-2, 2), (1.7, 3), 0.8)],
    "platform": [slab((-60, 2), (-3, -2), 0.25), slab((-1.3, 2), (-3, -0.8), 0.5), WALL],
}


def yard(length_m=22):
    """Posts and crates on both sides of the lane, before a far wall."""
    rng, solids = np.random.default_rng(0), [FLOOR, box(length_m + 15, size_m=(1, 120, 30))]
    for index, x_m in enumerate(np.arange(3, length_m, 0.6)):
        size_m = 0.3, rng.uniform(0.2, 0.9), rng.uniform(0.8, 2.6)
        y_m, colour = (-1) ** index * rng.uniform(1.2, 5), rng.uniform(0.1, 0.9, 3)
        solids.append(box(x_m, y_m, size_m[2] / 2 - 0.8, size_m, colour=colour))
    return solids


def weaving(speed_m_s=1.5, turn_rad=0.2):
    """A path: world_from_body at each time."""
    return lambda t: rigid(rotation_about((0, 0, turn_rad * np.sin(2 * t))), (speed_m_s * t, 0, 0))


def drive(
    solids, path, frames, messages, period_s=0.1, scan_after_s=0.0, beams_deg=range(15, -16, -2)
):
    """[topic, time, message] lists, with exact odometry and an exact calibration in TF."""
    shots, rng = spinning(np.array(beams_deg, float), 1000), np.random.default_rng(0)
    rays = shots.directions[shots.directions[:, 0] > 0.3]
    links = ("camera", OPTICAL_FROM_BODY.T), ("lidar", BODY_FROM_LIDAR)
    content = [["/tf_static", START_NS, tf("body", *link, 0, messages)] for link in links]
    for time_s in np.arange(0, frames * period_s, 0.05):
        time_ns = START_NS + round(time_s * SECOND)
        odometry = messages.odometry(messages.header(time_ns, "odom"), "body", path(time_s))
        content.append(["/odom", time_ns, odometry])
    for time_s in np.arange(frames) * period_s:
        time_ns, pose = START_NS + round(time_s * SECOND), path(time_s)
        header = messages.header(time_ns, "camera")
        rgb, _ = render(solids, CAMERA, pose @ OPTICAL_FROM_BODY.T, (-0.6, 0.3, 0.7))
        scan_ns, pose = time_ns + round(scan_after_s * SECOND), path(time_s + scan_after_s)
        points_m = Lidar(noise_m=0.01).measure(solids, pose @ BODY_FROM_LIDAR, rays, rng)
        info = messages.camera_info(header, Calibration.from_pinhole(CAMERA))
        content.append(["/cam/camera_info", time_ns + 1, info])
        content.append(["/cam/image_raw", time_ns + 2, messages.image(header, rgb)])
        content.append(["/points", scan_ns + 3, cloud_of(points_m, scan_ns, "lidar", messages)])
    return sorted(content, key=lambda entry: entry[1])
