"""The real node, with a pretend GPU that fails in the ways that a real one can."""

import dataclasses
import os
import signal

import pytest

pytest.importorskip("rclpy", reason="neither ROS 2 nor the rclpy wheels are installed")

from rigs import SECOND, Rig

from jetson_completion_core.commands.make_bag.records import CAMERA_INFO, IMAGE, POINTS
from jetson_completion_core.rig.parameter_file import cameras_text
from jetson_completion_ros.harness import loopback
from jetson_completion_ros.messages import MESSAGES, message_class

FAULTY_GPU = """
import pathlib, sys, time
from doubles.gpu import Gpu
from jetson_completion_ros import node

gpu, switch = Gpu("10.3.0"), pathlib.Path(__file__).with_name("fault")
node._HUNG_S = 4

def fault(moment):
    kind = switch.read_text()
    gpu.runs_ok, gpu.gain = kind != "error", float("nan" if kind.startswith("nan") else 1)
    if kind == "nan once":
        switch.write_text("")
    if kind == f"hang in {moment}":
        time.sleep(600)
    for _ in range(15 * (kind == "slow")):
        time.sleep(0.1)

gpu.before_build, gpu.before_run = lambda: fault("build"), lambda: fault("run")
sys.modules.update(gpu.modules())
gpu.libcuda().start()
"""


@pytest.fixture
def faulty(start, rig, tmp_path, monkeypatch):
    (tmp_path / "tensorrt.py").write_text(FAULTY_GPU)
    tests = os.path.dirname(os.path.dirname(__file__))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), tests]), prepend=os.pathsep)

    def run(fault="", namespace="", **changes):
        (tmp_path / "fault").write_text(fault)
        settings = rig.settings(backend="auto", engine_cache=str(tmp_path), **changes)
        cameras = [dataclasses.replace(settings, cameras=(name,)) for name in settings.cameras]
        live = start(cameras_text(cameras).encode() if cameras else settings).connect(
            namespace=namespace
        )
        return live, (tmp_path / "fault").write_text

    return run


def test_a_build_shows_on_diagnostics_and_sigterm_ends_it_with_no_engine_left(
    faulty, rig, tmp_path
):
    live, _ = faulty("hang in build")
    live.says("building a TensorRT engine for 320x192", lambda: live.send(rig))
    live.process.send_signal(signal.SIGTERM)
    assert live.ends()[0] == 0
    assert not list(tmp_path.glob("*.engine*"))


def test_a_camera_that_waits_for_its_engine_holds_up_no_other(faulty, rig, monkeypatch):
    # Only the first camera's topics are remapped to those that `live` publishes.
    remaps = {"/first/image": IMAGE, "/first/camera_info": CAMERA_INFO, "points": POINTS}
    monkeypatch.setattr(loopback, "INPUTS", remaps)
    live, cause = faulty(namespace="/first", cameras=["first", "second"])
    live.depth(rig)
    cause("hang in build")
    small, player = Rig(camera=rig.camera.resized(160, 96)), live.player
    topics = {
        "/second/camera_info": ("CameraInfo", small.info),
        "/second/image": ("Image", small.image),
    }
    for topic, (kind, _) in topics.items():
        player.advertise(topic, message_class(f"sensor_msgs/{kind}"))

    def send_both():
        for topic, (_, make) in topics.items():
            player.publishers[topic].publish(make(live.time_ns + SECOND // 10, MESSAGES))
        live.send(rig)

    status, _ = live.says("building a TensorRT engine for 160x96", send_both)
    assert status.name == "second/jetson_completion"
    assert live.depth(rig).width == 320


def test_one_nan_frame_is_dropped_and_sigterm_ends_an_inference(faulty, rig):
    live, cause = faulty()
    live.depth(rig)
    cause("nan once")
    live.depths.clear()
    live.send(rig)
    assert live.says("bad_output")[1]["dropped.bad_output"] == "1"
    assert not live.depths
    live.depth(rig)
    cause("hang in run")
    live.send(rig)
    live.process.send_signal(signal.SIGTERM)
    assert live.ends()[0] == 0


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("error", "could not run the engine"),
        ("nan", "10 times in a row"),
        ("hang in run", "has not answered"),
    ],
)
def test_a_backend_that_fails_for_good_ends_the_node_with_the_cause(faulty, rig, fault, message):
    live, cause = faulty()
    live.depth(rig)
    cause(fault)
    for _ in range(600):
        if live.process.poll() is None:
            live.send(rig)
    status, log = live.ends()
    assert (status, message in log) == (1, True)


def test_a_pause_of_the_whole_process_is_not_a_hung_backend(faulty, rig):
    live, cause = faulty()
    live.depth(rig)
    cause("slow")
    live.send(rig)
    live.player.spin(0.3)
    live.process.send_signal(signal.SIGSTOP)
    cause("")
    live.player.spin(4.5)
    live.process.send_signal(signal.SIGCONT)
    assert live.depth(rig).width == 320
