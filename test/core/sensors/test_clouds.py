import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import PLAIN, START_NS

from jetson_completion_core.errors import FrameError
from jetson_completion_core.sensors.beams import find_beams
from jetson_completion_core.sensors.decoder import Decoder
from jetson_completion_core.sensors.messages import as_records
from jetson_completion_core.simulation.lidar import rosette, spinning

POINTS = np.random.default_rng(0).uniform(-50, 50, (60, 3)).astype(np.float32)
OFFSETS_S = np.linspace(0, 0.1, 60)
DATATYPES = {"u2": 4, "u4": 6, "f4": 7, "f8": 8}
XYZ = [(name, "f4", 4 * axis, POINTS[:, axis]) for axis, name in enumerate("xyz")]


def cloud(fields, step, height=1, row_padding=0, order="<"):
    """Packed byte by byte, with junk between the fields."""
    data = np.full((60, step), 0xFF, np.uint8)
    for _, kind, offset, values in fields:
        data[:, offset : offset + int(kind[1])] = (
            values.astype(order + kind).view(np.uint8).reshape(60, -1)
        )
    rows = np.pad(data.reshape(height, -1), ((0, 0), (0, row_padding)), constant_values=0xFF)
    return SimpleNamespace(
        header=PLAIN.header(START_NS, "lidar"),
        fields=[
            SimpleNamespace(name=n, datatype=DATATYPES[k], offset=o, count=1)
            for n, k, o, _ in fields
        ],
        height=height,
        width=60 // height,
        point_step=step,
        row_step=rows.shape[1],
        is_bigendian=order == ">",
        data=rows.tobytes(),
    )


@pytest.mark.parametrize(
    ("step", "time", "first_s"),
    [
        pytest.param(22, ("time", "f4", 18, OFFSETS_S - 0.1), -0.1, id="velodyne"),
        pytest.param(48, ("t", "u4", 20, OFFSETS_S * 1e9), 0, id="ouster"),
        pytest.param(26, ("timestamp", "f8", 18, START_NS + OFFSETS_S * 1e9), 0, id="livox"),
        pytest.param(26, ("timestamp", "f8", 18, START_NS / 1e9 + OFFSETS_S), 0, id="hesai"),
        pytest.param(
            26, ("timestamp", "f8", 18, START_NS / 1e9 + OFFSETS_S - 0.1), -0.1, id="robosense"
        ),
        pytest.param(26, ("timestamp", "f8", 18, 3484 + OFFSETS_S), 0, id="another clock"),
    ],
)
def test_each_driver_gives_the_same_points_and_offsets(step, time, first_s):
    scan = Decoder().scan(cloud([*XYZ, time], step))
    assert (scan.points_m == POINTS).all()
    assert scan.offsets_s == pytest.approx(OFFSETS_S + first_s, abs=1e-5)


@pytest.mark.parametrize("per_s", [1, 1e3, 1e6, 1e9])
@pytest.mark.parametrize(
    ("kind", "first_s", "expected_s"),
    [
        ("f4", 0, 0),
        ("f4", -0.1, -0.1),
        ("f8", 0.04, 0.04),
        ("f8", 3484, 0),
        ("f8", START_NS / 1e9, 0),
    ],
)
def test_point_times_in_any_unit_give_the_same_offsets(per_s, kind, first_s, expected_s):
    scan = Decoder().scan(cloud([*XYZ, ("time", kind, 12, (first_s + OFFSETS_S) * per_s)], 20))
    assert scan.offsets_s == pytest.approx(OFFSETS_S + expected_s, abs=1e-5)


@pytest.mark.parametrize(("kind", "per_s"), [("u2", 1e3), ("u4", 1e6)])
def test_whole_milliseconds_and_microseconds(kind, per_s):
    scan = Decoder().scan(cloud([*XYZ, ("t", kind, 12, OFFSETS_S * per_s)], 16))
    assert scan.offsets_s == pytest.approx(OFFSETS_S, abs=1.1 / per_s)


@pytest.mark.parametrize(
    ("per_s", "first_s", "expected_s"),
    [(1e6, 20, 0), (1e6, 1200, 0), (1e6, 3000, 0), (1e3, 86_000, 0), (1e9, 1.5, 1.5)],
)
def test_whole_numbers_on_the_sensors_own_clock(per_s, first_s, expected_s):
    offsets_s = OFFSETS_S / 5
    scan = Decoder().scan(cloud([*XYZ, ("t", "u4", 12, (first_s + offsets_s) * per_s)], 16))
    assert scan.offsets_s == pytest.approx(offsets_s + expected_s, abs=max(1.1 / per_s, 1e-5))


