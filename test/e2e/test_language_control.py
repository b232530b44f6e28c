"""Tile ops keep their meaning and their order under any nesting of loops and branches."""

import itertools

import numpy as np
import pytest
from builder import kernel
from harness import InOut, Output, rounded, small_integers
from language import (
    BF16,
    F32,
    VECTOR,
    A,
    B,
    C,
    X,
    add_product,
    product,
    tiles_of,
    window,
)
from numpy.testing import assert_array_equal

# Program order in memory


def test_load_sees_an_earlier_store(load, device):
    @kernel(x=F32, scratch=F32, y=F32)
    def through_memory(t, x, scratch, y):
        with tiles_of(t, x, [32]) as [m]:
            scratch.store([m, 0], x.load([m, 0], [32, 128]) + 1)
            # The shift makes each thread read what another wrote.
            y.store([m, 0], scratch.load([m, 5], [32, 128]))

    _, y = load(through_memory).run(device, X, *[Output(X.shape, "f32")] * 2)
    assert_array_equal(y, window(X + 1, (0, 5), X.shape))


def test_loop_carries_a_value_through_memory(load, device):
    @kernel(x=F32)
    def rotate_in_place(t, x):
        with tiles_of(t, x, [32]) as [m]:
            t.loop(0, 3, 1, lambda _: x.store([m, 0], x.load([m, 7], [32, 128]) * 2))

    y = load(rotate_in_place).run(device, InOut(X))
    assert_array_equal(y, 8 * window(X, (0, 21), X.shape))


def test_dot_reads_an_earlier_store(load, device):
    @kernel(a=BF16, b=BF16, hidden=BF16, c=F32)
    def two_layers(t, a, b, hidden, c):
        with tiles_of(t, c, [128]) as [m]:
            hidden.store([m, 0], product(t, a, b, m, 0))
            c.store([m, 0], product(t, hidden, b, m, 0))

    outputs = Output((200, 128), "bf16"), Output((200, 128), "f32")
    _, c = load(two_layers).run(device, A, B, *outputs)
    assert_array_equal(c, rounded(A @ B[:, :128], "bf16") @ B[:128, :128])


def test_accumulator_starts_from_the_output(load, device):
    @kernel(a=BF16, b=BF16, c=F32)
    def accumulate(t, a, b, c):
        with tiles_of(t, c, [128, 128]) as (m, n):

            def step(k, acc):
                return add_product(a, b, m, n, k, acc)

            c.store([m, n], t.loop(0, a.dim(1), 64, step, c.load([m, n], [128, 128])))

    c = small_integers(C.shape, 4)
    assert_array_equal(load(accumulate).run(device, A, B, InOut(c)), c + A @ B)


# Loops and branches


