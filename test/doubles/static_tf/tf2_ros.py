"""A stand-in for tf2_ros, which the rclpy wheels lack. It shares no code with our frame tree.

It keeps tf2's strictness: no leading slashes, no extrapolation, and time 0 for the latest common
time. As on Foxy, the listener's topics are relative. Static links come from a pickle beside it.
"""

import pickle
from pathlib import Path
from types import SimpleNamespace as Fields

import numpy as np


class TransformException(Exception):
    pass


def _product(first, second):
    """Of two quaternions, as x y z w."""
    (u, a), (v, b) = (first[:3], first[3]), (second[:3], second[3])
    return np.append(a * v + b * u + np.cross(u, v), a * b - u @ v)


def _inverse(rotation):
    return rotation * (-1, -1, -1, 1)


def _turned(rotation, vector):
    return _product(_product(rotation, np.append(vector, 0)), _inverse(rotation))[:3]


class Buffer:
    def __init__(self):
        self._parents, self._static, self._moving = {}, {}, {}

    def set_transform(self, link, authority):
        child, numbers = self._take(link)
        time_ns = link.header.stamp.sec * 10**9 + link.header.stamp.nanosec
        self._moving.setdefault(child, {})[time_ns] = numbers

    def set_transform_static(self, link, authority):
        child, numbers = self._take(link)
        self._static[child] = numbers

    def clear(self):
        self._moving = {child: {} for child in self._moving}

    def lookup_transform_core(self, target, source, time):
        paths = [self._path(target), self._path(source)]
        if paths[0][-1] != paths[1][-1]:
            raise TransformException("they are not part of the same tree")
        up, down = ([f for f in own if f not in other] for own, other in (paths[::-1], paths))
        newest = [max(self._moving[f], default=-1) for f in up + down if f in self._moving]
        time_ns = time.nanoseconds or min(newest, default=0)
        place, rotation = np.zeros(3), np.array([0.0, 0, 0, 1])
        for frame in up:
            shift, turn = self._link(frame, time_ns)
            place, rotation = _turned(turn, place) + shift, _product(turn, rotation)
        for frame in reversed(down):
            shift, turn = self._link(frame, time_ns)
            place = _turned(_inverse(turn), place - shift)
            rotation = _product(_inverse(turn), rotation)
        return Fields(
            header=Fields(stamp=Fields(sec=time_ns // 10**9, nanosec=time_ns % 10**9)),
            transform=Fields(
                translation=Fields(**dict(zip("xyz", place))),
                rotation=Fields(**dict(zip("xyzw", rotation))),
            ),
        )

    def _take(self, link):
        child, shift, turn = (
            link.child_frame_id,
            link.transform.translation,
            link.transform.rotation,
        )
        self._parents[child.lstrip("/")] = link.header.frame_id.lstrip("/")
        return child.lstrip("/"), np.array(
            [shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w]
        )

    def _path(self, frame):
        if frame not in {*self._parents, *self._parents.values()}:
            raise TransformException(f'"{frame}" passed to lookupTransform does not exist')
        return [frame, *(self._path(self._parents[frame]) if frame in self._parents else [])]

    def _link(self, child, time_ns):
        if child in self._static:
            return self._static[child][:3], self._static[child][3:]
        times_ns = sorted(self._moving[child])
        if not times_ns or not times_ns[0] <= time_ns <= times_ns[-1]:
            raise TransformException("Lookup would require extrapolation")
        columns = np.transpose([self._moving[child][at_ns] for at_ns in times_ns])
        offsets_ns = [at_ns - time_ns for at_ns in times_ns]
        numbers = np.array([np.interp(0, offsets_ns, column) for column in columns])
        return numbers[:3], numbers[3:] / np.linalg.norm(numbers[3:])


class TransformListener:
    def __init__(self, buffer, node, *, qos):
        from std_msgs.msg import Empty  # The wheels have no tf2_msgs either.

        links = Path(__file__).with_name("links.pickle")
        heard = node.create_subscription(Empty, "tf_static", id, 1).topic_name == "/tf_static"
        for link in pickle.loads(links.read_bytes()) if heard and links.exists() else ():
            buffer.set_transform_static(link, "test")
