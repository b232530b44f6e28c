"""The loop that scores documents by MaxSim, whatever their tokens are made of."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import raddle as rd
from raddle.dtypes import ALL
from raddle.ops._arguments import FLOATS, check_dtype
from raddle.ops._rows import size_class

# The most documents in a run, which is what one iteration of the grid scores.
RUN = 16
# A run reads its queries anew, so it should hold this many tokens for each of a query's.
_TOKENS_PER_QUERY_TOKEN = 64
_INTEGERS = tuple(dtype for dtype in ALL if dtype.is_integer and dtype is not rd.uint64)

# Takes a document, and the offsets of a tile of its tokens.
Reader = Callable[[Any, Any, Any], rd.Tile]


class Tiling(NamedTuple):
    queries: int  # that are scored together
    rows: int  # for the tokens of each of them
    fits: bool  # whether those hold all its tokens
    tokens: int  # of a document, in one step
    depth: int  # of one product
    whole: bool  # whether that covers D, so that the queries stay on the chip
    has_loader: bool  # whether the target gives loads a role of their own


class Documents(NamedTuple):
    """A collection in any of its forms. `tokens` holds vectors or codes."""

    tokens: Any
    lengths: Any
    offsets: Any
    candidates: Any

    def get(self, query: Any, place: Any, is_wanted: Any = True) -> Any:
        """The document at a place in a query's scores. Being a view, it stays inside `tokens`."""
        n = place if self.candidates is None else rd.int64(self.candidates[query, place])
        n = n if is_wanted else -1
        if self.offsets is not None:
            return self.tokens[self.offsets[n] : self.offsets[1:][n]]
        if self.lengths is not None:
            return self.tokens[n, : self.lengths[n]]
        if self.candidates is not None:
            return self.tokens[n, : self.tokens.shape[1] if 0 <= n < self.tokens.shape[0] else 0]
        return self.tokens[n]

    def count_tiles(self, query: Any, first: Any, count: Any, tile: int) -> Any:
        """Of `count` documents. An empty one has none to read, but takes a step like the others."""
        if self.lengths is None and self.offsets is None and self.candidates is None:
            return count * max(rd.cdiv(self.tokens.shape[1], tile), 1)
        # These reads overlap four at a time, and leave in the cache what the steps will ask for.
        total = rd.int64(0)
        for start in range(0, count, 4):
            for j in (start, start + 1, start + 2, start + 3):
                length = self.get(query, first + j).shape[0]
                total += rd.where(j < count, max(rd.cdiv(length, tile), 1), 0)
        return total


