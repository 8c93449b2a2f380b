"""The rig's own motion."""

import numpy as np
import pytest
from spoiled import covered
from walks import (
    BEAMS,
    BLIND,
    BODY_FROM_CAMERA,
    CAMERA,
    CRATES,
    ahead,
    changed,
    drive,
    reading_of,
    room,
    run,
    solid,
    walk,
)

from jetson_completion_core.frame.complete import complete
from jetson_completion_core.frame.memory import Memory
from jetson_completion_core.frame.picture import Picture
from jetson_completion_core.frame.returns import Returns
from jetson_completion_core.frame.tracking import MotionTracker
from jetson_completion_core.frame.tracks import Tracks, rough_motion
from jetson_completion_core.geometry.motion import size_of
from jetson_completion_core.geometry.transforms import apply, inverse, rigid, rotation_from_angles
from jetson_completion_core.simulation.people import Walker
from jetson_completion_core.simulation.scenery import Scenery


def errors(results, path):
    """Of each step after the first two: in metres, and in radians."""
    poses = [path(each.frame.time_s) @ BODY_FROM_CAMERA for each in results]
    steps = zip(results[3:], poses[2:], poses[3:])
    return np.array(
        [size_of(r.prepared.motion.now_from_before @ inverse(a) @ b) for r, a, b in steps]
    )


def tracks_of(before_m, now_m):
    before_px, now_px = (
        np.float32(each[:, :2] / each[:, 2:] * CAMERA.fx + (CAMERA.cx, CAMERA.cy))
        for each in (before_m, now_m)
    )
    return Tracks(
        before_m.T.astype("f4", order="C"), now_px, np.abs(now_px - before_px).max(axis=1)
    )


def nodding(time_s):
    return ahead(1)(time_s) @ rigid(rotation_from_angles(0, 0.012 * np.sin(10 * time_s), 0))


ODOMETRIES = {
    "none": (None, False),
    "wrong in pitch": (nodding, False),
    "frozen": (ahead(0), True),
    "of the wrong sign": (ahead(-1), True),
    "in centimetres": (ahead(100), True),
    "diverging": (lambda time_s: ahead(1)(time_s + 3 * time_s**2), True),
    "with z down": (lambda time_s: rigid(rotation_from_angles(0, 0, time_s), (time_s, 0, 0)), True),
}


@pytest.fixture(scope="module")
def late_scans():
    return walk(room() + CRATES, ahead(1), 16, scan_age_s=0.05)


@pytest.mark.parametrize("name", ODOMETRIES)
def test_whatever_the_odometry_says_the_measured_motion_moves_the_scans(name, late_scans):
    (odometry, is_named), memory = ODOMETRIES[name], Memory()
    results = run(changed(late_scans, odometry=lambda _: odometry), memory)
    assert (errors(results, ahead(1)).max(axis=0) < (0.015, 0.004)).all()
    assert memory.tracker.odometry_keeps_failing == is_named
    last = results[-1]
    sparse_m = last.prepared.network_input.sparse_m
    on_a_crate = (last.frame.solid == 6) & (sparse_m > 0)
    assert abs(np.median((sparse_m - last.frame.truth_m)[on_a_crate])) < 0.015  # Unmoved: 0.05.
    assert last.right(BLIND) > 0.8


def test_a_fast_turn_is_followed_without_odometry():
    def turning(time_s):
        return rigid(rotation_from_angles(0, 0, 0.5 * np.sin(3.5 * time_s)), (time_s / 2, 0, 0))

    frames = changed(walk(room() + CRATES, turning, 12), odometry=lambda _: None)
    assert (errors(run(frames), turning).max(axis=0) < (0.03, 0.006)).all()


