"""Refining a calibration: the correction that fits best, and how certain each of its numbers is."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from .evidence import FINE_RAD, HEIGHT, ROTATION, TIME, Scorer
from .frames import Frame
from .hypotheses import freed, limits
from .trial import Trial, moves, steps
from .unknowns import unknowns

# A step of this size in any one number moves the points by about a pixel.
_UNITS = np.array([0.08, 0.08, 0.16, 0.02, 0.02, 0.05, 0.006])
_PARTS = 4
_NUISANCE_EVIDENCE = 2.0  # Two standard deviations, in the unit of `Trial.needed`.
_TOO_SMALL = "so small a change may as well be an error of the method or of the tape measure"
_FLAT = "a flat scan does not show it, since it meets upright things at any height"
_NO_GAIN = "no other value fits this recording clearly better"


class Fit(NamedTuple):
    """The arrays have a number for each of a correction's seven."""

    best: np.ndarray  # What fits best, including what the recording cannot attribute to a cause.
    errors: np.ndarray  # Standard errors, from separate parts of the recording; NaN if not fitted.
    kept: dict[int, str]  # What is not to be changed, with the reason.
    at_limit: bool  # The translation or the time offset ended at the limit of the search.

    @property
    def correction(self) -> np.ndarray:
        """The changes to make."""
        return np.where([index in self.kept for index in range(7)], 0, self.best)


def refine(frames: Sequence[Frame], start: np.ndarray) -> Fit:
    """Climb from the correction that a judgement found to the top.

    The time offset and the translation join one number at a time, and only on evidence. The time
    has the first say, so that a late clock does not pass for a wrong mounting.
    """
    coarse, unknown = Trial(frames), unknowns(frames)
    fine = Trial(frames, scorers=[Scorer(each.edges, FINE_RAD) for each in coarse.scorers])
    # A dense scan's peak can fall between a search's steps. A second search has other steps.
    start = max(coarse.at(start), coarse.at(start).turned(), key=lambda each: each.score).correction
    delayed = [axis for axis in unknown.delays if start[axis]]
    # A 2-D scan shows neither the pitch, the roll nor the height.
    unseen = () if coarse.flat_normal is None else (0, 2, HEIGHT)
    free = [axis for axis in (0, 1, 2, *delayed) if axis not in unseen]
    best = _settled(coarse, fine, np.where(np.isin(range(7), [0, 1, 2, *delayed]), start, 0), free)
    # A roll changes the score so slowly that the climb can stop on a small bump.
    nudges = moves({0: steps(3, 0.12), 1: steps(2, 0.08), 2: steps(6, 0.15)})
    nearby = best + coarse.observable(nudges)
    best = nearby[(coarse.scores(nearby) + fine.scores(nearby)).sum(axis=0).argmax()]
    best = _climbed(fine, best, free)
    while True:
        options = {}
        for axis in (each for each in unknown.fitted if each not in (*free, *unseen)):
            rough = freed(coarse.at(best), axis)
            better = fine.at(_settled(coarse, fine, rough.correction, [*free, axis]))
            # A number that is fitted but never written needs less evidence. Fitting it keeps its
            # error out of the rotation.
            better.needed = _NUISANCE_EVIDENCE if axis in unknown.kept else rough.needed
            if better.outweighs(fine.at(best)):
                options[axis] = better
        if not options:
            break
        axis = TIME if TIME in options else max(options, key=lambda each: options[each].score)
        best, free = options[axis].correction, [*free, axis]
    kept = {axis: _NO_GAIN for axis in range(3, 7) if axis not in free}
    small = [axis for axis in free if abs(best[axis]) < unknown.fitted.get(axis, 0)]
    kept.update(dict.fromkeys(small, _TOO_SMALL))
    at_limit = bool((np.abs(best) > 0.95 * limits(frames))[free].any())
    errors = _errors(coarse, fine, best, free)
    if coarse.flat_normal is not None:  # Under a tilted camera, the LiDAR's yaw is partly a roll.
        best = coarse.observable(best[None])[0]
        errors[ROTATION] = errors[1] * abs(coarse.flat_normal)
        kept.update({axis: _FLAT for axis in unseen if abs(best[axis]) < _UNITS[axis]})
    return Fit(best, errors, {**kept, **unknown.kept}, at_limit)


def _errors(coarse: Trial, fine: Trial, best: np.ndarray, free: list[int]) -> np.ndarray:
    """Fit each part of the recording on its own, and see how far the fits are apart."""
    nearby = moves({0: steps(2, 0.35), 1: steps(2, 0.35), 2: steps(2, 0.6)})
    fits, errors = [], np.full(7, np.nan)
    for part in np.array_split(np.arange(len(fine.scenes)), _PARTS):
        scenes = [fine.scenes[index] for index in part]
        start = coarse.on(scenes).at(best).best_of(nearby)
        fits.append(_settled(start, fine.on(scenes), start.correction, free))
    errors[free] = (np.std(fits, axis=0, ddof=1) / np.sqrt(_PARTS))[free]
    return errors


def _settled(coarse: Trial, fine: Trial, start: np.ndarray, free: list[int]) -> np.ndarray:
    return _climbed(fine, _climbed(coarse, start, free), free)


def _climbed(trial: Trial, start: np.ndarray, free: list[int]) -> np.ndarray:
    """The nearest maximum, changing only the `free` numbers."""
    from scipy.optimize import minimize  # The node, which does not refine, goes without SciPy.

    basis = np.diag(_UNITS)[free]
    fixed = np.where(basis.any(axis=0), 0, start)
    # Differences over about a pixel smooth out the roughness of the image.
    probes = np.vstack([np.eye(len(free)), -np.eye(len(free))]) * 0.6

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        scores = trial.scores(fixed + (values + probes) @ basis).sum(axis=0, dtype=float)
        ahead, behind = scores.reshape(2, -1)
        return -scores.mean(), (behind - ahead) / 1.2

    reach = (limits(trial.scenes) / _UNITS)[free]
    result = minimize(
        cost,
        (start / _UNITS)[free],
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip(-reach, reach)),
        options={"maxfun": 30, "maxls": 5, "ftol": 1e-4},
    )
    return fixed + result.x @ basis