def score_runs(
    q: rd.Array,
    documents: Documents,
    scores: rd.Array,
    run: Any,
    tiling: Tiling,
    open_reader: Callable[[], Reader],
) -> None:
    """One loop goes through the tiles of all documents of a run, so loads run ahead across them."""
    G, BM, _, BN, BK, _, has_loader = tiling
    run = min(max(run, 1), RUN)
    for index, i in rd.grid((rd.cdiv(scores.shape[1], run), q.shape[0]), step=(1, G)):
        first, row = index * run, rd.arange(G * BM)[:, None]
        own = scores[:, first : first + run]
        steps = documents.count_tiles(i, first, own.shape[1], BN)
        read = open_reader()

        def read_queries(i: Any, row: rd.Tile, m: Any, k: Any) -> Any:
            if G == 1:
                return q[i].load((m, k), (BM, BK))
            return q.gather((i + row // BM, row % BM, k + rd.arange(BK)))

        # A query of no tokens counts as one of zeros, so that an empty document still scores -inf.
        total, length = rd.zeros((G, RUN)), max(q.shape[1], 1)
        for m in (0,) if tiling.fits else range(0, length, BM):
            x = read_queries(i, row, m, 0) if tiling.whole else None
            best = rd.full((G * BM, RUN), -rd.inf)
            j = n = rd.int64(0)  # the document, and the token in it
            for _ in range(steps):
                # Without a role of their own, loads run on past the last step. They find nothing.
                is_wanted = has_loader or j < own.shape[1]
                document, n = documents.get(i, first + j, is_wanted), rd.maximum(n, 0)
                if x is not None:
                    s = x @ read(document, n, 0).T
                else:
                    s = rd.zeros((G * BM, BN))
                    for k in range(0, q.shape[2], BK):
                        s += read_queries(i, row, m, k) @ read(document, n, k).T
                s = rd.where(n + rd.arange(BN) < document.shape[0], s, -rd.inf)
                peak = rd.max(s, 1, keepdims=True)
                best = rd.where(rd.arange(RUN) == j, rd.maximum(best, peak), best)
                ends = n + BN >= document.shape[0]
                j, n = j + rd.int64(ends), rd.where(ends, 0, n + BN)
            # The sum crosses warps, so it is taken once for the whole run.
            best = rd.where((m + row if G == 1 else row % BM) < length, best, 0)
            total += rd.sum(best.reshape(G, BM, RUN), 1)
        own.store((i, 0), total)


def check_queries(q: Any) -> None:
    check_dtype("q", q, FLOATS)
    if q.ndim != 3:
        raise ValueError(f"`q` has rank {q.ndim}, but needs the three axes [Q, Lq, D]")


def make_scores(q: Any, name: str, documents: Documents) -> rd.Array:
    """Checks the shapes and types of the documents, whose tokens are the argument `name`."""
    tokens, lengths, offsets, candidates = documents
    for label, array in zip(Documents._fields[1:], documents[1:], strict=True):
        if array is not None:
            check_dtype(label, array, _INTEGERS)
    if offsets is None:
        if tokens.ndim != 3:
            raise ValueError(f"`{name}` has rank {tokens.ndim}, but needs 3, or 2 with `offsets`")
        count = tokens.shape[0]
        if lengths is not None and lengths.shape != (count,):
            raise ValueError(f"`lengths` has shape {lengths.shape}, but needs shape ({count},)")
    else:
        if lengths is not None:
            raise ValueError("`lengths` is for padded documents and `offsets` for packed; pass one")
        if tokens.ndim != 2:
            raise ValueError(f"`{name}` has rank {tokens.ndim}, but needs 2 with `offsets`")
        if offsets.ndim != 1 or offsets.shape[0] < 1:
            raise ValueError(f"`offsets` has shape {offsets.shape}, but needs shape (N + 1,)")
        count = offsets.shape[0] - 1
    if candidates is not None:
        if candidates.ndim != 2 or candidates.shape[0] != q.shape[0]:
            raise ValueError(
                f"`candidates` has shape {candidates.shape}, but needs shape ({q.shape[0]}, C)"
            )
        count = candidates.shape[1]
    scores: rd.Array = rd.empty((q.shape[0], count), rd.float32, like=q)
    return scores


def _typical_length(documents: Documents) -> Any:
    if documents.offsets is None:
        return documents.tokens.shape[1]
    return rd.cdiv(documents.tokens.shape[0], documents.offsets.shape[0] - 1)


def choose_tiling(q: Any, documents: Documents, depth: int | None, chunk: int) -> Tiling:
    """`depth` covers D, if any does that a tile may have. `chunk` is the depth otherwise."""
    has_loader = rd.target().has_roles
    is_wide = has_loader and q.dtype is not rd.float32
    most = 64 if q.dtype is rd.float32 else 256 if is_wide else 128
    rows = size_class(q.shape[1], [rows for rows in (32, 64, 128, 256) if rows <= most])
    queries = 1
    with rd.tuning():
        # Each query has candidates of its own, so it shares no document.
        while rows and documents.candidates is None and queries * rows < most:
            if queries >= q.shape[0]:
                break
            queries *= 2
        # Packed documents lie on both sides of their mean.
        length = _typical_length(documents) * (1 if documents.offsets is None else 2)
        tokens = 32 if length <= 32 else 64 if length <= 64 else 128

    # The queries and a tile of tokens leave room for the tiles in flight.
    query_bytes, tile_bytes = (2**17, 2**15) if is_wide else (2**15, 2**14)
    held = max(queries * (rows or most), 64 if is_wide else 1)  # the matrix unit pads them
    whole = bool(depth and held * depth * q.dtype.itemsize <= query_bytes)
    depth = depth if depth and whole else chunk
    while tokens > (16 if is_wide else 32) and tokens * depth * q.dtype.itemsize > tile_bytes:
        tokens //= 2
    return Tiling(queries, rows or most, rows is not None, tokens, depth, whole, has_loader)


def choose_run(q: Any, documents: Documents, scores: Any, tiling: Tiling) -> Any:
    """As long as it may be for all processors to have equally many runs."""
    places, batches = scores.shape[1], rd.cdiv(q.shape[0], tiling.queries)
    # Without a role that loads, a processor runs several blocks at once.
    blocks = rd.target().processors * (1 if tiling.has_loader else 2)
    rounds = rd.cdiv(rd.cdiv(places, RUN) * batches, blocks)
    run = rd.cdiv(places, rounds * blocks // batches)
    if documents.candidates is not None:
        return run
    with rd.tuning():
        return max(run, rd.cdiv(_TOKENS_PER_QUERY_TOKEN * q.shape[1], _typical_length(documents)))


def choose_mapping(tiling: Tiling) -> rd.Mapping:
    # A cluster would pair batches of queries, of which there is often only one.
    return rd.Mapping(cluster=1, persistent=True) if tiling.has_loader else rd.Mapping()
