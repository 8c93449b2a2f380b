import numpy as np
import pytest
from rigs import PLAIN, SECOND, tf

from jetson_completion_core.errors import FrameError
from jetson_completion_core.frame.scans import Deskewing, PlacedScan
from jetson_completion_core.geometry.frames import FrameTree
from jetson_completion_core.geometry.motion import Sweep, Trajectory, sweep_at
from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.geometry.transforms import apply, rigid, rotation_from_angles
from jetson_completion_core.sensors.camera import Calibration, CameraView
from jetson_completion_core.sensors.clouds import Scan
from jetson_completion_core.sensors.messages import as_records


def pose(time_s):
    return rigid(rotation_from_angles(0, 0, 0.5 * time_s), (10 * time_s, 0, 0))


def driven(seconds=1.0):
    trajectory = Trajectory()
    for time_s in np.linspace(0, seconds, 21):
        trajectory.add(round(time_s * SECOND), pose(time_s))
    return trajectory


def test_poses_are_interpolated_and_extrapolated_but_not_far():
    for time_s in (0.33, 1.1):
        assert driven().at(round(time_s * SECOND)) == pytest.approx(pose(time_s), abs=1e-6)
    assert driven().at(2 * SECOND) is None


def test_a_looping_bag_starts_a_new_trajectory():
    trajectory = driven()
    trajectory.add(0, np.eye(4))
    assert trajectory.at(SECOND // 2) is None


def test_each_point_is_moved_from_its_own_moment():
    mounting, landmark_m = rigid(None, (1, 0, 2)), np.array([[30.0, 8, 1]])
    offsets_s = np.linspace(0, 0.1, 5, dtype=np.float32)

    def seen(time_s):
        return apply(np.linalg.inv(pose(time_s) @ mounting), landmark_m)[0]

    sweep = sweep_at(driven(), mounting, SECOND // 2, (0, 0.1), 7 * SECOND // 10)
    moved_m = sweep.moved(
        np.eye(4), np.array([seen(0.5 + offset) for offset in offsets_s]), offsets_s
    )
    assert np.abs(moved_m - seen(0.7)).max() < 0.02


def test_the_tree_joins_static_and_moving_links_and_lists_its_frames():
    tree, camera, lidar = FrameTree(), pose(0.3), pose(-0.1)
    for parent, child, matrix, time_ns in (
        ("/base", "camera", camera, 0),
        ("base", "/lidar", lidar, 0),
        ("odom", "base", pose(1), 5),
    ):
        link = PLAIN.transform(PLAIN.header(time_ns, parent), child, matrix)
        tree.add(PLAIN.new("", transforms=[link]), static=not time_ns)
    for target, expected, expected_ns in (
        ("camera", np.linalg.inv(camera) @ lidar, 0),
        ("odom", pose(1) @ lidar, 5),
    ):
        matrix, time_ns = tree.latest(target, "lidar")
        assert (np.allclose(matrix, expected), time_ns) == (True, expected_ns)
    with pytest.raises(FrameError, match="'velodyne' to 'camera'.*base, camera, lidar, odom"):
        tree.latest("camera", "velodyne")


def test_a_sweep_that_is_stamped_at_its_end_is_deskewed_too():
    offsets_s, landmark_m = np.linspace(-0.1, 0, 5, dtype=np.float32), np.array([[30.0, 8, 1]])
    seen_m = np.vstack([apply(np.linalg.inv(pose(0.5 + at_s)), landmark_m) for at_s in offsets_s])
    sweep = sweep_at(driven(), np.eye(4), SECOND // 2, (-0.1, 0), SECOND // 2)
    assert np.abs(sweep.moved(np.eye(4), seen_m, offsets_s) - seen_m[-1]).max() < 0.02
    assert sweep.now_from_earlier == pytest.approx(np.linalg.inv(pose(0.5)) @ pose(0.45), abs=1e-6)


def test_links_are_chained_from_the_child_upwards():
    tree = FrameTree()
    mast, lidar = rigid(rotation_from_angles(0.3, 0, 1), (0, 0, 2)), rigid(None, (1, 0, 0))
    tree.add(tf("base", "mast", mast), static=True)
    tree.add(tf("mast", "lidar", lidar), static=True)
    assert tree.latest("base", "lidar")[0] == pytest.approx(mast @ lidar)


def test_no_pose_is_made_up_inside_a_long_gap():
    trajectory = driven()
    trajectory.add(3 * SECOND, pose(3))
    assert trajectory.at(2 * SECOND) is None


def test_extrapolation_does_not_magnify_the_noise_of_two_close_poses():
    trajectory = driven()
    trajectory.add(SECOND + 10**5, rigid(None, (0, 0.002, 0)) @ pose(1))
    assert trajectory.at(11 * SECOND // 10) == pytest.approx(pose(1.1), abs=0.02)


@pytest.mark.parametrize("turn_rad, step_m", [(0.3, 0), (0, 2), (-0.2, -1)])
def test_the_compiled_projection_deskews_as_the_sweep_does(turn_rad, step_m):
    rng, camera = np.random.default_rng(0), Pinhole(320, 240, 200, 200, 160, 120)
    points_m = rng.normal(0, 4, (20_000, 3))
    scan = Scan(as_records(points_m, time=rng.uniform(0, 0.1, 20_000).astype(np.float32)), 0)
    end = rigid(rotation_from_angles(0, turn_rad, 0), (step_m, 0, step_m / 2))
    placed = PlacedScan(scan, np.eye(4), Sweep(0, 0.1, np.eye(4), end))
    view = CameraView(Calibration.from_pinhole(camera), 320, 240, rectified=True)
    returns, shots = placed.projected(view, camera, Deskewing())
    moved_m = placed.points_in_view_m(view)
    assert len(np.setxor1d(shots, camera.locate(moved_m)[0])) < 0.005 * len(shots)
    np.testing.assert_allclose(returns.points_m.T, moved_m[shots], atol=0.01)
