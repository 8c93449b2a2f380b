import copy
import os
import queue
import select
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from live import BEST_EFFORT, LATCHED, NO_MEMORY
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rigs import SECOND, START_NS, Rig

from jetson_completion_core.commands.make_bag import records as make_bag
from jetson_completion_core.datasets import kitti_raw
from jetson_completion_core.depth_images import read_depth
from jetson_completion_core.geometry.transforms import rigid, to_pose
from jetson_completion_core.pipeline.outputs import TOPICS
from jetson_completion_core.rig.parameter_file import parameter_text
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.clouds import stamp_ns
from jetson_completion_core.sensors.images import decode_depth
from jetson_completion_core.sensors.messages import Messages
from jetson_completion_core.settings import entries
from jetson_completion_ros import node, threads
from jetson_completion_ros.camera import RosCamera
from jetson_completion_ros.messages import MESSAGES, RclpyMessages, message_class
from jetson_completion_ros.shared import Shared


def test_kitti_in_gives_the_depth_that_replay_gives(start, player, data, cli, tmp_path):
    pytest.importorskip("rosbags")
    from jetson_completion_core.bags.writer import BagWriter

    p, camera_from_lidar = kitti_raw.read_rig(kitti_raw.find_drives(data / "kitti_raw")[0])
    live = start(PipelineSettings(camera_from_lidar=to_pose(camera_from_lidar))).connect()
    infos = player.listen("/depth/camera_info", "sensor_msgs/CameraInfo")
    with BagWriter(tmp_path / "bag") as writer:  # The node is sent no odometry and no TF.
        for record in make_bag.kitti_records(data / "kitti_raw", BagWriter.messages):
            if record.topic in player.publishers:
                writer.write(record.topic, record.time_ns, record.message)
    flags = "--params", tmp_path / "params.yaml", "--out", tmp_path, "--score-every", 99
    cli("replay", tmp_path / "bag", *flags)
    player.spin(0.5)
    records = [
        r
        for r in make_bag.kitti_records(data / "kitti_raw", _WithoutTf())
        if r.topic in player.publishers
    ]
    for count in range(1, 11):
        player.play(records[3 * count - 3 : 3 * count])
        player.wait_for(lambda count=count: len(live.depths) == len(infos) == count, "depth")
    for (depth, _), (info, _), image in zip(live.depths, infos, records[2::3]):
        assert depth.header == info.header == image.message.header
        assert (depth.encoding, depth.width, depth.height, info.width, info.height) == (
            "32FC1",
            *(1242, 375) * 2,
        )
        assert np.reshape(info.k, (3, 3)) == pytest.approx(p[:, :3])
        assert (np.reshape(info.p, (3, 4))[:, :3] == np.reshape(info.k, (3, 3))).all()
        assert not any(info.d) and list(info.r) == [1, 0, 0, 0, 1, 0, 0, 0, 1]
        depth_m = np.frombuffer(depth.data, np.float32).reshape(375, 1242)
        assert np.isnan(depth_m[:100]).all() and 5 < depth_m[360, 600] < 8
        assert (
            np.abs(
                np.nan_to_num(depth_m) - read_depth(tmp_path / f"depth/{stamp_ns(depth)}.png")
            ).max()
            <= 1 / 256
        )
    live.process.send_signal(signal.SIGINT)
    status, log = live.ends()
    assert (status, "Traceback" in log) == (0, False)


class _WithoutTf(RclpyMessages):
    """The wheels have no tf2_msgs."""

    def new(self, kind, **fields):
        return (Messages() if kind.startswith("tf2") else super()).new(kind, **fields)


