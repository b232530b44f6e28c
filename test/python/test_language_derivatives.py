"""rd.derivative against central differences in float64."""

import math

import numpy as np
import pytest
from support import evaluate, normal

import raddle as rd

erf = np.vectorize(math.erf)
FUNCTIONS = [
    lambda xp, x, w: x * w - 3 + x / w - w / (2 + x * x),
    lambda xp, x, w: -xp.tanh(x) * xp.exp(x) + xp.exp2(w * x),
    lambda xp, x, w: xp.log(1 + x * x) + xp.log2(3 + abs(x)) * xp.sqrt(5 + x) + (5 + x) ** -0.5,
    lambda xp, x, w: xp.maximum(x, w) + 2 * xp.minimum(w * x, x) + xp.maximum(w, x * x),
    lambda xp, x, w: xp.where(x > w, x**3, w) + xp.floor(x) * x + (x + 5) ** w + x % 0.75,
    lambda xp, x, w: (erf if xp is np else rd.erf)(x),
    lambda xp, x, w: x * x + x if xp is np else rd.fma(x, x, x).astype(rd.float16),
    lambda xp, x, w: x + w,
    lambda xp, x, w: w + x.astype(xp.int32),
]


def test_each_rule(device):
    x, w = normal((8, 16)), normal(16, seed=1)

    def slopes(x, w):
        return [rd.derivative(f(rd, x, w), x).astype(rd.float32) for f in FUNCTIONS]

    at, step = x.astype(np.float64), 1e-6
    for f, slope in zip(FUNCTIONS, evaluate(slopes, (x, w), [x] * len(FUNCTIONS)), strict=True):
        expected = (f(np, at + step, w) - f(np, at - step, w)) / (2 * step)
        np.testing.assert_allclose(slope, expected, rtol=1e-4, atol=1e-5)


def test_a_flat_function_stays_flat_under_an_infinite_slope(interpreter):
    def slopes(x):
        return [rd.derivative(y, x) for y in (rd.sqrt(rd.maximum(x, 0)), 1 / (1 + rd.exp(-99 * x)))]

    x = np.float32([-2, -1, 1, 4])
    expected = [[0, 0, 0.5, 0.25], [0] * 4]
    np.testing.assert_allclose(evaluate(slopes, (x,), [x, x]), expected, rtol=1e-6, atol=1e-30)


def through_memory(x):
    kept = rd.local(x.shape, rd.float32)
    for _ in range(2):
        kept.store((0, 0), x * x)
    return kept.load((0, 0), x.shape)


def branching(x):
    return x * 2 if rd.sum(rd.arange(3)) > 1 else x


@pytest.mark.parametrize(
    "function",
    [lambda x: x - rd.max(x), lambda x: x.T, branching, through_memory, lambda x: rd.cumsum(x, 0)],
)
def test_only_elementwise_code_has_one(interpreter, function):
    x = normal((8, 8))
    with pytest.raises(rd.CompileError, match=r"derivatives.py:\d+.* has no derivative"):
        evaluate(lambda x: [rd.derivative(function(x), x)], (x,), [x])
