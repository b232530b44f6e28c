"""Each tile op means the same on every device.

Inputs are mostly small integers, so that results are exact and any difference is a fault.
"""

import numpy as np
import pytest
from builder import ArrayType, kernel
from harness import InOut, Output, assert_formula, normal, rounded, small_integers
from language import BF16, CUBE, F32, I32, VECTOR, A, B, C, X, product, tiles_of, window
from numpy.testing import assert_array_equal

INTEGERS = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
REDUCTIONS = {"sum": np.sum, "max": np.max, "min": np.min}


# Reductions


@pytest.mark.parametrize("kind", REDUCTIONS)
@pytest.mark.parametrize("axis", [0, 1])
def test_reduce_a_dot(load, device, kind, axis):
    @kernel(a=BF16, b=BF16, y=VECTOR)
    def reduce_dot(t, a, b, y):
        with tiles_of(t, y, [128]) as [i]:
            m, n = (i, 0) if axis == 1 else (0, i)
            y.store([i], product(t, a, b, m, n).reduce(kind, axis))

    expected = REDUCTIONS[kind]((A @ B)[:, :128] if axis == 1 else (A @ B)[:128], axis)
    assert_array_equal(load(reduce_dot).run(device, A, B, Output(expected.shape, "f32")), expected)


def test_reduce_a_dot_in_every_trip(load, device):
    @kernel(a=BF16, b=BF16, y=VECTOR)
    def best_match(t, a, b, y):
        with tiles_of(t, y, [128]) as [m]:

            def step(n, best):
                return best.maximum(product(t, a, b, m, n, (128, 56)).reduce("max", 1))

            y.store([m], t.loop(0, b.dim(1), 56, step, t.value(-np.inf, "f32", [128])))

    assert_array_equal(load(best_match).run(device, A, B, Output((200,), "f32")), (A @ B).max(1))


@pytest.mark.parametrize("shape", [(5, 7), (33, 100)])
def test_reductions_see_only_the_tile(load, device, shape):
    # Neither the array around the tile nor the lanes that pad it may take part.
    @kernel(x=F32, rows=VECTOR, columns=VECTOR)
    def extremes(t, x, rows, columns):
        with t.grid([1], [1]):
            tile = x.load([0, 0], shape)
            rows.store([0], tile.reduce("max", 1))
            columns.store([0], tile.reduce("sum", 0))

    x = X - 10
    rows, columns = load(extremes).run(device, x, *(Output((n,), "f32") for n in shape))
    assert_array_equal(rows, x[: shape[0], : shape[1]].max(1))
    assert_array_equal(columns, x[: shape[0], : shape[1]].sum(0))


def test_max_and_min_propagate_nan(load, device):
    @kernel(x=F32, high=VECTOR, low=VECTOR)
    def extremes(t, x, high, low):
        with t.grid([1], [1]):
            tile = x.load([0, 0], [32, 64])
            high.store([0], tile.reduce("max", 1))
            low.store([0], tile.reduce("min", 0))

    x = small_integers((32, 64), 1)
    x[0, 0] = x[13, 37] = x[31, 63] = np.nan
    high, low = load(extremes).run(device, x, Output((32,), "f32"), Output((64,), "f32"))
    assert_array_equal(high, x.max(1))
    assert_array_equal(low, x.min(0))


def test_bf16_sum_rounds_once(load, device):
    @kernel(x=BF16, y=ArrayType("bf16", 1))
    def row_sums(t, x, y):
        with tiles_of(t, y, [16]) as [m]:
            y.store([m], x.load([m, 0], [16, 512]).reduce("sum", 1))

    x = small_integers((20, 512), 1) * 7 + 100
    assert_array_equal(
        load(row_sums).run(device, x, Output((20,), "bf16")), rounded(x.sum(1), "bf16")
    )


# Shapes


@pytest.mark.parametrize("dtype,shape", [("f32", (32, 64)), ("bf16", (64, 64)), ("f16", (9, 20))])
def test_transpose(load, device, dtype, shape):
    @kernel(x=ArrayType(dtype), y=ArrayType(dtype))
    def transpose(t, x, y):
        with tiles_of(t, x, shape) as (m, n):
            y.store([n, m], x.load([m, n], shape).transpose())

    x = normal((72, 104), dtype, 1)
    assert_array_equal(load(transpose).run(device, x, Output((104, 72), dtype)), x.T)


