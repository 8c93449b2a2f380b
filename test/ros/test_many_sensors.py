"""Several cameras and LiDARs in the real node, over real DDS."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from robots import EXTRA, MAIN, MS, TwoLidars

from jetson_completion_core.geometry.transforms import to_pose
from jetson_completion_core.sensors.images import decode_depth
from jetson_completion_ros.messages import MESSAGES, message_class

PARAMETERS = """\ufeff/**:
  ros__parameters:
    cameras: [front, rear]
    backend: classical
    lidar: {topic: %s, extra_topics: [%s]}
/front/jetson_completion:
  ros__parameters:
    camera.image_topic: /front/image_raw
    camera_from_lidar: %s
/rear/jetson_completion:
  ros__parameters:
    camera.image_topic: /rear/image_raw
    output.max_depth_m: 10
"""


@pytest.fixture
def robot(tmp_path, monkeypatch):
    robot = TwoLidars()
    shutil.copy(Path(__file__).parents[1] / "doubles/static_tf/tf2_ros.py", tmp_path)
    (tmp_path / "links.pickle").write_bytes(pickle.dumps(robot.links()))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return robot


def parameters(robot):
    return PARAMETERS % (MAIN, EXTRA, list(to_pose(robot.camera_from["low"])))


def test_two_cameras_and_two_lidars_and_each_of_them_may_stop(start, player, robot):
    live = start(parameters(robot).encode(), "-r", "__ns:=/bot")
    makers = {
        MAIN: ("PointCloud2", lambda *arguments: robot.cloud("low", *arguments)),
        EXTRA: ("PointCloud2", lambda *arguments: robot.cloud("high", *arguments)),
    }
    for name in "front", "rear":
        makers[f"/{name}/camera_info"] = "CameraInfo", robot.rig.info
        makers[f"/{name}/image_raw"] = "Image", robot.rig.image
    for topic, (kind, _) in makers.items():
        player.advertise(topic, message_class(f"sensor_msgs/{kind}"))
    front = player.listen("/bot/front/depth/dense", "sensor_msgs/Image")
    rear = player.listen("/bot/rear/depth/dense_mm", "sensor_msgs/Image")
    reports = player.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")

    def send_until(condition, what):
        def step():
            live.time_ns += 100 * MS
            for topic, (_, make) in makers.items():
                player.publishers[topic].publish(make(live.time_ns, MESSAGES))
            player.spin(0.1)
            return condition()

        for heard in front, rear, reports:
            heard.clear()
        player.wait_for(step, what)

    def says(camera, text):
        statuses = (message.status[0] for message, _ in reports)
        return any(s.name == f"bot/{camera}/jetson_completion" and text in str(s) for s in statuses)

    def right_half():
        return (decode_depth(front[-1][0])[:, 200:] > 0).any()

    send_until(lambda: len(rear) > 5 and len(front) > 5 and right_half(), "both cameras' depth")
    robot.assert_whole(decode_depth(front[-1][0]))
    assert 2900 < np.frombuffer(rear[-1][0].data, "<u2").max() <= 10000
    subscribers = {
        each.node_namespace for each in player.node.get_subscriptions_info_by_topic(MAIN)
    }
    assert subscribers == {"/bot"}

    del makers["/rear/image_raw"]
    send_until(lambda: says("rear", "no image has arrived for") and len(front) > 5, "front alone")
    assert not says("front", "no image has arrived")

    del makers[EXTRA]
    send_until(
        lambda: says("front", "'/high/points' sent no scan") and front and not right_half(),
        "one LiDAR",
    )

    client = player.node.create_client(SetParameters, "/bot/jetson_completion/set_parameters")
    player.wait_for(client.service_is_ready, "the parameter service")

    def set_limit(name, metres):
        limit = Parameter(f"output.{name}_depth_m", value=metres).to_parameter_msg()
        reply = client.call_async(SetParameters.Request(parameters=[limit]))
        player.wait_for(reply.done, "the reply")
        return reply.result().results[0]

    refused = set_limit("min", 12.0)
    assert not refused.successful and "camera 'rear'" in refused.reason
    assert set_limit("max", 0.0).successful  # No change for this node, but one for the rear camera.
    assert set_limit("min", 12.0).successful and set_limit("min", 0.0).successful
    assert set_limit("max", 5.0).successful
    send_until(lambda: front and not (decode_depth(front[-1][0]) > 5).any(), "the new limit")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("output.max_depth_m: 10", "camera.mask_file: no.png", "camera 'rear': camera.mask_file"),
        ("/rear/image_raw", "/rear image", "'/rear image' is not a valid name"),
    ],
)
def test_a_wrong_parameter_names_its_camera(start, robot, old, new, message):
    status, log = start(parameters(robot).replace(old, new).encode()).ends()
    assert (status, message in log, "Traceback" in log) == (1, True, False)
