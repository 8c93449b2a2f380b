"""Finding the correction that fits a recording best, and how certain each of its numbers is."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

import numpy as np

from .evidence import FINE_RAD, TIME, FrameEdges, Scorer, as_matrices
from .frames import Frame
from .peak import Peak, coarse_scorer, search_grid
from .unknowns import unknowns

MAX_TRANSLATION_M, MAX_OFFSET_S = 0.4, 0.15

# A step of this size in any one number moves the points by about a pixel.
_UNITS = np.array([0.08, 0.08, 0.16, 0.02, 0.02, 0.05, 0.006])
_LIMITS = np.array([7, 7, 7, *[MAX_TRANSLATION_M] * 3, MAX_OFFSET_S])
_MAX_TRAVEL_M = 1.2  # Between an image and its scan, where the rig's motion is not known.
_FINE_EDGES_PER_FRAME = 1500
_PARTS = 4
_SIGNIFICANT = 3.0  # Standard errors.
_LEAST_GAIN = 0.06  # Of the score.
_NO_GAIN = "no change of it fits this recording clearly better"


class Fit(NamedTuple):
    """The arrays have a number for each of a correction's seven."""

    peak: Peak
    best: np.ndarray  # What fits best, including what the recording cannot attribute to a cause.
    errors: np.ndarray  # Standard errors, from separate parts of the recording; NaN if not fitted.
    kept: dict[int, str]  # What is not to be changed, with the reason.
    at_limit: bool  # The translation or the time offset ended at the limit of the search.

    @property
    def correction(self) -> np.ndarray:
        """The changes to make."""
        return np.where([index in self.kept for index in range(7)], 0, self.best)


