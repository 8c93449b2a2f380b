import json
import shutil
import tracemalloc

import cv2
import numpy as np
import pytest

pytest.importorskip("rosbags")

import bags
import zstandard
from rigs import START_NS, Rig
from rosbags.highlevel import AnyReader

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.commands.replay import run as replay
from jetson_completion_core.depth_images import read_depth
from jetson_completion_core.sensors.images import decode_depth

NAMES = [f"{START_NS + index * bags.STEP_NS}.png" for index in range(4)]


@pytest.fixture(scope="module")
def rig():
    return Rig()


def depths(out):
    return {path.name: read_depth(path) for path in sorted((out / "depth").iterdir())}


def metrics(out):
    return json.loads((out / "metrics.json").read_text())


def test_the_static_transform_is_found_from_an_offset(rig, cli, tmp_path):
    bag = bags.write(tmp_path / "bag", bags.entries(rig, 30))
    cli("replay", bag, "--out", tmp_path, "--start", 2.5, "--duration", 0.2)
    assert list(depths(tmp_path)) == [
        f"{START_NS + index * bags.STEP_NS}.png" for index in (25, 26)
    ]


def test_the_other_outputs_and_that_the_bags_text_stays_text(rig, cli, tmp_path):
    content = bags.entries(rig)
    content += [
        ["/truth", t, bags.MESSAGES.image(m.header, rig.truth_m)]
        for topic, t, m in content
        if "image" in topic
    ]
    content[2][2].encoding = "<script>"
    content[3][0] = content[6][0] = content[9][0] = content[12][0] = "/<b>points"
    bag = bags.write(tmp_path / "bag", sorted(content, key=lambda entry: entry[1]))
    out = tmp_path / "out"
    cli("replay", bag, "--out", out, "--write-bag", "--video", "--depth-topic", "truth")
    figures, page = metrics(out), (out / "report.html").read_text()
    assert (figures["frames"], figures["drops"]) == (3, {"unknown_encoding": 1})
    assert figures["depth_topic"]["frames"] == 3 and figures["depth_topic"]["rel"] < 0.03
    assert (
        figures["held_out"]["network"]["frames"] == figures["held_out"]["classical"]["frames"] == 3
    )
    assert (
        "&lt;script&gt;" in page
        and "<script>" not in page
        and "<b>" not in page
        and 'src="http' not in page
    )
    assert cv2.VideoCapture(str(out / "video.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 3
    with Bag(out / "bag") as written:
        assert len(written.topics) == 10 and written.topics["/depth/obstacles"].messages == 3
        first = written.message(next(written.read(["/depth/dense"])))
    assert np.abs(decode_depth(first) - depths(out)[NAMES[1]]).max() <= 1 / 256


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
def test_the_written_bag_is_compressed_and_holds_the_chosen_topics(rig, cli, tmp_path, storage):
    command = "replay", bags.write(tmp_path / "in", bags.entries(rig, 2)), "--storage", storage
    command += "--write-bag", "--bag-topics", "dense", "sparse", "--backend", "classical"
    sizes, contents = [], []
    for out, flags in (tmp_path / "packed", []), (tmp_path / "plain", ["--uncompressed"]):
        cli(*command, "--out", out, *flags)
        sizes.append(sum(file.stat().st_size for file in (out / "bag").iterdir()))
        with AnyReader([out / "bag"]) as reader:
            contents.append([(link.topic, bytes(data)) for link, _, data in reader.messages()])
    assert contents[0] == contents[1] and sizes[0] < sizes[1] / 2
    assert {topic for topic, _ in contents[0]} == {"/tf_static", "/depth/dense", "/depth/sparse"}
    if storage == "sqlite3":  # Foxy's player refuses a file whose header does not give this size.
        packed = (tmp_path / "packed/bag/bag.db3.zstd").read_bytes()
        assert (
            zstandard.frame_content_size(packed) == (tmp_path / "plain/bag/bag.db3").stat().st_size
        )


def test_a_bag_that_has_been_played_can_be_written_again(rig, cli, tmp_path):
    command = "replay", bags.write(tmp_path / "in", bags.entries(rig, 2)), "--out", tmp_path / "out"
    command += "--write-bag", "--overwrite", "--backend", "classical"
    cli(*command)
    unpacked = tmp_path / "out/bag/bag.db3"  # `ros2 bag play` leaves this file behind.
    content = zstandard.decompress((tmp_path / "out/bag/bag.db3.zstd").read_bytes())
    unpacked.write_bytes(content + b"the user's own change")
    assert "has been changed since" in cli(*command, status=1) and unpacked.exists()
    unpacked.write_bytes(content)
    cli(*command)
    assert not unpacked.exists()


def test_a_topic_that_the_node_lacks_is_refused_with_those_that_it_has(rig, cli, tmp_path):
    command = "replay", bags.write(tmp_path / "in", bags.entries(rig, 1)), "--out", tmp_path / "out"
    assert "one of camera_info, dense," in cli(
        *command, "--write-bag", "--bag-topics", "x", status=1
    )
    assert "add --write-bag" in cli(*command, "--bag-topics", "dense", status=1)


def test_earlier_results_go_only_when_asked_and_only_for_new_ones(rig, cli, tmp_path):
    command = "replay", bags.write(tmp_path / "bag", bags.entries(rig)), "--out", tmp_path / "out"
    cli(*command)
    (tmp_path / "out/depth/mine.png").write_bytes((tmp_path / "out/depth" / NAMES[0]).read_bytes())
    assert "add --overwrite" in cli(*command, status=1)
    assert "clocks differ" in cli(*command, "--overwrite", "--sync.lidar-offset-s", 99, status=1)
    assert len(depths(tmp_path / "out")) == 5
    cli(*command, "--overwrite", "--duration", 0.1)
    assert list(depths(tmp_path / "out")) == [NAMES[0], "mine.png"]


def test_a_bag_without_depth_gets_a_report_that_gives_way_to_the_next_try(rig, cli, tmp_path):
    bag, out = bags.write(tmp_path / "bag", bags.entries(rig)), tmp_path / "out"
    command, spoilt = (
        ("replay", bag, "--out", out, "--backend", "classical"),
        "--sync.lidar-offset-s",
    )
    for _ in range(2):
        assert str(out / "report.html") in cli(*command, spoilt, 99, "--write-bag", status=1)
    assert "clocks differ by 99.0 s" in (out / "report.html").read_text()
    assert sorted(path.name for path in out.glob("[a-z]*")) == ["metrics.json", "report.html"]
    cli(*command)
    shutil.rmtree(out / "depth")  # The report of a run with depth is worth keeping on its own.
    assert "add --overwrite" in cli(*command, status=1)
    assert "earlier results stay" in cli(*command, "--overwrite", spoilt, 99, status=1)
    assert metrics(out)["frames"] == 4


def test_make_bag_never_replaces_other_recordings(cli, tmp_path):
    (tmp_path / "monday.bag").write_text("precious")
    cli("make-bag", "generated", "--out", tmp_path, "--overwrite", status=1)
    assert (tmp_path / "monday.bag").read_text() == "precious"


def test_ctrl_c_leaves_whole_files(rig, cli, tmp_path, monkeypatch):
    def interrupted(path, depth_m):
        if path.name == NAMES[2]:
            raise KeyboardInterrupt
        real(path, depth_m)

    real, out = replay.write_depth, tmp_path / "out"
    monkeypatch.setattr(replay, "write_depth", interrupted)
    cli(
        "replay",
        bags.write(tmp_path / "bag", bags.entries(rig)),
        "--out",
        out,
        "--write-bag",
        status=130,
    )
    assert (list(depths(out)), metrics(out)["finished"]) == (NAMES[:2], False)
    assert "stopped early" in (out / "report.html").read_text()
    with Bag(out / "bag") as written:
        assert written.topics["/depth/dense"].messages == 2


def test_a_longer_bag_needs_no_more_memory(rig, cli, tmp_path):
    peaks = []
    for frames in (20, 20, 200):
        bag = bags.write(tmp_path / f"bag{len(peaks)}", bags.entries(rig, frames))
        tracemalloc.start()
        cli(
            "replay",
            bag,
            "--out",
            tmp_path / f"out{len(peaks)}",
            "--backend",
            "classical",
            "--score-every",
            10,
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.15 * peaks[1]


def test_kitti_goes_make_bag_check_replay(kitti_bag, cli, tmp_path):
    printed = cli("check", kitti_bag, "--overlay", tmp_path / "overlay.png")
    assert "64 beams" in printed and "depth edges meet the image's edges" in printed
    (tmp_path / "rig.yaml").write_text(printed[printed.index("# Save as") :])
    cli("replay", kitti_bag, "--params", tmp_path / "rig.yaml", "--out", tmp_path)
    assert [depth_m.shape for depth_m in depths(tmp_path).values()] == [(375, 1242)] * 10
    assert metrics(tmp_path)["held_out"]["network"]["rel"] < 0.08
    assert metrics(tmp_path)["pairing_offset_ms"]["max"] == pytest.approx(10.5, abs=0.1)
