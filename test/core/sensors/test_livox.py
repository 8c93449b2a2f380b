import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import PLAIN, START_NS, Rig, cloud_of, varied

from jetson_completion_core.errors import FrameError
from jetson_completion_core.sensors.decoder import Decoder
from jetson_completion_core.sensors.livox import cloud_of_custom_msg, is_custom_msg
from jetson_completion_core.sensors.messages import as_records

POINTS = np.random.default_rng(0).uniform(-50, 50, (7, 3)).astype(np.float32)
OFFSETS_NS = np.arange(7) * 50_000
TAGS = np.uint8([0, 16, 1, 2, 20, 8, 32])
FLAGGED = [False, False, True, True, True, True, False]
POINT = """uint32 offset_time
float32 x
float32 y
float32 z
uint8 reflectivity
uint8 tag
uint8 line"""
MESSAGE = """std_msgs/Header header
uint64 timebase
uint32 point_num
uint8 lidar_id
uint8[3] rsvd
CustomPoint[] points"""
KIND = "livox_ros_driver2/msg/CustomMsg"


@pytest.fixture(scope="module")
def serialised():
    """As the rosbags library serialises the message, which shares no code with our reader."""
    typesys = pytest.importorskip("rosbags.typesys")
    stores = [
        typesys.get_typestore(typesys.Stores[name]) for name in ("ROS2_HUMBLE", "ROS1_NOETIC")
    ]
    for store in stores:
        store.register(typesys.get_types_from_msg(POINT, KIND.replace("Msg", "Point")))
        store.register(typesys.get_types_from_msg(MESSAGE, KIND))

    def serialise(form, frame_id="livox_frame", count=7):
        store = stores[form == "ros1"]
        stamp = store.types["builtin_interfaces/msg/Time"](*divmod(START_NS + 5, 10**9))
        header = store.types["std_msgs/msg/Header"](*[9][: form == "ros1"], stamp, frame_id)
        point = store.types[KIND.replace("Msg", "Point")]
        shots = zip(OFFSETS_NS[:count], POINTS, TAGS.tolist())
        points = [point(int(ns), *xyz, 255, tag, 3) for ns, xyz, tag in shots]
        message = store.types[KIND](header, START_NS + 5, count, 1, np.ones(3, np.uint8), points)
        if form == "ros1":
            return store.serialize_ros1(message, KIND)
        return store.serialize_cdr(message, KIND, little_endian=form == "little")

    return serialise


@pytest.mark.parametrize("form", ["little", "big", "ros1"])
def test_a_custom_msg_gives_the_scan_of_the_drivers_point_cloud(form, serialised):
    records = as_records(POINTS, timestamp=(START_NS + 5 + OFFSETS_NS).astype(float))
    expected = Decoder().scan(PLAIN.cloud(PLAIN.header(START_NS + 5, ""), records))
    for length in range(9):  # The frame's name shifts all that follows it.
        scan = Decoder().scan(cloud_of_custom_msg(serialised(form, "l" * length), form == "ros1"))
        assert (scan.stamp_ns, scan.frame_id) == (expected.stamp_ns, "l" * length)
        assert (scan.points_m == expected.points_m).all()
        assert scan.offsets_s == pytest.approx(expected.offsets_s, abs=1e-6)
    assert not len(Decoder().scan(cloud_of_custom_msg(serialised(form, count=0), form == "ros1")))


@pytest.mark.parametrize("form", ["little", "big", "ros1", "PointCloud2"])
def test_the_tags_that_mark_noise_flag_their_returns(form, serialised):
    if form == "PointCloud2":
        cloud = cloud_of(POINTS, START_NS, tag=TAGS)
    else:
        cloud = cloud_of_custom_msg(serialised(form), form == "ros1")
    scan = Decoder().scan(cloud)
    for each in scan, scan.without_times(), scan.moved(np.eye(4)), scan.thinned():
        assert each.flagged.tolist() == FLAGGED and each.returned.all()
    assert Decoder().scan(cloud_of(POINTS, START_NS)).flagged.tolist() == [False] * 7


def test_the_flags_reach_the_capture_of_a_scan_that_comes_in_parts():
    rig = Rig()
    intake, captures = rig.intake(), []
    for turn in range(8):
        time_ns, now = START_NS + turn * 10**8, varied(rig, turn)
        captures += intake.image(now.image(time_ns), time_ns)
        for part, points_m in enumerate(np.array_split(now.points_m, 4)):
            tags = (points_m[:, 2] > 0).view(np.uint8) * 4
            cloud = cloud_of(points_m, time_ns + part * 10**7, tag=tags)
            captures += intake.cloud(cloud, time_ns + part * 10**7)
    scan = captures[-1].scans[0].scan
    assert len(scan) == len(rig.points_m) and (scan.flagged == (scan.points_m[:, 2] > 0)).all()


def test_a_custom_msg_that_is_cut_anywhere_is_a_dropped_frame(serialised):
    whole = bytes(serialised("little"))
    for length in range(len(whole)):
        with pytest.raises(FrameError, match="Livox CustomMsg"):
            cloud_of_custom_msg(whole[:length])


@given(st.binary(max_size=80), st.booleans())
def test_any_bytes_give_a_cloud_or_a_dropped_frame(data, ros1):
    try:
        assert cloud_of_custom_msg(data, ros1).width <= len(data) // 19
    except FrameError as error:
        assert error.cause in ("short_data", "too_large")


def test_only_livoxs_types_are_taken_for_it():
    assert is_custom_msg(KIND) and is_custom_msg("livox_ros_driver/CustomMsg")
    assert is_custom_msg("livox_interfaces/msg/CustomMsg") and not is_custom_msg("my/msg/CustomMsg")
