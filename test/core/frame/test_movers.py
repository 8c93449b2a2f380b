"""Moving things at the camera's rate, where a scan is 0.07 to 0.14 s old."""

import functools

import cv2
import numpy as np
import pytest
from walks import CAMERA, CRATES, ahead, changed, room, run, solid, walk

from jetson_completion_core.frame.movers import _Fit, _outweighs
from jetson_completion_core.geometry.transforms import rigid, rotation_from_angles
from jetson_completion_core.simulation.people import Walker
from jetson_completion_core.simulation.scenery import Scenery

STILL = room(14) + CRATES
SWEPT = np.abs(np.arange(224) - 105)[:, None] < 45


def walker(seed, start_m, velocity_m_s):
    """A scene in which a person with swinging limbs walks through the room."""

    def scene(time_s):
        scenery = Scenery(np.random.default_rng(seed))
        place = scenery.at(
            *(np.array(start_m) + np.multiply(velocity_m_s, time_s)),
            0,
            np.arctan2(*velocity_m_s[::-1]),
        )
        Walker(scenery).add_to(place, np.hypot(*velocity_m_s) * time_s)
        return STILL + scenery.solids

    return scene


def vehicle(x_m, y_m, velocity_m_s):
    def scene(time_s):
        x, y = np.array([x_m, y_m]) + np.multiply(velocity_m_s, time_s)
        return [*STILL, solid((x, x + 1), (y, y + 1.2), (0.1, 1.3), (0.2, 0.35, 0.7), 0)]

    return scene


SCENES = {
    "a walker crosses": (walker(1, (3.5, -1), (0, 1.6)), 0.5),
    "a runner crosses": (walker(4, (4.2, 1.2), (0, -3.0)), 0),
    "a walker comes straight at the rig": (walker(2, (4.5, 0), (-1.6, 0)), 1.0),
    "a vehicle crosses": (vehicle(4, -2, (0, 3)), 1.0),
    "a vehicle leads": (vehicle(3.5, -0.6, (3, 0)), 3.0),
}


@functools.lru_cache(maxsize=None)
def frames_of(name):
    scene, speed_m_s = SCENES[name]
    return walk(scene, ahead(speed_m_s), 15, image_hz=30, scan_age_s=0.07, casting=len(STILL))


def shares(results):
    """Of the moving thing: seen through, and right. Of the place that it has left: too near."""
    rows = []
    for earlier, result in zip(results[3:], results[9:]):
        moving, before = (each.frame.solid >= len(STILL) for each in (result, earlier))
        on, ratio = moving & SWEPT, result.ratio
        left = before & (cv2.dilate(moving.view(np.uint8), np.ones((3, 3))) == 0)
        ghosts = np.count_nonzero(((ratio > 0) & (ratio < 0.9))[left]) / max(left.sum(), 200)
        rows.append([(ratio > 1.1)[on].mean(), result.right(on), ghosts])
    return np.mean(rows, axis=0)


@pytest.mark.parametrize("name", SCENES)
def test_it_is_published_where_it_is_now(name):
    through, right, ghost = shares(run(frames_of(name), reuses_scans=True))
    # Each limit is about half as much again as what is measured. Limbs do not move with the body.
    most_through, least_right = (0.03, 0.75) if "vehicle" in name else (0.07, 0.65)
    if "runner" in name:  # Its coat has nearly the colour of the wall.
        most_through, least_right = 0.08, 0.35
    assert through < most_through and right > least_right and ghost < 0.05


def test_it_is_carried_at_the_lidars_rate_too():
    scene, _ = SCENES["a vehicle crosses"]
    result = run(walk(scene, ahead(1), 4, scan_age_s=0.05))[-1]
    on = (result.frame.solid == len(STILL)) & SWEPT
    assert (result.ratio > 1.1)[on].mean() < 0.03 and result.right(on) > 0.85


def test_what_appears_after_the_scan_is_not_seen_through():
    frames = walk(STILL, ahead(0), 9, image_hz=30, scan_age_s=0.07)

    def with_a_hand(frame):
        rgb = frame.rgb.copy()
        rgb[90:130, 150:170] = 230, 60, 40
        return rgb

    last = run(changed(frames, -1, rgb=with_a_hand), reuses_scans=True)[-1]
    assert not last.ratio[94:126, 153:167].any() and last.right(np.s_[80:105, 110:140]) > 0.9


def test_what_stands_still_neither_moves_nor_flickers_while_the_rig_turns():
    def turning(time_s):
        return rigid(rotation_from_angles(0, 0, 0.7 * time_s), (time_s, 0, 0))

    results = run(walk(STILL, turning, 12, image_hz=30, scan_age_s=0.07), reuses_scans=True)[6:]
    rights = [each.right(SWEPT.repeat(CAMERA.width, axis=1)) for each in results]
    assert min(rights) > 0.93 and np.ptp(rights) < 0.02
    assert (
        min(each.right(np.s_[70:140, :12]) for each in results) > 0.9
    )  # What has just come into view.


@pytest.mark.parametrize(
    ("onward_m_s", "still", "moving", "moves"),
    [
        (12, (20, 0.4), (13, 0.7), False),
        (12, (14, 0.0), (16, 0.7), False),
        (12, (38, 0.2), (12, 0.5), True),
        (12, (3, 0.0), (3, 0.9), True),
        (-12, (20, 0.4), (13, 0.7), True),
    ],
    ids=["a fence", "a hedge", "a car alongside", "a plain lorry ahead", "what comes nearer"],
)
def test_a_wall_along_the_way_does_not_pass_for_traffic(onward_m_s, still, moving, moves):
    velocity = np.float32([[0], [0], [onward_m_s]])
    assert _outweighs(_Fit(velocity, *moving), _Fit(0 * velocity, *still)) == moves
