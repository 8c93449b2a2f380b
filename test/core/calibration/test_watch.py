"""The node's watch, on a drive that goes to and fro through a yard at ten frames a second."""

import dataclasses

import cv2
import numpy as np
import pytest

for module in ("rosbags", "scipy", "jinja2", "matplotlib"):
    pytest.importorskip(module)

import bags
import drives
from rigs import SECOND

from jetson_completion_core.bags.bag import Bag
from jetson_completion_core.bags.layout import Selection
from jetson_completion_core.bags.playback import Playback
from jetson_completion_core.calibration.contrast import Contrast
from jetson_completion_core.calibration.watch import LiveWatch
from jetson_completion_core.geometry.transforms import rigid, rotation_about, to_pose
from jetson_completion_core.pipeline.causes import BLOCKER, OK, stops_depth, worst_first
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.clouds import Scan
from jetson_completion_core.sensors.images import decode_image
from jetson_completion_core.sensors.messages import as_records


def captures_of(content, path):
    with Bag(bags.write(path, content)) as bag:
        playback = Playback(bag, Selection(), PipelineSettings())
        return list(playback.captures())


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    content = drives.drive(drives.yard(), drives.weaving(), 70, bags.MESSAGES)
    return captures_of(content, tmp_path_factory.mktemp("yard") / "bag")


def knocked(rgb, turn_deg):
    """What the camera sees once it is turned about its own centre."""
    k = drives.CAMERA.matrix
    homography = k @ rotation_about(np.radians(turn_deg)) @ np.linalg.inv(k)
    return cv2.warpPerspective(rgb, homography, rgb.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


class Node:
    """Shows the watch what the node would."""

    def __init__(self, captures):
        self.captures, self.watch, self.frame = captures, LiveWatch(), 0

    def run(self, seconds, turn_deg=(0, 0, 0), lag=0, moving=True, pose=None):
        """Returns the worst finding after each frame."""
        there_and_back, worst = [*self.captures, *self.captures[-2:0:-1]], []
        for _ in range(round(10 * seconds)):
            self.frame += 1
            shown, capture = (
                there_and_back[(moving * self.frame - each) % len(there_and_back)]
                for each in (lag, 0)
            )
            time_ns, placed = self.frame * SECOND // 10, capture.scans[0]._replace(sweep=None)
            if pose is not None:
                placed = placed._replace(camera_from_lidar=pose)
                settings = PipelineSettings(camera_from_lidar=to_pose(pose))
                capture = dataclasses.replace(capture, settings=settings)
            capture = dataclasses.replace(
                capture, scans=(placed,), time_ns=time_ns, arrival_ns=time_ns
            )
            if self.watch.wants(capture):
                self.watch.add(capture, knocked(decode_image(shown.image), turn_deg))
            worst.append(worst_first(self.watch.findings)[0])
        return worst


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"turn_deg": (1.3, 0, 0)}, "misaligned"),
        ({"turn_deg": (0, 0, 1.5)}, "misaligned"),
        ({"turn_deg": (2, -3, 2)}, "misaligned"),
        ({"turn_deg": (0, 20, 0)}, "transform"),
        ({"lag": 5}, "time_offset"),
    ],
)
def test_a_knock_or_a_lag_stops_the_depth_within_15_s_until_it_is_mended(fault, cause, yard):
    node = Node(yard)
    assert {found.level for found in node.run(20)} == {OK}
    found = node.run(13, **fault)[-1]  # That leaves time for the search.
    assert stops_depth(found) and found.subject == cause
    assert node.run(12)[-1].level == OK


def test_standing_still_mends_nothing_but_setting_the_camera_right_does(yard):
    node = Node(yard)
    assert node.run(6, (0, 3, 0))[-1].subject == "misaligned"
    assert all(map(stops_depth, node.run(20, (0, 3, 0), moving=False)))
    assert node.run(12, moving=False)[-1].level == OK


def test_a_sound_rig_costs_few_look_ups_and_next_to_none_at_first(yard, monkeypatch):
    look_ups, at = [], Contrast.at

    def counted(contrast, columns, rows, rough):
        look_ups.append(columns.size)
        return at(contrast, columns, rows, rough)

    monkeypatch.setattr(Contrast, "at", counted)
    node = Node(yard)
    node.run(2.9)
    assert not look_ups
    assert "calibration is right" in node.run(3)[-1].message
    look_ups.clear()
    node.run(30)
    assert 0 < sum(look_ups) / 30 < 250_000  # A search of all rotations takes 3 million a scene.


@pytest.mark.parametrize("place", drives.PLAIN_PLACES)
def test_a_plain_place_after_a_rich_one_raises_no_finding(place, yard, tmp_path):
    content = drives.drive(
        drives.PLAIN_PLACES[place], drives.weaving(turn_rad=0), 20, bags.MESSAGES
    )
    node = Node(yard)
    node.run(6)
    plain = captures_of(content, tmp_path / "bag")
    node.captures = [dataclasses.replace(each, view=yard[0].view) for each in plain]
    assert {found.level for found in node.run(60)} == {OK}


def test_it_starts_afresh_with_a_new_pose(yard):
    node, true = Node(yard), drives.CAMERA_FROM_LIDAR
    wrong = rigid(rotation_about(np.radians([0, 2, 1]))) @ true
    assert node.run(6, pose=wrong)[-1][:2] == (BLOCKER, "misaligned")
    assert node.run(1, pose=np.linalg.inv(true))[-1].subject in ("transform", "sideways")
    assert {found.level for found in node.run(7, pose=true)[3:]} == {OK}


def test_a_lidar_that_comes_into_view_at_rest_ends_the_blocker(yard):
    placed = yard[0].scans[0]
    behind = Scan(as_records(-np.abs(placed.scan.points_m)), 0, "lidar")
    node = Node([dataclasses.replace(yard[0], scans=(placed._replace(scan=behind),))])
    assert node.run(1)[-1].level == BLOCKER
    node.captures = yard[:1]
    assert node.run(12)[-1].level < BLOCKER


def test_replay_stops_where_the_camera_is_knocked_and_exits_with_1(cli, tmp_path):
    content = drives.drive(drives.yard(55), drives.weaving(1.0), 130, bags.MESSAGES, period_s=0.3)
    images = [message for topic, _, message in content if topic == "/cam/image_raw"]
    for message in images[80:]:
        message.data = knocked(decode_image(message), (2, 0, 0)).ravel()
    flags = "--out", tmp_path / "out", "--backend", "classical", "--score-every", 1000
    printed = cli("replay", bags.write(tmp_path / "bag", content), *flags, status=1)
    assert "s into the bag, the calibration is wrong" in printed
    assert 80 <= len(list(tmp_path.glob("out/depth/*.png"))) < 125
