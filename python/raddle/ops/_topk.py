"""The largest elements of each row."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import raddle as rd
from raddle.dtypes import ALL
from raddle.ops._arguments import FLOATS, as_rows, check_dtype, check_rank
from raddle.ops._key_pool import NOTHING, THREADS, Scalar, make_keys, make_ranks
from raddle.ops._rows import Tiling, size_class
from raddle.ops._selection import best_keys, select

_ORDERED = (*FLOATS, rd.float64, *(dtype for dtype in ALL if dtype.is_integer))
_KEPT = (8, 64, 256, 1024)  # of a row that fits a tile, `k` is rounded up to one of these
_SHORTEST_RUN = 8192
_WORD = 2**32


@rd.kernel
def topk_rows(
    x: rd.Array, values: rd.Array, indices: rd.Array, K: rd.Const, TILING: rd.Const
) -> None:
    """For rows that fit a tile. Padding comes last, so it loses every tie."""
    lowest = -rd.inf if x.dtype.is_float else x.dtype.min
    for *batch, row in TILING.grid(x):
        best, where = rd.topk(x[*batch].load((row, 0), (TILING.rows, TILING.columns), lowest), K)
        values[*batch].store((row, 0), best)
        indices[*batch].store((row, 0), where)


def _get_row(x: rd.Array, number: Scalar) -> Any:
    """Counts through the leading axes, whatever their strides are."""
    index: list[Scalar] = []
    for extent in x.shape[1:-1][::-1]:
        index, number = [number % extent, *index], number // extent
    return x[number, *index]


def _rank(values: rd.Tile) -> rd.Tile:
    return make_ranks(rd.where(values == 0, rd.zeros((), values.dtype), values))


def _read_keys(
    run: rd.Array, first: Scalar, ceiling: rd.Tile, part: str, pivot: Any, offset: Scalar
) -> rd.Tile:
    places, ranks = offset + rd.arange(THREADS), _rank(run.load(offset, THREADS))
    ids = (first + places).astype(rd.int32)
    if part == "near":
        # The low word of those that share the pivot's high word. All above them tie, and win.
        high = pivot >> 32
        keys = make_keys(rd.where(ranks >> 32 > high, 0, ranks | -_WORD), ids, 31)
        keys = rd.where(ranks >> 32 < high, NOTHING, keys)
    elif part == "low":
        keys = make_keys(ranks.astype(rd.int32) ^ rd.int32.min, ids)
    else:
        keys = make_keys(ranks >> (ranks.dtype.bits - 32), ids)
    return rd.where((places < run.shape[0]) & (keys < ceiling), keys, NOTHING)


@rd.kernel
def scan_runs(
    x: rd.Array,
    PART: rd.Const,
    pivots: rd.Array | None,
    ceilings: rd.Array,
    found: rd.Array,
    runs: int,
    k: int,
    KEPT: rd.Const,
) -> None:
    """A key has room for one word of a rank. `PART` says which."""
    length = x.shape[-1]
    for number, run in rd.grid((ceilings.shape[0], runs)):
        row, first = _get_row(x, number), length * run // runs
        mine = row[first : length * (run + 1) // runs]
        pivot = None if pivots is None else _rank(row[pivots[number]])
        read = partial(_read_keys, mine, first, ceilings[number], PART, pivot)
        start = (number * runs + run) * k
        found[start : start + k].store(0, best_keys(read, mine.shape[0], k, KEPT))


@rd.kernel
def take_from_rows(x: rd.Array, places: rd.Array, taken: rd.Array, rows: int, k: int) -> None:
    """`places` and `taken` are `[rows, k]`, but flat."""
    for number, column in rd.grid((rows, k), step=(1, THREADS)):
        start = number * k
        values = _get_row(x, number).gather(places[start : start + k].load(column, THREADS))
        taken[start : start + k].store(column, values)


def _take(x: Any, places: Any, taken: Any = None) -> Any:
    taken = rd.empty(places.shape, x.dtype, like=x) if taken is None else taken
    take_from_rows(x, places.reshape(places.size), taken.reshape(places.size), *places.shape)
    return taken


def _find_largest(x: Any, places: Any) -> None:
    """Fills `places[rows, k]`."""

    def by(part: str, x: Any, pivots: Any = None, ids: Any = None) -> Any:
        ids = rd.empty(places.shape, rd.int32, like=x) if ids is None else ids
        select(scan_runs, (x, part, pivots), None, ids, x.shape[-1], _SHORTEST_RUN)
        return ids

    if x.dtype.bits < 64:
        by("high", x, ids=places)
        return
    # Two passes find the `k`, and two stable ones over those alone put them in order.
    chosen = by("near", x, by("high", x)[:, -1])
    chosen = _take(chosen, by("low", _take(x, chosen)))
    _take(chosen, by("high", _take(x, chosen)), places)


@rd.function
def topk(x: rd.Array, k: int) -> tuple[rd.Array, rd.Array]:
    """The `k` largest along the last axis and their int32 indices.

    They come largest first, ties by lower index. NaN ranks highest.
    """
    check_dtype("x", x, _ORDERED)
    check_rank("x", x, 1)
    length = x.shape[-1]
    if not 0 <= k <= length:
        raise ValueError(f"`k` is {k}, but must be from 0 to the length of a row, {length}")
    if length > rd.int32.max:
        raise ValueError(f"`x` has rows of {length} elements, too many for int32 indices")
    values = rd.empty((*x.shape[:-1], k), x.dtype, like=x)
    indices = rd.empty(values.shape, rd.int32, like=x)
    tiling = Tiling.choose(length, (64, 256, 1024), chunk=0, elements=1024)
    if tiling.fits:
        kept = size_class(k, [each for each in _KEPT if each < tiling.columns]) or tiling.columns
        topk_rows(*as_rows(x, values, indices), kept, tiling)
    elif k > 0:
        [rows], places = as_rows(x), indices.reshape((math.prod(x.shape[:-1]), k))
        _find_largest(rows, places)
        _take(rows, places, values)
    return values, indices