@pytest.mark.parametrize("loads", ["inside", "outside"])
def test_dot_under_a_run_time_guard(load, device, loads):
    @kernel(a=BF16, b=BF16, c=F32, mask="i32")
    def block_sparse(t, a, b, c, mask):
        with tiles_of(t, c, [128, 128]) as (m, n):

            def step(k, acc):
                def operands():
                    return a.load([m, k], [128, 32]), b.load([k, n], [32, 128])

                def multiply():
                    x, y = early or operands()
                    return x.dot(y, acc)

                early = operands() if loads == "outside" else None
                wanted = ((mask >> (k.to("i32") >> 5)) & 1) >= 1
                return t.branch(wanted, multiply, lambda: acc)

            c.store([m, n], t.loop(0, a.dim(1), 32, step, t.zeros([128, 128])))

    for mask in (0b00000, 0b11111, 0b10110, 0b00001):
        kept = (mask >> (np.arange(136) // 32) & 1).astype(np.float32)
        c = load(block_sparse).run(device, A, B, C, f"i32={mask}")
        assert_array_equal(c, (A * kept) @ B, f"mask {mask:05b}")


def test_whole_tiles_skipped(load, device):
    # The guard differs between blocks that would share a cluster.
    @kernel(a=BF16, b=BF16, c=F32)
    def lower_blocks(t, a, b, c):
        with tiles_of(t, c, [128, 128]) as (m, n):
            t.branch(m >= n, lambda: c.store([m, n], product(t, a, b, m, n)))

    expected = A @ B
    expected[:128, 128:] = np.nan
    for sms in (1, 2):
        assert_array_equal(load(lower_blocks).run(device, A, B, C, sms=sms), expected)


def test_trip_count_follows_the_grid_index(load, device):
    @kernel(a=BF16, b=BF16, c=F32)
    def causal(t, a, b, c):
        with tiles_of(t, c, [128, 128]) as (m, n):

            def step(k, acc):
                return add_product(a, b, m, n, k, acc)

            c.store([m, n], t.loop(0, m + 64, 64, step, t.zeros([128, 128])))

    expected = np.vstack([A[:128, :64] @ B[:64], A[128:] @ B])
    assert_array_equal(load(causal).run(device, A, B, C), expected)


def test_any_loop_bounds(load, device):
    @kernel(a=BF16, b=BF16, c=F32, start="i32", stop="i32")
    def part(t, a, b, c, start, stop):
        with tiles_of(t, c, [128, 128]) as (m, n):

            def step(k, acc):
                return add_product(a, b, m, n, k, acc)

            ones = t.value(1, "f32", [128, 128])
            c.store([m, n], t.loop(start.to("index"), stop.to("index"), 64, step, ones))

    for start, stop in [(0, -1), (0, -1000), (128, 0), (64, 64), (-64, 1), (3, 68), (64, 300)]:
        ks = [k + i for k in range(start, stop, 64) for i in range(64) if 0 <= k + i < 136]
        c = load(part).run(device, A, B, C, f"i32={start}", f"i32={stop}")
        assert_array_equal(c, 1 + A[:, ks] @ B[ks], f"from {start} to {stop}")


def test_grid_of_a_run_time_extent(load, device):
    @kernel(y=VECTOR, extent="i32")
    def fill(t, y, extent):
        with t.grid([extent.to("index")], [16]) as [i]:
            y.store([i], t.value(1, "f32", [16]))

    for extent, filled in [(-40, 0), (0, 0), (1, 16), (33, 48)]:
        y = load(fill).run(device, Output((64,), "f32"), f"i32={extent}")
        assert_array_equal(y, np.where(np.arange(64) < filled, 1, np.nan))


def test_consecutive_and_nested_dot_loops(load, device):
    @kernel(a=BF16, b=BF16, c=F32, repeats="i32")
    def repeated(t, a, b, c, repeats):
        with tiles_of(t, c, [128, 64]) as (m, n):

            def step(k, acc):
                return add_product(a, b, m, n, k, acc)

            def again(_, acc):
                return t.loop(0, a.dim(1), 64, step, acc * 2)

            first = product(t, a, b, m, n, (128, 64))
            c.store([m, n], t.loop(0, repeats.to("index"), 1, again, first))

    for repeats, factor in [(0, 1), (1, 3), (3, 15)]:
        c = load(repeated).run(device, A, B, C, f"i32={repeats}", sms=1)
        assert_array_equal(c, factor * (A @ B))


def test_store_in_every_trip(load, device):
    @kernel(a=BF16, b=BF16, c=F32)
    def row_of_tiles(t, a, b, c):
        with tiles_of(t, c, [128]) as [m]:
            x = a.load([m, 0], [128, 64])
            t.loop(0, c.dim(1), 32, lambda n: c.store([m, n], x.dot(b.load([0, n], [64, 32]))))

    assert_array_equal(load(row_of_tiles).run(device, A, B, C), A[:, :64] @ B[:64])


def test_every_op_in_nested_loops_and_branches(load, device):
    shape = [32, 32]

    @kernel(x=F32, y=F32, outer="i32")
    def nest(t, x, y, outer):
        with tiles_of(t, y, [32]) as [m]:

            def outer_step(i, tile, count):
                def inner_step(j, tile):
                    def spread():
                        return tile + tile.reduce("max", 0).broadcast(shape, [1])

                    def ramp():
                        return tile.transpose() - t.iota(32).to("f32").broadcast(shape, [0])

                    return t.branch(j < 1, spread, ramp)

                def odd():
                    return t.loop(0, i, 1, inner_step, tile), count

                def even():
                    return tile + x.load([m, i * 8], shape), count + 1

                return t.branch(i % 2 >= 1, odd, even)

            initial = t.zeros(shape), t.value(0, "f32")
            tile, count = t.loop(0, outer.to("index"), 1, outer_step, *initial)
            y.store([m, 0], tile + count.broadcast(shape))

    def expected(m, outer):
        tile = np.zeros(shape)
        for i in range(outer):
            for j in range(i if i % 2 else 0):
                tile = tile + tile.max(0)[:, None] if j < 1 else tile.T - np.arange(32)
            if i % 2 == 0:
                tile = tile + window(X, (m, i * 8), shape)
        return tile + (outer + 1) // 2

    for outer, sms in itertools.product([0, 5], [1, 2]):
        y = load(nest).run(device, X, Output((64, 32), "f32"), f"i32={outer}", sms=sms)
        assert_array_equal(y, np.vstack([expected(m, outer) for m in (0, 32)]))
