"""PointCloud2 messages as points, with each point's time and beam where the driver gives them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import FrameError
from ..geometry import transforms
from ..lazy import cached_property
from .messages import as_records
from .missed_shots import missed_shots

MAX_POINTS = 2**23  # Beyond any real LiDAR. A cloud that claims more is refused unread.
_KINDS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
_TIME_FIELDS = ("time", "t", "timestamp", "time_stamp", "offset_time", "time_offset")
_RING_FIELDS = ("ring", "channel", "laser_id")
_TAG_FIELD, _NOISE_BITS = "tag", 0x0F  # A Livox's. The higher bits number a shot's returns.
_READ_FIELDS = ("x", "y", "z", *_TIME_FIELDS, *_RING_FIELDS, _TAG_FIELD)
_LONGEST_SWEEP_S = 2.0
_LONGEST_COUNTED_SWEEP_S = 0.55  # Decides between units that are a factor of 1000 apart.
_TRIPLE = np.dtype([("xy", np.uint64), ("z", np.float32)])
_SAMPLE_SIZE = 2000
# Evenly spread, but in no rhythm that could match the number of beams or of shots in a turn.
_SAMPLE_PLACES = np.sort(np.arange(1024) * (np.sqrt(5) - 1) / 2 % 1)


def stamp_ns(message: Any) -> int:
    """The stamp in a message's header."""
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def point_layout(message: Any) -> np.dtype:
    """The type of one point, once the message is known to hold as many as it claims."""
    count = message.width * message.height
    if count > MAX_POINTS:
        raise FrameError("too_large", f"the cloud claims {count} points; the limit is {MAX_POINTS}")
    order = "<>"[bool(message.is_bigendian)]
    fields = {
        field.name: (np.dtype(order + _KINDS[field.datatype]), field.offset)
        for field in message.fields
        if field.name in _READ_FIELDS and field.datatype in _KINDS
    }
    if not {"x", "y", "z"} <= set(fields):
        names = ", ".join(field.name for field in message.fields) or "none"
        raise FrameError("bad_cloud", f"the cloud needs the fields x, y and z; it has: {names}")
    if max(offset + kind.itemsize for kind, offset in fields.values()) > message.point_step:
        raise FrameError(
            "bad_cloud", f"the cloud's fields overrun its point_step of {message.point_step}"
        )
    needed = (message.height - 1) * _row_step(message) + message.width * message.point_step
    if count and len(message.data) < needed or message.point_step > 2**16:
        raise FrameError(
            "short_data",
            f"a cloud of {count} points needs {needed} bytes, but has {len(message.data)}",
        )
    formats, offsets = zip(*fields.values())
    layout = {"names": list(fields), "formats": formats, "offsets": offsets}
    return np.dtype({**layout, "itemsize": message.point_step})  # type: ignore[call-overload]


def read_records(message: Any) -> np.ndarray:
    """The points as a flat structured array, over the message's own memory where rows allow."""
    layout, shape = point_layout(message), (message.height, message.width)
    if not message.width * message.height:
        return np.zeros(0, layout)
    return np.ndarray(
        shape, layout, message.data, 0, (_row_step(message), message.point_step)
    ).reshape(-1)


def _row_step(message: Any) -> int:
    return max(message.row_step, message.width * message.point_step)  # Some drivers leave it 0.


