"""Attention over a cache of pages, for decoding and for prefill in chunks.

A tile's rows are the queries of all heads that share a key head, so that each key is read once.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import raddle as rd
from raddle.host.symbols import combine
from raddle.ops._arguments import FLOAT8, check_axes, check_dtype
from raddle.ops._attention import TILES, attend
from raddle.ops._attention_arguments import HALVES, check_flags, check_heads, read_options
from raddle.ops._attention_scores import Options, Scoring
from raddle.ops._attention_variants import Mod, Variant, read_variant
from raddle.ops._key_cuts import Cuts, join_pieces, place_cuts, slot_of

_INDICES = (rd.int32, rd.int64)
# Keys are counted in 32 bits.
_MOST_KEYS = 2**30
# The keys and values of a piece take this many times the bytes of its result's trip through memory.
_LEAST_GAIN = 64
# More rows than this multiply for longer than they read, so that bytes do not decide.
_BOUND_BY_MEMORY = 32


class Sequences(NamedTuple):
    """Where the keys of each sequence lie."""

    table: Any
    lengths: Any
    starts: Any
    capacity: Any

    def bounds(self, b: Any, queries: Any, left: Any) -> tuple[Any, Any]:
        """The first key that any query sees, and the length. `b` may be a tile."""
        most = min(max(self.capacity, 0), _MOST_KEYS)
        length = rd.minimum(rd.maximum(rd.int64(self.lengths.gather(b)), 0), most)
        start = 0 if self.starts is None else rd.int64(self.starts.gather(b))
        if left is not None:
            start = rd.maximum(start, length - queries - left)
        return rd.minimum(rd.maximum(start, 0), length), length

    def locate(self, b: Any, j: Any, stop: Any, page: Any) -> tuple[Any, Any]:
        """The pages of the keys `j`, and their slots. Those from `stop` have no slot."""
        if self.table is None:
            return b, rd.where(j < stop, j, -1)[:, None]
        column = rd.uint32(j) // rd.uint32(page)
        slots = rd.where(j < stop, rd.int32(rd.uint32(j) - column * rd.uint32(page)), -1)
        return self.table.gather((b, column))[:, None], slots[:, None]


def _as_float16(x: rd.Tile, scoring: Scoring) -> tuple[Any, Scoring]:
    """fp8 widens to float16 in a third of the instructions. A power of 2 fits each row into it."""
    bits = rd.bitcast(rd.max(abs(x.astype(rd.float32)), 1, keepdims=True), rd.int32)
    exponent = rd.minimum(rd.maximum((bits >> 23) - 14, 1), 253)
    down, up = (rd.bitcast(each << 23, rd.float32) for each in (254 - exponent, exponent))
    return (x * down).astype(rd.float16), scoring.scaled(up, is_positive=True)


@rd.kernel
def cut_keys(
    sequences: tuple[Any, ...],
    places: rd.Array,
    queries: int,
    left: int | None,
    least: int,
    BN: rd.Const,
) -> None:
    own = Sequences(*sequences)

    def count_steps(b: Any) -> Any:
        start, length = own.bounds(b, queries, None if left is None else min(left, _MOST_KEYS))
        return rd.cdiv(length - start, BN)

    place_cuts(places, count_steps, own.lengths.shape[0], least)


@rd.kernel
def paged_tiles(
    arrays: tuple[Any, ...],
    sequences: tuple[Any, ...],
    cuts: tuple[Any, ...] | None,
    scale: float,
    softcap: float | None,
    left: int | None,
    right: int | None,
    SCALE_LATE: rd.Const,
    scales: tuple[Any, ...],
    extra: tuple[Any, ...],
    MODS: rd.Const,
    TILE: rd.Const,
    GROUP: rd.Const,
    PAGE: rd.Const,
) -> None:
    (q, k, v, o, lse), own, (BM, BN, D) = arrays, Sequences(*sequences), TILE
    (batch, queries, _, _), (_, page, kv_heads, _) = q.shape, k.shape
    plain = Options(scale, softcap, left, right, SCALE_LATE).scoring(_MOST_KEYS + queries)
    variant, columns = Variant(scales, extra, MODS), rd.arange(D)

    def attend_piece(b: Any, group: Any, m: Any, skipped: Any, steps: Any) -> tuple[Any, ...]:
        """Of sequence `b`, the steps after those `skipped` and before `steps`."""
        rows = (m + rd.arange(BM))[:, None]
        i, h = rows // GROUP, group * GROUP + rows % GROUP
        base, length = own.bounds(b, queries, plain.left)
        first = length - queries
        count = (BM - 1) // GROUP + 1 + (BM % GROUP > 0)
        start, stop = plain.keys_seen(first + m // GROUP, count, length)
        start, stop = max(start, base + skipped * BN), min(stop, base + steps * BN)

        def read(cache: rd.Array, n: Any) -> Any:
            where = own.locate(b, n + rd.arange(BN), stop, PAGE or page)
            return cache.gather((*where, group, columns))

        x, readers = q.gather((b, i, h, columns)), (lambda n: read(k, n), lambda n: read(v, n))
        scoring = variant.apply(plain, b, group, h, first + i)
        if k.dtype.is_float8 and x.dtype is rd.bfloat16:
            x, scoring = _as_float16(x, scoring)
        return i, h, *attend(x, first + i, (start, stop, BN), stop, readers, scoring)

    def store(results: Any, sums: Any, at: Any, i: Any, h: Any, outputs: Any, logs: Any) -> None:
        results.scatter((at, i, h, columns), outputs)
        if sums is not None:
            sums.scatter((at, h[:, 0], i[:, 0]), logs)

    workers = batch if cuts is None else cuts[0].shape[0] - 1
    for worker, group, m in rd.grid((workers, kv_heads, queries * GROUP), step=(1, 1, BM)):
        if cuts is None:
            store(o, lse, worker, *attend_piece(worker, group, m, 0, _MOST_KEYS))
            continue
        pieces = Cuts(*cuts)
        (first, skipped), (last, steps) = pieces.read(worker), pieces.read(worker + 1)
        has_tail = steps > (skipped if first == last else 0)
        for b in range(first, last + rd.int64(has_tail)):
            begin = max(skipped, 0) if b == first else 0
            piece = attend_piece(b, group, m, begin, steps if b == last else _MOST_KEYS)
            if begin == 0 and b < last:
                store(o, lse, b, *piece)
            else:
                store(pieces.results, pieces.weights, slot_of(worker, begin == 0), *piece)


def _choose_tile(rows: Any, head_size: Any, cached: rd.DType) -> tuple[int, int, int]:
    """Rows, keys and the padded head size. Keys take registers where threads move or widen them."""
    size = next(size for size in TILES if head_size <= size)
    with rd.tuning():
        height = 64 if rows <= 64 else 128
    if not rd.target().has_roles:
        return height, 64 if size <= 64 else 32 if size <= 128 else 16, size
    if cached.is_float8:
        return height, 64 if size <= 64 else 48 if size <= 128 else 32, size
    return height, 128 if height > 64 and size <= 128 else 64, size


def _count_workers(
    q: Any, k: Any, table: Any, rows: Any, capacity: Any, tile: Any
) -> tuple[Any, Any] | None:
    """How many share the keys of one tile of rows, and the least steps of a piece."""
    tiles = k.shape[2] * rd.cdiv(rows, tile[0])
    places = rd.target().processors * (1 if rd.target().has_roles else 2)
    with rd.tuning():
        # A result is written and read in float32, and a key comes with a value.
        keys = _LEAST_GAIN * min(rows, _BOUND_BY_MEMORY) * 4 // k.dtype.itemsize
        # Where the table's entries already add more than a piece may, a piece adds half as much.
        page_bytes = 2 * k.shape[1] * tile[2] * k.dtype.itemsize
        if table is not None and _LEAST_GAIN * table.dtype.itemsize > page_bytes:
            keys *= 2
        is_full = rows > tile[0] and q.shape[0] * tiles >= places
        if is_full or capacity < 2 * keys or not 0 < 2 * tiles <= places:
            return None
    workers: Any = combine("min", places // tiles, q.shape[0] * (capacity // keys))
    return combine("max", workers, 1), combine("max", rd.cdiv(keys, tile[1]), 1)


def _check_arrays(q: Any, k: Any, v: Any, table: Any, lengths: Any, starts: Any) -> None:
    check_dtype("q", q, HALVES)
    check_dtype("k_cache", k, (q.dtype, *FLOAT8))
    check_axes("q", q, B=None, Sq=None, H=None, D=None)
    batch = q.shape[0]
    leading = {"B": batch, "S": None} if table is None else {"pages": None, "page": None}
    check_axes("k_cache", k, **leading, Hkv=None, D=None)
    check_heads(q, k, v, ("k_cache", "v_cache"))
    if table is not None:
        check_dtype("page_table", table, _INDICES)
        check_axes("page_table", table, B=batch, pages=None)
    for name, vector in (("lengths", lengths), ("starts", starts)):
        if vector is not None:
            check_dtype(name, vector, _INDICES)
            check_axes(name, vector, B=batch)


@rd.function
def attention_paged(
    q: rd.Array,
    k_cache: rd.Array,
    v_cache: rd.Array,
    page_table: rd.Array | None,
    lengths: rd.Array,
    *,
    causal: bool = False,
    scale: rd.Const | float | None = None,
    window: tuple[int, int] | None = None,
    softcap: rd.Const | float | None = None,
    return_lse: bool = False,
    score_mod: Mod | None = None,
    mask_mod: Mod | None = None,
    extra: tuple[Any, ...] = (),
    k_scale: rd.Array | None = None,
    v_scale: rd.Array | None = None,
    starts: rd.Array | None = None,
    split: bool = True,
) -> rd.Array | tuple[rd.Array, rd.Array]:
    """`attention` of `q[B, Sq, H, D]` over caches of `[pages, page, Hkv, D]`.

    Key `j` of sequence `b` is in slot `j % page` of page `page_table[b, j // page]`, or with no
    table in slot `j` of page `b`. The sequence has the keys from `starts[b]` up to `lengths[b]`,
    and its queries stand at the last of them. `split=False` keeps each sequence in one block.
    """
    _check_arrays(q, k_cache, v_cache, page_table, lengths, starts)
    check_flags(return_lse=return_lse, split=split)
    (batch, queries, heads, size), (_, page, kv_heads, _) = q.shape, k_cache.shape
    options = read_options(size, causal, scale, window, softcap)
    capacity = page * (1 if page_table is None else page_table.shape[1])
    scales = None, k_scale, v_scale
    variant = read_variant(q, k_cache, score_mod, mask_mod, extra, scales, (capacity, capacity))
    sequences = page_table, lengths, starts, capacity
    group = max(int(heads // kv_heads), 1) if kv_heads > 0 else 1
    tile = _choose_tile(queries * group, size, k_cache.dtype)
    sharing = (
        _count_workers(q, k_cache, page_table, queries * group, capacity, tile) if split else None
    )

    o: rd.Array = rd.empty(q.shape, q.dtype, like=q)
    lse = rd.empty((batch, heads, queries), rd.float32, like=q) if return_lse else None
    cuts = None
    if sharing is not None:
        cuts = tuple(Cuts.allocate(sharing[0], q))
        cut_keys(sequences, cuts[0], queries, options.left, sharing[1], tile[1])
    known_page = None if page_table is None else max(int(page), 1)
    arrays = q, k_cache, v_cache, o, lse
    paged_tiles(arrays, sequences, cuts, *options, *variant, tile, group, known_page)
    if cuts is not None:
        join_pieces(cuts, o, lse, tile[2])
    return o if lse is None else (o, lse)
