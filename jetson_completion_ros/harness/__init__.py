"""Runs the real node on loopback, for the demo and the soak test."""

from __future__ import annotations

from typing import Any


class LiveNode:
    """The commands' `Harness`. It imports late, so that rclpy is not in the benchmark's memory."""

    def messages(self) -> Any:
        from ..messages import MESSAGES

        return MESSAGES

    def play(self, *arguments: Any) -> Any:
        from .loopback import play_through_node

        return play_through_node(*arguments)

    def soak(self, *arguments: Any) -> tuple[dict[str, Any], str]:
        from .soak import report, soak_test

        figures = soak_test(*arguments)
        return figures, report(figures)