class Scan:
    """One sweep. Each array is worked out when first asked for, and has a row for every shot."""

    def __init__(self, records: np.ndarray, stamp_ns: int, frame_id: str = "") -> None:
        self._records = records
        self.stamp_ns = stamp_ns
        self.frame_id = frame_id

    def __len__(self) -> int:
        return len(self._records)

    def __bool__(self) -> bool:
        return True  # Also without points.

    @cached_property
    def points_m(self) -> np.ndarray:
        """Nx3 float32 in the LiDAR's frame. A shot without a return is NaN or all zero."""
        points_m = self._written_m()
        missed = missed_shots(points_m)
        if missed is not None:
            points_m[missed] = np.nan
        return points_m

    def _written_m(self) -> np.ndarray:
        fields: Any = self._records.dtype.fields
        start = fields["x"][1]
        if all(fields[name] == (np.float32, start + 4 * at) for at, name in enumerate("xyz")):
            # As nearly every driver lays them out. NumPy copies 8 and 4 bytes much faster than 12.
            triples = np.empty(len(self._records), _TRIPLE)
            triples["xy"] = self._records.getfield(_TRIPLE["xy"], start)
            triples["z"] = self._records["z"]
            return triples.view(np.float32).reshape(-1, 3)
        points_m = np.empty((len(self._records), 3), np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            for axis, name in enumerate("xyz"):
                points_m[:, axis] = self._records[name]
        return points_m

    @cached_property
    def returned(self) -> np.ndarray:
        """N bool: the shots that came back."""
        x_m, y_m, z_m = np.abs(self.points_m.T)
        largest_m = np.maximum(np.maximum(x_m, y_m), z_m)
        return (largest_m > 0) & (largest_m < np.inf)

    @property
    def rings(self) -> np.ndarray | None:
        """The driver's beam numbers."""
        return self._column(_RING_FIELDS)

    @property
    def tags(self) -> np.ndarray | None:
        """A Livox's byte for each shot."""
        tags = self._column((_TAG_FIELD,))
        return tags if tags is not None and tags.dtype == np.uint8 else None

    @cached_property
    def flagged(self) -> np.ndarray:
        """N bool: the returns that the LiDAR itself marks as likely noise, such as rain or dust."""
        tags = self.tags
        return np.zeros(len(self), bool) if tags is None else tags & _NOISE_BITS != 0

    @cached_property
    def offsets_s(self) -> np.ndarray | None:
        """N float32: when each shot was fired, from the header's stamp."""
        times = self._column(_TIME_FIELDS)
        with np.errstate(invalid="ignore"):
            sample = np.zeros(0) if times is None else times[:: self._sample_step].astype(float)
        sample = sample[np.isfinite(sample) & (sample != 0)]  # Shots without a return may have 0.
        if times is None or not len(sample):
            return None
        with np.errstate(invalid="ignore", over="ignore"):
            origin, unit_s = _time_base(sample, self.stamp_ns, times.dtype.kind == "f")
            offsets_s = (times.astype(float) - origin if origin else times).astype(np.float32)
            offsets_s *= unit_s
            offsets_s[~(np.abs(offsets_s) < _LONGEST_SWEEP_S)] = 0
        return offsets_s

    @cached_property
    def span_s(self) -> tuple[float, float]:
        """The first and the last of `offsets_s`."""
        offsets_s = self.thinned().offsets_s
        return (0.0, 0.0) if offsets_s is None else (float(offsets_s.min()), float(offsets_s.max()))

    def without_times(self) -> Scan:
        """As if every shot had been fired at the header's stamp, as after deskewing."""
        kept = [name for name in self._records.dtype.names or () if name not in _TIME_FIELDS]
        return Scan(self._records[kept], self.stamp_ns, self.frame_id)

    def moved(self, target_from_frame: np.ndarray) -> Scan:
        """With its returns in another frame, and without times. It keeps its `frame_id`."""
        points_m = transforms.apply(target_from_frame, self.points_m)
        points_m[~self.returned] = np.nan
        columns = {"ring": self.rings, _TAG_FIELD: self.tags}
        kept = {name: column for name, column in columns.items() if column is not None}
        return Scan(as_records(points_m, **kept), self.stamp_ns, self.frame_id)

    def thinned(self) -> Scan:
        """A few thousand of the shots, from all over the sweep."""
        return self._thinned

    @cached_property
    def _thinned(self) -> Scan:
        return self._part(np.s_[:: self._sample_step])

    @cached_property
    def sample(self) -> Scan:
        """Up to about a thousand of the shots, from all over the sweep and from every beam."""
        if len(self) <= len(_SAMPLE_PLACES):
            return self
        return self._part((_SAMPLE_PLACES * len(self)).astype(np.intp))

    def _part(self, chosen: slice | np.ndarray) -> Scan:
        """Missed shots and the unit of time are found once, for the whole scan."""
        part = Scan(self._records[chosen], self.stamp_ns, self.frame_id)
        part.points_m = np.ascontiguousarray(self.points_m[chosen])
        part.offsets_s = None if self.offsets_s is None else self.offsets_s[chosen]
        return part

    @property
    def _sample_step(self) -> int:
        return len(self._records) // _SAMPLE_SIZE | 1  # Odd, or it could stay on one beam.

    def _column(self, names: tuple[str, ...]) -> np.ndarray | None:
        present = self._records.dtype.names or ()
        return next((self._records[name] for name in names if name in present), None)


def _time_base(times: np.ndarray, header_ns: int, fractional: bool) -> tuple[float, float]:
    """The value that stands for the header's stamp, and the seconds in one unit."""
    ordered, junk = np.sort(times), len(times) // 200
    first, last = ordered[junk], ordered[-1 - junk]
    largest, span = max(abs(first), abs(last)), last - first
    if largest < _LONGEST_SWEEP_S:
        return 0, 1
    for unit_s in (1, 1e-9, 1e-6, 1e-3):
        header = header_ns * 1e-9 / unit_s
        farthest_s = max(abs(first - header), abs(last - header)) * unit_s
        if farthest_s < _LONGEST_SWEEP_S < header_ns * 1e-9 / 2:
            return header, unit_s
    late_part_in_ns = not fractional and largest < _LONGEST_SWEEP_S * 1e9 and _unit_s(span) == 1e-9
    if largest <= 50 * span or late_part_in_ns:
        return 0, _unit_s(largest)
    # These count on a clock that is not the header's, so the first point stands for the stamp.
    origin = ordered[np.searchsorted(ordered, first - span)]
    return origin, 1 if fractional and span < _LONGEST_SWEEP_S else _unit_s(span)


def _unit_s(duration: float) -> float:
    """The largest of ms, us and ns in which this is no longer than a sweep."""
    return next((unit for unit in (1e-3, 1e-6) if duration * unit < _LONGEST_COUNTED_SWEEP_S), 1e-9)
