"""Whether the poses fit the frames: the odometry's, or with no odometry, those of a rig at rest."""

from __future__ import annotations

import math

import cv2
import numpy as np

from ..geometry.transforms import inverse

_HALF_LIFE_S = 0.35
_SLIP_M, _SLIP_SHARE = 0.03, 0.15
_TURN_AT_REST_RAD, _TURN_RAD = 0.003, 0.06
_FEWEST_RETURNS = 50
_AGREEING, _AGREEING_UNSEEN = 0.5, 0.85
_LASTING_HALF_LIFE_S = 1.0


class PoseCheck:
    """Follows one camera's frames. Small errors add up, so each verdict looks back a little."""

    def __init__(self) -> None:
        self._error = np.zeros(6)
        self._travel_m = self._misfits = self._verdicts = 0.0

    @property
    def keeps_failing(self) -> bool:
        """Whether the poses have not fitted several frames, and a good part of the last second's."""
        return self._misfits > max(2.5, 0.3 * self._verdicts)

    def fit(
        self,
        odometry: np.ndarray,
        tracked: np.ndarray | None,
        posed: bool,
        elapsed_s: float,
        agreeing: np.ndarray,
    ) -> bool:
        """Judge one step.

        `tracked` is the step as the images show it. `agreeing` says which of the moved returns
        lie on the fresh scan's surfaces.
        """
        fading = math.pow(0.5, elapsed_s / _HALF_LIFE_S)
        self._travel_m = fading * self._travel_m + math.hypot(*odometry[:3, 3].tolist())
        self._error *= fading
        if tracked is not None:
            correction = tracked @ inverse(odometry)
            self._error += np.append(correction[:3, 3], cv2.Rodrigues(correction[:3, :3])[0])
        shift_m, turn_rad = (math.hypot(*part) for part in self._error.reshape(2, 3).tolist())
        least = _AGREEING if posed or tracked is not None else _AGREEING_UNSEEN
        fits = bool(
            shift_m < _SLIP_M + _SLIP_SHARE * self._travel_m
            and turn_rad < (_TURN_RAD if posed else _TURN_AT_REST_RAD)
            and (
                len(agreeing) < _FEWEST_RETURNS
                or np.count_nonzero(agreeing) > least * len(agreeing)
            )
        )
        fading = math.pow(0.5, elapsed_s / _LASTING_HALF_LIFE_S)
        self._misfits = fading * self._misfits + (not fits)
        self._verdicts = fading * self._verdicts + 1
        return fits
