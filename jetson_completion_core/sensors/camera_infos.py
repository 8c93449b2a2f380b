"""Choosing, among the CameraInfo messages on a topic, the one that describes an image."""

from __future__ import annotations

import re
from collections import deque
from typing import Any, Union

from ..errors import FrameError
from .camera import Calibration

_MAX_CAMERAS = 16
_RECENT = 40
_OTHER_CAMERAS = set("depth infra ir thermal right front rear back wide narrow fisheye".split())
_Received = Union[Calibration, str]  # The text says what is wrong with the message.


class _Camera:
    """The messages of one frame_id."""

    def __init__(self, first: _Received) -> None:
        self.first = self.latest = first
        self.rival: _Received | None = None  # Another camera's, if two share this frame_id.
        self._before: _Received | None = None
        self._run, self._returns = 1, 0

    def add(self, received: _Received) -> None:
        if received == self.latest:
            self._run += 1
            if self._run > _RECENT:
                self.rival, self._returns = None, 0
            return
        # One odd message is no second camera, and nor is a camera that is switched to and fro.
        alternates = received == self._before and (self._run <= 2 or self._returns)
        self._returns = self._returns + 1 if alternates else 0
        self.rival = self.latest if self._returns > 1 else None
        self._before, self.latest, self._run = self.latest, received, 1


def _same_camera(image_frame: str, info_frame: str, beside: bool) -> bool:
    """Drivers are careless with frame_id, so two names may differ and yet mean one camera."""
    image, info = (
        set(re.findall(r"[a-z]+|\d+", frame.lower())) - {"optical", "frame", "link"}
        for frame in (image_frame, info_frame)
    )
    if image == info or not (image and info):
        return True
    # Not "left": a stereo pair's right CameraInfo is in the left camera's frame by convention.
    numbers = [{word for word in words if word.isdigit()} for words in (image, info)]
    return (
        beside
        and not (info - image) & _OTHER_CAMERAS
        and not (all(numbers) and numbers[0] != numbers[1])
    )


class CameraInfos:
    """Keeps the latest calibration of each frame_id."""

    def __init__(self) -> None:
        self._cameras: dict[str, _Camera] = {}
        self._recent: deque[str] = deque(maxlen=_RECENT)

    def add(self, message: Any) -> None:
        """Take in a CameraInfo."""
        frame = message.header.frame_id.lstrip("/")
        received: _Received
        try:
            received = Calibration.from_message(message)
        except FrameError as error:
            received = str(error)
        self._recent.append(frame)
        if frame in self._cameras:
            self._cameras[frame].add(received)
            return
        if len(self._cameras) == _MAX_CAMERAS:
            del self._cameras[next(iter(self._cameras))]
        self._cameras[frame] = _Camera(received)

    def rewind(self) -> None:
        """After reading ahead in a bag, go back to each camera's first calibration."""
        for frame, camera in self._cameras.items():
            if camera.rival is None:
                self._cameras[frame] = _Camera(camera.first)

    def calibration(self, frame: str, size: tuple[int, int], beside: bool = True) -> Calibration:
        """That of the image's frame. `beside` says that the topic is next to the image's."""
        frame, heard = frame.lstrip("/"), sorted(set(self._recent))
        if not heard:
            raise FrameError("no_camera_info", "no CameraInfo has arrived")
        if frame not in self._cameras and len(heard) > 1:
            raise FrameError(
                "several_cameras",
                f"CameraInfo comes for several cameras ({', '.join(heard)}), and none has the "
                f"image's frame_id '{frame}'",
            )
        if frame not in self._cameras and not _same_camera(frame, heard[0], beside):
            said = (
                f"the only CameraInfo is in the frame '{heard[0]}', but the image is in '{frame}'"
            )
            raise FrameError("other_camera_info", said)
        camera = self._cameras[frame if frame in self._cameras else heard[0]]
        received = camera.latest
        if camera.rival is not None:
            fitting = [
                each
                for each in (camera.latest, camera.rival)
                if isinstance(each, Calibration) and each.image_size == size
            ]
            if len(fitting) != 1:
                raise FrameError(
                    "several_cameras",
                    "CameraInfo alternates between two calibrations with one frame_id",
                )
            received = fitting[0]
        if isinstance(received, str):
            raise FrameError("bad_camera_info", received)
        return received
