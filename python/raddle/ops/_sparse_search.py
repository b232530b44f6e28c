"""The kernels of sparse search. docs/sparse.md has the design, and the layout of the arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import raddle as rd
from raddle.ops._arguments import check_axes, check_dtype
from raddle.ops._key_pool import NOTHING, THREADS, Pool, Scalar, make_keys, make_ranks, read_scores
from raddle.ops._selection import select

SHIFT_BITS = 5  # of a term's head; the rest is its first entry in the directory
_AHEAD = 8  # terms whose first postings are in flight together
_LONG = 4 * THREADS  # postings in each later step of a term
_VECTOR = 4  # neighbouring sums that one thread reads
# Marks a document that no term has reached. Adding to it is exact, and no sum returns to it unless
# a product is -0 too.
_UNTOUCHED = -0.0


class InvertedLists(NamedTuple):
    """What an `rd.SparseIndex` holds: three vectors of int64, and the number of documents."""

    heads: rd.Array
    directory: rd.Array
    postings: rd.Array
    documents: int

    @classmethod
    def spec(cls, shape: tuple[int, int]) -> InvertedLists:
        """An example for `rd.compile`, of an index of so many documents and terms."""
        documents, terms = shape
        vectors: Any = [rd.Spec(n, rd.int64) for n in (terms, terms + 1, max(documents, 1))]
        return cls(vectors[0], vectors[1], vectors[2], documents)

    @property
    def vectors(self) -> tuple[Any, Any, Any]:
        return self.heads, self.directory, self.postings


@rd.kernel
def look_up_terms(
    terms: rd.Array, weights: rd.Array, heads: rd.Array, lists: rd.Array, factors: rd.Array
) -> None:
    """Finds each term's head, or -1. The kernels that follow see one type and layout of query."""
    width = terms.shape[1]
    for query in rd.grid(terms.shape[0]):
        row = query * width
        for column in range(0, width, THREADS):
            term = terms[query].load(column, THREADS).astype(rd.int64)
            lists[row : row + width].store(column, heads.gather(term, pad=-1))
            factors[row : row + width].store(column, weights[query].load(column, THREADS))


def _find_postings(
    directory: rd.Array, heads: rd.Tile, first: Scalar, last: Scalar
) -> tuple[rd.Tile, rd.Tile]:
    """The start and the length of a stretch of each list that covers these documents."""
    entry, shift = heads >> SHIFT_BITS, heads & (2**SHIFT_BITS - 1)
    start = directory.gather(rd.where(heads < 0, -1, entry + (first >> shift)))
    stop = directory.gather(rd.where(heads < 0, -1, entry + (last >> shift) + 1))
    return start, rd.maximum(stop - start, 0).astype(rd.int32)


class _Stretches(NamedTuple):
    """On chip, for each of some terms: where its postings for a block are, and its weight."""

    starts: rd.Array
    lengths: rd.Array
    factors: rd.Array

    def read_front(self, postings: rd.Array, term: Scalar) -> rd.Tile:
        """A posting for each thread, or -1."""
        lane = rd.arange(THREADS)
        exists = lane.astype(rd.int32) < self.lengths[term]
        return postings.gather(rd.where(exists, self.starts[term] + lane, -1), pad=-1)


def _add_postings(sums: rd.Array, postings: rd.Tile, factor: rd.Tile, first: Scalar) -> rd.Tile:
    """Gives their places. One term's are of different documents, so they need no atomics."""
    places = postings.astype(rd.uint32) - rd.uint32(first)
    values = rd.bitcast((postings >> 32).astype(rd.int32), rd.float32)
    sums.scatter(places, sums.gather(places) + (values * factor + 0.0))  # never adds -0
    return places


def _add_terms(
    sums: rd.Array, postings: rd.Array, stretches: _Stretches, count: Scalar, first: Scalar
) -> rd.Tile:
    """Term by term, which fixes the order of each sum. No sum below the places given has changed.

    Most stretches are short, so the first postings of several terms are fetched together. Only the
    chip's own memory then lies between their barriers.
    """
    lowest = rd.full(THREADS, rd.uint32.max, rd.uint32)
    for group in range(0, count, _AHEAD):
        terms = [group + i for i in range(_AHEAD)]
        fronts = [stretches.read_front(postings, term) for term in terms]
        for term, front in zip(terms, fronts, strict=True):
            length, factor = stretches.lengths[term], stretches.factors[term]
            if length > 0:
                lowest = rd.minimum(lowest, _add_postings(sums, front, factor, first))
            if length > THREADS:
                lowest = rd.zeros(THREADS, rd.uint32)
                whole = postings[stretches.starts[term] :][:length]
                for offset in range(THREADS, whole.shape[0], _LONG):
                    _add_postings(sums, whole.load(offset, _LONG, pad=-1), factor, first)
    return lowest


