"""Which topics, poses and source of motion the parameters resolve to."""

from types import SimpleNamespace

import numpy as np
import pytest
from rigs import PLAIN

from jetson_completion_core.errors import DataError, SettingsError
from jetson_completion_core.geometry.transforms import rigid
from jetson_completion_core.rig.parameter_file import camera_parameters, cameras_text
from jetson_completion_core.rig.rig import Camera, Motion, resolve
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.rig.topics import Offer
from jetson_completion_core.settings import updated

POSE = [0, 0, 0, 0.5, -0.5, 0.5, 0.5]


def topic(kind, frame="", **fields):
    return kind, SimpleNamespace(header=PLAIN.header(0, frame), **fields)


def image(frame="cam", encoding="rgb8"):
    return topic("sensor_msgs/Image", frame, encoding=encoding)


def info(frame="cam"):
    return topic("sensor_msgs/CameraInfo", frame)


def cloud(frame="lidar", *fields):
    return topic("sensor_msgs/PointCloud2", frame, fields=[SimpleNamespace(name=n) for n in fields])


CAMERA = {"/cam/image_raw": image(), "/cam/camera_info": info()}
SOUND = {**CAMERA, "/points": cloud()}
ODOMETRY = topic("nav_msgs/Odometry")


def settings(**changes):
    return updated(PipelineSettings(), changes)


def cameras(topics, settings_of=None, **changes):
    offer = Offer({name: kind for name, (kind, _) in topics.items()}, lambda name: topics[name][1])
    return resolve(settings(**changes), offer, settings_of).cameras


@pytest.mark.parametrize(
    "others",
    [
        {
            f"/ouster/{name}_image": image("lidar", "mono16")
            for name in ("range", "nearir", "reflec")
        },
        {f"/cam/image_raw/{name}": image() for name in ("compressed", "zstd")},
        {"/cam/image_rect_color": image(), "/cam/image_mono": image(encoding="mono8")},
        {"/cam/depth/image": image("depth", "16UC1"), "/cam/depth/camera_info": info("depth")},
        {"/cam/depth/color/points": cloud("cam_optical"), "/front/targets": cloud("f", "doppler")},
        {"/cloud_registered": cloud(), "/cloud_registered_body": cloud(), "/Laser_map": cloud()},
    ],
)
@pytest.mark.parametrize("names", [[], ["all"]])
def test_one_camera_and_one_lidar_are_found_among_what_only_looks_like_them(others, names):
    (camera,) = cameras({**SOUND, **others}, cameras=names)
    found = camera.settings.camera.image_topic, camera.settings.camera.info_topic
    assert (*found, camera.lidars[0].topic) == tuple(SOUND)


def test_a_grey_camera_in_sixteen_bits_and_a_livox_are_found():
    livox = {
        "/livox/lidar": topic("livox_ros_driver2/CustomMsg"),
        "/zed/points": cloud("zed", "rgb"),
    }
    (camera,) = cameras({**CAMERA, **livox, "/cam/image_raw": image(encoding="16UC1")})
    assert camera.lidars[0].topic == "/livox/lidar"


@pytest.mark.parametrize(
    ("topics", "words"),
    [
        ({"/radar/points": cloud()}, "/radar/points seems to be no LiDAR"),
        (
            {"/d435/depth/points": cloud(), "/packets": topic("velodyne_msgs/VelodyneScan")},
            "/packets is a velodyne_msgs/VelodyneScan.*run its driver's converter",
        ),
        (
            {
                "/ars408/points": topic("sensor_msgs/PointCloud2", "front", width=250, height=1),
                "/packets": topic("velodyne_msgs/VelodyneScan", "velodyne"),
            },
            "run its driver's converter.*/ars408/points seems to be no LiDAR",
        ),
        (
            {
                "/d435/depth/points": cloud(),
                "/points/draco": topic("point_cloud_interfaces/CompressedPointCloud2"),
            },
            "/points/draco is a .*CompressedPointCloud2.*point_cloud_transport republish",
        ),
    ],
)
def test_a_radar_or_a_depth_camera_is_not_taken_for_the_lidar_unless_it_is_named(topics, words):
    with pytest.raises(DataError, match=words):
        cameras({**CAMERA, **topics})
    name = next(iter(topics))
    assert cameras({**CAMERA, **topics}, **{"lidar.topic": name})[0].lidars[0].topic == name


