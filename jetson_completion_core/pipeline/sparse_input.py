"""Gives `sensors.sparse_depth` the scans and the settings of a capture."""

from __future__ import annotations

import numpy as np

from ..geometry.projection import Pinhole
from ..sensors.sparse_depth import sparse_depth
from .capture import Capture


def project(capture: Capture, camera: Pinhole, shots: np.ndarray | None = None) -> np.ndarray:
    """The capture's scans as `camera` sees them, or only the `shots` of `capture.scan`."""
    scans = capture.scans if shots is None else capture.scans[:1]
    rejected = capture.health.rejected if capture.health and shots is None else None
    weather_range_m = capture.settings.lidar.weather_range_m
    return sparse_depth(scans, capture.view, camera, weather_range_m, shots, rejected)
