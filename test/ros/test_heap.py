import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from jetson_completion_ros.harness.usage import memory_mb
from jetson_completion_ros.heap import release_free_memory


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_what_a_peak_leaves_between_the_blocks_in_use_goes_back_to_the_system():
    blocks = [np.ones(100_000, np.uint8) for _ in range(500)]
    blocks = blocks[9::10]
    before_mb = memory_mb(os.getpid())
    release_free_memory()
    assert memory_mb(os.getpid()) < before_mb - 30 and all(block.all() for block in blocks)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_blocks_that_were_touched_ahead_cost_no_new_pages():
    program = """
import resource, numpy as np
from jetson_completion_ros import heap
heap.share_one_heap()
heap.touch_free_memory(3_000_000, blocks=4)
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
blocks = [np.ones(2_500_000, np.uint8) for _ in range(4)]
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 100
