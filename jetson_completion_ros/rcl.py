"""Waiting for messages, taking them and publishing them, closer to ROS's C library than rclpy does.

An executor's round costs more than most messages do, and it makes two or three for each message.
rclpy's publisher copies a serialised message once more, and stops all Python threads while it sends.
rclpy has no public way around that, so this file uses its private parts, and no other file does.
Foxy has them as functions, and later releases as classes.
"""

from __future__ import annotations

import contextlib
import ctypes
from typing import Any, Iterable, Sequence

import numpy as np
from rclpy.impl.implementation_singleton import rclpy_implementation as _rclpy

_FOXY = not hasattr(_rclpy, "WaitSet")


class _Serialised(ctypes.Structure):
    """rcl_serialized_message_t. Publishing does not use its allocator."""

    _fields_ = (
        ("buffer", ctypes.c_void_p),
        ("length", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t),
        ("allocator", ctypes.c_void_p * 5),
    )


_publish = ctypes.CDLL(_rclpy.__file__).rcl_publish_serialized_message
_publish.argtypes = ctypes.c_void_p, ctypes.POINTER(_Serialised), ctypes.c_void_p


def publish_bytes(publisher: Any, serialised: bytes | np.ndarray) -> None:
    """As `publisher.publish`, but other threads run meanwhile."""
    data = np.frombuffer(serialised, np.uint8)
    message = _Serialised(data.ctypes.data, len(data), len(data))
    with publisher.handle:
        code = _publish(publisher.handle.pointer, message, None)
    if code:
        raise RuntimeError(f"ROS could not publish on {publisher.topic}: rcl's error {code}")


def wait_for_any(
    subscriptions: Sequence[Any], services: Sequence[Any], context: Any, timeout_s: float
) -> bool:
    """Sleep until a message, a request or the timeout comes. Returns whether a request waits.

    No other thread may destroy any of them meanwhile.
    """
    # Of subscriptions, guard conditions, timers, clients, services and events.
    counts, timeout_ns = (len(subscriptions), 0, 0, 0, len(services), 0), round(timeout_s * 1e9)
    if not _FOXY:
        wait_set = _rclpy.WaitSet(*counts, context.handle)
        for each in subscriptions:
            wait_set.add_subscription(each.handle)
        for each in services:
            wait_set.add_service(each.handle)
        wait_set.wait(timeout_ns)
        return bool(wait_set.get_ready_entities("service"))
    with contextlib.ExitStack() as stack:
        wait_set = _rclpy.rclpy_get_zero_initialized_wait_set()
        stack.callback(_rclpy.rclpy_destroy_wait_set, wait_set)
        _rclpy.rclpy_wait_set_init(wait_set, *counts, stack.enter_context(context.handle))
        for kind, entities in ("subscription", subscriptions), ("service", services):
            for each in entities:
                _rclpy.rclpy_wait_set_add_entity(kind, wait_set, stack.enter_context(each.handle))
        _rclpy.rclpy_wait(wait_set, timeout_ns)
        return bool(_rclpy.rclpy_get_ready_entities("service", wait_set))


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