@pytest.mark.parametrize(
    ("travel_m", "deskewed_to"), [((1.5, 0), 1), ((0.6, 0.1), 0), ((0, -2.2), 0.5)]
)
def test_the_beams_of_a_deskewed_scan_without_rings_are_found(travel_m, deskewed_to):
    shots = spinning(np.linspace(10, -20, 32), 400)
    points_m = shots.directions * np.random.default_rng(0).uniform(3, 25, (len(shots.beams), 1))
    points_m[:, :2] += np.outer(shots.phases - deskewed_to, travel_m)
    beams = find_beams(points_m)
    assert (beams.method, beams.total) == ("elevation", 32)
    assert (beams.numbers == shots.beams).mean() > 0.99


def test_no_times_and_all_zero_times_give_none():
    assert Decoder().scan(cloud(XYZ, 16)).offsets_s is None
    assert Decoder().scan(cloud([*XYZ, ("time", "f4", 12, np.zeros(60))], 16)).offsets_s is None


@given(st.data())
def test_any_field_order_padding_and_byte_order(data):
    fields, at = [], 0
    for name, _, _, values in data.draw(st.permutations([*XYZ, ("intensity", "", 0, OFFSETS_S)])):
        kind = data.draw(st.sampled_from(["f4", "f8"]))
        at += data.draw(st.integers(0, 5))
        fields.append((name, kind, at, values))
        at += int(kind[1])
    message = cloud(
        data.draw(st.permutations(fields)),
        at + data.draw(st.integers(0, 7)),
        data.draw(st.sampled_from([1, 4, 60])),
        data.draw(st.integers(0, 9)),
        data.draw(st.sampled_from("<>")),
    )
    assert (Decoder().scan(message).points_m == POINTS).all()


def test_nan_and_zeros_are_no_return_and_an_empty_cloud_is_fine():
    points = np.array([[1, 2, 3], [np.nan] * 3, [0, 0, 0]])
    header = PLAIN.header(1, "")
    assert Decoder().scan(PLAIN.cloud(header, as_records(points))).returned.tolist() == [
        True,
        False,
        False,
    ]
    assert Decoder().scan(PLAIN.cloud(header, as_records(points[:0]))).thinned().points_m.shape == (
        0,
        3,
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": b"0" * 100}, "short_data"),
        ({"width": 2**31}, "too_large"),
        ({"width": 2**22}, "short_data"),
        ({"fields": []}, "bad_cloud"),
        ({"point_step": 8}, "bad_cloud"),
    ],
)
def test_a_bad_cloud_is_refused_before_anything_is_allocated(change, cause):
    message = SimpleNamespace(**{**vars(cloud(XYZ, 16)), **change})
    tracemalloc.start()
    with pytest.raises(FrameError) as raised:
        Decoder().scan(message)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (raised.value.cause, peak < 200_000) == (cause, True)


def test_beams_are_found_by_ring_order_elevation_or_time():
    shots = spinning(np.linspace(10, -20, 16), 400, 0.5)
    points_m = shots.directions * np.random.default_rng(0).uniform(3, 40, (len(shots.beams), 1))
    by_beam = np.argsort(shots.beams, kind="stable")
    for method, order, rings in (
        ("ring", slice(None), shots.beams * 7 % 16),
        ("scan order", by_beam, None),
        ("elevation", slice(None), None),
    ):
        beams = find_beams(points_m[order], rings)
        assert beams.method == method
        assert (beams.numbers == shots.beams[order]).all()
    assert find_beams(rosette(9000, 70, 40).directions * 10).method == "time"


@given(st.integers(0, 200_000))
def test_relative_nanoseconds_are_not_mistaken_for_the_time_of_a_young_clock(header_ms):
    message = cloud([*XYZ, ("t", "u4", 12, OFFSETS_S * 1e9)], 16)
    message.header = PLAIN.header(header_ms * 10**6, "lidar")
    assert Decoder().scan(message).offsets_s == pytest.approx(OFFSETS_S, abs=1e-5)
