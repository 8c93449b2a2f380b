from hypothesis import given
from hypothesis import strategies as st

from jetson_completion_core.pipeline.pairing import core_pairing
from jetson_completion_core.pipeline.stream import Timed
from jetson_completion_core.rig.settings import SyncSettings

MS = 10**6


def run(events, **settings):
    """Events are (arrival ms, "image" or "scan", stamp ms). Pairs are those events' stamps and arrivals."""
    drops, pairs = [], []
    pairing = core_pairing(SyncSettings(**settings), lambda cause, _: drops.append(cause))
    for arrival, kind, stamp in sorted(events):
        pairs += getattr(pairing, f"add_{kind}")(Timed(stamp * MS, arrival * MS, (stamp, arrival)))
    pairs += pairing.poll(10**15)
    return [(pair.image.content, pair.scans[0].content) for pair in pairs], drops


def stream(kind, stamps, delay=0):
    return [(stamp + delay, kind, stamp) for stamp in stamps]


@given(st.integers(0, 32), st.integers(0, 300), st.integers(0, 300), st.randoms())
def test_each_scan_gets_its_nearest_image_in_any_arrival_order(
    phase, image_delay, scan_delay, random
):
    images = [phase + 33 * index + random.randint(0, 2) for index in range(40)]
    scans = range(100, 1200, 100)
    events = [(t + image_delay + random.randint(0, 25), "image", t) for t in images]
    pairs, drops = run(events + stream("scan", scans, scan_delay))
    nearest = [min(images, key=lambda image: abs(image - scan)) for scan in scans]
    assert [(image[0], scan[0]) for image, scan in pairs] == list(zip(nearest, scans))
    assert not drops


def test_a_scan_does_not_wait_for_an_image_that_could_not_be_nearer():
    pairing = core_pairing(SyncSettings(), None)
    for stamp in (0, 100, 200):
        pairing.add_image(Timed(stamp * MS, stamp * MS, None))
    assert len(pairing.add_scan(Timed(210 * MS, 210 * MS, None))) == 1


@given(st.integers(0, 40), st.integers(0, 40), st.sampled_from([-800, 4000]))
def test_output_resumes_at_once_after_a_jump_and_no_pair_spans_it(image_delay, scan_delay, jump):
    def stamp(time):
        return 10_000 + time + jump * (800 <= time < 1600)

    events = [(time + image_delay, "image", stamp(time)) for time in range(0, 2400, 25)]
    events += [(time + scan_delay, "scan", stamp(time)) for time in range(0, 2400, 100)]
    pairs, _ = run(events)
    assert len(pairs) == 24
    assert all(image[1] - image_delay == scan[1] - scan_delay for image, scan in pairs)


def test_scans_are_counted_while_images_stop_and_output_resumes():
    images = [*range(0, 1000, 50), *range(3000, 4000, 50)]
    pairs, drops = run(stream("image", images) + stream("scan", range(10, 4000, 100)))
    assert (len(pairs), drops) == (20, ["no_image"] * 20)


def test_a_faster_lidar_gives_each_image_once_with_its_nearest_scan():
    pairs, drops = run(stream("image", range(100, 1000, 100)) + stream("scan", range(5, 1000, 50)))
    assert [(image[0], scan[0]) for image, scan in pairs] == [
        (t, t + 5) for t in range(100, 1000, 100)
    ]
    assert "surplus_scan" in drops


def test_at_the_cameras_rate_a_scan_is_reused_until_it_is_too_old():
    pairs, drops = run(stream("scan", [0]) + stream("image", range(50, 500, 50)), rate="camera")
    assert [image[0] for image, _ in pairs] == [50, 100, 150, 200, 250, 300]
    assert drops == ["no_scan"] * 3


def test_two_scans_in_a_burst_cost_only_one_of_them():
    scans = [0, 100, 200, 399, *range(400, 1500, 100)]
    pairs, _ = run(stream("scan", scans) + stream("image", range(20, 1500, 100)))
    assert len(pairs) == len(scans) - 1


def stepped(*events, **settings):
    """The pairs' stamps after each event, and the drops. A "poll" event has no stamp."""
    drops, made = [], []
    pairing = core_pairing(SyncSettings(**settings), lambda cause, _: drops.append(cause))
    for arrival, kind, *stamp in events:
        if stamp:
            pairs = getattr(pairing, f"add_{kind}")(Timed(stamp[0] * MS, arrival * MS, stamp[0]))
        else:
            pairs = pairing.poll(arrival * MS)
        made.append([(pair.image.content, pair.scans[0].content) for pair in pairs])
    return made, drops


def test_a_scan_waits_for_a_nearer_image_only_until_the_camera_falls_silent():
    made, _ = stepped((0, "image", 0), (100, "image", 100), (150, "scan", 148), (400, "poll"))
    assert made[2:] == [[], [(100, 148)]]


def test_a_scan_is_given_up_after_a_while_or_when_the_queue_is_full():
    assert stepped((0, "scan", 0), (1900, "poll"))[1] == []
    assert stepped((0, "scan", 0), (2100, "poll"))[1] == ["no_image"]
    assert stepped(*stream("scan", [0, 100, 200]), queue_size=2)[1] == ["no_image"]


def test_after_a_loop_nothing_from_before_it_is_paired():
    images, scans = stream("image", [0, 100, 500]), stream("scan", [0, 100, 500])
    assert not any(stepped(*images, (600, "scan", 600), (700, "scan", 100), (999, "poll"))[0])
    assert not any(stepped(*images, (600, "image", 0), (700, "scan", 500), (999, "poll"))[0])
    assert not any(stepped(*scans, (600, "image", 600), (700, "image", 100), (999, "poll"))[0])


def test_an_image_is_used_once_but_again_after_a_loop():
    made, drops = stepped((0, "image", 100), (1, "scan", 99), (2, "scan", 100))
    assert (made, drops) == ([[], [(100, 99)], []], ["surplus_scan"])
    again = (0, "image", 100), (1, "scan", 100), (400, "image", 500), (500, "image", 100)
    assert stepped(*again, (501, "scan", 100))[0][-1] == [(100, 100)]


def test_at_the_cameras_rate_a_late_image_gets_its_own_scan_and_not_the_newest():
    made, _ = stepped(*stream("scan", [0, 100, 200]), (210, "image", 90), rate="camera")
    assert made[-1] == [(90, 100)]
