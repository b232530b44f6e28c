"""The gradients of attention in NumPy, and the judge of a result by them."""

import itertools

import numpy as np
from attending import assert_attention, reference
from harness import assert_within_tolerance
from support import normal

import raddle as rd


def gradients(do, q, k, v, precise, narrow, dlse=None, **options):
    """Computes in `precise`. Whatever enters a product is `narrow`, and so are the results."""
    (_, queries, heads, size), (batch, keys, kv_heads, _) = q.shape, k.shape
    o, lse = reference(q, k, v, precise, narrow, **options)
    scale, softcap = options.get("scale", size**-0.5), options.get("softcap")
    ahead = np.arange(keys) - np.arange(keys - queries, keys)[:, None]
    left, right = (np.inf if side == -1 else side for side in options.get("window", (-1, -1)))
    visible = (-left <= ahead) & (ahead <= (0 if options.get("causal") else right))

    def rounded(x):
        return x.astype(narrow).astype(precise)

    do, q, k, v, o = (x.astype(precise).swapaxes(1, 2) for x in (do, q, k, v, o))
    k, v = (x.repeat(heads // kv_heads, 1) for x in (k, v))
    scores, slope = q @ k.swapaxes(2, 3) * scale, scale
    if softcap:
        capped = np.tanh(scores / softcap)
        scores, slope = softcap * capped, scale * (1 - capped**2)
    p = np.exp(scores - lse[..., None], where=visible, out=np.zeros_like(scores))
    mean = (do * o).sum(-1) - (0 if dlse is None else dlse)
    ds = rounded(p * (do @ v.swapaxes(2, 3) - mean[..., None]) * slope)
    dk, dv = (
        x.reshape(batch, kv_heads, heads // kv_heads, keys, size).sum(2)
        for x in (ds.swapaxes(2, 3) @ q, rounded(p).swapaxes(2, 3) @ do)
    )
    return [rounded(x).astype(np.float64).swapaxes(1, 2) for x in (ds @ k, dk, dv)]


def assert_close(actual, exact, plain, dtype):
    """FlashAttention's rule: at most three times the error of a plain implementation."""
    __tracebackhide__ = True
    for name, ours, *others in zip(("dq", "dk", "dv"), actual, exact, plain, strict=True):
        assert ours.dtype == dtype, name
        assert_within_tolerance(ours.astype(np.float64), *others, factor=3)


def both_gradients(*arrays, **options):
    """The exact ones and the plain ones."""
    types = (np.float64, np.float64), (np.float32, arrays[0].dtype)
    return [gradients(*arrays, *each, **options) for each in types]


def check(q, k, v, deterministic=False, dlse=None, mapping=None, **options):
    """The interpreter and the sanitizer poison the arrays that the call allocates."""
    __tracebackhide__ = True
    do = normal(q.shape, q.dtype, seed=2)
    o, lse = reference(q, k, v, np.float32, q.dtype, **options)
    saved = (np.ascontiguousarray(x, dtype) for x, dtype in [(o, q.dtype), (lse, np.float32)])
    choices = {"deterministic": deterministic, "dlse": dlse, "mapping": mapping}
    found = rd.ops.attention_backward(do, q, k, v, *saved, **choices, **options)
    assert_close(found, *both_gradients(do, q, k, v, dlse=dlse, **options), q.dtype)
    return found


def offsets_of(lengths, dtype=np.int32):
    return np.cumsum([0, *lengths]).astype(dtype)


def packed_operands(queries, keys, size, dtype=np.float16, heads=2, kv_heads=1):
    kv = normal((2, keys, kv_heads, size), dtype, seed=1)
    return normal((queries, heads, size), dtype), *kv


def _slices(offsets, rows):
    ends = np.maximum.accumulate(np.clip(offsets.astype(np.int64), 0, rows))
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def check_packed(q, k, v, q_offsets, k_offsets, deterministic=False, **options):
    """Forward and backward. A row in no sequence must come out as zeros."""
    __tracebackhide__ = True
    do, offsets = normal(q.shape, q.dtype, seed=2), (q_offsets, k_offsets)
    o, lse = rd.ops.attention_varlen(q, k, v, *offsets, return_lse=True, **options)
    found = rd.ops.attention_varlen_backward(
        do, q, k, v, o, lse, *offsets, deterministic=deterministic, **options
    )
    exact, plain = ([np.zeros(x.shape) for x in (q, k, v)] for _ in range(2))
    is_stray = np.ones(len(q), bool)
    for in_q, in_k in zip(_slices(q_offsets, len(q)), _slices(k_offsets, len(k)), strict=True):
        is_stray[in_q] = False
        own = q[None, in_q], k[None, in_k], v[None, in_k]
        assert_attention(o[None, in_q], lse[None, :, in_q], *own, **options)
        parts = both_gradients(do[None, in_q], *own, **options)
        for wholes, part in zip((exact, plain), parts, strict=True):
            for whole, rows, x in zip(wholes, (in_q, in_k, in_k), part, strict=True):
                whole[rows] = x[0]
    assert not o[is_stray].any() and (lse[:, is_stray] == -np.inf).all()
    assert_close(found, exact, plain, q.dtype)
    return found
