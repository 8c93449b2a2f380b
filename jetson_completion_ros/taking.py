"""Waiting for messages and taking them without an executor.

An executor's round costs more than most messages do, and it makes two or three for each message.
rclpy has no public way around that, so this file uses its private parts, and no other file does.
Foxy has them as functions, and later releases as classes.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Sequence

from rclpy.impl.implementation_singleton import rclpy_implementation as _rclpy

_FOXY = not hasattr(_rclpy, "WaitSet")


def wait_for_any(
    subscriptions: Sequence[Any], services: Sequence[Any], context: Any, timeout_s: float
) -> bool:
    """Sleep until a message, a request or the timeout comes. Returns whether a request waits."""
    # Of subscriptions, guard conditions, timers, clients, services and events.
    counts, timeout_ns = (len(subscriptions), 0, 0, 0, len(services), 0), round(timeout_s * 1e9)
    entities = [("subscription", each) for each in subscriptions]
    entities += [("service", each) for each in services]
    with contextlib.ExitStack() as stack:
        capsule = stack.enter_context(context.handle)
        capsules = [stack.enter_context(each.handle) for _, each in entities]
        if _FOXY:
            wait_set = _rclpy.rclpy_get_zero_initialized_wait_set()
            stack.callback(_rclpy.rclpy_destroy_wait_set, wait_set)
            _rclpy.rclpy_wait_set_init(wait_set, *counts, capsule)
            _rclpy.rclpy_wait_set_clear_entities(wait_set)
            for (kind, _), each in zip(entities, capsules):
                _rclpy.rclpy_wait_set_add_entity(kind, wait_set, each)
            _rclpy.rclpy_wait(wait_set, timeout_ns)
            return bool(_rclpy.rclpy_get_ready_entities("service", wait_set))
        wait_set = _rclpy.WaitSet(*counts, context.handle)
        wait_set.clear_entities()
        for kind, each in entities:
            getattr(wait_set, f"add_{kind}")(each.handle)
        wait_set.wait(timeout_ns)
        return bool(wait_set.get_ready_entities("service"))


def deliver_waiting(subscriptions: Iterable[Any]) -> None:
    """Give the waiting messages to their callbacks, one from each subscription in turn.

    None gives more than its queue holds, so a flood on one topic cannot keep this from returning.
    """
    active, rounds = list(subscriptions), 0
    while active:
        rounds += 1
        active = [each for each in active if _deliver(each) and rounds < each.qos_profile.depth]


def _deliver(subscription: Any) -> bool:
    with subscription.handle as capsule:
        if _FOXY:
            taken = _rclpy.rclpy_take(capsule, subscription.msg_type, subscription.raw)
        else:
            taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
    # Foxy gives a pair of None and the metadata for a raw subscription that has no message.
    message = taken and taken[0]
    if message is not None:
        subscription.callback(message)
    return message is not None
