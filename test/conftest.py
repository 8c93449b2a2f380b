import os
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

ROOT = str(Path(__file__).resolve().parents[1])
sys.path.insert(0, ROOT)  # The checkout, not an installed copy.
# The tests' networks are tiny, and threads that wait for each other crawl on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# These start first, so that no worker is left with a long file at the end.
SLOWEST = "test/ros/", "test/core/learning/", "test/core/calibration/"
DATA = Path(__file__).resolve().parents[2] / "shared/data"


def compile_the_checkout():
    """Compiles the checkout's C++ if it has changed, or if colcon has built it only elsewhere."""
    frame = Path(ROOT, "jetson_completion_core/frame")
    module = frame / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    changed_s = max(int(path.stat().st_mtime) for path in frame.glob("native/*"))
    if not module.exists() or module.stat().st_mtime < changed_s:
        with tempfile.TemporaryDirectory() as scratch:
            build = "build_ext", "--inplace", "--build-temp", scratch, "--build-lib", scratch
            subprocess.run([sys.executable, "setup.py", "--quiet", *build], cwd=ROOT, check=True)


compile_the_checkout()  # Before any hook, because the folders' own conftest.py files import it.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share fixtures. ROS tests go by the clock, so they take turns."""
    items.sort(key=lambda item: not item.nodeid.startswith(SLOWEST))
    for item in items:
        file = item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group("ros" if file.startswith("test/ros/") else file))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """A log may name a path that is not UTF-8, which xdist cannot send between its processes."""
    report = (yield).get_result()
    report.sections = [
        (name, text.encode(errors="replace").decode()) for name, text in report.sections
    ]


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which is not part of the project."""
    if not DATA.is_dir():
        pytest.skip(f"the real recordings are not in {DATA}")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with mock.patch.dict(
        os.environ,
        XDG_CACHE_HOME=str(tmp_path_factory.mktemp("cache")),
        ROS_LOG_DIR=str(tmp_path_factory.mktemp("ros_log")),
        PYTHONPATH=os.pathsep.join(filter(None, [ROOT, os.environ.get("PYTHONPATH")])),
    ):
        yield


@pytest.fixture(scope="session")
def open_sessions():
    return {}


@pytest.fixture(autouse=True)
def shared_sessions(request, open_sessions):
    """Hundreds of tests open the same model, which takes ONNX Runtime longer than a small frame.

    The tests of the backends themselves open their own.
    """
    if "/inference/" in request.node.nodeid:
        yield
        return
    from jetson_completion_core.inference.backends.onnx_runtime import OnnxRuntimeBackend

    real = OnnxRuntimeBackend._open

    def opened(backend, content, shape=(), optimised=True):
        key = hash(content), shape, optimised, backend._threads
        session = open_sessions.pop(key, None) or real(backend, content, shape, optimised)
        open_sessions[key] = session  # The most recent one is last.
        if len(open_sessions) > 32:
            del open_sessions[next(iter(open_sessions))]
        return session

    with mock.patch.object(OnnxRuntimeBackend, "_open", opened):
        yield


@pytest.fixture
def cli(capsysbinary):
    """Runs a command, checks its exit status, and returns all that it printed."""
    from jetson_completion_core.commands import main
    from jetson_completion_ros.harness import LiveNode

    def run(*words, status=0):
        try:
            code = main([str(word) for word in words], LiveNode() if find_spec("rclpy") else None)
        finally:  # pytest 4.6 fails on bytes that are left unread.
            printed = os.fsdecode(b"".join(capsysbinary.readouterr()))
        assert code == status, printed
        return printed

    return run


@pytest.fixture(scope="session")
def kitti_bag(data, tmp_path_factory):
    pytest.importorskip("rosbags")
    from jetson_completion_core.commands import main

    path = tmp_path_factory.mktemp("kitti") / "bag"
    assert main(["make-bag", str(data / "kitti_raw"), "--out", str(path)]) == 0
    return path