def test_best_effort_sensors_a_namespace_and_every_output(start, player, rig):
    content = parameter_text(rig.settings(**NO_MEMORY)).replace("/**", "jetson_completion")
    content += "/rear/jetson_completion:\n  ros__parameters:\n    backend: classical\n"
    live = start(content.encode(), "-r", "__ns:=/front").connect(BEST_EFFORT, "/front")
    heard = {
        topic: player.listen(f"/front/depth/{topic}", f"sensor_msgs/{kind}")
        for topic, kind in TOPICS.items()
    }
    player.wait_for(lambda: live.send(rig) or all(heard.values()), "every output")
    expected = rig.outputs(**NO_MEMORY)
    for topic, ((message, _), *_) in heard.items():
        assert str(message.header.frame_id) == "camera"
        if topic != "camera_info":
            assert message.data == expected.message(topic, MESSAGES, 0).data
    (obstacles,) = [each for each in player.node.subscriptions if each.topic.endswith("obstacles")]
    player.node.destroy_subscription(obstacles)  # This scene has no floor, which would be reported.
    rng = np.random.default_rng(0)

    def send_a_new_frame():  # The same frame again and again would be reported as a frozen sensor.
        noisy = copy.copy(rig)
        noisy.rgb = rig.rgb ^ rng.integers(0, 2, rig.rgb.shape, np.uint8)
        noisy.points_m = rig.points_m + rng.normal(0, 0.001, rig.points_m.shape)
        live.send(noisy)

    status, values = live.says("publishing at", send_a_new_frame)
    assert (status.level, status.name) == (b"\0", "front/jetson_completion")
    assert "ONNX Runtime" in values["backend"] and float(values["latency_from_arrival_ms"]) > 0


def test_it_outlives_bad_messages_a_silence_a_loop_and_a_new_resolution(start, rig):
    def cut(topic, message):
        if topic == make_bag.POINTS:
            message.data = message.data[:50]
        return message

    live = start(rig.settings()).connect(noisy=True)
    assert live.says("no image has arrived;")[0].level == b"\3"
    live.depth(rig)
    live.send(rig, cut)
    assert live.says("dropped as short_data")[1]["dropped.short_data"] == "1"
    assert live.says("no image has arrived for")[0].level == b"\3"
    live.time_ns = START_NS - 4 * SECOND
    assert live.depth(rig).width == 320
    assert live.depth(Rig(camera=rig.camera.resized(160, 96))).width == 160
    live.process.send_signal(signal.SIGTERM)
    assert live.ends()[0] == 0


def test_compressed_images_and_a_camera_info_that_was_published_once(start, player, rig):
    def compressed(topic, message):
        data = MESSAGES.sequence(cv2.imencode(".png", rig.rgb[..., ::-1])[1].ravel())
        return (
            MESSAGES.new(
                "sensor_msgs/CompressedImage", header=message.header, format="png", data=data
            )
            if topic == make_bag.IMAGE
            else message
        )

    once = player.node.create_publisher(message_class("sensor_msgs/CameraInfo"), "/once", LATCHED)
    once.publish(rig.info(START_NS, MESSAGES))
    live = start(rig.settings(**NO_MEMORY), "-r", "camera_info:=/once")
    player.node.create_subscription(
        message_class("sensor_msgs/CameraInfo"), make_bag.CAMERA_INFO, id, 1
    )
    depth = live.connect(image="CompressedImage").depth(rig, spoil=compressed)
    assert (decode_depth(depth) == np.nan_to_num(rig.outputs(**NO_MEMORY).depth_m)).all()


def test_a_topic_of_the_wrong_type_is_named(start, player, rig):
    player.node.create_publisher(message_class("sensor_msgs/LaserScan"), make_bag.POINTS, 1)
    live = start(rig.settings())
    live.reports = player.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    assert "is a sensor_msgs/LaserScan" in live.says("LaserScan")[0].message


