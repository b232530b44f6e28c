"""Makes mixture-of-experts layers, and judges their results."""

import numpy as np
from harness import assert_within_tolerance
from support import bfloat16, normal

import raddle as rd


def make_layer(tokens, size, inner, experts, k, dtype=bfloat16):
    """The arguments of `moe`."""
    x = normal((tokens, size), dtype)
    w1 = (normal((experts, 2 * inner, size), seed=1) / max(size, 1) ** 0.5).astype(dtype)
    w2 = (normal((experts, size, inner), seed=2) / max(inner, 1) ** 0.5).astype(dtype)
    ids = np.argsort(normal((tokens, experts), seed=3))[:, :k].astype(np.int32)
    return x, w1, w2, np.abs(normal((tokens, k), seed=4)), ids


def formula(x, w1, w2, weights, ids, wide=np.float64, stored=None, operand=None):
    """`stored` rounds what passes from one product to the next, and `operand` what enters one."""
    stored, operand = (each or (lambda values: values) for each in (stored, operand))
    y = np.zeros(x.shape, wide)
    for e in range(len(w1)):
        tokens, slots = np.nonzero(ids == e)
        gate, up = np.split(operand(x[tokens].astype(wide)) @ w1[e].astype(wide).T, 2, axis=1)
        hidden = stored(gate / (1 + np.exp(-gate)) * up)
        outputs = stored(operand(hidden) @ w2[e].astype(wide).T)
        np.add.at(y, tokens, outputs * weights[tokens, slots, None].astype(wide))
    return stored(y)


def assert_layer(y, x, *rest, operand=None):
    """The plain implementation sums in float32, and keeps its arrays in the type of `x`."""
    __tracebackhide__ = True
    assert y.dtype == x.dtype
    plain = formula(x, *rest, np.float32, lambda a: np.float32(a.astype(x.dtype)), operand)
    assert_within_tolerance(np.float64(y), formula(x, *rest), np.float64(plain))


def unpacked(w):
    """Quantized experts as an array `[E, N, K]`."""
    with rd.interpret():
        if isinstance(w, rd.ops.MixedWeights):
            return np.stack([w.expert(e).dequantize().T for e in range(w.shape[0])])
        return w.dequantize().swapaxes(1, 2)
