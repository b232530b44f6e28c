"""Plans which pages of a KV cache go where in a switch. This is host code, on page numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from raddle.distributed._link import Integers, Link, fingerprint
from raddle.distributed._owners import choose_owners
from raddle.distributed._slots import OTHER, Layout, Route, consecutive


@dataclass(frozen=True)
class CacheShape:
    """A rank's keys, and likewise its values, under "ep": `[pages, page, heads, head_size]`."""

    pages: int
    page: int
    heads: int
    head_size: int
    dtype: torch.dtype | None = None  # by default that of the weights


def count_parts(cache: CacheShape, ranks: int) -> int:
    """How many different slices of the heads there are under "tp"."""
    return min(cache.heads, ranks)


def pool_shape(cache: CacheShape, layout: Layout, ranks: int) -> tuple[int, ...]:
    parts = count_parts(cache, ranks) if layout == "tp" else 1
    return cache.pages * parts, cache.page, cache.heads // parts, cache.head_size


class Requests(NamedTuple):
    """The requests that a rank holds after a switch."""

    page_table: torch.Tensor  # int32 [B, width]
    lengths: torch.Tensor  # int32 [B]
    owners: list[int]  # for each request of the whole batch, its rank under "ep"


def as_integers(name: str, given: Any, ndim: int) -> Integers:
    try:
        array = np.asarray(given.cpu() if isinstance(given, torch.Tensor) else given)
    except ValueError as error:
        raise ValueError(f"`{name}` is no array; pad its rows to one length") from error
    if array.shape == (0,):
        array = array.reshape((0,) * ndim)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"`{name}` is {array.dtype}, but must hold integers")
    if array.ndim != ndim:
        raise ValueError(f"`{name}` has rank {array.ndim}, but needs rank {ndim}")
    return array.astype(np.int64)


def _in_use(counts: Integers, width: int) -> Any:
    return np.arange(width) < counts[:, None]


def _pages_in_use(name: str, table: Integers, counts: Integers, limit: int) -> Integers:
    """The first `counts[b]` pages of each row of a table, one row after another."""
    if len(table) != len(counts):
        raise ValueError(f"`{name}` has {len(table)} rows, but there are {len(counts)} requests")
    if (counts > table.shape[1]).any():
        raise ValueError(
            f"request {counts.argmax()} fills {counts.max()} pages, but `{name}` has only "
            f"{table.shape[1]} columns"
        )
    used = _in_use(counts, table.shape[1])
    if len(wrong := np.argwhere(used & ((table < 0) | (table >= limit)))):
        row, column = wrong[0]
        raise ValueError(
            f"`{name}[{row}, {column}]` is {table[row, column]}, but the cache has {limit} pages"
        )
    pages: Integers = table[used]
    return pages