@pytest.mark.parametrize("frame", ["cam", ""])
def test_a_camera_does_not_borrow_a_camera_info_that_its_frame_cannot_tell_from_its_own(frame):
    with pytest.raises(DataError, match="no sensor_msgs/CameraInfo topic for /wide/image_raw"):
        cameras(
            {**SOUND, "/wide/image_raw": image(frame)}, **{"camera.image_topic": "/wide/image_raw"}
        )


@pytest.mark.parametrize(
    ("name", "changes", "rectified"),
    [
        ("image_rect_color", {}, True),
        ("rectified/image", {}, True),
        ("image_rect", {"camera.raw": True}, False),
        ("image_corrected", {}, False),
        ("image_not_rectified", {}, False),
    ],
)
def test_a_topics_name_says_that_it_is_rectified(name, changes, rectified):
    assert (
        Camera(settings(**{"camera.image_topic": f"/cam/{name}"}, **changes)).rectified == rectified
    )


@pytest.mark.parametrize(
    ("topics", "changes", "motion"),
    [
        (["/odom"], {}, Motion("/odom", found=True)),
        (["/a", "/b"], {}, Motion(found=True, rivals=("/a", "/b"))),
        (["/a", "/b"], {"motion.odometry_topic": "b"}, Motion("/b")),
        (["/odom"], {"motion.fixed_frame": "/map"}, Motion(fixed_frame="map")),
        (["/odom"], {"motion.source": "none"}, Motion()),
    ],
)
def test_the_source_of_motion(topics, changes, motion):
    assert cameras({**SOUND, **dict.fromkeys(topics, ODOMETRY)}, **changes)[0].motion == motion


def test_one_pose_for_several_cameras_is_refused_and_one_in_each_section_is_not(tmp_path):
    two = {**SOUND, "/rear/image_raw": image("rear"), "/rear/camera_info": info("rear")}
    with pytest.raises(SettingsError, match="each camera's own section"):
        cameras(two, cameras=["all"], camera_from_lidar=POSE)
    right = topic("sensor_msgs/CameraInfo", "cam", p=[0, 0, 0, -30] + [0] * 8)
    stereo = {**two, "/rear/image_raw": image(), "/rear/camera_info": right}
    assert len(cameras(stereo, cameras=["all"], camera_from_lidar=POSE)) == 2
    own = [settings(cameras=[name], camera_from_lidar=POSE) for name in ("cam", "rear")]
    (tmp_path / "rig.yaml").write_text(cameras_text(own))
    assert "camera_from_lidar" not in (tmp_path / "rig.yaml").read_text().split("/cam/")[0]
    both = cameras(
        two, lambda name: camera_parameters(tmp_path / "rig.yaml", "", name), cameras=["all"]
    )
    assert [list(camera.lidars[0].camera_from_lidar) for camera in both] == [POSE] * 2


def test_each_lidars_pose_and_offset_is_stored_and_leaves_the_others_alone():
    camera = Camera(settings(**{"lidar.extra_topics": ["a", "b"], "sync.lidar_offset_s": 0.5}))
    camera = camera.calibrated(2, rigid(None, (1, 2, 3)), 0.02).calibrated(0, np.eye(4), -0.01)
    assert [lidar.offset_s for lidar in camera.lidars] == pytest.approx([0.49, 0.5, 0.52])
    assert [lidar.camera_from_lidar[:3] for lidar in camera.lidars] == [(0, 0, 0), (), (1, 2, 3)]
    with pytest.raises(SettingsError, match="makes 14 numbers, not 7"):
        updated(camera.settings, {"lidar.extra_poses": POSE})
