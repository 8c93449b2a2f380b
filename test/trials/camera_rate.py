"""Makes docs/camera_rate.gif: a runner at 30 images a second, beside a 10 Hz LiDAR.

PYTHONPATH=test python test/trials/camera_rate.py docs/camera_rate.gif
"""

import sys

import cv2
import numpy as np
import walks
from PIL import Image

from jetson_completion_core import DepthCompleter
from jetson_completion_core.depth_images import colourise
from jetson_completion_core.evaluation.views import titled
from jetson_completion_core.geometry.transforms import inverse
from jetson_completion_core.simulation.people import Walker
from jetson_completion_core.simulation.scenery import Scenery

CAMERA, SPEED_M_S = walks.CAMERA.resized(640, 448), 2.5
STILL = walks.room() + walks.CRATES


def scene(time_s):
    scenery = Scenery(np.random.default_rng(2))
    Walker(scenery).add_to(
        scenery.at(3.8, SPEED_M_S * time_s - 2.4, 0, np.pi / 2), SPEED_M_S * time_s
    )
    return STILL + scenery.solids


def panel(rgb, depth_m, title):
    blend = cv2.addWeighted(colourise(depth_m, (2, 11)), 0.6, rgb, 0.4, 0)[80:330]
    return titled(cv2.resize(blend, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA), title)


if __name__ == "__main__":
    frames = walks.walk(scene, walks.ahead(0.3), 48, 30, 0.07, camera=CAMERA, casting=len(STILL))
    results, pictures = walks.run(frames, reuses_scans=True, camera=CAMERA), []
    pose = inverse(walks.BODY_FROM_CAMERA) @ walks.BODY_FROM_LIDAR
    with DepthCompleter() as completer:
        for frame, result in zip(frames[12:], results[12:]):
            old = completer.complete_points(frame.rgb, frame.points_m, CAMERA.matrix, pose)
            both = (old.surface_m, "The last scan as it is"), (result.depth_m, "JetsonCompletion")
            picture = Image.fromarray(np.hstack([panel(frame.rgb, *each) for each in both]))
            pictures.append(picture.quantize(48, dither=Image.Dither.NONE))
    pictures[0].save(sys.argv[1], save_all=True, append_images=pictures[1:], duration=100, loop=0)