def test_add_a_dot_to_its_transpose(load, device):
    @kernel(a=BF16, b=BF16, c=F32)
    def skew(t, a, b, c):
        with t.grid([1], [1]):
            tile = product(t, a, b, 0, 0, (64, 64))
            c.store([0, 0], tile * 2 + tile.transpose())

    tile = (A @ B)[:64, :64]
    assert_array_equal(load(skew).run(device, A, B, Output((64, 64), "f32")), 2 * tile + tile.T)


def test_broadcast_rows_columns_and_a_scalar(load, device):
    @kernel(u=VECTOR, v=VECTOR, y=F32, scale="f32")
    def outer(t, u, v, y, scale):
        shape = [24, 40]
        with tiles_of(t, y, shape) as (m, n):
            rows = u.load([m], [24]).broadcast(shape, [1])
            columns = v.load([n], [40]).broadcast(shape, [0])
            y.store([m, n], rows * columns + scale.broadcast(shape))

    u, v = X[:, 0].copy(), X[1]
    y = load(outer).run(device, u, v, Output(X.shape, "f32"), "f32=0.5")
    assert_array_equal(y, np.outer(u, v) + 0.5)


def test_one_vector_broadcast_both_ways(load, device):
    @kernel(x=F32, y=F32)
    def differences(t, x, y):
        with t.grid([1], [1]):
            sums = x.load([0, 0], [64, 64]).reduce("sum", 1)
            y.store([0, 0], sums.broadcast([64, 64], [1]) - sums.broadcast([64, 64], [0]))

    sums = X[:64, :64].sum(1)
    y = load(differences).run(device, X, Output((64, 64), "f32"))
    assert_array_equal(y, sums[:, None] - sums)


def test_iota_masks_a_dot(load, device):
    @kernel(a=BF16, b=BF16, c=F32)
    def lower_triangle(t, a, b, c):
        def indices(start, along):
            return (t.iota(128) + start.to("i32").broadcast([128])).broadcast([128, 128], along)

        with tiles_of(t, c, [128, 128]) as (m, n):
            visible = indices(m, [1]) >= indices(n, [0])
            c.store([m, n], visible.select(product(t, a, b, m, n), 0))

    assert_array_equal(load(lower_triangle).run(device, A, B, C), np.tril(A @ B))


@pytest.mark.parametrize("size", [1, 100, 1024])
def test_rank_1(load, device, size):
    @kernel(x=VECTOR, y=VECTOR)
    def ramp(t, x, y):
        with tiles_of(t, x, [size]) as [i]:
            y.store([i], x.load([i], [size]) * 2 + t.iota(size).to("f32"))

    x = small_integers(2 * size + 5, 1)
    y = load(ramp).run(device, x, Output(x.shape, "f32"))
    assert_array_equal(y, 2 * x + np.arange(x.size) % size)


def test_rank_3_transpose_on_a_rank_3_grid(load, device):
    @kernel(x=CUBE, y=CUBE)
    def rotate(t, x, y):
        with tiles_of(t, x, [3, 8, 16]) as (i, j, k):
            y.store([k, i, j], x.load([i, j, k], [3, 8, 16]).transpose([2, 0, 1]))

    x = normal((7, 12, 20), "f32", 1)
    assert_array_equal(
        load(rotate).run(device, x, Output((20, 7, 12), "f32")), x.transpose(2, 0, 1)
    )


@pytest.mark.parametrize("axis", range(3))
def test_rank_3_reduce_and_broadcast(load, device, axis):
    x = small_integers((4, 6, 32), 1)

    @kernel(x=CUBE, y=CUBE)
    def center(t, x, y):
        with t.grid([1], [1]):
            tile = x.load([0, 0, 0], [4, 6, 32])
            y.store([0, 0, 0], tile - tile.reduce("sum", axis).broadcast(tile.shape, [axis]))

    y = load(center).run(device, x, Output(x.shape, "f32"))
    assert_array_equal(y, x - x.sum(axis, keepdims=True))


