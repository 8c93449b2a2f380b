"""One way of weighing evidence: does a change make the depth edges meet the image's edges better?

Edges are pooled into outlines, and each outline votes for one of two trials with its gain in score.
The votes' sum over their root sum of squares is z. By chance, z exceeds t with a probability of at
most exp(-t^2 / 2), whatever the scene. So a few long lines, as along a platform, can never be
strong evidence, in however many frames they are seen. A change that was picked from many
candidates has to make up for that with more evidence.
"""

from __future__ import annotations

import copy
import functools
import math
from typing import Callable, Sequence

import numpy as np

from .evidence import (
    COARSE_RAD,
    HEIGHT,
    ROTATION,
    FrameEdges,
    Scorer,
    as_matrices,
    corrected_frame,
)
from .frames import MIN_FRAMES, Frame

SEARCH_DEG = 5.7
WRONG_DEG = 1.1  # Good real calibrations are up to 0.7 degrees from the best fit.
ALIKE = 0.7  # Of the best score. An explanation that scores less is no rival, however simple.

_FALSE_ALARMS = 0.01  # The most that chance alone may give, for each hypothesis.
_HYPOTHESES = 30  # Roughly how many faults are tried on a calibration, counting each mistake.
_AS_GOOD = 0.9  # Of the best score. Few frames leave a roll so loose that this spans degrees.
_FAR_WORSE = 0.7  # Of a score.
_RIDGES = 3  # Independent candidates that share most of their evidence with the true one.
_STEPS_DEG = np.array([0.35, 0.35, 0.6])  # A roll moves the points less than a pitch or a yaw.
_FEWEST_OUTLINES, _AGREEING = 4, 0.6
_CLOSE_BY = 10  # Independent candidates within `WRONG_DEG`.
_RUNNERS_UP = 48
_MOST_CLIMBS = 4  # They reach past `WRONG_DEG` about every axis.
_GRID_EDGES = 250  # Of each scene, for the first look at all rotations.


def steps(each_way: int, size: float) -> np.ndarray:
    """Evenly spaced values around 0."""
    return np.arange(-each_way, each_way + 1) * size


def moves(values: dict[int, np.ndarray]) -> np.ndarray:
    """Kx7: every combination of these values for these numbers of a correction."""
    grids = np.meshgrid(*values.values())
    result = np.zeros((grids[0].size, 7))
    result[:, list(values)] = np.stack(grids, axis=-1).reshape(-1, len(values))
    return result


def turns(each_way: int, share: float = 1) -> np.ndarray:
    """Kx7: a cube of rotations, spaced by this share of the search's step."""
    return moves({axis: steps(each_way, share * _STEPS_DEG[axis]) for axis in range(3)})


@functools.lru_cache(maxsize=1)
def _all_turns() -> np.ndarray:
    cube = turns(int(SEARCH_DEG / _STEPS_DEG[0]))
    return cube[np.linalg.norm(cube, axis=1) <= SEARCH_DEG]


def scorer_of(scene: Frame) -> Scorer:
    """A scorer whose peaks are wide enough for the searches."""
    return Scorer(FrameEdges(scene), COARSE_RAD)


def _grid_scores(scorer: Scorer, correction: np.ndarray) -> np.ndarray:
    """One scene's rough scores for `_all_turns`. The live watch asks for the same ones repeatedly."""
    key = correction.tobytes()
    if key not in scorer.grids:
        scorer.grids[key] = scorer.scores(_grid_matrices(key), edges=_GRID_EDGES)
    return scorer.grids[key]


@functools.lru_cache(maxsize=1)
def _grid_matrices(correction: bytes) -> np.ndarray:
    return as_matrices(np.frombuffer(correction) + _all_turns())


