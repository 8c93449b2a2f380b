"""The table of returns, on a low robot's drive."""

import cv2
import numpy as np
import pytest
import walks
from walks import BLIND, CAMERA, CRATES, ahead, changed, drive, room, run, solid, walk

from jetson_completion_core import CompletionError, DepthCompleter
from jetson_completion_core.frame.complete import complete
from jetson_completion_core.frame.memory import Memory
from jetson_completion_core.frame.picture import Picture
from jetson_completion_core.frame.tuning import MOST_RETURNS
from jetson_completion_core.geometry.transforms import inverse, rigid, rotation_from_angles
from jetson_completion_core.simulation.lidar import spinning

RED = 0.9, 0.15, 0.1


def remembered(result, where=BLIND):
    return np.count_nonzero(result.remembered_m[where])


def painted(where, colour):
    def paint(frame):
        rgb = frame.rgb.copy()
        rgb[where] = colour
        return rgb

    return paint


def test_the_blind_floor_is_remembered():
    last = run(drive())[-1]
    errors = np.abs(last.remembered_m / last.frame.truth_m - 1)[last.remembered_m > 0]
    assert last.right(BLIND) > 0.85 and np.percentile(errors, 98) < 0.05
    assert not (last.remembered_m * last.prepared.network_input.sparse_m).any()
    assert run(drive(), memory=None, **{"memory.seconds": 0})[-1].right(BLIND) == 0


def test_what_enters_the_blind_zone_is_not_given_the_floor():
    last = run(changed(drive(), -2, rgb=painted(np.s_[190:, 130:190], (150, 60, 40))))[-1]
    assert not last.ratio[192:, 132:188].any() and last.right(np.s_[185:, 60:100]) > 0.7


def test_a_small_thing_on_one_remembered_return_is_not_given_the_floor():
    row, column = np.argwhere(run(drive())[-1].remembered_m[195:215, 100:220] > 0)[20] + (195, 100)
    toy = np.s_[row - 4 : row + 5, column - 4 : column + 5]
    assert not run(changed(drive(), -1, rgb=painted(toy, (220, 30, 30))))[-1].ratio[toy].any()


def test_something_that_fills_the_blind_zone_is_no_new_exposure():
    def tinted(frame):
        rgb = frame.rgb.copy()
        rgb[172:] = rgb[172:] * np.array([1.35, 0.9, 0.65])
        return rgb

    assert not remembered(run(changed(drive(), -2, rgb=tinted))[-1])


def test_a_drifting_exposure_is_no_change():
    dimming = changed(drive(), rgb=lambda f: (f.rgb * 0.66**f.time_s).round().astype(np.uint8))
    assert remembered(run(dimming)[-1]) > 0.8 * remembered(run(drive())[-1])