def test_dot_on_chosen_axes_of_larger_arrays(load, device):
    @kernel(a=ArrayType("bf16", 3), b=ArrayType("bf16", 3), c=CUBE)
    def heads(t, a, b, c):
        with tiles_of(t, c, [64, 1]) as (m, h):
            x = a.load([m, h, 0], [64, 32], axes=[0, 2])
            c.store([m, h, 0], x.dot(b.load([h, 0, 0], [32, 64])), axes=[0, 2])

    a, b = small_integers((100, 3, 32), 1), small_integers((3, 32, 40), 2)
    c = load(heads).run(device, a, b, Output((100, 3, 40), "f32"))
    assert_array_equal(c, np.einsum("mhk,hkn->mhn", a, b))


# Element types


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_reduce_as_signed(load, device, dtype):
    @kernel(x=ArrayType(dtype), y=ArrayType(dtype), z=ArrayType(dtype, 1))
    def mix(t, x, y, z):
        with tiles_of(t, x, [16]) as [m]:
            tile = x.load([m, 0], [16, 48])
            y.store([m, 0], (tile * tile + 7) ^ (tile >> 2))
            z.store([m], tile.reduce("sum", 1) - tile.reduce("min", 1))

    limits = np.iinfo(INTEGERS[dtype])
    x = np.random.default_rng(1).integers(limits.min, limits.max, (37, 48), limits.dtype)
    y, z = load(mix).run(device, x, Output(x.shape, dtype), Output((37,), dtype))
    assert_array_equal(y, (x * x + 7) ^ (x >> 2))
    assert_array_equal(z, x.sum(1, dtype=x.dtype) - x.min(1))


def test_casts_and_masks(load, device):
    @kernel(x=F32, whole=I32, half=ArrayType("f16"), counts=ArrayType("i32", 1))
    def casts(t, x, whole, half, counts):
        with tiles_of(t, x, [32]) as [m]:
            tile = x.load([m, 0], [32, 64])
            whole.store([m, 0], tile.to("i32"))
            half.store([m, 0], tile.to("f16"))
            counts.store([m], ((tile >= -20) & (tile < 50)).to("i32").reduce("sum", 1))

    x = 100 * normal((40, 64), "f32", 1)
    outputs = Output(x.shape, "i32"), Output(x.shape, "f16"), Output((40,), "i32")
    whole, half, counts = load(casts).run(device, x, *outputs)
    assert_array_equal(whole, x.astype(np.int32))
    assert_array_equal(half, x.astype(np.float16))
    assert_array_equal(counts, ((x >= -20) & (x < 50)).sum(1))


MATH = {
    "absf": np.abs,
    "exp": np.exp,
    "exp2": np.exp2,
    "floor": np.floor,
    "log": np.log,
    "log2": np.log2,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}


@pytest.mark.parametrize("op", MATH)
def test_math(load, device, op):
    @kernel(x=F32, y=BF16)
    def function(t, x, y):
        with tiles_of(t, x, [32, 64]) as (m, n):
            y.store([m, n], x.load([m, n], [32, 64], pad=1).apply(f"math.{op}"))

    x = normal((40, 72), "f32", 1)
    x = np.abs(x) + 0.01 if "log" in op or "sqrt" in op else x
    assert_formula(load(function).run(device, x, Output(x.shape, "bf16")), MATH[op], [x], "bf16")


# Edges

OFFSETS = [(0, 0), (-5, -8), (3, 1), (-1, -3), (60, 90), (-200, 0), (0, 1 << 32), (-(1 << 32), 0)]


@pytest.mark.parametrize("dtype,pad", [("f32", None), ("f32", -np.inf), ("bf16", 7)])
def test_load_at_any_offset(load, device, dtype, pad):
    @kernel(x=ArrayType(dtype), y=F32, i="i64", j="i64")
    def shift(t, x, y, i, j):
        with tiles_of(t, y, [32, 64]) as (m, n):
            y.store([m, n], x.load([m + i.to("index"), n + j.to("index")], [32, 64], pad))

    x = normal((72, 104), dtype, 1)
    for i, j in OFFSETS:
        y = load(shift).run(device, x, Output(x.shape, "f32"), f"i64={i}", f"i64={j}")
        assert_array_equal(y, window(x, (i, j), x.shape, pad or 0), f"at {i}, {j}")


