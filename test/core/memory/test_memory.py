"""A low robot's drive, as arrays. The memory's own output is judged, so no network is involved."""

import dataclasses
import functools
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from jetson_completion_core.geometry.visibility import Parallax
from jetson_completion_core.memory.memory import Memory
from jetson_completion_core.memory.thinning import MOST_RETURNS

from jetson_completion_core import CompletionError, DepthCompleter
from jetson_completion_core.geometry.transforms import apply, rigid, rotation_from_angles
from jetson_completion_core.simulation.drive import SCENES, Drive
from jetson_completion_core.simulation.lidar import Lidar

FRAMES = 16
BLIND = np.s_[200:, 60:260]  # The floor under the lowest beam.


class Frame(NamedTuple):
    stamp_s: float
    rgb: np.ndarray
    points_m: np.ndarray
    world_from_camera: np.ndarray
    truth_m: np.ndarray


@functools.lru_cache(maxsize=None)
def drive_of(speed_m_s=1.0, lidar="spinning"):
    settings = dataclasses.replace(SCENES["aisle"], width=320, height=224, lidar=lidar)
    drive, frames = Drive(dataclasses.replace(settings, speed_m_s=speed_m_s)), []
    for time_s in 2 + np.arange(FRAMES) / 10:
        pose, (rgb, truth_m) = drive.pose(time_s), drive.render(time_s)
        rays, rng = drive._shots(time_s).directions, np.random.default_rng(len(frames))
        points_m = Lidar().measure(drive._around(time_s), pose @ drive.body_from_lidar, rays, rng)
        frames.append(Frame(time_s, rgb, points_m, pose @ drive.body_from_camera, truth_m))
    return drive, frames


def recalls(change=lambda _, frame: frame, seconds=4.0, memory=None, **which):
    (drive, frames), memory = drive_of(**which), memory or Memory()
    parallax, found = Parallax(drive.camera, drive.camera_from_lidar[:3, 3]), []
    for number, frame in enumerate(frames):
        stamp_s, rgb, points_m, pose, _ = change(number, frame)
        sparse_m = drive.camera.project(apply(drive.camera_from_lidar, points_m))
        found.append(memory.recall(rgb, sparse_m, parallax, stamp_s, pose, seconds))
        assert not (found[-1] and (found[-1].remembered_m * sparse_m).any())
    return found


def errors(recall, where=np.s_[:], **which):
    remembered_m, truth_m = recall.remembered_m[where], drive_of(**which)[1][-1].truth_m[where]
    return np.abs(remembered_m / truth_m - 1)[remembered_m > 0]


def test_the_blind_floor_is_remembered_and_the_walker_leaves_no_trail():
    last = recalls()[-1]
    assert len(errors(last, BLIND)) > 60 and errors(last, BLIND).max() < 0.05
    nearest_m = cv2.erode(drive_of()[1][-1].truth_m, np.ones((5, 5), np.uint8))
    in_the_air = (last.remembered_m > 0) & (1.15 * last.remembered_m < nearest_m)
    assert in_the_air.sum() < 0.01 * len(errors(last))


def test_the_images_correct_an_odometrys_pitch_and_height():
    def nodding(number, frame):
        error = rigid(
            rotation_from_angles(0.012 * np.sin(number), 0, 0), (0, 0.01 * np.cos(number), 0)
        )
        return frame._replace(world_from_camera=frame.world_from_camera @ error)

    exact, corrected = (errors(each[-1], BLIND) for each in (recalls(), recalls(nodding)))
    assert len(corrected) > 0.9 * len(exact) and np.median(corrected) < 1.2 * np.median(exact)


@pytest.mark.parametrize("fault", ["frozen", "slipping", "missing"])
def test_poses_that_do_not_fit_leave_the_one_scan(fault):
    def wrong(number, frame):
        first = drive_of()[1][0].world_from_camera
        slipped = rigid(None, (0.06 * number, 0, 0)) @ frame.world_from_camera
        return frame._replace(world_from_camera={"frozen": first, "slipping": slipped}.get(fault))

    memory = Memory()
    assert not any(recalls(wrong, memory=memory)[2:]) and memory.poses.keeps_failing


