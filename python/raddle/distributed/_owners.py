"""Chooses the rank of each request for a switch to "ep". This is host code, on page numbers."""

from __future__ import annotations

import bisect
import heapq
from collections.abc import Sequence

import numpy as np

from raddle.distributed._link import Integers


def _balance(counts: Integers, ranks: int) -> Integers:
    """Gives each request, longest first, to the rank with the fewest pages and then requests.

    A shared page counts for each request, because attention reads it for each.
    """
    owners, loads = np.empty_like(counts), [(0, 0, rank) for rank in range(ranks)]
    for request in np.argsort(-counts, kind="stable"):
        pages, requests, rank = loads[0]
        heapq.heapreplace(loads, (pages + int(counts[request]), requests + 1, rank))
        owners[request] = rank
    return owners


def _cut(rows: Sequence[list[int]], order: Sequence[int], ranks: int, room: int) -> Integers | None:
    """Fills one rank after another with at most `room` pages, if that places every request."""
    owners, rank = np.empty(len(rows), np.int64), 0
    held: set[int] = set()
    for request in order:
        held.update(rows[request])
        if len(held) > room:
            rank, held = rank + 1, set(rows[request])
        if len(held) > room or rank == ranks:
            return None
        owners[request] = rank
    return owners


def _cut_evenly(
    rows: Sequence[list[int]], order: Sequence[int], ranks: int, room: int
) -> Integers | None:
    least = bisect.bisect(range(room), False, key=lambda n: _cut(rows, order, ranks, n) is not None)
    return _cut(rows, order, ranks, least)


def choose_owners(pages: Integers, counts: Integers, ranks: int, room: int) -> Integers:
    """`pages` has `counts[b]` for each request. A rank has `room` for so many different ones."""
    balanced = _balance(counts, ranks)
    page_owners = np.repeat(balanced, counts)
    if all(len(np.unique(pages[page_owners == rank])) <= room for rank in range(ranks)):
        return balanced
    rows = [row.tolist() for row in np.split(pages, np.cumsum(counts)[:-1])]
    # The first order keeps common prefixes together. The second is that of a switch to "tp", so a
    # batch that has not grown since always fits.
    batch = range(len(rows))
    for order in sorted(batch, key=rows.__getitem__), batch:
        if (owners := _cut_evenly(rows, order, ranks, room)) is not None:
            return owners
    return balanced
