"""Attention over sequences that are packed one after another."""

from __future__ import annotations

import raddle as rd
from raddle.ops._attention import attend_tile, choose_tile
from raddle.ops._attention_arguments import check_arrays, check_flags, read_options
from raddle.ops._attention_backward import launch_backward
from raddle.ops._attention_scores import Options
from raddle.ops._attention_sequences import Packing, deal_as_processors_come_free, locate, walk


@rd.kernel
def packed_attention_tiles(
    q: rd.Array,
    k: rd.Array,
    v: rd.Array,
    o: rd.Array,
    lse: rd.Array | None,
    table: rd.Array,
    scale: float,
    softcap: float | None,
    left: int | None,
    right: int | None,
    SCALE_LATE: rd.Const,
    TILE: rd.Const,
) -> None:
    group = q.shape[1] // k.shape[1]
    scoring = Options(scale, softcap, left, right, SCALE_LATE).scoring(q.shape[0] + k.shape[0])
    for index in walk(table, q, TILE[0]):
        place = locate(table, index, q, k)
        h, in_q, in_k = place.head, place.in_q, place.in_k
        sums = None if lse is None else lse[h, in_q]
        arrays = q[in_q, h], k[in_k, h // group], v[in_k, h // group], o[in_q, h], sums
        attend_tile(arrays, (place.queries, place.keys), place.start, scoring, TILE)


@rd.function
def attention_varlen(
    q: rd.Array,
    k: rd.Array,
    v: rd.Array,
    q_offsets: rd.Array,
    k_offsets: rd.Array,
    *,
    causal: bool = False,
    scale: rd.Const | float | None = None,
    window: tuple[int, int] | None = None,
    softcap: rd.Const | float | None = None,
    return_lse: bool = False,
) -> rd.Array | tuple[rd.Array, rd.Array]:
    """`attention` for `q[Tq, H, D]`, and `k` and `v` of `[Tk, Hkv, D]`. `lse` is `[H, Tq]`.

    Sequence `b` has the rows from `offsets[b]` to `offsets[b + 1]`. An offset below an earlier one
    counts as that one, and rows in no sequence come out as zeros.
    """
    check_arrays(q, k, v, is_packed=True)
    check_flags(return_lse=return_lse)
    packing = Packing.check(q, k, q_offsets, k_offsets)
    queries, heads, size = q.shape
    options = read_options(size, causal, scale, window, softcap)

    o: rd.Array = rd.empty(q.shape, q.dtype, like=q)
    lse = rd.empty((heads, queries), rd.float32, like=q) if return_lse else None
    # The end of each sequence wastes a part of a step, as the edge of a mask does.
    tile = choose_tile(size, is_masked=True)
    table, mapping = packing.list_tiles(tile[0]), deal_as_processors_come_free()
    packed_attention_tiles(q, k, v, o, lse, table, *options, tile, mapping=mapping)
    return o if lse is None else (o, lse)


@rd.function
def attention_varlen_backward(
    do: rd.Array,
    q: rd.Array,
    k: rd.Array,
    v: rd.Array,
    o: rd.Array,
    lse: rd.Array,
    q_offsets: rd.Array,
    k_offsets: rd.Array,
    *,
    causal: bool = False,
    deterministic: bool = False,
    scale: rd.Const | float | None = None,
    window: tuple[int, int] | None = None,
    softcap: rd.Const | float | None = None,
    dlse: rd.Array | None = None,
) -> tuple[rd.Array, rd.Array, rd.Array]:
    """`attention_backward` for `attention_varlen`. Rows in no sequence get gradients of zero."""
    check_arrays(q, k, v, is_packed=True)
    packing = Packing.check(q, k, q_offsets, k_offsets)
    options = read_options(q.shape[-1], causal, scale, window, softcap)
    return launch_backward((do, q, k, v, o, lse, dlse), packing, options, deterministic)
