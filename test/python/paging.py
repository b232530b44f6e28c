"""Caches of pages, with NaN in every slot that holds no key, and the judge of attention on them."""

import numpy as np
from attending import reference
from harness import assert_within_tolerance
from support import normal, poisoned

import raddle as rd


def paged(lengths, page, size=128, heads=4, kv_heads=1, queries=1, dtype=np.float16, **more):
    """q, the caches, a table of shuffled pages, and the lengths. Spare entries name dead pages."""
    width = rd.cdiv(more.get("capacity", max(lengths)), page)
    pages = len(lengths) * width + 1
    table = np.random.default_rng(0).permutation(np.arange(1, pages)).reshape(len(lengths), width)
    caches = poisoned((2, pages, page, kv_heads, size), more.get("cached", dtype))
    for b, length in enumerate(lengths):
        j = np.arange(length)
        caches[:, table[b, j // page], j % page] = normal((2, length, kv_heads, size), seed=b + 1)
    q = normal((len(lengths), queries, heads, size), dtype)
    return q, *caches, table.astype(np.int32), np.array(lengths, np.int32)


def expect(q, k_cache, v_cache, table, lengths, precise, narrow, starts=None, **options):
    """By `attending.reference`, on one sequence at a time."""
    scales = [options.pop(name, np.float32(1)) for name in ("k_scale", "v_scale")]
    scales = [np.broadcast_to(x, (len(q), k_cache.shape[2])) for x in scales]
    results = []
    for b, length in enumerate(lengths):
        pages = [b] if table is None else table[b]
        k, v = (
            np.concatenate(x[pages])[None, 0 if starts is None else starts[b] : length].astype(
                precise
            )
            * scale[b, :, None]
            for x, scale in zip((k_cache, v_cache), scales, strict=True)
        )
        results.append(reference(q[b : b + 1], k, v, precise, narrow, **options))
    return [np.concatenate(each) for each in zip(*results, strict=True)]


def assert_paged(o, lse, *arrays, **options):
    __tracebackhide__ = True
    exact, exact_lse = expect(*arrays, np.float64, np.float64, **options)
    plain, _ = expect(*arrays, np.float32, arrays[0].dtype, **options)
    assert o.dtype == arrays[0].dtype
    assert_within_tolerance(o.astype(np.float64), exact, plain)
    if lse is not None:
        np.testing.assert_allclose(lse, exact_lse, rtol=1e-6, atol=2e-6, equal_nan=False)


def check(*arrays, split=True, **options):
    """The interpreter and the sanitizer poison the arrays that the call allocates."""
    __tracebackhide__ = True
    o, lse = rd.ops.attention_paged(*arrays, return_lse=True, split=split, **options)
    assert_paged(o, lse, *arrays, **options)
    return o, lse
