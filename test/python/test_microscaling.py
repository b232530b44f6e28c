"""Dots and products with block scales, against ml_dtypes' reading of the formats."""

import ml_dtypes
import numpy as np
import pytest
from harness import TARGET
from support import assert_equal, assert_formula, e4m3, e5m2, each, evaluate, integers, normal

import raddle as rd

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(scale the operands|transposed):raddle.FallbackWarning"
)

# The type of the operands and of the scales, and the bytes that share one.
FORMATS = {
    "MXFP8": (e4m3, np.uint8, 32),
    "MXFP8 in e5m2": (e5m2, np.uint8, 32),
    "MXFP4": (np.uint8, np.uint8, 16),
    "NVFP4": (np.uint8, e4m3, 8),
}


def make(name, lines, depth, seed):
    """Rows of `depth` bytes, and their scales."""
    dtype, scale, block = FORMATS[name]
    shape, blocks = (lines, depth), (lines, -(-depth // block))
    x = integers(shape, 0, 256, dtype, seed) if dtype is np.uint8 else normal(shape, dtype, seed)
    if scale is np.uint8:
        return x, integers(blocks, 124, 130, scale, seed + 2)
    return x, abs(normal(blocks, np.float32, seed + 2)).astype(scale)


def decode(x, scales, block):
    if scales.dtype == np.uint8:
        scales = scales.view(ml_dtypes.float8_e8m0fnu)
    factors = np.repeat(scales.astype(np.float64), block, 1)[:, : x.shape[1]]
    if x.dtype != np.uint8:
        return x.astype(np.float64) * factors
    halves = np.stack([x & 15, x >> 4], -1).view(ml_dtypes.float4_e2m1fn).astype(np.float64)
    return (halves * factors[..., None]).reshape(len(x), -1)


def check_product(name, m, n, depth, **options):
    (a, of_a), (b, of_b), block = make(name, m, depth, 0), make(name, n, depth, 1), FORMATS[name][2]
    c = rd.ops.scaled_matmul(a, b.T, of_a, of_b.T, **options)
    assert_formula(c, np.matmul, decode(a, of_a, block), decode(b, of_b, block).T)


@each("name", list(FORMATS), emulated=["NVFP4"])
def test_formats(device, name):
    check_product(name, 70, 136, 208)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("m", "split_k"), [(300, 1), pytest.param(5, 2, marks=pytest.mark.slow)])
def test_blackwell_applies_the_scales_itself(name, m, split_k):
    with rd.emulate("sm_100a", sanitize=True, sms=2, seed=3):
        check_product(name, m, 264, 400, split_k=split_k)
        (a, of_a), (b, of_b) = make(name, m, 400, 0), make(name, 264, 400, 1)
        kernels = rd.compile(rd.ops.scaled_matmul, a, b.T, of_a, of_b.T, split_k=split_k)
    assert "block_scale" in kernels[2].asm["ptx"]
    assert not kernels[2].report["fallbacks"] and not kernels[2].report["spill_bytes"]


@pytest.mark.parametrize("target", [None, TARGET, "sm_100a"])
def test_the_edges_of_a_scale(target):
    a, b = np.full((3, 32), 256, e4m3), np.ones((32, 8), e4m3)
    scales = np.uint8([[0], [255], [200]]), np.full((1, 8), 140, np.uint8)
    with rd.emulate(target, sanitize=True) if target else rd.interpret():
        [c] = evaluate(lambda a, b, *s: [rd.dot(a, b, scales=s)], (a, b, *scales), [normal((3, 8))])
    assert_equal(c, np.repeat([[2.0**-101], [np.nan], [2.0**99]], 8, 1))


def test_a_chip_without_scales_says_so():
    (a, of_a), (b, of_b) = make("MXFP8", 8, 64, 0), make("MXFP8", 8, 64, 1)
    with pytest.warns(rd.FallbackWarning, match="sm_80 applies no scales"):
        rd.compile(rd.ops.scaled_matmul, a, b.T, of_a, of_b.T, target="sm_80")


def test_bad_scales_are_named(interpreter):
    (a, of_a), (b, of_b) = make("MXFP8", 8, 64, 0), make("MXFP8", 8, 64, 1)
    for error, message, arguments in [
        (ValueError, "`a_scale` has shape .*blocks = 2", (a, b.T, of_a[:, :1], of_b.T)),
        (ValueError, "`b_scale` has shape .*blocks = 2, N = 8", (a, b.T, of_a, of_b)),
        (TypeError, "`b_scale` is float32", (a, b.T, of_a, np.float32([1]))),
        (TypeError, "`a_scale` is float8_e4m3fn", (a, b.T, of_a.view(e4m3), of_b.T)),
        (TypeError, "`b` is uint8", (a, b.T.view(np.uint8), of_a, of_b.T)),
    ]:
        with pytest.raises(error, match=message):
            rd.ops.scaled_matmul(*arguments)
    for message, function in [
        ("need \\(8, S\\) and \\(S, 8\\)", lambda a, s: [rd.dot(a, a.T, scales=(s, s))]),
        ("must be a pair", lambda a, s: [rd.dot(a, a.T, scales=s)]),
        ("both be fp8", lambda a, s: [rd.dot(a.astype(rd.float16), a.T, scales=(s, s.T))]),
    ]:
        with pytest.raises(rd.CompileError, match=message):
            evaluate(function, (a, of_a), [normal((8, 8))])
