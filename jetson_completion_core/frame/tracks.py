"""Following returns from one image to the next, and the camera's motion that explains them."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..geometry.motion import size_of
from ..geometry.projection import Pinhole
from ..geometry.transforms import rigid
from . import _native
from .returns import Returns
from .tuning import (
    FEWEST_TRACKS,
    GUESS_FAVOUR,
    OTHER_SURFACE,
    PLANE_ERROR_M,
    SLIP_M,
    SLIP_RAD,
    SLIP_SHARE,
    TRACK_ERROR_PX,
    TRACKS,
)

_CANDIDATES_PER_TRACK = 10
# A fit has one round for each of these widths, in which a track that is farther off hardly counts.
_FROM_AFAR_PX = np.array([60, 25, 10, 4, 2, 1.2, 1], np.float32)
_FROM_NEARBY_PX = np.array([1, 0.7, 0.7], np.float32)
_WITH_PLANES_PX = np.array([2, 1.5, 1, 1], np.float32)
_LEAST_SIGMA_M = 1e-4  # It keeps the stiffness finite for a rig at rest.
_NO_ROUNDS = np.zeros(0, np.float32)
_NO_PLANES = np.zeros((7, 0), np.float32)
_NOT_HELD = np.ones(2, np.float32)  # A stiffness so low that the fit may leave its guess freely.


class Tracks(NamedTuple):
    """Returns of the last image, and the pixels at which the present one shows them."""

    points_m: np.ndarray  # 3xN
    seen_px: np.ndarray  # Nx2
    flow_px: np.ndarray  # N: how far each has moved.

    def errors_px(self, motion: np.ndarray, camera: Pinhole) -> np.ndarray:
        """N float32: how far each was seen from where this motion puts it."""
        return _solved(self, camera, motion, _NO_ROUNDS, _NOT_HELD)[1]

    def rule_out(self, motion: np.ndarray, camera: Pinhole) -> bool:
        """Whether there are enough of them to tell, and hardly any fits this motion."""
        fitting = np.count_nonzero(self.errors_px(motion, camera) < 2 * TRACK_ERROR_PX)
        return len(self.seen_px) >= FEWEST_TRACKS and int(fitting) < FEWEST_TRACKS // 4


_NO_TRACKS = Tracks(np.zeros((3, 0), np.float32), np.zeros((0, 2), np.float32), np.zeros(0))


class Fit(NamedTuple):
    """A motion, and how well it explains some tracks."""

    motion: np.ndarray
    share: float  # Of the tracks that it explains. It is 0 if those are too few.
    tracks: Tracks


def follow(
    landmarks: Returns,
    greys: tuple[np.ndarray, np.ndarray],
    camera: Pinhole,
    guess: np.ndarray,
    levels: int,
) -> Tracks:
    """Optical flow for some of the returns, from where a guess at the motion puts them."""
    before, now = greys
    chosen = _textured(landmarks.sample(TRACKS * _CANDIDATES_PER_TRACK), before)
    moved = chosen.copy()
    inside = moved.move(guess, camera)
    if np.count_nonzero(inside) < FEWEST_TRACKS:
        return _NO_TRACKS
    start, expected = (
        (np.column_stack([each.columns[inside], each.rows[inside]]) - np.float32(0.5)) / 2
        for each in (chosen, moved)
    )
    gain = (cv2.mean(now[::4])[0] + 1) / (cv2.mean(before[::4])[0] + 1)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        cv2.convertScaleAbs(before, alpha=gain),
        now,
        start,
        expected,
        winSize=(11, 11),
        maxLevel=levels,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=3e-4,  # Noise alone has less, so a plain wall confirms no guess.
    )
    followed = np.flatnonzero(status)
    points_m = chosen.points_m.take(np.flatnonzero(inside)[followed], axis=1)
    flow_px = 2 * np.abs(found - start).max(axis=1)[followed]
    return Tracks(points_m, 2 * found[followed] + np.float32(0.5), flow_px)


def beside_still_tracks(
    landmarks: Returns,
    greys: tuple[np.ndarray, np.ndarray],
    tracks: Tracks,
    expected: np.ndarray,
    camera: Pinhole,
) -> Returns | None:
    """The landmarks where the image changes, if many tracks stand still that were expected to move."""
    still = 2 * tracks.flow_px < TRACK_ERROR_PX
    still &= 2 * tracks.errors_px(expected, camera) > TRACK_ERROR_PX
    if np.count_nonzero(still) < FEWEST_TRACKS:
        return None
    change = cv2.blur(cv2.absdiff(*greys).astype(np.float32), (5, 5))
    columns, rows = (tracks.seen_px[still] / 2).astype(np.intp).T
    noise = np.median(change.take(np.ravel_multi_index((rows, columns), change.shape, "clip")))
    return landmarks.only(landmarks.look_up(change, 2) > 2 * noise)


def fit(tracks: Tracks, camera: Pinhole, guess: np.ndarray, trusted: bool) -> Fit:
    """The motion that best explains the tracks. A `trusted` guess is not left far behind."""
    count = len(tracks.seen_px)
    if count < FEWEST_TRACKS:
        return Fit(guess, 0.0, tracks)
    sigma_m = (SLIP_M + 2 * SLIP_SHARE * size_of(guess)[0]) / 3
    stiffness = _stiffness(sigma_m if trusted else 10 * sigma_m)
    # Blur and a rolling shutter make the error grow with the flow.
    usual_flow_px = float(np.sort(tracks.flow_px)[count // 2])
    allowed_px, results = 2 * TRACK_ERROR_PX + 0.06 * usual_flow_px, []
    # A search from afar finds what the guess has missed, but may settle between the scene and a
    # person who walks through it. So a motion close to the guess wins if it is nearly as good.
    for widths_px, favour in (_FROM_AFAR_PX, 1.0), (_FROM_NEARBY_PX, GUESS_FAVOUR):
        motion, errors_px = _solved(tracks, camera, guess, widths_px, stiffness)
        results.append((favour * _closeness(errors_px), motion, errors_px))
    _, motion, errors_px = max(results, key=lambda each: each[0])
    fitting = np.count_nonzero(errors_px < allowed_px)
    return Fit(motion, fitting / count * (fitting >= FEWEST_TRACKS), tracks)


def rough_motion(tracks: Tracks, camera: Pinhole) -> np.ndarray | None:
    """A motion by RANSAC, which needs no guess, and copes with more wrong tracks than `fit` does."""
    if len(tracks.seen_px) < FEWEST_TRACKS:
        return None
    found, turn, shift_m, inliers = cv2.solvePnPRansac(
        np.ascontiguousarray(tracks.points_m.T),
        tracks.seen_px,
        camera.matrix,
        np.zeros(4),
        reprojectionError=6 * TRACK_ERROR_PX,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not (found and len(inliers) >= FEWEST_TRACKS // 2 and np.isfinite(turn + shift_m).all()):
        return None
    return rigid(cv2.Rodrigues(turn)[0], shift_m.ravel())


def refined(found: Fit, camera: Pinhole, on_planes: np.ndarray) -> np.ndarray:
    """The motion that also puts returns on their planes, which `ScanPair.on_planes` gives.

    Tracks that lie far away or close together leave the height and the tilt uncertain, and a plain
    floor has no tracks at all. Its plane fixes both.
    """
    return _solved(found.tracks, camera, found.motion, _WITH_PLANES_PX, _NOT_HELD, on_planes)[0]


def levelled(odometry: np.ndarray, camera: Pinhole, on_planes: np.ndarray) -> np.ndarray:
    """The same for a step of the odometry, where nothing can be tracked.

    This adds the pitch, roll and height that wheels lack. Along a corridor, the step stays as it is.
    """
    stiffness = _stiffness(SLIP_SHARE * size_of(odometry)[0] + _LEAST_SIGMA_M)
    return _solved(_NO_TRACKS, camera, odometry, _WITH_PLANES_PX, stiffness, on_planes)[0]


def follows_a_mover(found: Fit, expected: np.ndarray, camera: Pinhole) -> bool:
    """Whether `found` is the motion of something close by, such as a person, and not the camera's.

    That is so if the tracks that fit the `expected` motion better lie behind those that fit `found`
    better. Of two things that move against each other, the one in the background is the scene.
    """
    tracks = found.tracks
    errors_px = [tracks.errors_px(each, camera) for each in (found.motion, expected)]
    mover_m, scene_m = (
        np.sort(
            tracks.points_m[2, (own < 2 * TRACK_ERROR_PX) & (other > 2 * own + TRACK_ERROR_PX / 3)]
        )
        for own, other in (errors_px, errors_px[::-1])
    )
    if len(scene_m) < FEWEST_TRACKS // 2 or not len(mover_m):
        return False
    return bool(scene_m[len(scene_m) // 2] > OTHER_SURFACE * mover_m[len(mover_m) // 2])


def background_prefers(found: Fit, guess: np.ndarray, camera: Pinhole) -> bool:
    """Whether `found` explains the farthest quarter of its tracks clearly better than the guess."""
    depth_m = found.tracks.points_m[2]
    far = depth_m >= np.sort(depth_m)[len(depth_m) * 3 // 4]
    own, other = (
        _closeness(found.tracks.errors_px(each, camera)[far]) for each in (found.motion, guess)
    )
    return own > GUESS_FAVOUR * other


def _stiffness(sigma_m: float) -> np.ndarray:
    """How firmly a fit is held to a guess whose translation has this standard deviation."""
    return (TRACK_ERROR_PX / np.array([sigma_m, SLIP_RAD / 3], np.float32)) ** 2


def _closeness(errors_px: np.ndarray) -> float:
    """How many tracks a motion explains. Each counts for less, the larger its error is."""
    return float(np.maximum(1 - errors_px / TRACK_ERROR_PX, 0).sum())


def _solved(
    tracks: Tracks,
    camera: Pinhole,
    guess: np.ndarray,
    widths_px: np.ndarray,
    stiffness: np.ndarray,
    on_planes: np.ndarray = _NO_PLANES,
) -> tuple[np.ndarray, np.ndarray]:
    """The motion after one round for each width, and each track's error then."""
    motion, errors_px = guess.copy(), np.empty(len(tracks.seen_px), np.float32)
    in_pixels = on_planes.copy()
    in_pixels[3:] *= TRACK_ERROR_PX / PLANE_ERROR_M
    _native.fit_motion(*tracks[:2], in_pixels, camera, widths_px, stiffness, motion, errors_px)
    return motion, errors_px


def _textured(returns: Returns, grey: np.ndarray) -> Returns:
    """Those with the most contrast, but not all from one place."""
    width = grey.shape[1]
    rows, columns = (part.astype(np.intp) // 2 for part in (returns.rows, returns.columns))
    around = rows * width + columns + np.array([[-2], [2], [-2 * width], [2 * width]])
    left, right, above, below = grey.take(around, mode="clip").astype(np.int16)
    contrast = np.minimum(np.abs(left - right), np.abs(above - below))
    order = np.argsort(contrast, kind="stable")
    # The image is cut into a few times as many tiles as there are tracks, and each offers its best.
    side = math.sqrt(grey.size / (3 * TRACKS))
    tiles = (rows / side).astype(np.intp) * int(width / side + 1) + (columns / side).astype(np.intp)
    best = np.full(3 * TRACKS + int((width + len(grey)) / side) + 2, -1)
    best[tiles[order].clip(0, len(best) - 1)] = np.arange(len(order))
    return returns.at(order[np.sort(best[best >= 0])[-TRACKS:]])