def test_a_rig_at_rest_needs_no_odometry():
    memory, which = Memory(), {"speed_m_s": 0, "lidar": "livox"}
    found = recalls(lambda _, frame: frame._replace(world_from_camera=None), memory=memory, **which)
    assert not memory.poses.keeps_failing and np.median(errors(found[-1], **which)) < 0.005
    assert len(errors(found[-1], **which)) > 5 * np.count_nonzero(found[1].remembered_m)


def painted(colour):
    def change(number, frame):
        rgb = frame.rgb.copy()
        rgb[200:, 130:190] = colour if number >= FRAMES - 2 else rgb[200:, 130:190]
        return frame._replace(rgb=rgb)

    return change


def test_what_enters_the_blind_zone_is_not_given_the_floor():
    before, after = recalls()[-1], recalls(painted((90, 60, 40)))[-1]
    inside = np.s_[202:, 132:188]
    assert before.remembered_m[inside].any() and not after.remembered_m[inside].any()
    assert before.covered[inside].mean() > 0.9 > 0.1 > after.covered[inside].mean()
    assert after.remembered_m[200:, 60:100].any()


def test_a_drifting_exposure_is_no_change():
    def dimming(number, frame):
        return frame._replace(rgb=(frame.rgb * 0.96**number).astype(np.uint8))

    assert len(errors(recalls(dimming)[-1], BLIND)) > 0.8 * len(errors(recalls()[-1], BLIND))


@pytest.mark.parametrize("level", [4, 128, 255])
def test_in_the_dark_in_fog_and_in_glare_nothing_is_added(level):
    found = recalls(lambda _, frame: frame._replace(rgb=np.full_like(frame.rgb, level)))
    assert not any(recall.remembered_m.any() for recall in found if recall)


def test_a_dark_part_of_a_lit_image_gets_no_floor():
    def shaded(_, frame):
        return frame._replace(
            rgb=frame.rgb // np.uint8(1 + 15 * (np.arange(224) > 140))[:, None, None]
        )

    last = recalls(shaded)[-1]
    assert last.remembered_m[:130].any() and not last.remembered_m[BLIND].any()


def test_a_ray_that_passes_through_a_return_ends_it():
    def with_ghost(number, frame):
        ahead = (np.abs(frame.points_m[:, 1]) < 0.05 * frame.points_m[:, 0])[:, None]
        points_m = np.where(ahead & (number == 3), frame.points_m / 2, frame.points_m)
        return frame._replace(points_m=points_m)

    found = recalls(with_ghost, speed_m_s=0)
    truth_m = cv2.erode(drive_of(0)[1][-1].truth_m, np.ones((5, 5), np.uint8))
    ghosts = (found[-1].remembered_m > 0) & (found[-1].remembered_m < 0.7 * truth_m)
    assert not ghosts[:, 150:170].any()


def test_returns_expire_by_time_and_by_speed():
    assert not any(recalls(seconds=0))
    assert len(errors(recalls(seconds=0.25)[-1], BLIND)) == 0
    hurried = recalls(lambda _, frame: frame._replace(stamp_s=frame.stamp_s / 100))
    assert len(errors(hurried[-1], BLIND)) == 0


@pytest.mark.parametrize("jump_s", [-1.0, 9.0])
def test_a_jump_in_time_clears_it(jump_s):
    found = recalls(lambda n, frame: frame._replace(stamp_s=frame.stamp_s + jump_s * (n >= 14)))
    assert found[13] and not found[14] and not found[15].remembered_m[BLIND].any()


def test_its_size_is_bounded():
    drive, memory, rng = drive_of()[0], Memory(), np.random.default_rng(0)
    camera = drive.camera.resized(960, 672)
    rgb = cv2.resize(drive_of()[1][0].rgb, (960, 672))
    for number in range(12):
        sparse_m = np.float32(5) * (rng.random((672, 960)) < 0.05)
        memory.recall(rgb, sparse_m, Parallax(camera, np.zeros(3)), number / 10, None, 60)
    assert MOST_RETURNS / 2 < memory.size <= MOST_RETURNS


