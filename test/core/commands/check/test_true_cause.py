"""`check` and `replay` lead with the cause, not with what follows from it."""

import numpy as np
import pytest

pytest.importorskip("rosbags")

import bags
from rigs import CAMERA, SECOND, START_NS, Rig

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.rig.settings import PipelineSettings

IMAGE = "/cam/image_raw"


@pytest.fixture(scope="module")
def rig():
    return Rig(camera=CAMERA.resized(96, 64))


def as_h264(content):
    for entry in content[2::3]:
        fields = {"header": entry[2].header, "format": "h264", "data": np.zeros(99, np.uint8)}
        entry[2] = bags.MESSAGES.new("sensor_msgs/CompressedImage", **fields)
    return content


FAULTS = {
    "stamped 0": lambda content: bags.changed(
        content, IMAGE, header=bags.MESSAGES.header(0, "camera")
    ),
    "too large": lambda content: bags.changed(content, IMAGE, width=30000),
    "'h264' video": as_h264,
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_cause_leads_in_check_and_replay(cause, rig, cli, tmp_path):
    bag = bags.write(tmp_path / "bag", FAULTS[cause](bags.entries(rig, 25)))
    checked = cli("check", bag, "--overlay", tmp_path / "overlay.png", status=1)
    replayed = cli("replay", bag, "--out", tmp_path, "--backend", "classical", status=1)
    assert cause in next(line for line in checked.splitlines() if line.startswith("  "))
    assert cause in replayed.splitlines()[-1] and "no image came" not in checked + replayed


def played(path, **selection):
    with Bag(path) as bag:
        playback = Playback(bag, Selection(**selection), PipelineSettings())
        captures = []
        for capture in playback.captures():
            captures.append(capture)
            playback.health.published(True)
        return captures, playback.health.findings(ever=True)


@pytest.mark.parametrize("first_after_step", [1, 3, 8])
def test_a_step_of_the_recorders_clock_is_named_and_costs_no_frame(first_after_step, rig, tmp_path):
    content = bags.entries(rig, 4)
    for entry in content[first_after_step:]:
        entry[1] += 3600 * SECOND
    captures, findings = played(bags.write(tmp_path / "bag", content), duration=60)
    assert len(captures) == 4
    (finding,) = [each for each in findings if each.level]
    assert "the recorder's clock steps by 3600 s" in finding.message


def test_the_first_frame_of_a_bag_is_whole_and_has_its_own_cameras_calibration(rig, tmp_path):
    content, other = (
        bags.entries(rig, 6),
        Rig(camera=CAMERA.resized(48, 32)).info(START_NS, bags.MESSAGES),
    )
    other.header.frame_id = "other"
    content[1] = ["/cam/camera_info", START_NS, other]
    for number, (_, _, cloud) in enumerate(content[3::3]):
        points_m = rig.points_m[(rig.points_m[:, 1] > 0) == number % 2]
        cloud.data, cloud.width = points_m.ravel().view(np.uint8), len(points_m)
    captures, _ = played(bags.write(tmp_path / "bag", content))
    assert [(len(each.scans[0].scan), each.view.pinhole) for each in captures] == [
        (len(rig.points_m), rig.camera)
    ] * 3
