"""The node's process: starting, signals, and an exit status that launch can act on."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Sequence

from jetson_completion_core.errors import CompletionError
from jetson_completion_core.extras import install_hints

from .heap import release_free_memory, share_one_heap
from .threads import keep_libraries_from_spinning

_STOPS = (signal.SIGINT, signal.SIGTERM)
_WAIT_S = 0.1  # The longest sleep, after which signals and overdue frames are seen to.
_SERVE_S = 5.0  # Without a request, the executor has only ROS's warnings of unfitting QoS to log.
_RELEASE_S = 30.0  # Between two releases of free memory.


def main(argv: Sequence[str] | None = None) -> int:
    """Run until a signal, which gives 0, or a failure, which gives 1 and names its cause."""
    share_one_heap()
    signals: list[int] = []
    for number in _STOPS:
        signal.signal(number, lambda number, _: signals.append(number))
    try:
        with install_hints():
            keep_libraries_from_spinning()
            _run(list(sys.argv if argv is None else argv), signals)
    except (CompletionError, OSError, ModuleNotFoundError) as error:
        advice = (
            "; source ROS 2's setup.bash first" if getattr(error, "name", "") == "rclpy" else ""
        )
        print("error:", *f"{error}{advice}".split(), file=sys.stderr)
        return 1
    finally:
        for number in _STOPS:  # launch repeats a Ctrl-C that the terminal has already sent.
            signal.signal(number, signal.SIG_IGN)
    return 0


def _run(argv: list[str], signals: list[int]) -> None:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    from .arguments import in_namespace, readable_by_rcl
    from .dds import PROFILE_VARIABLE, fastdds_profile
    from .node import CompletionNode

    os.environ[PROFILE_VARIABLE] = fastdds_profile(os.environ)
    # The network's thread needs the interpreter between two launches, and by default may wait 5 ms.
    sys.setswitchinterval(0.001)
    handlers = [signal.getsignal(number) for number in _STOPS]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            rclpy.init(args=readable_by_rcl(argv, Path(scratch)))
        except RuntimeError as error:
            raise CompletionError(f"ROS cannot start: {error}") from error
    for number, handler in zip(_STOPS, handlers):
        # rclpy's own handlers would shut the context down while the workers still publish.
        signal.signal(number, handler)
    core_log = logging.getLogger("jetson_completion_core")
    core_log.setLevel(logging.INFO)
    node = CompletionNode()
    core_log.addHandler(_ToRos(node.get_logger()))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            node.start(lambda space: readable_by_rcl(in_namespace(argv, space), Path(scratch)))
        for camera_node in node.camera_nodes:
            executor.add_node(camera_node)
        gc.freeze()  # Or a full collection would go through all that is loaded, and hold up a frame.
        served_s = released_s = time.monotonic()
        while not signals:
            requested = node.wait(_WAIT_S)
            if requested or time.monotonic() - served_s > _SERVE_S:
                served_s = time.monotonic()
                _serve(executor)
            node.take_messages()
            node.poll()
            if time.monotonic() - released_s > _RELEASE_S:
                released_s = time.monotonic()
                release_free_memory()
    finally:
        if not node.stop():  # An engine build cannot be interrupted. It has written nothing yet.
            print("stopped in the middle of a build or an inference", file=sys.stderr)
            failure = sys.exc_info()[1]
            if failure:
                print("error:", failure, file=sys.stderr)
            os._exit(1 if failure else 0)
        core_log.handlers.clear()
        executor.shutdown()
        for each in (*node.camera_nodes, node):
            each.destroy_node()
        rclpy.try_shutdown()


def _serve(executor: Any) -> None:
    """Run the callbacks that are ready, in one round."""
    from rclpy.executors import TimeoutException

    with contextlib.suppress(TimeoutException):  # It marks the end of the round.
        while True:
            handler, _, _ = executor.wait_for_ready_callbacks(timeout_sec=0)
            handler()
            handler.result()  # Raises what the callback raised.


class _ToRos(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:  # rclpy ties a severity to each line that logs.
            self._logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())
