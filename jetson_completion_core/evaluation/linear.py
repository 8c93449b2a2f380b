"""The usual baseline in the literature. It takes about a second a frame, so it is no backend."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import griddata
from scipy.spatial import QhullError


def linear_depth(sparse_m: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """At the `wanted` pixels: linear in inverse depth over a Delaunay mesh, nearest outside it."""
    returns, inverse, places = (
        np.argwhere(sparse_m > 0),
        1 / sparse_m[sparse_m > 0],
        np.argwhere(wanted),
    )
    depth_m = np.ones_like(sparse_m)
    if len(returns):
        nearest = griddata(returns, inverse, places, method="nearest")
        try:
            linear = griddata(returns, inverse, places, method="linear")
        except QhullError:  # The returns lie on one line.
            linear = nearest
        depth_m[wanted] = 1 / np.where(np.isnan(linear), nearest, linear)
    return depth_m