class Trial:
    """The `scenes` after a change: first `mend`, and then a `correction` of the calibration."""

    def __init__(
        self,
        scenes: Sequence[Frame],
        mend: Callable[[Frame], Frame] = lambda frame: frame,
        scorers: Sequence[Scorer] = (),
    ) -> None:
        """`scorers` are those of the mended scenes, if they are at hand."""
        self.scenes, self.mend, self.correction = scenes, mend, np.zeros(7)
        self.scorers = scorers or [scorer_of(mend(each)) for each in scenes]
        self.flat_normal = self.scorers[0].edges.frame.flat_normal
        self.needed = 0.0  # The evidence that makes up for how the change was picked.

    @property
    def angle_deg(self) -> float:
        """Of the correction's rotation."""
        return float(np.linalg.norm(self.correction[ROTATION]))

    @property
    def score(self) -> float:
        """Over all scenes. By chance alone it is 0."""
        return float(self.scores(self.correction[None]).sum())

    @property
    def camera_from_lidar(self) -> np.ndarray:
        """The extrinsic calibration after the change."""
        return corrected_frame(self.mend(self.scenes[0]), self.correction).camera_from_lidar

    def scores(self, corrections: np.ndarray) -> np.ndarray:
        """A row for each scene, and a column for each of the Kx7 corrections."""
        matrices = as_matrices(corrections)
        return np.array([scorer.scores(matrices) for scorer in self.scorers])

    def at(self, correction: np.ndarray) -> Trial:
        """With another correction."""
        other = copy.copy(self)
        other.correction = correction
        return other

    def on(self, scenes: Sequence[Frame]) -> Trial:
        """The same change to other scenes."""
        known = {id(scene): scorer for scene, scorer in zip(self.scenes, self.scorers)}
        scorers = [known.get(id(scene)) or scorer_of(self.mend(scene)) for scene in scenes]
        other = Trial(scenes, self.mend, scorers).at(self.correction)
        other.needed = self.needed
        return other

    def among(self, candidates: float) -> Trial:
        """As the best of this many independent candidates."""
        other = copy.copy(self)
        other.needed += math.log(candidates / _FALSE_ALARMS)
        return other

    def best_of(self, changes: np.ndarray) -> Trial:
        """After the one of these Kx7 changes to the correction that scores highest."""
        corrections = self.correction + self.observable(changes)
        return self.at(corrections[self.scores(corrections).sum(axis=0).argmax()])

    def observable(self, changes: np.ndarray) -> np.ndarray:
        """Kx7 changes, less what only moves a flat scan up or down along its outlines.

        An upright thing has more contrast at some heights than at others, which proves nothing.
        """
        if self.flat_normal is None:
            return changes
        changes = changes.copy()
        changes[:, ROTATION] = np.outer(changes[:, ROTATION] @ self.flat_normal, self.flat_normal)
        changes[:, HEIGHT] = 0
        return changes

    def tuned(self) -> Trial:
        """With the rotation at the top of the slope that it is on.

        A search that stopped halfway would pass a large error off as a small one.
        """
        trial = self
        for _ in range(_MOST_CLIMBS):
            before, trial = trial, trial.best_of(turns(2, 0.5))
            if (np.abs(trial.correction - before.correction)[ROTATION] < 0.75 * _STEPS_DEG).all():
                break
        return trial.best_of(turns(2, 0.2))

    def turned(self) -> Trial:
        """With the best rotation within `SEARCH_DEG`.

        A dense scan's peak is narrower than the search's step, so the runners-up get a closer look.
        """
        scores = np.sum([_grid_scores(each, self.correction) for each in self.scorers], axis=0)
        nearby = _all_turns()[np.argsort(-scores)[:_RUNNERS_UP], None] + turns(1, 0.5)
        return self.best_of(nearby.reshape(-1, 7)).tuned()

    def outweighs(self, other: Trial) -> bool:
        """Whether the edges meet so much better here that it is no chance."""
        other = other.on(self.scenes)
        ours, theirs, needed = self._votes(), other._votes(), self.needed - other.needed
        # With few scenes, the true calibration may have no evidence of its own, so any of the
        # hypotheses could win by chance. Each must then make up for the number that is tried.
        extra = math.log(_HYPOTHESES) if len(self.scenes) < MIN_FRAMES else 0.0
        needed += extra
        # A change under which the edges meet beyond chance, and far better, was no lucky pick.
        if _evidence(ours[1]) > self.needed + extra and other.score < _FAR_WORSE * self.score:
            needed = min(needed, math.log(_RIDGES / _FALSE_ALARMS))
        outlines, votes = np.r_[ours[0], theirs[0]], np.r_[ours[1], -theirs[1]]
        return _evidence(_pooled(outlines, votes)[1]) > needed

    def is_as_good_as(self, best: Trial) -> bool:
        """Whether the edges meet beyond chance, and hardly better with `best`."""
        is_close = self.score > _AS_GOOD * best.score
        return is_close and _evidence(self._votes()[1]) > self.among(1).needed

    def is_borne_out(self, best: Trial) -> bool:
        """Whether the edges meet beyond chance, and `best` is no different or hardly better."""
        if np.linalg.norm((best.correction - self.correction)[ROTATION]) >= WRONG_DEG:
            return self.is_as_good_as(best)
        # By chance the best would lie anywhere, so here a few outlines do if they all agree.
        votes = best._votes()[1]
        unanimous = _evidence(np.ones(max(len(votes), _FEWEST_OUTLINES)))
        return _evidence(votes) > min(self.among(_CLOSE_BY).needed, _AGREEING * unanimous)

    def _votes(self) -> tuple[np.ndarray, np.ndarray]:
        """The outlines, and each one's score. That of a long one counts less than in proportion."""
        matrix = as_matrices(self.correction[None])
        outlines = np.concatenate([scorer.outlines for scorer in self.scorers])
        weights = np.concatenate([scorer.weights for scorer in self.scorers])
        values = np.concatenate([scorer.values(matrix)[0] for scorer in self.scorers])
        kinds, totals = _pooled(outlines, weights * values)
        return kinds, totals / np.sqrt(_pooled(outlines, weights)[1])


def _pooled(outlines: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kinds, which = np.unique(outlines, return_inverse=True)
    return kinds, np.bincount(which, values, len(kinds))


def _evidence(votes: np.ndarray) -> float:
    """Half the square of z, with its sign. This is a logarithm of odds."""
    return float(votes.sum() * abs(votes.sum()) / (2 * (votes**2).sum() + 1e-9))
