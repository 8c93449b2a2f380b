"""Late, lost and shuffled messages, and the advice that they get."""

import json
import re

import numpy as np
import pytest
from rigs import CAMERA, SECOND, START_NS, Rig, cloud_of, problems, published, varied

from jetson_completion_core.geometry.transforms import to_pose
from jetson_completion_core.pipeline.causes import BLOCKER, WARNING
from jetson_completion_core.pipeline.health import Health

MS = 10**6
RIG = Rig(camera=CAMERA.resized(64, 40), elevations_deg=(15, -15, 4))
SWEEP_S = np.linspace(0, 0.1, len(RIG.points_m), dtype=np.float32)
IMAGE = -1


def with_lidars(count, **changes):
    extra = {
        "lidar.extra_topics": [f"/lidar_{number}" for number in range(1, count)],
        "lidar.extra_poses": list(to_pose(RIG.camera_from_lidar)) * (count - 1),
    }
    return RIG.intake(**extra, **changes)


def messages(sensor, times_ms, late_ms=0, clock_ms=0):
    """(arrival, sensor, stamp), for the camera or a LiDAR's number."""
    return [(time_ms + late_ms, sensor, time_ms + clock_ms) for time_ms in times_ms]


def play(intake, sent, **columns):
    """Each capture's image stamp, with each LiDAR's scan stamp, in ms."""
    captures = []
    for order, (arrival_ms, sensor, stamp_ms) in enumerate(sorted(sent)):
        now, arrival_ns, time_ns = (
            varied(RIG, order),
            round(arrival_ms * MS),
            START_NS + stamp_ms * MS,
        )
        if sensor == IMAGE:
            made = intake.image(now.image(time_ns), arrival_ns)
        else:
            made = intake.cloud(cloud_of(now.points_m, time_ns, **columns), arrival_ns, sensor)
        captures += published(intake, made)
    captures += intake.poll(arrival_ns + 3 * SECOND)
    intake.health.now_ns = arrival_ns
    return [
        [(ns - START_NS) // MS for ns in (each.stamp_ns, *(s.scan.stamp_ns for s in each.scans))]
        for each in captures
    ]


@pytest.mark.parametrize("seed", range(12))
def test_any_order_of_arrival_gives_each_image_every_lidars_nearest_scan(seed):
    rng, count = np.random.default_rng(seed), 2 + seed % 3
    stamps = {IMAGE: range(-66, 2200, 33), 0: range(100, 2000, 100)}
    stamps.update({n: range(-100 + n * 100 // count, 2200, 100) for n in range(1, count)})
    sent = []
    for sensor, times_ms in stamps.items():  # A topic keeps its own order.
        arrivals_ms = np.array(times_ms) + rng.uniform(0, 120) + rng.uniform(0, 100, len(times_ms))
        arrivals_ms = np.maximum.accumulate(arrivals_ms) + np.arange(len(times_ms)) / 1000
        sent += [(at_ms, sensor, ms) for at_ms, ms in zip(arrivals_ms, times_ms)]

    def nearest(sensor, time_ms):
        return min(stamps[sensor], key=lambda each: abs(each - time_ms))

    images = [nearest(IMAGE, time_ms) for time_ms in stamps[0]]
    expected = [[image, *(nearest(n, image) for n in range(count))] for image in images]
    assert play(with_lidars(count), sent)[: len(expected)] == expected


@pytest.mark.parametrize(("scan_late_ms", "image_late_ms"), [(350, 0), (1000, 0), (0, 1000)])
def test_a_late_sensor_gets_the_right_pairs_and_no_advice_to_shift_it(scan_late_ms, image_late_ms):
    intake = RIG.intake()
    sent = messages(IMAGE, range(0, 6000, 20), image_late_ms)
    pairs = play(intake, sent + messages(0, range(0, 6000, 50), scan_late_ms))
    assert all(abs(image - scan) <= 10 for image, scan in pairs) and len(pairs) >= 98
    found = problems(intake, ever=True)
    assert "offset" not in str(found) and ("late" in found) == (scan_late_ms != 350)


@pytest.mark.parametrize("seed", range(8))
def test_lost_messages_are_named_and_the_clocks_are_not_blamed(seed):
    rng, intake, times_ms = np.random.default_rng(seed), RIG.intake(), np.arange(0, 12000, 100)
    # The bag plays at twice its speed, so stamps drift against arrivals too.
    sent = [
        (ms / 2, sensor, int(ms)) for sensor in (IMAGE, 0) for ms in times_ms if rng.random() < 0.25
    ]
    play(intake, sent)
    found = problems(intake, ever=True)
    assert next(iter(found)) == "lost_messages" and "offset" not in str(found)
    assert "FASTRTPS_DEFAULT_PROFILES_FILE" in found["lost_messages"].message


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize("clock_ms", [-3_000_000, 2500])
def test_the_advised_offset_gives_the_pairs_that_one_clock_gives(number, clock_ms):
    def sent(clock_ms):  # A sweep is stamped at its start, and arrives at its end.
        scans = [
            messages(n, range(0, 3000, 100), 100, clock_ms * (n == number))
            for n in range(number + 1)
        ]
        return messages(IMAGE, range(0, 3200, 25)) + sum(scans, [])

    intake, right = with_lidars(number + 1), play(with_lidars(number + 1), sent(0), time=SWEEP_S)
    play(intake, sent(clock_ms), time=SWEEP_S)
    clocks = problems(intake)["clocks"]
    assert clocks.level == (WARNING if number else BLOCKER)
    name, value = re.search(r"Set (\S+) to about ([^;]+);", clocks.message).groups()
    for advice in {name: json.loads(value)}, {"sync.clock": "arrival"}:
        pairs = play(with_lidars(number + 1, **advice), sent(clock_ms), time=SWEEP_S)
        assert [[*pair[:-1], pair[-1] - clock_ms] for pair in pairs] == right


def test_a_slow_camera_is_no_fault_and_two_slow_sensors_get_advice_that_works():
    intake = RIG.intake()
    pairs = play(intake, messages(IMAGE, range(0, 4000, 500)) + messages(0, range(0, 3600, 100)))
    assert len(pairs) == 8 and not problems(intake, ever=True)
    intake, sent = (
        RIG.intake(),
        messages(IMAGE, range(0, 4000, 200)) + messages(0, range(80, 4000, 200)),
    )
    assert (
        not play(intake, sent)
        and "half the camera's period" in problems(intake, ever=True)["no_image"].message
    )
    assert len(play(RIG.intake(**{"sync.tolerance_s": 0.1}), sent)) == 20


def test_an_old_scan_of_a_second_lidar_is_left_out_if_the_motion_is_unknown():
    intake, times_ms = with_lidars(2), range(0, 2000, 100)
    second = messages(1, [ms for ms in times_ms if not 500 < ms < 1100], 1)
    pairs = play(intake, messages(IMAGE, times_ms) + messages(0, times_ms) + second)
    assert (
        all(len(set(pair)) == 1 for pair in pairs) and [len(pair) for pair in pairs].count(2) >= 5
    )
    assert {"lidar", "silent_lidar"} & set(problems(intake, ever=True))


def test_a_lidar_too_slow_for_the_cameras_rate_gets_advice_that_works():
    sent = messages(IMAGE, range(0, 3000, 100), 1) + messages(0, range(0, 3000, 1000))
    intake = RIG.intake(**{"sync.rate": "camera"})
    play(intake, sent)
    assert "set sync.rate to lidar" in problems(intake, ever=True)["no_scan"].message
    intake = RIG.intake(**{"sync.rate": "lidar"})
    assert play(intake, sent) == [[ms, ms] for ms in (0, 1000, 2000)] and not problems(
        intake, ever=True
    )


def test_a_lidar_that_tf_lacks_gets_the_name_of_its_own_parameter():
    sent = [*messages(IMAGE, [0, 100]), *messages(0, [0, 100]), *messages(1, [0, 100])]
    intake = RIG.intake(**{"lidar.extra_topics": ["/lidar_1"]}, camera_from_lidar=[])
    play(intake, sent)
    assert "or set camera_from_lidar" in problems(intake, ever=True)["no_transform"].message
    intake = RIG.intake(**{"lidar.extra_topics": ["/lidar_1"]})
    intake.cloud(cloud_of(RIG.points_m, START_NS, "rear"), 0, 1)
    play(intake, [each for each in sent if each[1] != 1][:3])
    assert "or set lidar.extra_poses" in problems(intake, ever=True)["lidar"].message
    assert play(with_lidars(2), sent) == [[0] * 3, [100] * 3]


def test_a_backlog_is_not_taken_for_another_clock():
    intake = RIG.intake()
    images = [(ms * 1.6, IMAGE, ms) for ms in range(0, 6000, 100)]
    play(intake, images + [(ms, 0, ms) for ms in range(0, 9600, 100)])
    found = problems(intake, ever=True)
    assert "late" in found and "offset" not in str(found)


def test_the_output_rate_is_true_while_the_receiving_thread_stalls():
    health = Health()
    for step in 1, 2, 3:
        health.published(True, step * 10**8)
    assert health.outputs.rate_hz(health.now_ns) == pytest.approx(10)
    health.now_ns = 9 * 10**9
    for stream in health.images, health.scans:
        stream.add(health.now_ns)
    assert health.findings()[0].message.endswith("the depth is overdue")