class PagePlan:
    """Checks a rank's requests. `same` and `mine` go to the other ranks, and then comes `route`.

    A page travels once to each rank that needs it, however many requests share it.
    """

    def __init__(
        self,
        link: Link,
        shape: CacheShape,
        to: Layout,
        table: Any,
        lengths: Any,
        owners: Any,
        into: Any,
    ) -> None:
        self._link, self._shape, self._to = link, shape, to
        self._lengths = as_integers("lengths", lengths, 1)
        if (self._lengths < 0).any():
            raise ValueError(f"`lengths` holds {self._lengths.min()}, but none may be negative")
        counts = self._count_pages(self._lengths)
        limit = pool_shape(shape, OTHER[to], link.size)[0]
        self._pages = _pages_in_use(
            "page_table", as_integers("page_table", table, 2), counts, limit
        )
        self._into = None if into is None else as_integers("into", into, 2)
        self.same: dict[str, object] = {}
        self.mine = np.zeros(0, np.int64)
        if to == "tp":
            if owners is not None:
                raise ValueError('`owners` is for a switch to "ep"')
            self._items, positions = np.unique(self._pages, return_inverse=True)
            self.mine = np.concatenate([[len(counts)], self._lengths, positions])
            self.same["`into`"] = None if self._into is None else fingerprint(self._into)
        else:
            if owners is None:
                owners = choose_owners(self._pages, counts, link.size, shape.pages)
            self._owners = self._check(owners)
            self.same["the number of requests"] = len(counts)
            self.same["`lengths`"] = fingerprint(self._lengths)
            self.same["`page_table`"] = fingerprint(self._pages)
            self.same["`owners`"] = fingerprint(self._owners)

    def _count_pages(self, lengths: Integers) -> Integers:
        return -(-lengths // self._shape.page)

    def _check(self, given: Any) -> Integers:
        owners, ranks = as_integers("owners", given, 1), self._link.size
        if len(owners) != len(self._lengths) or ((owners < 0) | (owners >= ranks)).any():
            raise ValueError(
                f"`owners` needs a rank from 0 to {ranks - 1} for each of the "
                f"{len(self._lengths)} requests"
            )
        return owners

    def route(self, by_rank: Sequence[Integers]) -> tuple[Route, Requests]:
        return self._gather(by_rank) if self._to == "tp" else self._scatter()

    def _gather(self, by_rank: Sequence[Integers]) -> tuple[Route, Requests]:
        """Every rank gets its heads of all requests. Replicas get the same packed bytes."""
        ranks, parts = self._link.size, count_parts(self._shape, self._link.size)
        lengths = [told[1 : 1 + told[0]] for told in by_rank]
        positions = [told[1 + told[0] :] for told in by_rank]
        receives = consecutive([int(each.max(initial=-1)) + 1 for each in positions])
        packed = consecutive([len(self._items)] * parts)
        sends = [packed[rank * parts // ranks] for rank in range(ranks)]
        arrivals = [each + span.start for each, span in zip(positions, receives, strict=True)]
        owners = np.repeat(np.arange(ranks), [len(each) for each in lengths])
        pairs, requests = self._place(np.concatenate(arrivals), np.concatenate(lengths), owners)
        return Route(sends, receives, self._upload(self._items), pairs), requests

    def _scatter(self) -> tuple[Route, Requests]:
        """An owner gets each slice from one replica: itself where it is one, and evenly."""
        me, ranks = self._link.rank, self._link.size
        replicas = ranks // count_parts(self._shape, ranks)
        page_owners = np.repeat(self._owners, self._count_pages(self._lengths))
        partners = np.arange(ranks) % replicas == me % replicas
        items = [np.unique(self._pages[(page_owners == r) & partners[r]]) for r in range(ranks)]
        sends = consecutive([len(each) for each in items])
        receives = consecutive((len(items[me]) * partners).tolist())
        arrivals = np.searchsorted(items[me], self._pages[page_owners == me])
        pairs, requests = self._place(arrivals, self._lengths[self._owners == me], self._owners)
        return Route(sends, receives, self._upload(np.concatenate(items)), pairs), requests

    def _place(
        self, arrivals: Integers, lengths: Integers, owners: Integers
    ) -> tuple[torch.Tensor, Requests]:
        """`arrivals` has, for each page of each request, its position on the wire."""
        counts = self._count_pages(lengths)
        limit = pool_shape(self._shape, self._to, self._link.size)[0]
        if (needed := arrivals.max(initial=-1) + 1) > limit:
            remedy = "keep fewer requests" + ", or pass other `owners`" * (self._to == "ep")
            raise ValueError(
                f'the requests of rank {self._link.rank} need {needed} pages under "{self._to}", '
                f"but its cache has {limit}; {remedy}"
            )
        into = self._into
        if into is None:
            into = np.full((len(counts), counts.max(initial=0)), -1)
            into[_in_use(counts, into.shape[1])] = arrivals
        targets = _pages_in_use("into", into, counts, limit)
        sources = np.full(limit, -1)
        sources[targets] = arrivals
        if len(clashes := targets[sources[targets] != arrivals]):
            raise ValueError(f"`into` puts different pages into page {clashes[0]}")
        [filled] = np.nonzero(sources >= 0)
        pairs = self._upload(np.stack([sources[filled], filled], 1))
        return pairs, Requests(self._upload(into), self._upload(lengths), owners.tolist())

    def _upload(self, array: Integers) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.int32, device=self._link.device)