def test_at_the_cameras_rate_odometry_moves_the_scan_even_after_a_stall(start, player, rig):
    changes = {
        "sync.rate": "camera",
        "motion.odometry_topic": "/odom",
        "motion.body_from_lidar": [0] * 6 + [1],
    }
    live = start(rig.settings(**changes)).connect(noisy=True)
    player.advertise("/odom", message_class("nav_msgs/Odometry"), 100)
    live.depth(rig)
    # DDS loses what is sent while a process is being stopped, and sends it again in any order.
    live.process.send_signal(signal.SIGSTOP)  # The image must not overtake the poses that queue up.
    os.waitpid(live.process.pid, os.WUNTRACED)
    for step in range(41):
        time_ns = live.time_ns + step * SECOND // 200
        header = MESSAGES.header(time_ns, "odom")
        player.publishers["/odom"].publish(
            MESSAGES.odometry(header, "base", rigid(None, (step / 40, 0, 0)))
        )
    player.publishers[make_bag.IMAGE].publish(rig.image(time_ns, MESSAGES))
    live.process.send_signal(signal.SIGCONT)
    player.wait_for(lambda: stamp_ns(live.depths[-1][0]) == time_ns, "depth")
    assert decode_depth(live.depths[-1][0])[96, 160] == pytest.approx(4, abs=0.05)


def test_poses_that_are_timed_by_their_arrival_do_not_wait_for_a_frame(player, rig):
    def urgent_topics(clock):
        changes = {"motion.odometry_topic": "/odom", "motion.body_from_lidar": [0] * 6 + [1]}
        settings = rig.settings(backend="classical", **{"sync.clock": clock}, **changes)
        shared = Shared(player.node, settings)
        camera = RosCamera(player.node, settings, shared)
        camera.use(camera.intake.camera)
        for worker in (camera.stages, shared.assessing, *shared.networks.values()):
            assert worker.stop(20)
        return [each.topic.lstrip("/") for each in camera.urgent_inputs]

    assert urgent_topics("stamp") == ["image", "points"]
    assert urgent_topics("arrival") == ["image", "points", "odom"]


@pytest.mark.parametrize(("due_ms", "slept_s"), [(50, 0.048), (1, 0.1), (-500, 0.1), (900, 0.1)])
def test_it_wakes_once_just_before_a_scan_is_due(monkeypatch, due_ms, slept_s):
    camera = SimpleNamespace(scan_due_ns=SECOND + due_ms * 10**6)
    waiting = SimpleNamespace(_cameras={"": camera}, camera_nodes=[], services=[], context=None)
    waiting._urgent, timeouts_s = list, []
    monkeypatch.setattr(node, "time", SimpleNamespace(monotonic_ns=lambda: SECOND))
    monkeypatch.setattr(node, "wait_for_any", lambda *given: timeouts_s.append(given[-1]))
    node.CompletionNode.wait(waiting, 0.1)
    assert timeouts_s == [slept_s]


@pytest.mark.parametrize(
    ("scan_ms", "network_ms", "busy"),
    [(40, -60, False), (3, -60, True), (80, 2, True), (80, 15, False)],
)
def test_the_watch_also_yields_to_work_that_is_about_to_begin(
    monkeypatch, scan_ms, network_ms, busy
):
    stages = SimpleNamespace(busy_s=0, network_due_ns=SECOND + network_ms * 10**6)
    idle = SimpleNamespace(stages=stages, scan_due_ns=SECOND + scan_ms * 10**6, _traffic_ns=0)
    clock = SimpleNamespace(monotonic_ns=lambda: SECOND)
    monkeypatch.setattr("jetson_completion_ros.camera.time", clock)
    assert RosCamera._is_busy(idle) == busy


