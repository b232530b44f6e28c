"""Top-k of rows that are longer than a tile. test_ops.py has the short ones."""

import numpy as np
import pytest
from harness import TARGET
from support import assert_equal, bfloat16, descending_order, each, integers, normal

import raddle as rd

pytestmark = pytest.mark.filterwarnings("error::raddle.FallbackWarning")


def check(x, k):
    __tracebackhide__ = True
    values, indices = rd.ops.topk(x, k)
    if x.dtype.kind in "iu":
        expected = np.argsort(~x, kind="stable")
    else:
        expected = descending_order(x.astype(np.float64))
    assert_equal(indices, expected[..., :k])
    assert values.tobytes() == np.take_along_axis(x, indices, -1).tobytes()


@pytest.mark.parametrize("k", [3, 1030])
def test_several_runs_and_pages(emulator, k):
    x = (normal((2, 8500)) * 20).round()
    x[0, [5, 8400, 7, 4250]] = np.nan, -np.nan, -np.inf, np.inf
    x[1] = -0.0
    x[1, 1::2] = 0
    check(x, k)


TYPES = ["float64", "int64", "uint64", "uint32", "int32", "int8", "uint16", "float16", bfloat16]


@each("dtype", TYPES, emulated=TYPES[:1])
def test_every_bit_counts(device, dtype):
    """Each half of an element takes a few extreme patterns, so that many share one half."""
    bits = 4 * np.dtype(dtype).itemsize
    top = 2 ** (bits - 1)
    halves = np.uint64([0, 1, top - 1, top, top + 1, 2 * top - 1, top // 2])
    high, low = halves[integers((2, 2, 1200), 0, len(halves))]
    x = (high << np.uint64(bits) | low).astype(f"u{bits // 4}").view(dtype)
    with np.errstate(invalid="ignore"):
        for k in (1200, 500) if device == "interpreter" else (100,):
            check(x, k)


def test_leading_axes_that_do_not_merge(interpreter):
    x = normal((3, 2, 2, 2200)).transpose(2, 0, 1, 3)[..., ::2]
    check(x, 5)
    check(x[0, 0, 0], 1)
    check(x[:0], 5)
    check(x, 0)


def test_a_long_row_is_read_once_for_each_page():
    x = normal((1, 40_000))
    with rd.emulate(TARGET), rd.count_global_bytes() as moved:
        check(x, 1030)
    assert 2 * x.nbytes < moved.read < 2.5 * x.nbytes
