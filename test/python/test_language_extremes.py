"""Numbers at the ends of their types."""

import numpy as np
import pytest
from support import assert_equal, bfloat16, check, check_as_numpy, e4m3, evaluate

import raddle as rd


@pytest.mark.parametrize(
    "function",
    [
        lambda x: rd.minimum(x, 256),
        lambda x: rd.maximum(-1, x),
        lambda x: x % 256,
        lambda x: 300 // x,
        lambda x: rd.where(x > 0, x, 1000),
    ],
)
def test_a_number_that_would_wrap_is_refused(interpreter, function):
    x = np.uint8([0, 1, 255])
    with pytest.raises(rd.CompileError, match="does not fit in uint8"):
        evaluate(lambda x: (function(x),), [x], [x])


def test_a_number_wraps_where_the_result_would(device):
    x = np.uint8([0, 1, 255])
    check(lambda x: (x * 259, x & -2), [x], [x * 3, x & 254])


def test_a_scalar_is_not_rounded_to_16_bits(device):
    x, n = np.float16([60000, 0, 3]), np.int64([100_000])
    wide = x.astype(np.float32)
    with np.errstate(over="ignore"):
        expected = [each.astype(x.dtype) for each in (wide / 1e5, wide * 1e-8, wide * 65536)]
    check(lambda x, n: (x / n[0], x * 1e-8, x * 65536.0), [x, n], expected)


def test_a_remainder_of_zero_has_the_sign_of_the_divisor(device):
    a, b = np.float32([1, -0.0, -4]), np.float32([-1, 1, 2])
    check_as_numpy(lambda m, a, b: (1 / (a % b),), a, b)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_an_integer_rounds_once_to_bfloat16(dtype):
    # Just below, at and just above the middle between two neighbours.
    powers = np.repeat([2**24, 2**30, *[2**54, 2**62] * (dtype().itemsize == 8)], 3).astype(dtype)
    side = np.resize([0, 1, 2], len(powers)).astype(dtype)
    x, nearest = powers + powers // 256 + side - 1, powers + powers // 128 * (side == 2)
    if np.issubdtype(dtype, np.signedinteger):
        x, nearest = np.r_[x, -x], np.r_[nearest, -nearest]
    for target in "sm_80", "sm_90a", "gfx942":
        with rd.emulate(target):
            check(lambda x: (x.astype(rd.bfloat16),), [x], [nearest.astype(bfloat16)])


def test_a_float64_rounds_once_to_8_bits(device):
    x = np.array([1.0625 + 2**-40, 1.0625, -1.1875 + 2**-40, 1e300, -1e-300, np.nan])
    expected = np.array([1.125, 1, -1.125, 448, -0.0, np.nan]).astype(e4m3)
    check(lambda x: (x.astype(rd.float8_e4m3fn),), [x], [expected])


def test_a_view_with_a_step_does_not_wrap(device):
    @rd.kernel
    def far(x: rd.Array, y: rd.Array, least: int, third: int):
        for _ in rd.grid(1):
            y.store(0, x[::2].gather(least + rd.arange(4), pad=-1))
            y.store(4, x[::3].load(third, 4, pad=-1))
            x[::2].store(least, rd.full(2, 99))
            x[::2][least] = 99

    x, y = np.arange(10), np.zeros(8, np.int64)
    far(x, y, -(2**63), 2**64 // 3 + 1)
    assert_equal(x, np.arange(10))
    assert_equal(y, np.full(8, -1))
