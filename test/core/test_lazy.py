import threading
from concurrent.futures import ThreadPoolExecutor

from jetson_completion_core.lazy import cached_property


def test_two_instances_work_at_the_same_time_and_each_only_once():
    both_at_work = threading.Barrier(2, timeout=5)

    class Frame:
        @cached_property
        def place(self):
            return both_at_work.wait()

    frames = Frame(), Frame()
    with ThreadPoolExecutor(2) as threads:
        places = list(threads.map(lambda frame: frame.place, frames))
    assert sorted(places) == [0, 1] and [frame.place for frame in frames] == places