def test_a_deep_shadow_confirms_no_floor():
    shade = np.uint8(1 + 11 * (np.arange(224) > 175))[:, None, None]
    last = run(changed(drive(), rgb=lambda frame: frame.rgb // shade))[-1]
    assert remembered(last, np.s_[:170]) and not remembered(last)


@pytest.mark.parametrize("level", [12, 255])
def test_a_black_or_white_patch_on_a_wall_keeps_the_returns_that_lie_on_the_scan(level):
    patch, inside = np.s_[70:100, 140:180], np.s_[74:96, 144:176]

    def rocking(time_s):
        return rigid(rotation_from_angles(0, 0.004 * (time_s > 0.25) + 0.01 * (time_s > 0.55), 0))

    frames = walk(room() + CRATES, rocking, 8)
    lit, unlit = (run(each)[-1] for each in (frames, changed(frames, rgb=painted(patch, level))))
    assert remembered(unlit, inside) > 0.8 * remembered(lit, inside) > 10


def test_a_ray_that_passes_through_a_return_ends_it():
    frames = list(drive(0))
    x_m, y_m, _ = frames[3].points_m.T
    halved = np.where(np.abs(y_m) < 0.05 * x_m, np.float32(0.5), np.float32(1))[:, None]
    frames[3] = frames[3]._replace(points_m=frames[3].points_m * halved)
    last = run(frames[:6])[-1]
    assert not ((last.remembered_m > 0) & (last.remembered_m < 0.7 * last.frame.truth_m)).any()


def test_returns_expire():
    assert not remembered(run(drive(), **{"memory.seconds": 0.25})[-1])


@pytest.mark.parametrize("jump_s", [-1.0, 9.0])
def test_a_jump_in_time_clears_it(jump_s):
    later = {name: lambda frame: frame.time_s + jump_s for name in ("time_s", "scan_s")}
    results = run(changed(drive(), 14, odometry=lambda _: None, **later))
    assert remembered(results[13]) and not remembered(results[14], np.s_[:])


@pytest.mark.parametrize("mishap", ["empty scan", "repeated stamp"])
def test_it_survives(mishap):
    frames = changed(drive(), odometry=lambda _: None)
    if mishap == "empty scan":
        frames[12] = frames[12]._replace(points_m=np.zeros((0, 3), np.float32))
    else:
        frames[12] = frames[12]._replace(time_s=1.1, scan_s=1.1)
    results = run(frames)
    assert results[13].right(BLIND) > 0.6 and results[-1].right(BLIND) > 0.85
    assert results[12].ratio.any() == (mishap != "empty scan")


def test_it_fills_at_the_cameras_rate():
    frames = walk(room() + CRATES, ahead(1.5), 30, image_hz=30, scan_age_s=0.07)
    assert run(frames, reuses_scans=True)[-1].right(BLIND) > 0.7


def test_its_size_is_bounded():
    camera, memory, rng = CAMERA.resized(960, 672), Memory(), np.random.default_rng(0)
    frame, rays = drive(0)[0], camera.rays().reshape(-1, 3)
    rgb = cv2.resize(frame.rgb, (960, 672))
    for number in range(8):
        points_m = 5 * rays[rng.random(len(rays)) < 0.05][:, [2, 0, 1]] * np.float32([1, -1, -1])
        noisy = rgb ^ rng.integers(0, 2, rgb.shape, np.uint8)
        frame = frame._replace(points_m=points_m, time_s=number / 10, scan_s=number / 10)
        reading = walks.reading_of(frame, camera)
        scans = (reading.scans[0]._replace(origin_ns=None),)
        next(complete(None, Picture(noisy), reading._replace(scans=scans), memory))
    memory.tidy()
    assert MOST_RETURNS / 2 < memory.size <= 1.1 * MOST_RETURNS


@pytest.mark.parametrize("speed_m_s", [1.0, 8.0])
def test_what_keeps_its_distance_ahead_leaves_nothing_in_between(speed_m_s):
    def scene(time_s):
        x_m = 4 + speed_m_s * time_s
        return [solid((x_m, x_m + 1), (-0.7, 0.7), (0, 1.5), RED, 0), *room(30)]

    def rocking(time_s):
        return ahead(speed_m_s)(time_s) @ rigid(
            rotation_from_angles(0, 0.02 * np.sin(9 * time_s), 0)
        )

    last = run(walk(scene, rocking, 8))[-1]
    trail_m = last.remembered_m[
        cv2.erode((last.frame.solid == 0).view(np.uint8), np.ones((15, 15))) > 0
    ]
    assert remembered(last, np.s_[:]) and ((trail_m > 0) & (trail_m < 3.7)).sum() < 10


def test_a_bar_that_one_scan_has_hit_is_still_there_when_a_walker_has_passed_it():
    still = [solid((4, 4.05), (-1, 1), (0.69, 0.76), RED, 0), *room()]
    walker = solid((3, 3.3), (-0.3, 0.3), (0, 1.8), (0.1, 0.4, 0.1))
    lifted = walk(still, ahead(0), 1, rays=spinning(np.linspace(16, -14, 16), 1000).directions)
    frames = walk(lambda time_s: still + [walker] * (0.25 < time_s < 0.65), ahead(0), 8)
    results = run(lifted + frames[1:])
    on_bar = (frames[0].solid == 0) & (np.abs(np.arange(320) - 160) < 15)
    before, behind, after = (
        np.count_nonzero(np.abs(results[number].remembered_m - 4)[on_bar] < 0.1)
        for number in (2, 5, 7)
    )
    assert before > 10 and behind == 0 and after > 0.8 * before


def test_complete_points_remembers_until_the_calibration_really_changes():
    extrinsic = inverse(walks.BODY_FROM_CAMERA) @ walks.BODY_FROM_LIDAR
    completer, rng = DepthCompleter(threads=1), np.random.default_rng(0)

    def floor_m(frame, shift_m):
        pose = frame.odometry(frame.time_s) @ walks.BODY_FROM_LIDAR
        arrays = frame.rgb, frame.points_m, CAMERA.matrix, rigid(None, shift_m) @ extrinsic
        result = completer.complete_points(*arrays, world_from_lidar=pose, stamp_s=frame.time_s)
        return result.surface_m[BLIND]

    *earlier, last = drive()
    assert (
        np.isfinite([floor_m(frame, rng.normal(0, 1e-5, 3)) for frame in earlier][-1]).mean() > 0.8
    )
    assert np.isnan(floor_m(last, (0, 0.01, 0))).all()
    with pytest.raises(CompletionError, match="needs stamp_s"):
        arrays = last.rgb, last.points_m, CAMERA.matrix, extrinsic
        completer.complete_points(*arrays, world_from_lidar=np.eye(4))


def test_a_frame_that_fails_halfway_leaves_nothing_displaced(monkeypatch):
    memory = Memory()
    run(drive()[:10], memory)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("jetson_completion_core.frame.complete.fresh_returns", lambda *_: 1 / 0)
        run(drive()[10:11], memory)
    assert not remembered(run(drive()[11:12], memory)[0], np.s_[:])


def test_someone_who_comes_nearer_is_not_remembered_where_they_were():
    def scene(time_s):
        x_m = 7 - 1.5 * time_s
        return [solid((x_m, x_m + 0.3), (-0.4, 0.4), (0, 1.8), (0.3, 0.35, 0.5), 0), *room()]

    last = run(walk(scene, ahead(1), 12))[-1]
    inside = cv2.erode((last.frame.solid == 0).view(np.uint8), np.ones((17, 9))) > 0
    assert inside.any() and not (last.remembered_m > 1.06 * last.frame.truth_m)[inside].any()