def _offer_block(
    pool: Pool, sums: rd.Array, first: Scalar, floor: rd.Tile, ceiling: rd.Tile, block: int
) -> rd.Tile:
    """Each thread marks those of its sums that beat the floor, and then offers one in each round.

    A tie with the floor's score is lost, since the documents above the floor all came earlier.
    """
    rows = block // (THREADS * _VECTOR)
    scores = sums.load(0, block).reshape(rows * THREADS, _VECTOR)
    touched = rd.bitcast(scores, rd.int32) != rd.int32.min
    passes = touched & ~(scores <= read_scores(floor))
    marks = rd.sum(rd.where(passes, 1 << rd.arange(_VECTOR, dtype=rd.int32), 0), 1)
    row = rd.arange(rows, dtype=rd.int32)[:, None]
    marks = rd.sum(marks.reshape(rows, THREADS) << (row * _VECTOR), 0).astype(rd.uint32)
    lane = rd.arange(THREADS, dtype=rd.int32)
    while rd.max(marks) != 0:
        rest = marks & (marks - 1)
        bit = (rd.bitcast((marks ^ rest).astype(rd.float32), rd.int32) >> 23) - 127
        place = (bit // _VECTOR * THREADS + lane) * _VECTOR + bit % _VECTOR
        keys = make_keys(make_ranks(sums.gather(place)), rd.int32(first) + place)
        floor = pool.offer(rd.where((marks != 0) & (keys < ceiling), keys, NOTHING), floor)
        marks = rest
    return floor


@rd.kernel
def score_runs(
    directory: rd.Array,
    postings: rd.Array,
    lists: rd.Array,
    factors: rd.Array,
    documents: int,
    width: int,
    BLOCK: rd.Const,
    ceilings: rd.Array,
    found: rd.Array,
    runs: int,
    k: int,
    KEPT: rd.Const,
) -> None:
    """The best `k` keys below each query's ceiling, in each run of blocks of documents."""
    blocks = rd.cdiv(documents, BLOCK)
    # Neighbours in the grid take the same documents, so common terms come from the cache.
    for run, query in rd.grid((runs, ceilings.shape[0])):
        sums = rd.local(BLOCK, rd.float32, _UNTOUCHED)
        stretches = _Stretches(*[rd.local(THREADS, t) for t in (rd.int64, rd.int32, rd.float32)])
        pool, floor = Pool.create(k, KEPT), rd.int64(NOTHING)
        row = query * width
        for block in range(blocks * run // runs, blocks * (run + 1) // runs):
            first = block * BLOCK
            last = min(first + BLOCK, documents) - 1
            lowest = rd.full(THREADS, rd.uint32.max, rd.uint32)
            for column in range(0, width, THREADS):
                heads = lists[row : row + width].load(column, THREADS, pad=-1)
                weights = factors[row : row + width].load(column, THREADS)
                tiles = *_find_postings(directory, heads, first, last), weights
                for table, tile in zip(stretches, tiles, strict=True):
                    table.store(0, tile)
                count = min(width - column, THREADS)
                lowest = rd.minimum(lowest, _add_terms(sums, postings, stretches, count, first))
            if rd.min(lowest) < BLOCK:  # rare terms reach few blocks
                floor = _offer_block(pool, sums, first, floor, ceilings[query], BLOCK)
                sums.store(0, rd.full(BLOCK, _UNTOUCHED))
        start = (query * runs + run) * k
        found[start : start + k].store(0, pool.finish(floor, KEPT))


def _check_arguments(lists: Any, terms: Any, weights: Any, k: int) -> None:
    if not isinstance(lists, InvertedLists):
        raise TypeError("`lists` must be the `.lists` of an rd.SparseIndex")
    for name, vector in zip(lists._fields, lists.vectors, strict=False):
        check_dtype(f"lists.{name}", vector, (rd.int64,))
        check_axes(f"lists.{name}", vector, N=None)
    if k < 0:
        raise ValueError(f"`k` is {k}, but must not be negative")
    if not terms.dtype.is_integer:
        raise TypeError(f"`terms` is {terms.dtype}, but must hold integers")
    if terms.ndim != 2:
        raise ValueError(f"`terms` has shape {terms.shape}, but needs a row for each query")
    if weights.shape != terms.shape:
        raise ValueError(f"`weights` has shape {weights.shape}, but `terms` has {terms.shape}")


@rd.function
def sparse_search(
    lists: InvertedLists, terms: rd.Array, weights: rd.Array, k: int
) -> tuple[rd.Array, rd.Array]:
    """`SparseIndex.search` on the index's `.lists`. A term out of range matches nothing."""
    _check_arguments(lists, terms, weights, k)
    queries, width = terms.shape
    scores = rd.empty((queries, k), rd.float32, like=terms)
    ids = rd.empty((queries, k), rd.int32, like=terms)
    if not 0 <= lists.documents <= rd.int32.max:
        raise ValueError(f"`lists` has {lists.documents} documents, which no index has")
    heads = rd.empty(queries * width + 1, rd.int64, like=terms)  # if empty, it has another class
    factors = rd.empty(heads.shape, rd.float32, like=terms)
    look_up_terms(terms, weights, lists.heads, heads, factors)
    # Several blocks of threads must fit a processor, to fill the waits at each other's barriers.
    block = 8192 if rd.target().shared_bytes > 2**17 else 4096
    arguments = lists.directory, lists.postings, heads, factors, lists.documents, width, block
    select(score_runs, arguments, scores, ids, lists.documents, block)
    return scores, ids
