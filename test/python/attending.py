"""Attention in NumPy, and the judge of a result by it."""

import numpy as np
from harness import assert_within_tolerance
from support import normal, poisoned

import raddle as rd


def operands(queries, keys, size, dtype=np.float16, heads=2, kv_heads=1, batch=1):
    kv = normal((2, batch, keys, kv_heads, size), dtype, seed=1)
    return normal((batch, queries, heads, size), dtype), *kv


def reference(
    q, k, v, precise, narrow, causal=False, scale=None, window=None, softcap=None, modify=None
):
    """The result and its log-sum-exp. Computes in `precise`; weights and result are `narrow`."""
    (_, queries, heads, size), (_, keys, kv_heads, _) = q.shape, k.shape
    ahead = np.arange(keys) - np.arange(keys - queries, keys)[:, None]
    left, right = (np.inf if side == -1 else side for side in window or (-1, -1))
    visible = (-left <= ahead) & (ahead <= (0 if causal else right))

    q, k, v = (x.astype(precise).swapaxes(1, 2) for x in (q, k, v))
    k, v = (x.repeat(heads // kv_heads, 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * (size**-0.5 if scale is None else scale)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    if modify:
        scores = modify(scores, *np.indices(scores.shape, sparse=True)).astype(precise)
        visible = visible & (scores > -np.inf)
    peak = scores.max(-1, keepdims=True, where=visible, initial=-np.inf)
    weights = np.exp(scores - peak, where=visible, out=np.zeros_like(scores))
    total = np.maximum(weights.sum(-1, keepdims=True), 1)  # less only where no key is visible
    o = (weights / total).astype(narrow).astype(precise) @ v
    return o.astype(narrow).astype(np.float64).swapaxes(1, 2), (peak + np.log(total))[..., 0]


def assert_attention(o, lse, q, k, v, **options):
    """At most twice the error of a plain implementation in float32. `lse` may be None."""
    __tracebackhide__ = True
    exact, exact_lse = reference(q, k, v, np.float64, np.float64, **options)
    plain, _ = reference(q, k, v, np.float32, q.dtype, **options)
    assert o.dtype == q.dtype
    assert_within_tolerance(o.astype(np.float64), exact, plain)
    if lse is not None:
        assert (lse.dtype, lse.shape) == (np.float32, exact_lse.shape)
        np.testing.assert_allclose(lse, exact_lse, rtol=1e-6, atol=2e-6, equal_nan=False)


def check(q, k, v, **options):
    """Into a poisoned array."""
    __tracebackhide__ = True
    o = poisoned(q.shape, q.dtype)
    assert rd.ops.attention(q, k, v, out=o, **options) is o
    assert_attention(o, None, q, k, v, **options)
    return o


def check_with_lse(q, k, v, **options):
    """The interpreter and the sanitizer poison the arrays that the call allocates."""
    __tracebackhide__ = True
    o, lse = rd.ops.attention(q, k, v, return_lse=True, **options)
    assert_attention(o, lse, q, k, v, **options)
    return o, lse
