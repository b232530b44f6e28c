"""Loops whose loads follow a cursor that the loop itself moves."""

import numpy as np
import pytest
from harness import HOPPER, OTHER_TARGETS
from support import assert_equal, integers, poisoned

import raddle as rd


@rd.kernel
def walk(x: rd.Array, w: rd.Array, lengths: rd.Array, y: rd.Array, steps: int):
    """Sums x @ tile.T over the tiles of a list of matrices of unequal length."""
    for _ in rd.grid(1):
        left, total = x.load((0, 0), (64, 64)), rd.zeros((64, 64))
        item, row = 0, 0
        for _ in range(steps):
            s = left @ w[item].load((max(row, 0), 0), (64, 64)).T
            total += rd.where(row + rd.arange(64) < lengths[item], s, 0)
            ends = row + 64 >= lengths[item]
            item, row = item + rd.int64(ends), rd.where(ends, 0, row + 64)
        y.store((0, 0), total)


@pytest.mark.parametrize("target", [HOPPER, *OTHER_TARGETS])
def test_loads_run_ahead_of_a_cursor(target):
    x, w = integers((64, 64), -3, 4, np.float16), integers((3, 192, 64), -3, 4, np.float16, 1)
    lengths, y = np.int32([130, 5, 128]), poisoned((64, 64))
    [kernel] = rd.compile(walk, x, w, lengths, y, 6, target=target)
    assert not kernel.report["fallbacks"]
    with rd.emulate(target, sanitize=True, sms=1):
        walk(x, w, lengths, y, 6)
    seen = w.astype(np.float64) * (np.arange(192) < lengths[:, None])[..., None]
    assert_equal(y, x @ seen.reshape(-1, 64, 64).sum(0).T)
