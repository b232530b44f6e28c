"""Attention, by one pass over the keys with a running softmax."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import raddle as rd
from raddle.model.tiles import attention_cycles, choose
from raddle.ops._arguments import FLOATS
from raddle.ops._attention_arguments import HALVES, check_arrays, check_flags, read_options
from raddle.ops._attention_scores import LEAST_SCORE, LN2, Options, Scoring
from raddle.ops._attention_variants import Mod, Variant, read_variant
from raddle.ops._epilogue import result_dtype

# For each largest head size, on Hopper: the queries in a tile, and the keys in a step without and
# with a causal or sliding mask, whose edge wastes more of a longer step.
TILES = {64: (192, 192, 128), 96: (192, 144, 144), 128: (128, 176, 128)}
TILES |= {192: (128, 112, 112), 256: (128, 80, 80)}


def attend(
    x: rd.Tile,
    own: rd.Tile,
    steps: tuple[Any, Any, int],
    keys: Any,
    read: tuple[Callable[[Any], Any], Callable[[Any], Any]],
    scoring: Scoring,
) -> tuple[Any, Any]:
    """In a kernel, the outputs and log-sum-exps of the queries `x`, which stand at `own[:, 0]`.

    `steps` is a range of keys, and `read` gives the keys and the values of the step at an offset.
    """
    rows, (read_keys, read_values) = x.shape[0], read
    narrow = rd.float16 if x.dtype.is_float8 else x.dtype
    peak, total, acc = rd.full((rows, 1), -rd.inf), rd.zeros((rows, 1)), rd.zeros(x.shape)
    for n in range(*steps):
        s = scoring.scores(x @ read_keys(n).T, own, n + rd.arange(steps[2]), keys)
        top = rd.maximum(peak, scoring.exponents(rd.max(s, 1, keepdims=True)))
        shift = rd.where(top == -rd.inf, 0, top)
        p = scoring.weights(s, shift)
        decay = rd.exp2(peak - shift)
        peak, total = top, total * decay + rd.sum(p, 1, keepdims=True)
        acc = acc * decay + p.astype(narrow) @ read_values(n)
    if scoring.modify is not None:
        total = rd.where(peak < LEAST_SCORE / LN2, 0, total)
    return acc * rd.where(total == 0, 0, scoring.gain / total), (peak + rd.log2(total))[:, 0] * LN2


def attend_tile(
    arrays: tuple[Any, ...], lengths: tuple[Any, Any], m: Any, scoring: Scoring, tile: Any
) -> None:
    """In a kernel, attention for the queries from `m` in one head of one sequence."""
    (q, k, v, o, lse), (queries, keys), (BM, BN, D) = arrays, lengths, tile
    first = m + keys - queries
    steps = *scoring.keys_seen(first, BM, keys), BN
    read = (lambda n: k.load((n, 0), (BN, D))), (lambda n: v.load((n, 0), (BN, D)))
    x, own = q.load((m, 0), (BM, D)), first + rd.arange(BM)[:, None]
    outputs, sums = attend(x, own, steps, keys, read, scoring)
    o.store((m, 0), outputs)
    if lse is not None:
        lse.store(m, sums)


@rd.kernel
def attention_tiles(
    q: rd.Array,
    k: rd.Array,
    v: rd.Array,
    o: rd.Array,
    lse: rd.Array | None,
    scale: float,
    softcap: float | None,
    left: int | None,
    right: int | None,
    SCALE_LATE: rd.Const,
    TILE: rd.Const,
    scales: tuple[Any, ...] = (),
    extra: tuple[Any, ...] = (),
    MODS: rd.Const = (None, None),
    POLYNOMIAL: rd.Const = 0,
) -> None:
    batch, queries, heads, _ = q.shape
    _, keys, kv_heads, _ = k.shape
    plain = Options(scale, softcap, left, right, SCALE_LATE).scoring(keys + queries)
    plain = plain._replace(polynomial=POLYNOMIAL)
    variant = Variant(scales, extra, MODS)
    for b, h, m in rd.grid((batch, heads, queries), step=(1, 1, TILE[0])):
        group = h // (heads // kv_heads)
        sums = None if lse is None else lse[b, h]
        arrays = q[b, :, h], k[b, :, group], v[b, :, group], o[b, :, h], sums
        scoring = variant.apply(plain, b, group, h, m + rd.arange(TILE[0])[:, None])
        attend_tile(arrays, (queries, keys), m, scoring, TILE)


def choose_tile(
    head_size: Any, is_masked: bool, has_mods: bool = False, is_float8: bool = False
) -> tuple[int, int, int]:
    """Queries, keys and the padded head size.

    The caller's functions, and values that threads widen, get their registers from a shorter step.
    """
    size = next(size for size in TILES if head_size <= size)
    if not rd.target().has_roles:
        # Operands pass through registers, and a step's keys and values stay within 32 KB.
        return 128, 64 if size <= (64 if has_mods or is_float8 else 128) else 32, size
    if has_mods:
        return 128, 96 if size <= 64 else 64 if size <= 128 else 32, size
    if is_float8:
        widest = 128 if size <= 64 or rd.target().tensor_columns else 112
        return 128, widest if size <= 128 else 32, size
    if rd.target().tensor_columns:
        return 128, 128 if size <= 128 else 64, size
    queries, keys, masked_keys = TILES[size]
    return queries, masked_keys if is_masked else keys, size


def _fit_tile(tile: tuple[int, int, int], q: Any, k: Any, is_masked: bool) -> tuple[int, int, int]:
    """At these lengths, a tile of powers of two may waste less at the edges."""
    queries, keys, size = tile
    smaller = min(queries, 128), min(keys, 128), size
    cycles = functools.partial(
        attention_cycles, q.shape[0] * q.shape[2], q.shape[1], k.shape[1], is_masked
    )
    others = itertools.product((64, 128, 192), range(32, 208, 16), [size])
    return choose(list(dict.fromkeys([tile, smaller])), cycles, list(others))


@rd.function
def attention(
    q: rd.Array,
    k: rd.Array,
    v: rd.Array,
    *,
    causal: bool = False,
    scale: rd.Const | float | None = None,
    window: tuple[int, int] | None = None,
    softcap: rd.Const | float | None = None,
    return_lse: bool = False,
    score_mod: Mod | None = None,
    mask_mod: Mod | None = None,
    extra: tuple[Any, ...] = (),
    q_scale: rd.Array | None = None,
    k_scale: rd.Array | None = None,
    v_scale: rd.Array | None = None,
    out_dtype: rd.DType | None = None,
    polynomial: rd.Const | float = 0.0,
) -> rd.Array | tuple[rd.Array, rd.Array]:
    """`softmax(q @ k.T * scale) @ v` for `q[B, Sq, H, D]`, and `k` and `v` of `[B, Sk, Hkv, D]`.

    Masks align bottom-right. `window` is `(left, right)`, with -1 for no limit. `softcap` turns a
    score `s` into `softcap * tanh(s / softcap)`. `return_lse` adds the log-sum-exp, `[B, H, Sq]`.
    `score_mod(s, b, h, i, j, *extra)` gives other scores, and `mask_mod(b, h, i, j, *extra)`
    whether query `i` sees key `j`. The scales of fp8 arrays broadcast to `[B, Hkv]`.
    `polynomial` is that of `rd.exp2`.
    """
    check_arrays(q, k, v, float8=True)
    check_flags(return_lse=return_lse)
    if not 0 <= polynomial <= 1:
        raise ValueError(f"`polynomial` is {polynomial}, but must be from 0 to 1")
    batch, queries, heads, size = q.shape
    options = read_options(size, causal, scale, window, softcap)
    variant = read_variant(q, k, score_mod, mask_mod, extra, (q_scale, k_scale, v_scale))
    dtype = result_dtype(out_dtype, q.dtype if q.dtype in HALVES else rd.bfloat16)
    if dtype not in FLOATS:
        raise TypeError(f"`out_dtype` is {dtype}, but must be {' or '.join(map(str, FLOATS))}")

    o: rd.Array = rd.empty(q.shape, dtype, like=q)
    lse = rd.empty((batch, heads, queries), rd.float32, like=q) if return_lse else None
    tile = choose_tile(size, options.is_masked, any(variant.mods), q.dtype.is_float8)
    tile = _fit_tile(tile, q, k, options.is_masked)
    attention_tiles(q, k, v, o, lse, *options, tile, *variant, float(polynomial))
    return o if lse is None else (o, lse)
