"""Values for which the hardware's plain instruction does not give the language's result."""

import numpy as np
import pytest
from builder import ArrayType, kernel
from harness import Output
from language import BF16, VECTOR, A, B, product, tiles_of
from numpy.testing import assert_allclose, assert_array_equal

LONGS = ArrayType("i64", 1)


@pytest.mark.parametrize(
    ("op", "dtype", "expected"),
    [
        ("fptosi", "i8", [0, 1, -1, 127, -128, 127, -128, 0]),
        ("fptosi", "i64", [0, 1, -1, 200, -200, 2**63 - 1, -(2**63), 0]),
        ("fptoui", "i1", [0, 1, 0, 1, 0, 1, 0, 0]),
    ],
)
def test_cast_to_integer_saturates(load, device, op, dtype, expected):
    @kernel(x=VECTOR, y=LONGS)
    def cast(t, x, y):
        with tiles_of(t, x, [8]) as [i]:
            tile = x.load([i], [8])
            y.store(
                [i], tile.derive(f"arith.{op} {tile} : {tile.type} to tensor<8x{dtype}>", dtype)
            )

    x = np.array([0, 1, -1.5, 200, -200, np.inf, -np.inf, np.nan], np.float32)
    assert_array_equal(load(cast).run(device, x, Output((8,), "i64")), expected)


def test_zero_divisor_gives_zero(load, device):
    @kernel(x=LONGS, y=LONGS)
    def divide(t, x, y):
        with tiles_of(t, x, [4]) as [i]:
            a, b = t.value(17, "i64", [4]), x.load([i], [4])
            y.store([i], a.derive(f"arith.divsi {a}, {b} : {a.type}") * 100 + a % b)

    actual = load(divide).run(device, np.array([5, 0, -5, 0]), Output((4,), "i64"))
    assert_array_equal(actual, [302, 0, -298, 0])


def test_log_of_a_subnormal(load, device):
    @kernel(x=VECTOR, y=VECTOR)
    def log(t, x, y):
        with tiles_of(t, x, [4]) as [i]:
            y.store([i], x.load([i], [4]).apply("math.log"))

    x = np.array([1e-45, 1e-40, 0, 2], np.float32)
    with np.errstate(divide="ignore"):
        expected = np.log(x.astype(np.float64))
    assert_allclose(load(log).run(device, x, Output((4,), "f32")), expected, rtol=2**-22)


def test_column_sums_of_the_widest_accumulator(load, device):
    @kernel(a=BF16, b=BF16, y=VECTOR)
    def column_sums(t, a, b, y):
        with tiles_of(t, y, [256]) as [n]:
            y.store([n], product(t, a, b, 0, n, (128, 256)).reduce("sum", 0))

    actual = load(column_sums).run(device, A, B, Output((B.shape[1],), "f32"))
    assert_array_equal(actual, (A[:128] @ B).sum(0))