def test_a_plain_floor_fixes_the_height_where_only_far_things_can_be_tracked():
    def bobbing(time_s):
        return ahead(0.5)(time_s) @ rigid(None, (0, 0, 0.03 * np.sin(9 * time_s)))

    far_wall = solid((40, 41), (-40, 40), (0, 15), 0.6, 0.9)
    hall = [solid((-20, 41), (-40, 40), (-1, 0), 0.5, 0.0), far_wall]
    results = run(changed(walk(hall, bobbing, 10), odometry=lambda _: None))
    heights_m = np.diff([bobbing(each.frame.time_s)[2, 3] for each in results])
    measured_m = [each.prepared.motion.now_from_before[1, 3] for each in results[1:]]
    assert np.abs(measured_m - heights_m).max() < 0.005


def test_a_large_motion_is_found_although_most_tracks_are_wrong():
    rng = np.random.default_rng(0)
    truth = rigid(rotation_from_angles(0.03, -0.2, 0.05), (-0.07, -0.02, 0.03))
    points_m = rng.uniform((-1, -1, 2), (2, 1, 6), (100, 3))
    tracks = tracks_of(points_m, apply(truth, points_m))
    tracks.seen_px[:60] += rng.normal(20, 20, (60, 2))
    assert (size_of(rough_motion(tracks, CAMERA) @ inverse(truth)) < np.array([0.03, 0.01])).all()


def test_the_memory_is_dropped_if_the_view_has_moved_and_nothing_tells_how():
    floor = [solid((-30, 30), (-30, 30), (-1, 0), 0.5, 0.9)]

    def jerking(time_s):  # The scan of a floor is the same after any such motion.
        return rigid(rotation_from_angles(0, 0, 2.0 * (time_s > 0.75)), (time_s, 0, 0))

    results = run(changed(walk(floor, jerking, 9), odometry=lambda _: None))
    assert results[-2].remembered_m.any() and not results[-1].remembered_m.any()


@pytest.mark.parametrize(
    ("most_m", "others_m", "source"), [(1.2, 5, "odometry"), (5, 1.2, "images")]
)
def test_of_two_groups_of_tracks_the_one_in_the_background_is_the_scene(most_m, others_m, source):
    """The odometry fits the others. Most are a person close by, or the others are the robot's arm."""
    rng, odometry = np.random.default_rng(0), rigid(None, (0, 0, -0.05))
    most, others = (
        rng.uniform((-0.5, -0.4, 0.9), (0.5, 0.4, 1.1), (count, 3)) * depth_m
        for count, depth_m in ((72, most_m), (28, others_m))
    )
    tilting = odometry @ rigid(rotation_from_angles(0, 0, 0.04))
    tracks = tracks_of(
        np.vstack([most, others]), np.vstack([apply(tilting, most), apply(odometry, others)])
    )
    greys = (np.zeros((112, 160), np.uint8),) * 2
    motion = MotionTracker().step(
        Returns.blank(), greys, CAMERA, 0.1, odometry, np.eye(4), None, tracks
    )
    assert motion.source == source


@pytest.mark.parametrize("odometry", [ahead(0), None])
def test_a_lorry_that_fills_the_view_does_not_pass_for_the_rigs_motion(odometry):
    parked = walk([solid((2, 4), (-9, 9), (0, 3), 0.7, 0.9), *room(), *CRATES], ahead(0), 8)
    # Its side slides past at a metre a second, which the scan cannot see.
    wide = np.tile(parked[0].rgb, (1, 2, 1))
    frames = changed(
        parked, rgb=lambda f: wide[:, round(100 * f.time_s) :][:, :320], odometry=lambda _: odometry
    )
    memory = Memory()
    assert errors(run(frames, memory), ahead(0)).max() < 0.005
    assert not memory.tracker.odometry_keeps_failing