class Search:
    """Searches around the calibration that the frames have. It starts with the grid of rotations."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self.edges = [FrameEdges(frame) for frame in frames]
        self._coarse = [coarse_scorer(edges) for edges in self.edges]
        self._unknowns = unknowns(frames)
        self._limits = _LIMITS.copy()
        self._limits[[axis for axis in self._unknowns.delays if axis != TIME]] = _MAX_TRAVEL_M
        self._delay = np.zeros(7)
        self.peaks, self.height = search_grid(self._coarse, self._delay)
        self.peak = self.peaks[0]  # The one that `refine` starts from.

    def at(self, peak: Peak) -> np.ndarray:
        """The correction at one of `peaks`."""
        return np.concatenate([peak.rotation_deg, self._delay[3:]])

    def allow_for_delay(self) -> None:
        """Search the grid at other time offsets too. On a moving rig, a wrong one blurs the peak."""
        needed = self.height * (1 + 2 * _LEAST_GAIN)
        for axis in self._unknowns.delays:
            for share in (-0.35, 0.35, -0.7, 0.7) if axis == TIME else (-0.4, 0.4):
                delay = np.eye(7)[axis] * share * self._limits[axis]
                peaks, height = search_grid(self._coarse, delay)
                if height > needed:
                    self.peaks, self._delay, needed = peaks, delay, height
                    self.peak = self.peaks[0]

    def best_zoom(self) -> tuple[np.ndarray, float]:
        """The factors for fx and fy that fit best, and their score as a share of `height`."""
        factors = np.exp(np.arange(-0.72, 0.72, 0.008))  # A step moves the rim by about a cell.
        ones = np.ones_like(factors)
        zooms = np.vstack(
            [np.c_[factors, factors, ones], np.c_[factors, ones, ones], np.c_[ones, factors, ones]]
        )
        turns = as_matrices(_moves({0: _steps(1, 0.35), 1: _steps(1, 0.35)}))
        scores = np.zeros(len(zooms) * len(turns))
        for edges, scorer in zip(self.edges, self._coarse):
            matrices = zooms[:, None, :, None] * turns
            matrices[..., -1] += ((zooms - 1) * edges.frame.view_from_lidar[:3, 3])[:, None]
            scores += scorer.scores(matrices.reshape(-1, 3, 7))
        return zooms[scores.argmax() // len(turns), :2], float(
            scores.max() / max(self.height, 1e-6)
        )

    def best_bend(self) -> tuple[float, float]:
        """The radial distortion k1 that fits best, and its score as a share of `height`."""
        turns = as_matrices(_moves({0: _steps(1, 0.35), 1: _steps(1, 0.35)}))
        bends = _steps(40, 0.0125)
        matrices, bends = np.tile(turns, (len(bends), 1, 1)), bends.repeat(len(turns))
        scores = np.sum([scorer.scores(matrices, bends) for scorer in self._coarse], axis=0)
        return float(bends[scores.argmax()]), float(scores.max() / max(self.height, 1e-6))

    def refine(self, progress: Callable[[], object] = lambda: None) -> Fit:
        """Climb from `peak` to the top. `progress` is called three times.

        The translation and the time offset join one number at a time, and only while that clearly
        improves the fit. With few near objects, the score is nearly flat along them.
        """
        fine = [Scorer(edges, FINE_RAD, _FINE_EDGES_PER_FRAME) for edges in self.edges]
        free, start = [0, 1, 2], self.at(self.peak)
        free += [int(axis) for axis in np.flatnonzero(self._delay)]
        best = self._settle(self._coarse, fine, start, free)
        # A roll changes the score so slowly that the climb can stop on a small bump.
        nearby = best + _moves({0: _steps(3, 0.12), 1: _steps(2, 0.08), 2: _steps(6, 0.15)})
        best = self._climb(fine, nearby[_scores(self._coarse + fine, nearby).sum(0).argmax()], free)
        progress()
        while True:
            options = [
                (*self._with_free(fine, best, free, axis), axis)
                for axis in self._unknowns.fitted
                if axis not in free
            ]
            gain, better, axis = max(options, key=lambda option: option[0], default=(0, best, 0))
            if not gain:
                break
            best, free = better, [*free, axis]
        progress()
        errors = self._errors(fine, best, free)
        progress()
        kept = {axis: _NO_GAIN for axis in range(3, 7) if axis not in free}
        at_limit = bool((np.abs(best) > 0.95 * self._limits).any())
        return Fit(self.peak, best, errors, {**kept, **self._unknowns.kept}, at_limit)

    def _with_free(
        self, fine: Sequence[Scorer], best: np.ndarray, free: list[int], axis: int
    ) -> tuple[float, np.ndarray]:
        """The gain and the fit with one more number set free. A gain that may be chance is 0."""
        # Moving the points sideways or up is partly undone by a yaw or a pitch.
        pitches, yaws = (8, 1) if axis == 4 else (1, 8)
        values = np.linspace(-1, 1, 21) * self._limits[axis] - best[axis]
        moves = _moves({0: _steps(pitches, 0.3), 1: _steps(yaws, 0.3), axis: values})
        start = best + moves[_scores(self._coarse, best + moves).sum(axis=0).argmax()]
        better = self._settle(self._coarse, fine, start, [*free, axis])
        before, after = _scores([*self._coarse, *fine], np.array([best, better])).T
        gains = (after - before).reshape(2, -1).sum(axis=0)
        chance = _SIGNIFICANT * gains.std(ddof=1) * np.sqrt(len(gains))
        clear = gains.sum() > max(chance, _LEAST_GAIN * before.sum())
        believed = clear and abs(better[axis]) >= self._unknowns.fitted[axis]
        return float(gains.sum()) if believed else 0.0, better

    def _errors(self, fine: Sequence[Scorer], best: np.ndarray, free: list[int]) -> np.ndarray:
        """Fit each part of the recording on its own, and see how far the fits are apart."""
        nearby = best + _moves({0: _steps(2, 0.35), 1: _steps(2, 0.35), 2: _steps(2, 0.6)})
        fits, errors = [], np.full(7, np.nan)
        for part in np.array_split(np.arange(len(fine)), _PARTS):
            coarse = [self._coarse[index] for index in part]
            start = nearby[_scores(coarse, nearby).sum(axis=0).argmax()]
            fits.append(self._settle(coarse, [fine[index] for index in part], start, free))
        errors[free] = (np.std(fits, axis=0, ddof=1) / np.sqrt(_PARTS))[free]
        return errors

    def _settle(
        self, coarse: Sequence[Scorer], fine: Sequence[Scorer], start: np.ndarray, free: list[int]
    ) -> np.ndarray:
        return self._climb(fine, self._climb(coarse, start, free), free)

    def _climb(self, scorers: Sequence[Scorer], start: np.ndarray, free: list[int]) -> np.ndarray:
        """The nearest maximum, changing only the `free` numbers."""
        from scipy.optimize import minimize  # The node, which does not refine, goes without SciPy.

        basis = np.diag(_UNITS)[free]
        fixed = np.where(basis.any(axis=0), 0, start)
        # Differences over about a pixel smooth out the roughness of the image.
        probes = np.vstack([np.eye(len(free)), -np.eye(len(free))]) * 0.6

        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            scores = _scores(scorers, fixed + (values + probes) @ basis).sum(axis=0, dtype=float)
            ahead, behind = scores.reshape(2, -1)
            return -scores.mean(), (behind - ahead) / 1.2

        limits = (self._limits / _UNITS)[free]
        result = minimize(
            cost,
            (start / _UNITS)[free],
            jac=True,
            method="L-BFGS-B",
            bounds=list(zip(-limits, limits)),
            options={"maxfun": 30, "maxls": 5, "ftol": 1e-4},
        )
        return fixed + result.x @ basis


def _scores(scorers: Sequence[Scorer], corrections: np.ndarray) -> np.ndarray:
    """A row for each frame, and a column for each correction."""
    matrices = as_matrices(corrections)
    return np.array([scorer.scores(matrices) for scorer in scorers])


def _steps(each_way: int, size: float) -> np.ndarray:
    return np.arange(-each_way, each_way + 1) * size


def _moves(values: dict[int, np.ndarray]) -> np.ndarray:
    """Kx7: every combination of these values for these numbers of a correction."""
    grids = np.meshgrid(*values.values())
    moves = np.zeros((grids[0].size, 7))
    moves[:, list(values)] = np.stack(grids, axis=-1).reshape(-1, len(values))
    return moves
