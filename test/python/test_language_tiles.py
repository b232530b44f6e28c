"""Operators and builtins on tiles, against NumPy."""

import math

import numpy as np
import pytest
from support import (
    assert_equal,
    assert_formula,
    bfloat16,
    check,
    check_as_numpy,
    descending_order,
    e4m3,
    e5m2,
    each,
    evaluate,
    integers,
    normal,
    random_bits,
)

import raddle as rd
from raddle.dtypes import as_dtype

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


@each("dtype", INTEGERS, emulated=["int8", "uint32", "int64"])
def test_integer_operators(device, dtype):
    limits = np.iinfo(dtype)
    a, b = random_bits(64, dtype, 1), random_bits(64, dtype, 2)
    b[:40] = integers(40, -9, 10, dtype)
    a[:3], b[:3] = [limits.min, limits.max, 5], np.array([-1, 0, 0]).astype(dtype)
    counts = integers(64, -2, limits.bits + 3, dtype)

    def operators(xp, a, b, n):
        arithmetic = (a + b, a - b, a * b, a // b, a % b, a // 8, a % 8, a // 7, a % 7, -a, abs(a))
        bits = (
            a & b,
            a | b,
            a ^ b,
            ~a,
            a << n,
            a >> n,
            a << 3,
            a >> 3,
            a >> 70,
            a**3,
            a ** (n & 7),
        )
        order = (a < b, a <= b, a > b, a >= b, a == b, a != b, xp.maximum(a, b), xp.minimum(a, b))
        return [xp.concatenate(group) for group in (arithmetic, bits, order)]

    check_as_numpy(operators, a, b, counts)


@each("dtype", ["float16", "bfloat16", "float32", "float64"], emulated=["bfloat16", "float32"])
def test_float_operators_round_once(device, dtype):
    a, b = (normal(64, np.float64, seed) * 4 for seed in (1, 2))
    a[:8], b[:8] = [np.nan, 1, np.inf, 0.5, 1.5, 2.5, -0.5, 3], [1, np.nan, np.inf, 0, 1, 2, 3, 3]

    def operators(xp, a, b):
        exact = (a + b, a - b, a * b, a / b, -a, abs(a), a**2, 2 - a, xp.sqrt(abs(a)))
        whole = (xp.round(a), xp.floor(a), xp.ceil(a), xp.maximum(a, b), xp.minimum(a, b))
        order = (a < b, a <= b, a > b, a >= b, a == b, a != b)
        return [xp.concatenate(group) for group in (exact, whole, order)] + [xp.where(a > 0, a, b)]

    a, b = a.astype(dtype), b.astype(dtype)
    with np.errstate(all="ignore"):
        wide = operators(np, a.astype(np.float64), b.astype(np.float64))
    expected = [x if x.dtype == bool else x.astype(dtype) for x in wide]
    check(lambda a, b: operators(rd, a, b), (a, b), expected)


def test_float_floor_division_and_bools(device):
    a, b = integers(64, -200, 200, np.float32) / 8, integers(64, 1, 40, np.float32, 1) / 4
    b[::2] *= -1
    a[:2], b[:2] = [1, 3], [0.1, np.inf]
    p, q = a > 0, b > 0
    check_as_numpy(
        lambda xp, a, b, p, q: (a // b, a % b, p & q, p | q, p ^ q, ~p, p + q, p * q, p < q, a * p),
        a, b, p, q,
    )  # fmt: skip


def test_functions_of_the_reals(device):
    x = np.linspace(0.05, 6, 128, dtype=np.float32)
    wide = x.astype(np.float64)
    expected = [np.exp(-wide), np.exp2(wide), np.log(wide), np.log2(wide), wide**-0.5]
    expected += [np.tanh(wide - 3), np.vectorize(math.erf)(wide - 3), wide**1.5, (-wide) ** 3]
    expected += [2**wide, wide**-2, np.sqrt(np.arange(128))]

    def functions(x):
        return (
            *(rd.exp(-x), rd.exp2(x), rd.log(x), rd.log2(x), rd.rsqrt(x), rd.tanh(x - 3)),
            *(rd.erf(x - 3), x**1.5, (-x) ** (x * 0 + 3), 2**x, x**-2, rd.sqrt(rd.arange(128))),
        )

    for actual, exact in zip(evaluate(functions, [x], [x] * 12), expected, strict=True):
        np.testing.assert_allclose(actual, exact, rtol=2**-19, atol=2**-22)


def test_reciprocal(device):
    x = normal(64) * np.float32(10) ** np.arange(-32, 32, dtype=np.float32)
    x[:4] = 0, -0.0, np.inf, np.nan
    inputs = [x, normal(64, np.float16), np.arange(-9, 55, dtype=np.int32)]
    with np.errstate(divide="ignore"):
        expected = [1 / x, 1 / inputs[1], 1 / np.float32(inputs[2])]
    results = evaluate(lambda *each: [*map(rd.reciprocal, each)], inputs, expected)
    for actual, exact in zip(results, expected, strict=True):
        np.testing.assert_allclose(actual, exact, rtol=np.finfo(exact.dtype).eps)


def test_fma_rounds_once(device):
    x, n = normal((4, 32)), integers(32, -9, 9)
    half = x.astype(np.float16)
    errors = [(y.astype(np.float64) ** 2 - y * y).astype(y.dtype) for y in (x, half)]
    assert all(error.any() for error in errors)
    check(
        lambda x, h, n: (rd.fma(x, x, -(x * x)), rd.fma(h, h, -(h * h)), rd.fma(n, 3, n[:, None])),
        [x, half, n],
        [*errors, n * 3 + n[:, None]],
    )
    check(lambda: [rd.full(1, rd.fma(0.1, 10, -1))], [], [np.float32([2**-54])])


def cast_exactly(x, dtype):
    """The language's casts, by way of Python's unbounded numbers."""
    source, target = as_dtype(x.dtype), as_dtype(dtype)
    if target is rd.bool or not (source.is_float or target.is_float):
        return (x.astype(np.float64) != 0) if target is rd.bool else x.astype(dtype)
    wide = x.astype(np.float64)
    if target.is_float:
        with np.errstate(over="ignore"):
            return (np.clip(wide, target.min, target.max) if target.is_float8 else wide).astype(
                dtype
            )
    saturated = [0 if v != v else int(min(max(v, target.min), target.max)) for v in wide.tolist()]
    return np.array(saturated, dtype)


ALL = [dtype.name for dtype in rd.dtypes.ALL]


@each("source", ALL, emulated=["float32", "uint8", "int64", "float8_e4m3fn"])
def test_every_cast(device, source):
    edges = [0, 1, -1, 0.5, 2.5, -2.75, 127, 129, 255, 257, 464, 465, 2049, 70000, 3e9, -3e9]
    edges += [1e19, 1e30, -1e30, np.inf, -np.inf, np.nan, 17, 19, 1e-3, -0.0]
    x = cast_exactly(np.array(edges, np.float32), source)
    targets = rd.dtypes.ALL
    check(lambda x: [x.astype(t) for t in targets], [x], [cast_exactly(x, t.name) for t in targets])


def test_constants_are_cast_like_tiles(interpreter):
    numbers = [1e30, -1e30, -2.75, 465.0, 1e-5, rd.inf, -rd.inf, rd.nan]
    check(
        lambda: [rd.concatenate([rd.full(1, n, t) for n in numbers]) for t in rd.dtypes.ALL],
        [],
        [cast_exactly(np.array(numbers), name) for name in ALL],
    )


def test_promotion_is_pytorchs(interpreter):
    @rd.kernel
    def kernel(out: rd.Array, n: int, f: float):
        def t(dtype):
            return rd.zeros(2, dtype)

        for i in rd.grid(1):
            for j, (value, dtype) in enumerate(
                (
                    (t(rd.float16) + t(rd.bfloat16), rd.float32),
                    (t(rd.float16) * t(rd.int64), rd.float16),
                    (t(rd.uint8) + t(rd.int8), rd.int16),
                    (t(rd.bool) + t(rd.uint8), rd.uint8),
                    (t(rd.int32) + t(rd.int64), rd.int64),
                    (t(rd.uint32) + t(rd.int8), rd.int64),
                    (t(rd.int8) + 1, rd.int8),
                    (t(rd.int8) + 1.5, rd.float32),
                    (t(rd.bool) + 1, rd.int64),
                    (t(rd.bfloat16) * 1.5, rd.bfloat16),
                    (t(rd.float16) * f, rd.float16),
                    (t(rd.int32) * f, rd.float32),
                    (rd.float16(1) * (f * 2), rd.float16),
                    (t(rd.float16) * rd.float32(2), rd.float16),
                    (t(rd.int32) + n, rd.int32),
                    (t(rd.int32) * rd.float16(2), rd.float16),
                    (rd.int32(1) + n, rd.int64),
                    (t(rd.int8) / t(rd.int8), rd.float32),
                    (n / 2, rd.float32),
                    (i, rd.int64),
                    (out.shape[0], rd.int64),
                    (rd.arange(2), rd.int64),
                    (rd.full(2, 1), rd.float32),
                    (rd.sum(t(rd.float16)), rd.float32),
                    (rd.sum(t(rd.bool)), rd.int32),
                    (rd.cumsum(t(rd.uint8)), rd.int32),
                    (rd.sum(t(rd.int64)), rd.int64),
                    (rd.max(t(rd.float16)), rd.float16),
                    (rd.exp(t(rd.int8)), rd.float32),
                    (rd.where(t(rd.bool), t(rd.float16), 0), rd.float16),
                    (rd.where(t(rd.bool), 1, 0.5), rd.float32),
                    (t(rd.float16) * np.float32(2), rd.float16),
                )
            ):
                assert value.dtype == dtype, f"case {j} is {value}"
            out.store(0, rd.concatenate([t(rd.int8) < 300, t(rd.uint8) > -1, t(rd.int8) < n]))

    out = np.zeros(6, bool)
    kernel(out, 256, 0.5)
    assert out.all()  # integers compare by value, whatever their types


def test_shapes(device):
    def shapes(xp, x, y):
        return (
            *(x.T, x.transpose(1, 0, 2), x.reshape(4, -1), x.reshape(-1), x[1], x[:, -1, 1:6:2]),
            *(x[::-1, None, ..., ::-3], x[1, 2, 3], x[:, :1] + y, y[:, None] * y[None, :]),
            *(xp.concatenate((x, x[:, :1], x), 1), xp.concatenate([y[None], y[None] + 1])),
            *(xp.broadcast_to(y, (2, 8)), xp.arange(7, -4, -3), xp.arange(1), y[2] + y[:1]),
        )

    check_as_numpy(shapes, normal((3, 4, 8)), normal(8, seed=1))


def test_take_along_axis_gives_zero_out_of_range(device):
    x, at = normal((6, 10)), integers((6, 7), -2, 12)
    inside = (at >= 0) & (at < 10)
    taken = np.where(inside, np.take_along_axis(x, at % 10, 1), 0)
    rows = integers((2, 1), 0, 6, np.uint8)
    check(
        lambda x, at, rows: (
            rd.take_along_axis(x, at, 1),
            rd.take_along_axis(x, at[:, :1], -1),
            rd.take_along_axis(x, rows, 0),
        ),
        (x, at, rows),
        (taken, taken[:, :1], x[rows[:, 0]]),
    )


@each(
    "dtype",
    ["float32", "float16", "int64", "uint8", "uint32", "bool"],
    emulated=["float16", "uint32"],
)
def test_reductions_and_scans(device, dtype):
    x = integers((5, 3, 20), -4, 5).astype(dtype)
    if x.dtype.kind == "f":
        x[1, 1, 7] = x[1, 1, 9] = np.nan
    wide = {"float16": np.float32, "uint8": np.int32, "bool": np.int32}.get(dtype, dtype)
    sums = [x.sum(2, wide), x.sum((0, 1), wide, keepdims=True), x[0].sum(dtype=wide)]
    scans = [x.cumsum(-1, wide), x.cumsum(0, wide), x[0].cumsum(dtype=wide)]
    extremes = [x.max(2), x.min(0, keepdims=True), x[0].max(), x[:1].max(0)]
    places = [x.argmax(2), x.argmax(0, keepdims=True), x.argmax(), x.argmin(-1)]

    def reductions(x):
        return (
            *(rd.sum(x, 2), rd.sum(x, axis=(0, 1), keepdims=True), x[0].sum()),
            *(rd.cumsum(x, -1), rd.cumsum(x, axis=0), rd.cumsum(x[0])),
            *(rd.max(x, 2), rd.min(x, 0, keepdims=True), x[0].max(), rd.max(x[:1], 0)),
            *(rd.argmax(x, 2), rd.argmax(x, 0, keepdims=True), rd.argmax(x), rd.argmin(x, -1)),
        )

    check(reductions, [x], [*sums, *scans, *extremes, *(np.int32(p) for p in places)])


@each("dtype", ["float32", "float16", "int64", "uint8", "bool"], emulated=["float32", "uint8"])
def test_sorting_is_stable(device, dtype):
    x = integers((4, 23), -4, 5).astype(dtype)
    if x.dtype.kind == "f":
        x[0, :4] = np.nan, -np.inf, np.inf, np.nan
    up, down = np.argsort(x, kind="stable").astype(np.int32), descending_order(x)
    best, across = np.take_along_axis(x, down, 1), descending_order(x, 0)[:1]

    def sorts(x):
        ordered = rd.sort(x), rd.argsort(x), rd.sort(x, descending=True), rd.argsort(x, -1, True)
        return *ordered, *rd.topk(x, 5), *rd.topk(x, 1, axis=0), rd.sort(x[:, :1])

    expected = [np.sort(x), up, best, down, best[:, :5], down[:, :5]]
    check(sorts, [x], [*expected, np.take_along_axis(x, across, 0), across, x[:, :1]])


def test_bitcast_is_numpys_view(device):
    x = normal((3, 8))
    views = ["uint32", "int16", "uint8", "int64", "float64"]
    expected = [x.view(name) for name in views] + [x, x.view(np.int32)[0, 0], x.view(np.uint16)]

    def casts(x):
        back = rd.bitcast(rd.bitcast(x, rd.float8_e5m2), rd.float32), rd.bitcast(x[0, 0], rd.int32)
        halves = rd.bitcast(rd.bitcast(x, rd.int64), rd.uint16)
        return [*(rd.bitcast(x, name) for name in views), *back, halves]

    check(casts, [x], expected)


@each("bits", range(1, 9), emulated=[3, 4])
def test_unpack(device, bits):
    x = random_bits((3, 2 * bits), np.uint8)
    fields = np.unpackbits(x, 1, bitorder="little").reshape(3, 16, bits) @ (1 << np.arange(bits))
    signed = fields - (fields >> (bits - 1) << bits)
    check(
        lambda x: [rd.unpack(x, bits, t) for t in (rd.uint8, rd.int32, rd.float16)],
        [x],
        [fields.astype(np.uint8), signed.astype(np.int32), fields.astype(np.float16)],
    )


PRODUCTS = [
    ("float16", "float16", "float32"), ("float16", "bfloat16", "float32"),
    ("float8_e4m3fn", "float8_e5m2", "float32"), ("float8_e4m3fn", "bfloat16", "float32"),
    ("int8", "int8", "int32"), ("uint8", "int8", "int32"), ("int16", "uint8", "int32"),
    ("bool", "bool", "int32"), ("int64", "int32", "int64"), ("int8", "float16", "float32"),
]  # fmt: skip


@each("types", PRODUCTS, emulated=[PRODUCTS[0], PRODUCTS[2], PRODUCTS[5]])
def test_products_of_any_shape_and_type(device, types):
    a, b = (
        integers((20, 40), -3, 4).astype(types[0]),
        integers((40, 12), -3, 4, seed=1).astype(types[1]),
    )
    c = (a.astype(np.float64) @ b.astype(np.float64)).astype(types[2])
    outer = (a[:, :1].astype(np.float64) @ b[:1].astype(np.float64)).astype(types[2])
    check(
        lambda a, b: (a @ b + 1, a[:1] @ b, a @ b[:, :1], a[:1] @ b[:, :1], a[:, :1] @ b[:1]),
        (a, b),
        (c + 1, c[:1], c[:, :1], c[:1, :1], outer),
    )


def test_float32_products_stay_float32_unless_asked(device):
    a, b = normal((32, 48)), normal((48, 16), seed=1)
    like = [np.empty((32, 16), np.float32)] * 2
    exact, fast = evaluate(lambda a, b: (a @ b, rd.dot(a, b, precision="tf32")), (a, b), like)
    assert_formula(exact, np.matmul, a, b)
    # Each operand keeps 10 bits of its fraction.
    assert (np.abs(fast - exact) <= 2**-9 * (np.abs(a) @ np.abs(b))).all()


def test_fp8_moves(device):
    x, y = normal((4, 8), e4m3), normal((4, 8), e5m2)
    mask = normal((4, 8), bfloat16, 1) > 0
    moved = evaluate(
        lambda x, y, mask: (rd.where(mask, x, 0), rd.concatenate((y, y)).T),
        (x, y, mask),
        (x, np.empty((8, 8), e5m2)),
    )
    assert_equal(moved[0], np.where(mask, x.astype(np.float32), 0))
    assert_equal(moved[1], np.concatenate((y, y)).T)


def test_cdiv(device):
    a, b = integers(40, -50, 50), integers(40, -5, 6, seed=1)
    up = np.where(b == 0, 0, -(-a // np.where(b == 0, 1, b)))
    check(lambda a, b: (rd.cdiv(a, b), rd.cdiv(a, 4)), (a, b), (up, -(-a // 4)))
    assert (rd.cdiv(7, 2), rd.cdiv(-7, 2), rd.cdiv(7, -2)) == (4, -3, -3)


def test_exp2_by_a_polynomial(device):
    x = np.linspace(-125, 127, 4096, dtype=np.float32)
    x[:5] = -np.inf, -200, np.nan, 200, np.inf
    [y] = evaluate(lambda x: [rd.exp2(x, polynomial=1)], (x,), [x])
    assert_equal(y[:5], [0, 0, np.nan, np.inf, np.inf])
    np.testing.assert_allclose(y[5:], np.exp2(x[5:].astype(np.float64)), rtol=1.1e-4)
    with pytest.raises(rd.CompileError, match="`polynomial` must be a number from 0 to 1"):
        evaluate(lambda x: [rd.exp2(x, polynomial=2)], (x,), [x])
