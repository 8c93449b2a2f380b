"""Runs a bag's player when the node is ready for it. The arguments are the player's command."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from typing import Any, Sequence

from .harness.loopback import Player
from .messages import message_class


def play(command: Sequence[str]) -> int:
    """Returns the player's exit status.

    The first frame may start an engine's build, which outlasts a short bag. The launch must not
    end then, or the engine would never be finished. So the bag is played again after the build.
    """
    with contextlib.closing(Player(os.environ)) as listener:
        _is_building(listener)
        while True:
            status = _run(command)
            if status or not _is_building(listener):
                return status
            print("the bag will be played again when the engine has been built", flush=True)
            while _is_building(listener):
                pass


def _is_building(listener: Player) -> bool:
    """Waits for two more reports from one of our cameras, so that every other has reported too."""
    names: list[str] = []
    keys: set[str] = set()

    def take(report: Any) -> None:
        for status in report.status:
            own = {value.key for value in status.values}
            if "backend_reason" in own:  # Other nodes report on this topic too.
                names.append(status.name)
                keys.update(own)

    kind = message_class("diagnostic_msgs/DiagnosticArray")
    subscription = listener.node.create_subscription(kind, "/diagnostics", take, 50)
    while len(set(names)) == len(names):
        listener.spin(0.05)
    listener.node.destroy_subscription(subscription)
    return "warning.backend" in keys


def _run(command: Sequence[str]) -> int:
    with subprocess.Popen(command) as process:
        try:
            return process.wait()
        finally:
            process.send_signal(signal.SIGINT)  # launch signals only the processes that it started.


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(play(sys.argv[1:]))
