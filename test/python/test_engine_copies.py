"""Sums that the copy engine makes, and vectors that it loads, in loops with a dot."""

import numpy as np
import pytest
from support import assert_equal, bfloat16, integers

import raddle as rd

pytestmark = pytest.mark.usefixtures("emulator")


@rd.kernel
def add_products(a: rd.Array, b: rd.Array, c: rd.Array):
    for k, m in rd.grid((a.shape[1], a.shape[0]), step=(32, 64)):
        c.add((m, 0), a.load((m, k), (64, 32)) @ b.load((k, 0), (32, 64)))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_blocks_add_to_the_same_elements_and_not_to_their_neighbours(dtype):
    a, b = integers((70, 96), -1, 2, np.float16), integers((96, 40), -1, 2, np.float16, seed=1)
    whole = np.ones((72, 48), dtype)
    [kernel] = rd.compile(add_products, a, b, whole[:70, :40], target="sm_90a")
    assert "cp.reduce.async.bulk.tensor" in kernel.asm["ptx"]
    add_products(a, b, whole[:70, :40])
    assert_equal(whole, 1 + np.pad(a @ b, [(0, 2), (0, 8)]))


def test_an_unaligned_sum_is_made_by_threads():
    a, b, c = np.ones((64, 64), np.float16), np.ones((64, 64), np.float16), np.zeros((64, 63), "f")
    with pytest.warns(rd.FallbackWarning, match="this sum is made by threads"):
        add_products(a, b, c)
    assert (c == 64).all()


@rd.kernel
def weigh_columns(a: rd.Array, b: rd.Array, weights: rd.Array, c: rd.Array):
    for m in rd.grid(a.shape[0], step=128):
        x, total = a.load((m, 0), (128, 32)), rd.zeros(128)
        for n in range(0, b.shape[0], 80):
            y, scales = b.load((n, 0), (80, 32)), weights.load(n, 80)
            total += rd.sum(x @ y.T * scales, 1)
        c.store(m, total)


@pytest.mark.parametrize("first", [0, 1], ids=["aligned", "unaligned"])
def test_a_vector_for_the_columns_is_padded_with_zeros(first):
    a, b = integers((300, 32), -3, 4, np.float16), np.ones((240, 32), np.float16)
    weights, c = integers(240, 1, 4, np.float32)[first : first + 170], np.zeros(300, np.float32)
    [kernel] = rd.compile(weigh_columns, a, b, weights, c, target="sm_90a")
    assert ("cp.async.bulk.tensor.1d" in kernel.asm["ptx"]) == (first == 0)
    weigh_columns(a, b, weights, c)
    assert_equal(c, a.sum(1) * weights.sum())
