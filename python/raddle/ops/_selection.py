"""The best k of very many documents: each run of them keeps its own, and a kernel merges those."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import raddle as rd
from raddle.host.symbols import combine
from raddle.ops._key_pool import NOTHING, THREADS, Pool, Scalar, read_ids, read_scores
from raddle.ops._rows import size_class

PAGE = 1024  # the most results that one pass over the documents finds
_KEPT = (128, PAGE)  # one variant is compiled for k up to each
# Runs to start for each processor: several waves, since queries differ in cost.
_RUNS_PER_PROCESSOR = 16
_MOST_MERGED = 2**17  # keys of one query, which one block of threads works through


def best_keys(read: Callable[[Scalar], rd.Tile], count: Scalar, k: Scalar, kept: int) -> rd.Tile:
    """Of `count` keys, of which `read(offset)` gives one for each thread."""
    pool, floor, keys = Pool.create(k, kept), rd.int64(NOTHING), read(0)
    for offset in range(0, count, THREADS):
        following = read(offset + THREADS)
        floor, keys = pool.offer(keys, floor), following
    return pool.finish(floor, kept)


@rd.kernel
def start_results(ceilings: rd.Array, scores: rd.Array | None, ids: rd.Array, wanted: int) -> None:
    """Marks the places from `wanted` on as empty."""
    for query in rd.grid(ceilings.shape[0]):
        ceilings[query] = rd.int64.max
        k = ids.shape[0] // ceilings.shape[0]
        for column in range(wanted, k, THREADS):
            if scores is not None:
                scores[query * k : (query + 1) * k].store(column, rd.full(THREADS, -rd.inf))
            ids[query * k : (query + 1) * k].store(column, rd.full(THREADS, -1, rd.int32))


@rd.kernel
def merge_runs(
    scores: rd.Array | None,
    ids: rd.Array,
    column: int,
    ceilings: rd.Array,
    found: rd.Array,
    runs: int,
    k: int,
    KEPT: rd.Const,
) -> None:
    """Writes the best `k` of each query from `column` on. The last is the next page's ceiling."""
    for query in rd.grid(ceilings.shape[0]):
        mine = found[query * runs * k : (query + 1) * runs * k]
        keys = best_keys(partial(mine.load, shape=THREADS, pad=NOTHING), runs * k, k, KEPT)
        best = rd.sort(keys, descending=True)
        start = query * (ids.shape[0] // ceilings.shape[0]) + column
        if scores is not None:
            values = rd.where(best == NOTHING, -rd.inf, read_scores(best))
            scores[start : start + k].store(0, values)
        ids[start : start + k].store(0, rd.where(best == NOTHING, -1, read_ids(best)))
        ceilings[query] = rd.min(best)


def _least(a: Any, b: Any) -> Any:
    """Unlike `min`, it does not bind a saved call to the example's side."""
    return combine("min", a, b)


def select(
    kernel: Any, arguments: tuple[Any, ...], scores: Any, ids: Any, documents: Any, shortest: int
) -> None:
    """Fills new arrays `ids[Q, k]` and, unless it is None, `scores[Q, k]`, a page at a time.

    `kernel(*arguments, ceilings, found, runs, k, KEPT)` writes the best `k` keys below each query's
    ceiling, for each run, to `found[Q, runs, k]`, which is flat. A run is worth its merging if it
    has about `shortest` documents or more.
    """
    queries, wanted = ids.shape[0], _least(ids.shape[1], documents)
    # Flat arrays have one class whatever `k` is.
    results = [None if each is None else each.reshape(each.size) for each in (scores, ids)]
    ceilings = rd.empty(queries, rd.int64, like=ids)
    start_results(ceilings, *results, wanted)
    if wanted == 0 or queries == 0:
        return

    target, page = rd.target(), _least(wanted, PAGE)
    mapping = rd.Mapping(groups=2 if target.lanes == 32 else 1, order=1)
    kept = size_class(wanted, _KEPT) or PAGE
    runs = rd.cdiv(_RUNS_PER_PROCESSOR * target.processors, queries)
    runs = _least(_least(runs, rd.cdiv(documents, shortest)), _MOST_MERGED // page)
    found = rd.empty(queries * runs * page, rd.int64, like=ids)
    for index in range(rd.cdiv(wanted, PAGE)):
        common = ceilings, found, runs, _least(wanted - index * PAGE, PAGE), kept
        kernel(*arguments, *common, mapping=mapping)
        merge_runs(*results, index * PAGE, *common, mapping=mapping)
