import time

from jetson_completion_core.calibration.pacing import pause, yielding_to


def test_a_search_waits_for_a_frame_but_not_for_ever():
    states = [True, True, False, "not asked"]
    with yielding_to(lambda: states.pop(0)):
        pause()
    pause()
    assert states == ["not asked"]
    with yielding_to(lambda: True):
        start_s = time.monotonic()
        pause()
        assert 0.05 < time.monotonic() - start_s < 2