def test_store_at_any_offset(load, device):
    @kernel(x=BF16, y=BF16, i="i64", j="i64")
    def paste(t, x, y, i, j):
        with t.grid([1], [1]):
            y.store([i.to("index"), j.to("index")], x.load([0, 0], [64, 64]))

    x, y = normal((64, 64), "bf16", 1), np.full((72, 104), 9, np.float32)
    for i, j in OFFSETS:
        actual = load(paste).run(device, x, InOut(y), f"i64={i}", f"i64={j}")
        assert_array_equal(actual, window(x, (-i, -j), y.shape, 9), f"at {i}, {j}")


def test_dot_operands_at_any_offset(load, device):
    @kernel(a=BF16, b=BF16, c=F32, i="i64", j="i64")
    def shifted(t, a, b, c, i, j):
        with tiles_of(t, c, [128, 128]) as (m, n):
            c.store([m, n], product(t, a, b, m + i.to("index"), n + j.to("index")))

    for i, j in OFFSETS:
        c = load(shifted).run(device, A, B, C, f"i64={i}", f"i64={j}")
        assert_array_equal(c, window(A @ B, (i, j), C.shape), f"at {i}, {j}")


def test_dot_operands_padded_with_a_value(load, device):
    @kernel(a=BF16, b=BF16, c=F32)
    def padded(t, a, b, c):
        with tiles_of(t, c, [128, 128]) as (m, n):

            def step(k, acc):
                return a.load([m, k], [128, 64], 2).dot(b.load([k, n], [64, 128], -1), acc)

            c.store([m, n], t.loop(0, a.dim(1), 64, step, t.zeros([128, 128])))

    assert_array_equal(load(padded).run(device, A, B, C), A @ B - 2 * (192 - 136))


# Dots whose operands are computed


@pytest.mark.parametrize("left,right", [(True, False), (False, True), (True, True)])
def test_dot_of_computed_operands(load, device, left, right):
    @kernel(a=BF16, b=BF16, c=F32)
    def computed(t, a, b, c):
        with tiles_of(t, c, [128, 128]) as (m, n):

            def step(k, acc):
                x, y = a.load([m, k], [128, 64]), b.load([k, n], [64, 128])
                return (x.maximum(0) if left else x).dot(y * y if right else y, acc)

            c.store([m, n], t.loop(0, a.dim(1), 64, step, t.zeros([128, 128])))

    expected = (np.maximum(A, 0) if left else A) @ (B * B if right else B)
    assert_array_equal(load(computed).run(device, A, B, C), expected)


@pytest.mark.parametrize("side", ["left", "right"])
def test_dot_of_a_dot(load, device, side):
    @kernel(a=BF16, b=BF16, c=F32)
    def chain(t, a, b, c):
        with t.grid([1], [1]):
            first, other = product(t, a, b, 0, 0).to("bf16"), b.load([0, 0], [128, 128])
            c.store([0, 0], first.dot(other) if side == "left" else other.dot(first))

    first, other = rounded(A @ B, "bf16")[:128, :128], B[:128, :128]
    c = load(chain).run(device, A, B, Output((128, 128), "f32"))
    assert_array_equal(c, first @ other if side == "left" else other @ first)


def test_one_tile_feeds_a_dot_twice_and_a_reduction(load, device):
    @kernel(a=BF16, c=F32, y=VECTOR)
    def gram(t, a, c, y):
        with t.grid([1], [1]):

            def step(k, acc, sums):
                x = a.load([0, k], [128, 64])
                return x.dot(x.transpose(), acc), sums + x.to("f32").reduce("sum", 1)

            acc, sums = t.loop(0, a.dim(1), 64, step, t.zeros([128, 128]), t.zeros([128]))
            c.store([0, 0], acc)
            y.store([0], sums)

    c, y = load(gram).run(device, A, Output((128, 128), "f32"), Output((128,), "f32"))
    assert_array_equal(c, A[:128] @ A[:128].T)
    assert_array_equal(y, A[:128].sum(1))


def test_operand_carried_from_the_previous_trip(load, device):
    @kernel(a=BF16, b=BF16, c=F32)
    def prefetch(t, a, b, c):
        with tiles_of(t, c, [128, 128]) as (m, n):

            def step(k, acc, x):
                return x.dot(b.load([k, n], [64, 128]), acc), a.load([m, k + 64], [128, 64])

            initial = t.zeros([128, 128]), a.load([m, 0], [128, 64])
            c.store([m, n], t.loop(0, a.dim(1), 64, step, *initial)[0])

    assert_array_equal(load(prefetch).run(device, A, B, C), A @ B)
