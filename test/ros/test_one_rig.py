"""The node and the commands resolve one rig, and the node follows it as it changes."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from live import BEST_EFFORT
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rigs import SECOND, START_NS, Rig, tf, varied
from robots import EXTRA, MAIN, MS, TwoLidars

from jetson_completion_core.geometry.transforms import apply, rigid, to_pose
from jetson_completion_core.sensors.clouds import stamp_ns
from jetson_completion_core.sensors.images import decode_depth, decode_image
from jetson_completion_ros.harness import loopback
from jetson_completion_ros.harness.loopback import INPUTS
from jetson_completion_ros.messages import MESSAGES, message_class

PARAMETERS = """/**:
  ros__parameters:
    cameras: [front, rear]
    backend: classical
    memory.seconds: 0
    lidar: {topic: %s, extra_topics: [%s], extra_offsets_s: [-7]}
"""
SECTION = """/%s/jetson_completion:
  ros__parameters:
    camera.image_topic: /%s/image_rect
    camera_from_lidar: %s
    lidar.extra_poses: %s
"""


def set_parameter(player, name, value, node="/jetson_completion"):
    client = player.node.create_client(SetParameters, f"{node}/set_parameters")
    player.wait_for(client.service_is_ready, "the parameter service")
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    reply = client.call_async(SetParameters.Request(parameters=parameters))
    player.wait_for(reply.done, "the reply")
    return reply.result().results[0]


def whole_robot(robot, messages, time_ns):
    """No TF; the second LiDAR's clock is 7 s ahead; rectified images, with a lens's CameraInfo."""
    for name in "front", "rear":
        info = robot.rig.info(time_ns, messages)
        info.d = messages.sequence(np.array([-0.3, 0.1, 0, 0, 0]))
        yield f"/{name}/camera_info", info
        yield f"/{name}/image_rect", robot.rig.image(time_ns, messages)
    yield MAIN, robot.cloud("low", time_ns, messages)
    yield EXTRA, robot.cloud("high", time_ns + 7 * SECOND, messages)


def test_one_bag_and_one_file_give_one_input_in_the_node_and_every_command(
    start, player, cli, tmp_path, monkeypatch
):
    pytest.importorskip("rosbags")
    import bags

    from jetson_completion_core.bags import judging
    from jetson_completion_core.bags.bag import Bag
    from jetson_completion_core.bags.layout import Selection
    from jetson_completion_core.datasets.bag import BagFrames

    robot, text, shifts_m = TwoLidars(), PARAMETERS % (MAIN, EXTRA), {"front": 0, "rear": 0.5}
    poses = {
        name: [rigid(None, (0, 0, shift_m)) @ robot.camera_from[lidar] for lidar in ("low", "high")]
        for name, shift_m in shifts_m.items()
    }
    for name, own in poses.items():
        text += SECTION % (name, name, *(list(to_pose(pose)) for pose in own))
    monkeypatch.setattr(loopback, "INPUTS", {})  # The file names the topics.
    live, params = start(text.encode()), tmp_path / "params.yaml"
    content = [[topic, START_NS, m] for topic, m in whole_robot(robot, bags.MESSAGES, START_NS)]
    bag = bags.write(tmp_path / "bag", content)

    for topic, message in whole_robot(robot, MESSAGES, START_NS):
        player.advertise(topic, type(message))
    heard = {name: player.listen(f"/{name}/depth/sparse", "sensor_msgs/Image") for name in poses}

    images = player.listen("/rear/depth/image", "sensor_msgs/Image")

    def send():
        live.time_ns += 100 * MS
        for topic, message in whole_robot(robot, MESSAGES, live.time_ns):
            player.publishers[topic].publish(message)
        player.spin(0.1)
        return min(map(len, heard.values())) > 3

    player.wait_for(send, "both cameras' sparse depth")
    refused = set_parameter(player, "camera_from_lidar", [0.0] * 6 + [1.0])
    assert not refused.successful and "several cameras" in refused.reason

    cli("replay", bag, "--params", params, "--out", tmp_path / "out", "--write-bag")
    frames, judged = BagFrames(bag, Selection(params=str(params))), {}
    with pytest.MonkeyPatch.context() as patch:
        for command, status in (
            (["check", "--overlay", tmp_path / "o.png"], 0),
            (["calibrate", "--out", tmp_path / "c.yaml"], 1),
        ):
            offered = judged[command[0]] = {}
            patch.setattr(
                judging.Evidence,
                "offer",
                lambda _, c, *rest, to=offered: to.setdefault(c.settings.cameras[0], c),
            )
            cli(*command, bag, "--params", params, status=status)
    for name, own in poses.items():
        sparse_m = decode_depth(heard[name][-1][0])
        points_m = [apply(pose, robot.points_m[lidar]) for pose, lidar in zip(own, ("low", "high"))]
        hit = sparse_m > 0
        assert hit[:, :150].sum() > 1000 and hit[:, 170:].sum() > 1000
        assert (
            np.abs(sparse_m - robot.rig.camera.project(np.vstack(points_m)))[hit] < 1e-3
        ).mean() > 0.98
        with Bag(tmp_path / "out/bag") as written:
            replayed = written.message(next(written.read([f"/{name}/depth/sparse"])))
        frame = frames.read(f"{START_NS}_{name}")
        others = [judged[each][name].sparse_m(robot.rig.camera) for each in judged]
        for other_m in (decode_depth(replayed), frame.sparse_m, *others):
            assert np.abs(other_m - sparse_m).max() < 0.005
        assert np.abs(frame.rgb - robot.rig.rgb.astype(int)).mean() < 1.5  # It is stored as JPEG.
    assert (decode_image(images[-1][0]) == robot.rig.rgb).all()


def test_odometry_that_appears_is_found_and_moves_the_scan(start, player, rig):
    changes = {
        "sync.rate": "camera",
        "motion.body_from_lidar": [0] * 6 + [1],
        "backend": "classical",
    }
    live = start(rig.settings(**changes)).connect(noisy=True)
    live.depth(rig)
    player.advertise("/wheels", message_class("nav_msgs/Odometry"))
    live.time_ns += SECOND
    live.depth(varied(rig, 1))
    for step in range(3):
        time_ns = live.time_ns + step * 100 * MS
        pose = rigid(None, (step / 2, 0, 0))
        player.publishers["/wheels"].publish(
            MESSAGES.odometry(MESSAGES.header(time_ns, "odom"), "base", pose)
        )
    player.spin(0.3)
    player.publishers[INPUTS["image"]].publish(varied(rig, 1).image(time_ns, MESSAGES))
    player.wait_for(lambda: stamp_ns(live.depths[-1][0]) == time_ns, "depth")
    assert decode_depth(live.depths[-1][0])[96, 160] == pytest.approx(4, abs=0.05)
    live.says("the rig's motion comes from /wheels")


def test_an_inverted_pose_stops_the_depth_and_the_advice_or_tf_brings_it_back(
    start, player, tmp_path, monkeypatch
):
    rig = Rig()
    shutil.copy(Path(__file__).parents[1] / "doubles/static_tf/tf2_ros.py", tmp_path)
    link = tf("camera", "lidar", rigid(None, (0, 0, 1)) @ rig.camera_from_lidar).transforms
    (tmp_path / "links.pickle").write_bytes(pickle.dumps(link))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    inverted = to_pose(np.linalg.inv(rig.camera_from_lidar))
    live = start(rig.settings(camera_from_lidar=inverted, backend="classical")).connect()
    _, values = live.says("dropped.transform", lambda: live.send(rig))
    player.spin(0.5)
    live.depths.clear()
    for _ in range(5):
        live.send(rig)
    assert not live.depths
    # As `ros2 param set` sends a list of whole numbers and fractions: as text.
    advice = values["blocker.transform"].split("camera_from_lidar: ")[1].split(". ")[0]
    assert set_parameter(player, "camera_from_lidar", advice.replace("0.000000", "0")).successful
    assert decode_depth(live.depth(rig))[96, 160] == pytest.approx(5, abs=0.05)
    assert set_parameter(player, "camera_from_lidar", "").successful
    assert decode_depth(live.depth(rig))[96, 160] == pytest.approx(6, abs=0.05)


def test_a_best_effort_publisher_whose_messages_never_arrive_is_named(start, rig):
    live = start(rig.settings(backend="classical")).connect(BEST_EFFORT)
    status, _ = live.says("has a best-effort publisher, but nothing arrives")
    assert "FASTRTPS_DEFAULT_PROFILES_FILE" in status.message
    live.depth(rig)