def test_complete_points_remembers_until_the_calibration_changes():
    (drive, frames), completer = drive_of(), DepthCompleter()
    k, extrinsic = drive.camera.matrix, drive.camera_from_lidar

    def complete(frame, camera_from_lidar=extrinsic, rgb=None):
        pose = frame.world_from_camera @ extrinsic
        arrays = frame.rgb if rgb is None else rgb, frame.points_m, k, camera_from_lidar
        return completer.complete_points(*arrays, world_from_lidar=pose, stamp_s=frame.stamp_s)

    floor_m = [complete(frame) for frame in frames[:-2]][-1].surface_m[BLIND]
    assert (np.abs(floor_m / frames[-3].truth_m[BLIND] - 1) < 0.05).mean() > 0.7
    entered_m = complete(frames[-2], rgb=painted((90, 60, 40))(99, frames[-2]).rgb).surface_m
    assert np.isnan(entered_m[202:, 132:188]).all()
    assert np.isnan(
        complete(frames[-1], rigid(None, (0, 0.01, 0)) @ extrinsic).surface_m[BLIND]
    ).all()
    with pytest.raises(CompletionError, match="needs stamp_s"):
        completer.complete_points(
            frames[0].rgb, frames[0].points_m, k, extrinsic, world_from_lidar=np.eye(4)
        )


@pytest.mark.parametrize("step_m", [0.1, 1.0])
def test_what_keeps_its_distance_ahead_leaves_nothing_in_between(step_m):
    camera, memory, rng = drive_of()[0].camera, Memory(), np.random.default_rng(0)
    rgb = np.zeros((224, 320, 3), np.uint8)
    rgb[:, :107], rgb[:, 107:213], rgb[:, 213:] = (200, 60, 60), (60, 60, 200), (60, 200, 60)
    for number in range(8):
        sparse_m = np.full((224, 320), 40 - number * step_m, np.float32)
        sparse_m[:, 110:210] = 5
        sparse_m *= rng.random(sparse_m.shape) < 0.03
        pose, parallax = rigid(None, (0, 0, number * step_m)), Parallax(camera, np.zeros(3))
        recall = memory.recall(rgb, sparse_m, parallax, number / 10, pose, 4)
    assert recall.remembered_m.any()
    trail = recall.remembered_m[40:-40, 115:205]
    assert ((trail > 0) & (trail < 4.75)).sum() < 10


def test_a_bar_is_still_there_when_a_walker_has_passed_it():
    camera, memory, rng = drive_of()[0].camera, Memory(), np.random.default_rng(0)
    for number in range(8):
        rgb, depth_m = drive_of(0)[1][0].rgb.copy(), np.full((224, 320), 12, np.float32)
        rgb[100:106], depth_m[100:106] = (220, 30, 30), 5
        if 2 <= number < 7:
            rgb[:, 140:180], depth_m[:, 140:180] = (20, 90, 20), 4.2
        hit = rng.random(depth_m.shape) < 0.3
        hit[96:110] &= (depth_m[96:110] < 4.5) | (number == 0)
        recall = memory.recall(
            rgb, depth_m * hit, Parallax(camera, np.zeros(3)), number / 10, None, 4
        )
    assert (np.abs(recall.remembered_m[100:106, 145:175] - 5) < 0.1).sum() > 20


def test_something_that_fills_the_blind_zone_is_no_new_exposure():
    camera, memory, rng = drive_of()[0].camera, Memory(), np.random.default_rng(0)
    for number in range(8):
        rgb, hit = drive_of(0)[1][0].rgb.copy(), rng.random((224, 320)) < 0.05
        rgb[60:], hit[60:] = (
            (110, 110, 110) if number < 5 else (150, 100, 70),
            hit[60:] * (number < 4),
        )
        recall = memory.recall(
            rgb, np.float32(3) * hit, Parallax(camera, np.zeros(3)), number / 10, None, 4
        )
        assert number not in (4, 5, 7) or recall.remembered_m[70:].any() == (number == 4)