def test_odometry_bridges_the_dark_only_if_it_has_been_right():
    dark = changed(drive(), 10, rgb=lambda frame: frame.rgb // 64)
    assert {each.prepared.motion.source for each in run(dark)[11:]} == {"odometry"}
    wrong = run(changed(dark, odometry=lambda _: ahead(-2)))
    assert not any(each.prepared.motion.deskewing.by_odometry for each in wrong[2:])


def test_where_nothing_can_tell_the_scan_is_used_as_it_is():
    plain = changed(drive(), rgb=lambda frame: 0 * frame.rgb, odometry=lambda _: None)
    last, alone = run(plain)[-1], run(plain[-1:])[0]
    assert not last.remembered_m.any()
    assert np.array_equal(last.depth_m, alone.depth_m, equal_nan=True)


def test_an_image_that_is_stamped_just_after_the_last_does_not_fling_the_scan():
    def turning(time_s):
        return rigid(rotation_from_angles(0, 0, 0.4 * time_s))

    frames = changed(walk(room() + CRATES, turning, 10, 30, 0.07), odometry=lambda _: None)
    frames[9] = frames[9]._replace(time_s=frames[8].time_s + 0.002)
    last = run(frames, reuses_scans=True)[-1]
    sparse_m = last.prepared.network_input.sparse_m
    assert (np.abs(sparse_m / last.frame.truth_m - 1)[sparse_m > 0] > 0.1).mean() < 0.1


def test_a_pose_that_jumps_out_of_a_forward_lidars_view_does_not_overrule_the_images():
    def jumping(time_s):
        return ahead(1)(time_s) @ rigid(None, (0, 0, 50 * (time_s > 0.45)))

    frames = walk(room() + CRATES, ahead(1), 7, rays=BEAMS[BEAMS[:, 0] > 0.7])
    assert errors(run(changed(frames, odometry=lambda _: jumping)), ahead(1)).max() < 0.02


def test_a_repeated_image_does_not_count_the_motion_twice():
    frames = list(drive()[:9])
    frames[6] = frames[6]._replace(rgb=frames[5].rgb)
    assert errors(run(frames), ahead(1)).max() < 0.015


@pytest.mark.parametrize(
    ("speed_m_s", "guessed_m_s", "steps_again"),
    [(1, 1, False), (1, 1.05, True), (1.6, 1.6, True)],
    ids=["the pose was right", "the pose has changed since", "the scans must judge the odometry"],
)
def test_early_work_on_an_image_changes_nothing_but_the_time(
    monkeypatch, speed_m_s, guessed_m_s, steps_again
):
    frames, memory = changed(drive()[:6], odometry=lambda _: ahead(speed_m_s)), Memory()
    *earlier, frame = frames
    expected = run(frames)[-1]
    run(earlier, memory)
    guess = reading_of(frame._replace(odometry=ahead(guessed_m_s)))
    picture = Picture(frame.rgb)
    memory.look_ahead(picture, frame.time_s, guess.world_from_camera)
    steps, step = [], MotionTracker.step
    monkeypatch.setattr(MotionTracker, "step", lambda *given: steps.append(1) or step(*given))
    monkeypatch.delattr(MotionTracker, "first_tracks")
    prepared = next(complete(None, picture, reading_of(frame), memory))
    assert bool(steps) == steps_again
    assert np.array_equal(prepared.motion.now_from_before, expected.prepared.motion.now_from_before)
    assert np.array_equal(prepared.network_input.remembered_m, expected.remembered_m)


def three_people(seed):
    """They stand about a metre from the camera, and shuffle this way and that."""

    def scene(time_s):
        scenery = Scenery(np.random.default_rng(seed))
        for y_m in -0.55, 0, 0.5:
            walked_m, heading_rad = scenery.between(0.03, 0.25) * time_s, scenery.between(0, 6.3)
            x_m = scenery.between(0.9, 1.4) + walked_m * np.cos(heading_rad)
            place = scenery.at(x_m, y_m + walked_m * np.sin(heading_rad), -0.5, heading_rad)
            Walker(scenery).add_to(place, walked_m)
        return room() + CRATES + scenery.solids

    return scene


@pytest.mark.parametrize("seed", [0, 1])
def test_people_who_shuffle_about_do_not_nudge_the_rig(seed):
    results = run(walk(three_people(seed), ahead(0), 10))
    assert errors(results, ahead(0))[:, 0].mean() < 0.0005


def test_among_people_the_images_still_add_the_pitch_that_wheels_lack():
    def rocking(time_s):
        return rigid(rotation_from_angles(0, 0.008 * np.sin(10 * time_s), 0))

    results = run(changed(walk(three_people(0), rocking, 10), odometry=lambda _: ahead(0)))
    assert errors(results, rocking)[:, 1].mean() < 0.002  # The wheels alone are off by 0.005.


def swaying(time_s):
    turn = rotation_from_angles(0.015 * np.sin(5 * time_s), 0.025 * np.sin(4 * time_s), 0)
    return rigid(turn, (0.7 * time_s, 0, 0.01 * np.sin(9 * time_s)))


@pytest.mark.parametrize("followed", [False, True])
def test_where_nothing_can_be_tracked_the_scans_add_the_sway_that_wheels_lack(followed):
    def scene(time_s):
        x_m = 0.7 * time_s - 1.8
        follower = solid((x_m, x_m + 0.3), (-0.3, 0.3), (0, 1.8), 0.6)
        return room() + [follower] * followed

    frames = changed(walk(scene, swaying, 12), odometry=lambda _: ahead(0.7))
    results = run(changed(frames, rgb=lambda frame: frame.rgb // 64))
    assert {each.prepared.motion.source for each in results[1:]} == {"odometry"}
    assert (errors(results, swaying).mean(axis=0) < (0.005, 0.002)).all()


@pytest.mark.parametrize("odometry", [ahead(1), None], ids=["wheels", "no odometry"])
def test_a_rig_that_pitches_quickly_does_not_remember_its_floor_too_low(odometry):
    def pitching(time_s):
        return rigid(rotation_from_angles(0, 0.05 * np.sin(12 * time_s), 0), (time_s, 0, 0))

    frames = walk(room() + CRATES, pitching, 16, scan_age_s=-0.04)
    results = run(changed(frames, odometry=lambda _: odometry))[-5:]
    assert np.mean([(each.ratio > 1.1)[BLIND].mean() for each in results]) < 0.05
    assert np.mean([each.right(BLIND) for each in results]) > 0.3


@pytest.mark.parametrize(
    ("speed_m_s", "part"), [(0.3, np.s_[115:]), (2, np.s_[50:190, 90:230])], ids=["slow", "fast"]
)
def test_dirt_that_holds_most_of_the_texture_does_not_make_the_rig_seem_to_rest(speed_m_s, part):
    results = run(covered(walk(room(40, 1.5), ahead(speed_m_s), 10), 0, part))
    assert errors(results, ahead(speed_m_s))[:, 0].max() < 0.03 * speed_m_s


@pytest.mark.parametrize("scale", [1, 100])
def test_odometry_that_is_right_only_at_rest_moves_no_scan_when_the_rig_sets_off(scale):
    def stop_and_go(time_s):
        return ahead(1)(np.interp(time_s, (0.3, 0.6, 3, 4), (0, 0.3, 0.3, 1.3)))

    frames = walk(room() + CRATES, stop_and_go, 31, scan_age_s=-0.03)
    wheels = changed(
        frames, odometry=lambda _: lambda t: rigid(None, scale * stop_and_go(t)[:3, 3])
    )
    results = run(wheels)
    assert results[3].right() > 0.4 and results[30].right() > 0.4
    assert results[30].prepared.motion.deskewing.by_odometry == (scale == 1)


def test_odometry_that_has_not_proven_itself_moves_no_scan_after_its_own_jump():
    def in_millimetres(time_s):
        return ahead(1000)(max(time_s - 0.3, 0))

    frames = walk(room() + CRATES, ahead(0), 4, scan_age_s=-0.03)
    *earlier, last = changed(frames, odometry=lambda _: in_millimetres)
    memory = Memory()
    fresh = run(earlier, memory)[-1].prepared.fresh
    after_the_jump = reading_of(last)._replace(timeline=1)
    prepared = next(complete(None, Picture(last.rgb), after_the_jump, memory))
    assert np.median(prepared.fresh.depth_m) == pytest.approx(np.median(fresh.depth_m), rel=0.02)
