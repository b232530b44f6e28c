"""The emulator's count of the bytes that kernels move."""

import numpy as np
import pytest
from harness import HOPPER, OTHER_TARGETS
from support import example, normal, poisoned

import raddle as rd


@rd.kernel
def scale(x: rd.Array, factor: rd.Array, y: rd.Array, total: rd.Array):
    for _ in rd.grid(1):
        tile = x.load(0, 256)
        y.store(0, tile * factor[0])
        total.add(0, tile)


@pytest.mark.parametrize("target", [HOPPER, *OTHER_TARGETS])
def test_threads_count_what_exists_and_a_scalar_once_a_warp(target):
    x, factor, y, total = normal(100), normal(1), poisoned(90), normal(10)
    with rd.emulate(target), rd.count_global_bytes() as moved:
        scale(x, factor, y, total)
    assert moved == rd.GlobalBytes(read=4 * (100 + 4 + 10), written=4 * (90 + 10))


@pytest.mark.parametrize(("cluster", "readers"), [(1, 2), (2, 1)])
def test_a_multicast_counts_once_and_blocks_nest(cluster, readers):
    a, b = normal((256, 40), np.float16), normal((40, 200), np.float16)
    c, matmul, mapping = poisoned((256, 200), np.float16), example("matmul"), {"cluster": cluster}
    with rd.emulate(), rd.count_global_bytes() as outer:
        matmul(a, b, c, mapping=rd.Mapping(**mapping))
        with rd.count_global_bytes() as inner:
            matmul(a, b, c, mapping=rd.Mapping(**mapping))
    assert inner == rd.GlobalBytes(a.nbytes + readers * b.nbytes, c.nbytes)
    assert outer == rd.GlobalBytes(2 * inner.read, 2 * inner.written)