def test_a_small_thing_on_a_remembered_return_is_not_given_the_floor():
    row, column = np.argwhere(recalls()[-1].remembered_m[BLIND] > 0)[20] + (200, 60)

    def with_toy(number, frame):
        rgb = frame.rgb.copy()
        if number == FRAMES - 1:
            rgb[row - 3 : row + 4, column - 3 : column + 4] = 220, 30, 30
        return frame._replace(rgb=rgb)

    assert not recalls(with_toy)[-1].covered[row - 3 : row + 4, column - 3 : column + 4].any()


def test_a_creep_without_odometry_is_followed():
    camera, memory, rng = drive_of()[0].camera, Memory(), np.random.default_rng(0)
    wall = cv2.resize(rng.integers(40, 220, (28, 40, 3), np.uint8), (320, 224))
    for number in range(30):
        depth_m = 2 - 0.004 * number
        zoom = cv2.getRotationMatrix2D((camera.cx, camera.cy), 0, 2 / depth_m)
        rgb, sparse_m = (
            cv2.warpAffine(wall, zoom, (320, 224)),
            np.float32(depth_m) * (rng.random((224, 320)) < 0.01),
        )
        recall = memory.recall(rgb, sparse_m, Parallax(camera, np.zeros(3)), number / 10, None, 4)
    assert recall is None or recall.remembered_m.max() < depth_m + 0.03


def test_in_the_dark_no_pixel_is_valid_that_one_scan_leaves_unknown():
    (drive, frames), completer = drive_of(0), DepthCompleter()
    for frame in frames[:3]:
        x_m, y_m, z_m = frame.points_m.T
        points_m = frame.points_m[~((np.abs(y_m / x_m) < 0.1) & (np.abs(z_m / x_m) < 0.08))]
        arrays = 0 * frame.rgb, points_m, drive.camera.matrix, drive.camera_from_lidar
        remembering = completer.complete_points(*arrays, stamp_s=frame.stamp_s)
    assert np.array_equal(remembering.valid, completer.complete_points(*arrays).valid)


def test_the_same_beams_again_confirm_nothing_between_them():
    at_rest, moving = recalls(speed_m_s=0)[-1], recalls()[-1]
    assert at_rest.confirmed[60:160].mean() < 0.1 and moving.confirmed[60:160].mean() > 0.7


def test_the_few_returns_on_a_thin_thing_are_not_thinned():
    camera, memory = drive_of()[0].camera.resized(640, 448), Memory()
    rgb = cv2.resize(drive_of(0)[1][0].rgb, (640, 448))
    rgb[196:204] = 220, 30, 30
    for number in range(6):
        sparse_m = np.zeros((448, 640), np.float32)
        sparse_m[10::20, ::2] = 12
        sparse_m[200, 100:500] = 5 * (number == 0)
        recall = memory.recall(rgb, sparse_m, Parallax(camera, np.zeros(3)), number / 10, None, 4)
    assert np.count_nonzero(recall.remembered_m[196:204]) == 400


def test_another_lidars_shot_is_not_taken_to_pass_through_a_return():
    def bar_after(own_too):
        camera, memory = drive_of()[0].camera, Memory()
        rgb = drive_of(0)[1][0].rgb.copy()
        rgb[100:106] = 220, 30, 30
        for number in range(4):
            own_m = np.zeros((224, 320), np.float32)
            own_m[12::20, ::2], own_m[103, ::2] = 12, 5 * (number == 0)
            sparse_m = own_m.copy()
            sparse_m[103, ::2] += 12 * (number == 2)  # From higher up, it looks over the bar.
            frame = rgb, sparse_m, Parallax(camera, np.zeros(3)), number / 10, None, 4
            recall = memory.recall(*frame, own_m=sparse_m if own_too else own_m)
        return np.count_nonzero(np.abs(recall.remembered_m[100:106] - 5) < 0.1)

    assert bar_after(own_too=False) > 100 and bar_after(own_too=True) == 0
