"""Calling a function in a new process, so that neither its memory nor its crash stays with us.

multiprocessing would either fork, which CUDA forbids, or run the user's main script again.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, Callable, TypeVar

from ...errors import BackendError

T = TypeVar("T")


def call(function: Callable[..., T], *arguments: Any, timeout_s: float | None = None) -> T:
    """The function's result. If it raises or its process dies, a `BackendError` says how."""
    with tempfile.TemporaryDirectory() as scratch:
        request, answer = Path(scratch, "request"), Path(scratch, "answer")
        request.write_bytes(pickle.dumps((function, arguments)))
        command = [sys.executable, "-m", __name__, str(request), str(answer)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, cwd=Path(__file__).parents[3]
        ) as child:
            try:
                status = child.wait(timeout_s)
            except subprocess.TimeoutExpired as error:
                child.kill()
                raise BackendError(f"its process took over {timeout_s:g} s") from error
        if status:
            how = (
                f"signal {-status} ({signal.strsignal(-status)})"
                if status < 0
                else f"status {status}"
            )
            raise BackendError(f"its process ended with {how}")
        result, problem = pickle.loads(answer.read_bytes())
    if problem:
        raise BackendError(problem)
    return result


def _end_with_the_caller() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _serve(request: Path, answer: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the caller to act on.
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    try:
        function, arguments = pickle.loads(request.read_bytes())
        outcome = function(*arguments), ""
    except Exception as error:
        outcome = None, str(error) or type(error).__name__
    answer.write_bytes(pickle.dumps(outcome))
    os._exit(0)  # ONNX Runtime can crash in its exit handlers on Arm.


if __name__ == "__main__":
    _serve(*map(Path, sys.argv[1:]))
