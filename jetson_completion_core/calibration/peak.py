"""The coarse search: every rotation on a grid, and how clearly the best one stands out."""

from __future__ import annotations

import functools
from typing import NamedTuple, Sequence

import numpy as np

from .evidence import COARSE_RAD, ROTATION, FrameEdges, Scorer, as_matrices

SEARCH_DEG = 5.7
REACH_DEG = 5.25  # A best fit farther away than this may be the slope of one outside the grid.
RIGHT_DEG, WRONG_DEG = 0.9, 1.25  # Good real calibrations are up to 0.7 degrees from the best fit.
MIN_FRAMES = 4

_STEPS_DEG = (0.35, 0.35, 0.6)  # A roll moves the points less than a pitch or a yaw does.
_EDGES_PER_FRAME = 1500
_PEAKS = 4
_FINER_GRIDS = (4, 0.5), (1, 0.25)  # Points each way, and their spacing in steps of the grid.
_FINER_GAIN = 0.5  # The prominence that a peak of mere chance gains on those.
_RIVAL_STEPS = 3.8
# Where the images have nothing to do with the scans, the best peak's prominence is 3 to 4.6.
_CLEAR = (5.2, 0.8), (7.0, 0.88)  # The least prominence, with the highest rival that it allows.


class Peak(NamedTuple):
    """A rotation on the grid that scores higher than those around it."""

    rotation_deg: np.ndarray
    prominence: float  # In standard deviations of all the scores.
    rival: float  # The best score that is far from the peak, as a share of the peak's.
    given: float  # The best score close to the given calibration, as such a share too.

    @property
    def angle_deg(self) -> float:
        """How far the peak is from the given calibration."""
        return float(np.linalg.norm(self.rotation_deg))

    @property
    def clear(self) -> bool:
        """Whether it is too high and too isolated to be chance."""
        return any(self.prominence >= least and self.rival <= most for least, most in _CLEAR)


@functools.lru_cache(maxsize=1)
def _grid() -> np.ndarray:
    axes = [np.arange(-(SEARCH_DEG // step), SEARCH_DEG // step + 1) * step for step in _STEPS_DEG]
    rotations = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    return rotations[np.linalg.norm(rotations, axis=1) <= SEARCH_DEG]


def coarse_scorer(edges: FrameEdges) -> Scorer:
    """A scorer whose peaks are wide enough for the grid."""
    return Scorer(edges, COARSE_RAD, _EDGES_PER_FRAME)


def search_grid(scorers: Sequence[Scorer], others: np.ndarray) -> tuple[list[Peak], float]:
    """The highest few separate peaks, best first, and the best one's score.

    `others` is a correction whose translation and time are used. Finer grids follow around the
    peaks: a dense scan's true peak is narrower than the grid's step, and loses a third of its height.
    """
    rotations, scores = _grid(), _rotation_scores(scorers, _grid(), others)
    mean, deviation = scores.mean(), float(scores.std())
    peaks = _peaks(rotations, scores - mean, deviation)
    for each_way, share in _FINER_GRIDS:
        steps = np.meshgrid(*[np.arange(-each_way, each_way + 1) * share] * 3)
        moves = np.stack(steps, axis=-1).reshape(-1, 3) * _STEPS_DEG
        nearby = np.vstack([peak.rotation_deg + moves for peak in peaks])
        rotations = np.vstack([rotations, nearby])
        scores = np.concatenate([scores, _rotation_scores(scorers, nearby, others)])
        peaks = _peaks(rotations, scores - mean, deviation)
    peaks = [peak._replace(prominence=peak.prominence - _FINER_GAIN) for peak in peaks]
    return peaks, float(scores.max())


def _peaks(rotations: np.ndarray, scores: np.ndarray, deviation: float) -> list[Peak]:
    if scores.max() <= 0:
        return [Peak(np.zeros(3), 0.0, 1.0, 1.0)]
    given = scores[np.linalg.norm(rotations, axis=1) <= 0.7].max()
    remaining, tops = scores.copy(), []
    for _ in range(_PEAKS):
        tops.append(int(remaining.argmax()))
        apart = np.linalg.norm((rotations - rotations[tops[-1]]) / _STEPS_DEG, axis=1)
        remaining[apart < _RIVAL_STEPS] = -np.inf
    return [
        Peak(
            rotations[top],
            float(scores[top] / deviation),
            float(max(scores[other] for other in tops if other != top) / scores[top]),
            float(given / scores[top]),
        )
        for top in tops
        if scores[top] > 0
    ]


def _rotation_scores(
    scorers: Sequence[Scorer], rotations_deg: np.ndarray, others: np.ndarray
) -> np.ndarray:
    corrections = np.tile(others, (len(rotations_deg), 1))
    corrections[:, ROTATION] = rotations_deg
    matrices = as_matrices(corrections)
    return np.sum([scorer.scores(matrices) for scorer in scorers], axis=0)