def test_an_image_is_decoded_before_its_scan_comes(player, rig, monkeypatch):
    decoded, settings = queue.Queue(), rig.settings(backend="classical")
    shared = Shared(player.node, settings)
    camera = RosCamera(player.node, settings, shared)
    monkeypatch.setattr(camera.stages, "offer", lambda *_: None)  # So no frame decodes its image.
    monkeypatch.setattr(shared.decoder, "image", lambda message: decoded.put(message) or rig.rgb)
    info, images, clouds = (each.listeners[0] for each in camera.inputs)
    info.take(rig.info())
    for number in range(3):
        image = rig.image(START_NS + number * SECOND // 10)
        images.take(image)
        if number < 2:
            clouds.take(rig.cloud(stamp_ns(image)))
    for job in shared.held:
        job()
    assert decoded.get(timeout=20) is image
    for worker in (camera.stages, shared.assessing, *shared.networks.values()):
        assert worker.stop(20)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_library_has_a_pool_and_the_watch_yields_to_frames(start, rig, monkeypatch):
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        monkeypatch.setenv(name, "2")
    live = start(rig.settings(threads=1)).connect()
    live.depth(Rig(camera=rig.camera.resized(1280, 768)))
    tasks = list(Path(f"/proc/{live.process.pid}/task").iterdir())
    names = [(task / "comm").read_text().strip() for task in tasks]
    # A pool's threads would have the name of the thread that started them.
    assert [names.count(name) for name in threads.NAMES] == [1, 1, 1, 1, 1]
    niceness = {name: os.getpriority(os.PRIO_PROCESS, int(t.name)) for name, t in zip(names, tasks)}
    assert niceness[threads.CALIBRATION] == min(niceness[threads.NETWORK] + 10, 19)
    program = (
        "import os, jetson_completion_ros.process as p; p.keep_libraries_from_spinning();"
        "import numpy; square = numpy.ones((300, 300)); square @ square;"
        "print(len(os.listdir('/proc/self/task')))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"1\n"


def test_parameters_as_people_type_them_and_which_may_change(start, player, rig):
    content = (
        "/**:\r\n  ros__parameters:\r\n    support_radius_px: 30\r\n    pixel_budget: 15360.0\r\n"
    )
    live = start(
        content.encode("utf-8-sig"), "-p", "camera_from_lidar:=[0, -0.05, 0, 0.5, -0.5, 0.5, 0.5]"
    ).connect()
    assert np.median(decode_depth(live.depth(rig))[88:104, 152:168]) == pytest.approx(5, abs=0.05)

    def call(kind, name, **request):
        client = player.node.create_client(kind, f"/jetson_completion/{name}")
        assert client.wait_for_service(20)
        future = client.call_async(kind.Request(**request))
        player.wait_for(future.done, "an answer")
        return future.result()

    changes = {
        "output.size": "network",
        "support_radius_px": 20,
        "output.points_stride": 99,
        "backend": "classical",
        "camera_from_lidar": [1.0],
    }
    request = [Parameter(name, value=value).to_parameter_msg() for name, value in changes.items()]
    assert [
        r.successful for r in call(SetParameters, "set_parameters", parameters=request).results
    ] == [True, True, False, False, False]
    assert live.depth(rig).width == 160
    names = [entry.name for entry in entries(PipelineSettings())]
    descriptors = dict(
        zip(names, call(DescribeParameters, "describe_parameters", names=names).descriptors)
    )
    assert all(descriptor.description for descriptor in descriptors.values())
    assert descriptors["sync.queue_size"].integer_range[0].to_value == 200


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("pixel_buget:=5", "did you mean 'pixel_budget'"),
        (f"model:={__file__}", "is not an ONNX model"),
    ],
)
def test_a_wrong_start_exits_with_one_line(start, rig, change, cause):
    status, log = start(rig.settings(), "-p", change).ends()
    assert (status, cause in log, "Traceback" in log) == (1, True, False)


def test_a_stalled_subscriber_does_not_stall_the_node(start, rig):
    listener = (
        "import rclpy, sensor_msgs.msg as m; rclpy.init(); node = rclpy.create_node('stalled');"
        "node.create_subscription(m.Image, '/depth/dense', lambda _: print(flush=True), 1); rclpy.spin(node)"
    )
    live = start(rig.settings()).connect()
    with subprocess.Popen([sys.executable, "-c", listener], stdout=subprocess.PIPE) as stalled:
        try:
            live.player.wait_for(
                lambda: live.send(rig) or select.select([stalled.stdout], [], [], 0)[0],
                "a listener",
            )
            stalled.send_signal(signal.SIGSTOP)
            assert len({stamp_ns(live.depth(rig)) for _ in range(30)}) == 30
        finally:
            stalled.kill()
