import shlex
import shutil
import sqlite3
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rosbags")

import bags
import mcap.writer
import zstandard
from rigs import START_NS, Rig
from rosbags import rosbag1, rosbag2

from jetson_completion_core.bags import unpacking
from jetson_completion_core.bags.bag import Bag, Entry, typestore
from jetson_completion_core.depth_images import read_depth
from jetson_completion_core.errors import DataError, FrameError
from jetson_completion_core.sensors.decoder import Decoder


@pytest.fixture(scope="module")
def rig():
    return Rig()


def split(folder, rig):
    folder.mkdir()
    content = bags.entries(rig)
    for name, part in ("x_9", content[:6]), ("x_10", content[6:]):
        (bags.write(folder.parent / name, part) / f"{name}.db3").rename(folder / f"{name}.db3")
    (folder / "x_11.db3").touch()  # The power went just after a split.
    return folder


def side_by_side(folder, rig, frames=4):
    content = bags.entries(rig, frames)
    for name, storage, is_lidar in ("lidar", "mcap", True), ("camera", "sqlite3", False):
        part = [entry for entry in content if (entry[0] == "/points") == is_lidar]
        written = bags.write(folder / name, part, storage)
        file = next(written.glob(f"{name}.*"))
        file.rename(folder / file.name)
    return folder


FORMS = {
    "db3": lambda path, rig: bags.write(path, bags.entries(rig)),
    "mcap": lambda path, rig: bags.write(path, bags.entries(rig), "mcap"),
    "bare db3": lambda path, rig: (bags.write(path, bags.entries(rig)) / "bag.db3").rename(
        path.with_name("take #2?.db3")
    ),
    "bare mcap": lambda path, rig: bags.write(path, bags.entries(rig), "mcap") / "bag.mcap",
    "compressed file": lambda path, rig: bags.write_compressed(path, bags.entries(rig), "FILE"),
    "compressed messages": lambda path, rig: bags.write_compressed(
        path, bags.entries(rig), "MESSAGE"
    ),
    "split, without metadata": split,
    "a file for each sensor": side_by_side,
    "upper case": lambda path, rig: (bags.write(path, bags.entries(rig)) / "bag.db3").rename(
        path.with_name("100% TAKE.DB3")
    ),
    "ros 1": lambda path, rig: bags.write_ros1(path.with_suffix(".bag"), rig),
}


@pytest.fixture(scope="module")
def expected_m(rig):
    return np.nan_to_num(rig.outputs(backend="classical").depth_m)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_recording_gives_the_same_depth(form, rig, expected_m, cli, tmp_path):
    path, out = FORMS[form](tmp_path / "bag", rig), tmp_path / "out"
    cli("replay", path, "--out", out, "--score-every", 9, "--backend", "classical")
    written = sorted((out / "depth").iterdir())
    assert [int(png.stem) for png in written] == [START_NS + n * bags.STEP_NS for n in range(4)]
    assert all(np.abs(read_depth(png) - expected_m).max() <= 1 / 256 for png in written)


def noisy(rig):
    """Images that do not compress, so that a cut in the file is a cut in the recording."""
    content, rng = bags.entries(rig, 12), np.random.default_rng(0)
    for _, _, image in content[2::3]:
        image.data = rng.integers(0, 255, len(image.data), np.uint8)
    return content


def compressed(path):
    packed = path.with_name(f"{path.name}.zstd")
    packed.write_bytes(zstandard.compress(path.read_bytes()))
    return packed


FILES = {
    "db3": lambda path, rig: bags.write(path, noisy(rig)) / "bag.db3",
    "db3.zstd": lambda path, rig: compressed(FILES["db3"](path, rig)),
    "mcap": lambda path, rig: bags.write(path, noisy(rig), "mcap") / "bag.mcap",
    "mcap.zstd": lambda path, rig: compressed(FILES["mcap"](path, rig)),
    "bag": lambda path, rig: bags.write_ros1(path.with_suffix(".bag"), rig, 12),
    "lz4.bag": lambda path, rig: bags.write_ros1(path.with_suffix(".bag"), rig, 16, "LZ4"),
}


