"""What the verdicts on a camera's LiDARs tell the user."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from ..geometry import transforms
from ..pipeline.causes import BLOCKER, OK, Finding, finding
from ..rig.rig import Camera
from ..sensors.beams import scan_beams
from .frames import Frame, spread
from .mistakes import covered_share
from .sampling import Verdict
from .verdict import RIGHT, WRONG

_FEW_RETURNS, _LITTLE_COVERED = 200, 0.15


def rig_findings(verdicts: Sequence[Verdict], camera: Camera, advice: str) -> list[Finding]:
    """What the verdicts on one camera's LiDARs say. `advice` tells how to run `calibrate`."""
    if not verdicts:
        return [finding("view", "the scan has no points, so no depth is valid")]
    findings = []
    for verdict in verdicts:
        name = verdict.lidar.topic if len(camera.lidars) > 1 else verdict.frame_id
        prefix = f"the LiDAR '{name}': " if len(verdicts) > 1 or len(camera.lidars) > 1 else ""
        own = _calibration(verdict, camera, advice), _pattern(verdict)
        findings += [found._replace(message=prefix + found.message) for found in own]
    return [*findings, _view(verdicts)]


def _calibration(verdict: Verdict, camera: Camera, advice: str) -> Finding:
    """One of the three answers, with what to do next."""
    judgement = verdict.judgement
    if judgement is None:
        return Finding(OK, "view", "this camera sees none of its points")
    if not judgement.answer:
        return Finding(OK, "alignment", judgement.reason)
    said = f"the calibration is {judgement.answer}: {judgement.reason}"
    if judgement.answer == RIGHT:
        return Finding(OK, "alignment", said)
    if judgement.start is not None:
        tried = camera.calibrated(verdict.lidar.number, judgement.start).settings
        name, pose = "camera_from_lidar", tried.camera_from_lidar
        if verdict.lidar.number:
            name, pose = "lidar.extra_poses", tried.lidar.extra_poses
        said += f". Try {name}: [{', '.join(f'{value:.6f}' for value in pose)}]"
    if judgement.later_s:
        said += f". {camera.offset_advice(verdict.lidar.number, judgement.later_s)}"
    elif judgement.correction is not None or judgement.cause in ("misaligned", "transform"):
        said += f". {advice}"
    return finding(judgement.cause, said, BLOCKER if judgement.answer == WRONG else None)


def _pattern(verdict: Verdict) -> Finding:
    (scan,) = [
        placed.scan
        for lidar, placed in zip(verdict.capture.lidars, verdict.capture.scans)
        if (lidar, placed.scan.frame_id.lstrip("/")) == verdict[:2]
    ]
    beams = scan_beams(scan)
    pattern = f"{beams.total} beams (found by {beams.method})"
    if beams.method == "time":
        # Deskewing, or a frame that is not the LiDAR's own, hides a spinning LiDAR's beams too.
        pattern = "no beams that can be told apart (if the LiDAR has beams, publish `ring`)"
    times = "no point times" if scan.offsets_s is None else "a time for each"
    return Finding(
        OK, "lidar", f"a scan has {scan.returned.sum()} points in {pattern}, with {times}"
    )


def _view(verdicts: Sequence[Verdict]) -> Finding:
    """How much of the image all the LiDARs cover, each in the best of a few frames."""
    frames = [max(spread(verdict.frames, 3), key=_in_view) for verdict in verdicts]
    in_view, total = sum(map(_in_view, frames)), sum(len(frame.points_m) for frame in frames)
    if not in_view:
        return finding("view", "no point of the scan is in the camera's view, so no depth is valid")
    camera = frames[0].camera
    covered = covered_share(camera.project(np.vstack(list(_seen_m(frames)))))
    said = f"{in_view / total:.1%} of the points are in view, and they cover {covered:.0%} of the image"
    if in_view < _FEW_RETURNS or covered < _LITTLE_COVERED:
        return finding("coverage", f"only {said}")
    return Finding(OK, "view", said)


def _seen_m(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    return (transforms.apply(frame.view_from_lidar, frame.points_m) for frame in frames)


def _in_view(frame: Frame) -> int:
    return len(frame.camera.locate(*_seen_m([frame]))[0])
