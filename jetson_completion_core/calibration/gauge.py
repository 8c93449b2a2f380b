"""The rig's motion in a recording, measured as the node measures it, but without the network."""

from __future__ import annotations

import numpy as np

from ..errors import FrameError
from ..frame.complete import complete
from ..frame.memory import Memory
from ..frame.picture import Picture
from ..frame.reading import CompleterSettings, MemorySettings
from ..frame.tracking import Motion
from ..geometry.transforms import inverse
from ..pipeline.capture import Capture
from .sampling import rectified_image

_WITHOUT_MEMORY = CompleterSettings(memory=MemorySettings(seconds=0))
_LEAST_TRAVEL_M = 0.5
_IN_PROPORTION = 0.9  # The least correlation between the measured steps and the odometry's.


class MotionGauge:
    """Follows one camera, and compares its odometry with what the images and the scans show."""

    def __init__(self) -> None:
        self.odometry_failed = False  # For a while, at any time.
        self._memory = Memory()
        self._last_pose: np.ndarray | None = None
        self._products = np.zeros((2, 2))  # Of the measured steps and the odometry's.
        self._travel_m = 0.0

    @property
    def scale(self) -> float | None:
        """The measured travel over the odometry's, if one is a multiple of the other."""
        (measured, both), (_, odometry) = self._products
        in_proportion = abs(both) > _IN_PROPORTION * np.sqrt(measured * odometry)
        return both / odometry if in_proportion and self._travel_m > _LEAST_TRAVEL_M else None

    def measure(self, capture: Capture) -> tuple[np.ndarray | None, Motion | None]:
        """The rectified image, and the motion since the last capture. Give it every one, in order."""
        try:
            rgb = rectified_image(capture)
        except FrameError:  # The pipeline reports the image.
            return None, None
        camera = capture.view.pinhole.resized(rgb.shape[1], rgb.shape[0])
        reading = capture.reading(camera)._replace(settings=_WITHOUT_MEMORY)
        motion = next(complete(None, Picture(rgb), reading, self._memory)).motion
        before, pose = self._last_pose, capture.world_from_camera
        self._last_pose = pose
        if motion and before is not None and pose is not None:
            self.odometry_failed |= self._memory.tracker.odometry_keeps_failing
            if motion.source == "images":
                steps_m = np.array([motion.now_from_before[:3, 3], (inverse(pose) @ before)[:3, 3]])
                self._products += steps_m @ steps_m.T
                self._travel_m += motion.step_m
        return rgb, motion