def read_all(path):
    """The messages, and what was said about the file."""
    try:
        with Bag(path) as bag:
            return [(e.topic, e.time_ns, bytes(e.data)) for e in bag.read(bag.topics)], bag.damage
    except DataError as error:
        return [], [str(error)]


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        *((kind, "cut") for kind in FILES),
        ("db3", "hole"),
        ("db3.zstd", "hole"),
        ("bag", "hole"),
    ],
)
def test_the_repair_that_is_printed_works(kind, damage, rig, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole = FILES[kind](tmp_path / "bag", rig)
    content, path = bytearray(whole.read_bytes()), tmp_path / f"it's #2.{kind}"
    at = len(content) * 2 // 3
    content[at:] = b"" if damage == "cut" else bytes(250_000) + content[at + 250_000 :]
    path.write_bytes(content)
    taken = tmp_path / f"repaired.{kind.replace('lz4.', '').replace('.zstd', '')}"
    taken.write_text("the user's")
    readable, (said,) = read_all(path)
    assert len(readable) >= 12 or not kind.startswith("mcap")
    words = shlex.split(said.partition("To repair it: ")[2])
    assert "Nothing was lost" not in cli(*words[words.index("repair") :])
    repaired, said = read_all(tmp_path / words[-1])
    assert not said and len(repaired) >= 12
    assert len(set(repaired) - set(read_all(whole)[0])) <= 1  # The message at the edge.
    assert (path.read_bytes(), taken.read_text()) == (content, "the user's")


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
@pytest.mark.parametrize("kept_share", [0.7, 0])
def test_the_cure_for_a_split_bag_leaves_one_that_plays(
    storage, kept_share, rig, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    content, folder = bags.entries(rig, 12), tmp_path / "my drive"
    folder.mkdir()
    for name, part in ("x_8", content[:7]), ("x_9", content[7:13]), ("x_10", content[13:]):
        last = next(bags.write(tmp_path / name, part, storage).glob(f"{name}.*"))
        last = last.rename(folder / last.name)
    last.write_bytes(last.read_bytes()[: int(kept_share * last.stat().st_size)])
    (said,) = read_all(folder)[1]
    words = shlex.split(said.partition("To repair it: ")[2])
    cli(*words[words.index("repair") :])
    with rosbag2.Reader(tmp_path / words[-1]) as reader:  # It goes by metadata.yaml, as players do.
        played = [(link.topic, time_ns) for link, time_ns, _ in reader.messages()]
        (static,) = [link for link in reader.connections if link.topic == "/tf_static"]
        assert len(played) == reader.message_count >= (20 if kept_share else 13)
    assert sorted(played) == sorted(
        (topic, time_ns) for topic, time_ns, _ in content[: len(played)]
    )
    assert static.ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"
    assert not read_all(tmp_path / words[-1])[1]


def test_the_command_for_an_end_that_is_still_in_the_journal_works(rig, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recorded, path = (
        bags.write(tmp_path / "bag", bags.entries(rig)) / "bag.db3",
        tmp_path / "a b.db3",
    )
    recorder = sqlite3.connect(recorded, isolation_level=None)
    recorder.execute("PRAGMA journal_mode = WAL")
    recorder.execute(
        "INSERT INTO messages SELECT id + 13, topic_id, timestamp + 1, data FROM messages"
    )
    for suffix in ("", "-wal"):
        shutil.copy(f"{recorded}{suffix}", f"{path}{suffix}")
    recorder.close()
    before, (said,) = read_all(path)
    words = shlex.split(said.partition("To repair it: ")[2])
    assert "Nothing was lost" in cli(*words[words.index("repair") :])
    assert read_all(path)[0] == before
    after, said = read_all(tmp_path / words[-1])
    assert (len(after), said) == (2 * len(before), [])


def test_files_recorded_side_by_side_are_merged_by_time(rig, tmp_path):
    with Bag(side_by_side(tmp_path / "bag", rig)) as bag:
        read = [entry[:2] for entry in bag.read(bag.topics)]
    assert read == [tuple(entry[:2]) for entry in bags.entries(rig)]


def numbered_bag(path, form):
    """200 messages of 3 kB that do not compress, in chunks of about five."""
    rng = np.random.default_rng(0)
    messages = [(START_NS + number, rng.bytes(3000)) for number in range(200)]
    if path.suffix == ".bag":
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 15_000
        if form == "lz4":
            writer.set_compression(rosbag1.Writer.CompressionFormat.LZ4)
        with writer:
            topic = writer.add_connection("/a", "std_msgs/msg/String", typestore=typestore(True))
            for message in messages:
                writer.write(topic, *message)
    else:
        packing = mcap.writer.CompressionType["ZSTD" if form == "zstd" else "NONE"]
        options = {"use_chunking": form != "no chunks", "enable_crcs": form != "plain"}
        with path.open("wb") as stream:
            writer = mcap.writer.Writer(stream, 15_000, packing, **options)
            writer.start("ros2")
            schema = writer.register_schema("std_msgs/msg/String", "ros2msg", b"string data")
            channel = writer.register_channel("/a", "cdr", schema)
            for time_ns, data in messages:
                writer.add_message(channel, time_ns, data, time_ns)
            writer.finish()
    return set(messages)


@pytest.mark.parametrize("hole_at", [20, 60_000])
@pytest.mark.parametrize(
    "name", ["zstd.mcap", "crc.mcap", "plain.mcap", "no chunks.mcap", "plain.bag", "lz4.bag"]
)
def test_a_hole_costs_only_the_messages_near_it_and_repair_counts_them(
    name, hole_at, cli, tmp_path
):
    path = tmp_path / name
    whole, content = numbered_bag(path, path.stem), bytearray(path.read_bytes())
    hole_at += 4096 * (path.suffix == ".bag")  # Past the header that says where its index is.
    content[hole_at : hole_at + 20_000] = bytes(20_000)
    path.write_bytes(content)
    printed = cli("repair", path, "--out", tmp_path / f"new{path.suffix}")
    with Bag(tmp_path / f"new{path.suffix}") as bag:
        repaired = {(entry.time_ns, bytes(entry.data)) for entry in bag.read(["/a"])}
    assert repaired < whole and len(repaired) >= 185
    assert f"{200 - len(repaired)} of 200 could not be read" in printed


def test_a_hole_at_an_mcaps_start_costs_only_the_first_chunk(rig, cli, tmp_path):
    whole = FILES["mcap"](tmp_path / "bag", rig)
    path, out = tmp_path / "damaged.mcap", tmp_path / "repaired.mcap"
    path.write_bytes(bytes(4096) + whole.read_bytes()[4096:])
    assert "could not be read" in cli("repair", path, "--out", out)
    messages, repaired = read_all(whole)[0], read_all(out)[0]
    assert len(repaired) >= 0.5 * len(messages) and repaired == messages[-len(repaired) :]


def test_a_full_temporary_disk_is_one_line_with_its_path(rig, cli, tmp_path, monkeypatch):
    def opened(path, mode="r", *others, **options):
        unpacks = scratch in path.parents and mode == "wb"
        return real(Path("/dev/full") if unpacks else path, mode, *others, **options)

    path, scratch, real = FILES["mcap.zstd"](tmp_path / "bag", rig), tmp_path / "tmp", Path.open
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr(Path, "open", opened)
    (line,) = cli("replay", path, "--out", tmp_path / "out", status=1).splitlines()
    assert "No space left on device" in line and str(scratch) in line


def test_a_file_that_is_no_bag_gets_no_repair_command(tmp_path):
    (tmp_path / "a.db3").write_text("a list of recordings")
    assert "cannot be repaired" in read_all(tmp_path / "a.db3")[1][0]


def write_mcap(path, messages, **options):
    with path.open("wb") as stream:
        writer = mcap.writer.Writer(stream, chunk_size=100, **options)
        writer.start("ros2")
        schema = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"")
        channel = writer.register_channel("/image", "cdr", schema)
        for time_ns, data in messages:
            writer.add_message(channel, time_ns, data, time_ns)
        writer.finish()
    return path


def test_an_mcap_is_read_in_time_order_and_a_chunk_with_a_wrong_checksum_is_left_out(tmp_path):
    times_ns, plain = [5, 1, 9, 2, 7, 3, 8, 4], mcap.writer.CompressionType.NONE
    messages = [(time_ns, bytes([64 + time_ns]) * 50) for time_ns in times_ns]
    path = write_mcap(tmp_path / "a.mcap", messages, compression=plain)
    assert [entry[1] for entry in read_all(path)[0]] == sorted(times_ns)
    path.write_bytes(path.read_bytes().replace(b"G" * 50, b"X" * 50))
    entries, (said,) = read_all(path)
    assert "damaged" in said and len(entries) >= 6 and 7 not in [entry[1] for entry in entries]


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("declares_size", [True, False])
def test_a_small_zstd_message_that_unpacks_to_gigabytes_is_refused(declares_size, rig, tmp_path):
    # One frame of 16384 blocks, each of which repeats a zero 128 KiB times.
    header = b"\x80\x38" + (2**31).to_bytes(4, "little") if declares_size else b"\x00\x38"
    bomb = b"\x28\xb5\x2f\xfd" + header + b"\x02\x00\x10\0" * 16383 + b"\x03\x00\x10\0"

    def read():
        with pytest.raises(FrameError, match="/points is too large: .* more than 256 MiB"):
            bag.message(Entry("/points", 0, bomb))

    with Bag(bags.write(tmp_path / "bag", bags.entries(rig, 1))) as bag:
        assert peak_bytes(read) < 100e6
    (tmp_path / "a.db3.zstd").write_bytes(bomb)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unpacking, "MAX_MESSAGE_BYTES", 0)  # To spare the disk.
        assert "unpacks to more than 1000 times" in read_all(tmp_path / "a.db3.zstd")[1][0]


@pytest.mark.parametrize("kind", ["ZSTD", "LZ4", "ros1 LZ4", "ros1 BZ2"])
def test_a_chunk_is_unpacked_only_up_to_the_limit(kind, rig, tmp_path, monkeypatch):
    if kind.startswith("ros1"):
        path = bags.write_ros1(tmp_path / "a.bag", rig, 1, kind[5:])
    else:
        compression = mcap.writer.CompressionType[kind]
        path = write_mcap(tmp_path / "a.mcap", [(1, bytes(200_000))], compression=compression)
    monkeypatch.setattr(unpacking, "_KEPT_BYTES", 1000)
    assert max(len(data) for _, _, data in read_all(path)[0]) > 180_000
    monkeypatch.setattr(unpacking, "MAX_MESSAGE_BYTES", 100_000)
    entries, (said,) = read_all(path)
    assert not entries and "a chunk is too large" in said


def test_real_drivers_clouds_decode(data):
    folder, messages = data / "driver_clouds", []
    for name in ("ouster_ros1_profile.mcap", "velodyne_ros1.bag"):
        with Bag(folder / name) as bag:
            clouds = [
                topic for topic in bag.topics if bag.topics[topic].kind == "sensor_msgs/PointCloud2"
            ]
            messages.append(bag.message(next(bag.read(clouds))))
    content = (folder / "pointcloud2_step26.cdr").read_bytes()
    messages.append(bags.typestore().deserialize_cdr(content, "sensor_msgs/msg/PointCloud2"))
    scans = [Decoder().scan(message) for message in messages]
    for scan in scans:
        assert 0.5 < np.median(np.linalg.norm(scan.points_m[scan.returned], axis=1)) < 30
        assert scan.offsets_s is None or np.ptp(scan.offsets_s) < 0.21
    assert np.ptp(scans[0].offsets_s) == pytest.approx(0.1, abs=0.005)
