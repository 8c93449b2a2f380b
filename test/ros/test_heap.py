import os
import platform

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
