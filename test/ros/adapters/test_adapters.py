"""ROS's own libraries. The wheels lack them, so these run on a machine with ROS 2."""

import importlib.util

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from live import LATCHED, NO_MEMORY
from rigs import SECOND, START_NS, Rig, box, tf, varied, wall

from jetson_completion_core.geometry.transforms import rigid
from jetson_completion_core.sensors.clouds import stamp_ns
from jetson_completion_core.sensors.images import decode_depth
from jetson_completion_ros.messages import MESSAGES, message_class


def needs(*packages):
    missing = [package for package in packages if not importlib.util.find_spec(package)]
    return pytest.mark.skipif(bool(missing), reason=f"needs ROS 2's {' and '.join(missing)}")


def is_right(depth, rig):
    return (
        np.abs(decode_depth(depth) - np.nan_to_num(rig.outputs(**NO_MEMORY).depth_m)).max() < 0.01
    )


@needs("message_filters")
@pytest.mark.parametrize("policy", ["approximate", "exact"])
def test_message_filters_pair_and_go_on_after_a_loop(start, rig, policy):
    changes = {"sync.policy": policy, "sync.queue_size": 3, **NO_MEMORY}
    live = start(rig.settings(**changes)).connect()
    assert is_right(live.depth(rig), rig)
    for _ in range(5):  # Fills the image queue with stamps that a looping bag never reaches again.
        live.time_ns += SECOND
        live.player.publishers["/camera/image"].publish(rig.image(live.time_ns, MESSAGES))
    live.time_ns = START_NS - 1000 * SECOND
    assert stamp_ns(live.depth(rig)) < START_NS


@needs("tf2_ros")
def test_tf2_gives_the_mounting_and_the_motion(start, player, rig):
    def publish(topic, time_ns, parent, child, pose):
        link = MESSAGES.transform(MESSAGES.header(time_ns, parent), child, pose)
        player.publishers[topic].publish(MESSAGES.new("tf2_msgs/TFMessage", transforms=[link]))

    live = start(
        rig.settings(
            **{"camera_from_lidar": [], "sync.rate": "camera", "motion.fixed_frame": "odom"},
            **NO_MEMORY,
        )
    ).connect()
    for topic, qos in ("/tf_static", LATCHED), ("/tf", 10):
        player.advertise(topic, message_class("tf2_msgs/TFMessage"), qos)
    live.says("dropped as no_transform", lambda: live.send(rig))
    publish("/tf_static", 0, "camera", "lidar", rig.camera_from_lidar)
    assert is_right(live.depth(rig), rig)
    live.send(varied(rig, 1))  # One scan sent often would look frozen once the rig moves.
    for step in range(3):
        time_ns = live.time_ns + step * SECOND // 10
        publish("/tf", time_ns, "odom", "camera", rigid(None, (0, 0, step / 2)))
        player.spin(0.2)
        nearer = Rig([wall(20 - step / 2), box(5 - step / 2)])
        player.publishers["/camera/image"].publish(nearer.image(time_ns, MESSAGES))
        player.spin(0.2)
    player.wait_for(lambda: stamp_ns(live.depths[-1][0]) == time_ns, "depth")
    assert decode_depth(live.depths[-1][0])[96, 160] == pytest.approx(4, abs=0.05)


@needs("tf2_ros")
def test_a_node_in_a_namespace_hears_tf_static(start, player, rig):
    live = start(rig.settings(camera_from_lidar=[], **NO_MEMORY), "-r", "__ns:=/front")
    mounting = tf("camera", "lidar", rig.camera_from_lidar, messages=MESSAGES)
    player.advertise("/tf_static", type(mounting), LATCHED)
    player.publishers["/tf_static"].publish(mounting)
    assert is_right(live.connect(namespace="/front").depth(rig), rig)


@needs("livox_ros_driver2")
def test_a_livox_custom_msg_gives_the_depth_that_its_cloud_gives(start, player, rig):
    scan, point = (message_class(f"livox_ros_driver2/Custom{name}") for name in ("Msg", "Point"))
    points = [point(x=x, y=y, z=z) for x, y, z in np.nan_to_num(rig.points_m).tolist()]

    def as_livox(topic, message):
        if topic != "/lidar/points":
            return message
        return scan(header=message.header, point_num=len(points), points=points)

    live = start(rig.settings(**NO_MEMORY)).connect(points="livox_ros_driver2/CustomMsg")
    assert is_right(live.depth(rig, spoil=as_livox), rig)


@needs("cv_bridge", "sensor_msgs_py")
def test_cv_bridge_and_sensor_msgs_py_decode_as_the_core_does(start, rig):
    def as_bgr(topic, message):
        if topic == "/camera/image":
            message = MESSAGES.image(message.header, rig.rgb[..., ::-1])
            message.encoding = "bgr8"
        return message

    def cut(topic, message):
        if topic != "/camera/camera_info":
            message.data = message.data[:50] if topic == "/camera/image" else message.data
        return message

    live = start(rig.settings(decoder="ros", **NO_MEMORY)).connect()
    assert is_right(live.depth(rig, spoil=as_bgr), rig)
    live.says("cv_bridge cannot read the image", lambda: live.send(rig, cut))


@pytest.mark.skipif(bool(importlib.util.find_spec("tf2_ros")), reason="tf2_ros is installed")
def test_without_tf2_ros_the_node_says_what_to_set(start, rig):
    status, log = start(rig.settings(camera_from_lidar=[])).ends()
    assert (status, "install it, or set camera_from_lidar" in log) == (1, True)
