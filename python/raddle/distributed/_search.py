"""Searches documents that are spread over the ranks of a process group."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import raddle as rd
from raddle.distributed._link import Integers, Link, fingerprint
from raddle.ops._selection import best_documents

# Searches this rank's documents. It gives their number, and scores and ids with -1 for none.
_LocalSearch = Callable[[], tuple[int, Any, Any]]


def _sum_bytes(queries: Any) -> Integers:
    """Of each query, on its device."""
    if isinstance(queries, torch.Tensor):
        data = queries.detach().flatten(1).contiguous().view(torch.uint8)
        return np.asarray(data.sum(1).cpu())
    data = np.ascontiguousarray(queries).view(np.uint8)
    return np.asarray(data.sum(tuple(range(1, data.ndim)), np.int64))


def _merge(scores: Any, ids: Any, k: int) -> tuple[Any, Any]:
    """Equal scores have rising ids along a row, so stable sorts keep the order of ties."""
    # An empty place must also lose to a document that scores -inf.
    order = (ids < 0).byte().argsort(dim=1, stable=True)
    keys = scores.gather(1, order)
    order = order.gather(1, keys.argsort(dim=1, descending=True, stable=True)[:, :k])
    return scores.gather(1, order), ids.gather(1, order)


def _search_shards(
    call: str, search: _LocalSearch, queries: Any, group: Any, timeout: float
) -> tuple[Any, Any]:
    is_tensor = isinstance(queries, torch.Tensor)
    link = Link(group, queries.device if is_tensor else "cpu", timeout)
    with link.agree(call) as agreement:
        documents, scores, ids = search()
        k = scores.shape[1]
        agreement.same = {"`k`": k, "the queries": fingerprint(_sum_bytes(queries))}
        agreement.mine = np.array([documents], np.int64)
    first = sum(int(count) for [count] in agreement.by_rank[: link.rank])
    scores, ids = torch.as_tensor(scores), torch.as_tensor(ids).long()
    mine = torch.stack((scores.view(torch.int32).long(), torch.where(ids < 0, -1, ids + first)))
    both = mine.new_empty((link.size, *mine.shape))
    link.exchange([mine] * link.size, list(both))
    bits, ids = both.permute(1, 2, 0, 3).flatten(2)
    scores, ids = _merge(bits.int().view(torch.float32), ids, k)
    return (scores, ids) if is_tensor else (scores.numpy(), ids.numpy())


def sparse_search(
    index: rd.SparseIndex,
    terms: Any,
    weights: Any,
    k: int,
    *,
    check: bool = True,
    group: Any = None,
    timeout: float = 60,
) -> tuple[Any, Any]:
    """`index.search` over the shards of all ranks, each of which gets the whole result.

    Every rank passes its own shard and the same queries. The ids are int64, and count through the
    shards in the order of their ranks.
    """

    def search() -> tuple[int, Any, Any]:
        return index.shape[0], *index.search(terms, weights, k, check=check)

    return _search_shards("sparse_search", search, terms, group, timeout)


def _best(scores: Any, k: int) -> tuple[int, Any, Any]:
    return scores.shape[1], *best_documents(scores, k)


def maxsim_search(
    q: Any,
    docs: Any,
    k: int,
    lengths: Any = None,
    *,
    offsets: Any = None,
    group: Any = None,
    timeout: float = 60,
) -> tuple[Any, Any]:
    """The best `k` by `rd.ops.maxsim` over the documents of all ranks, as in `sparse_search`."""

    def search() -> tuple[int, Any, Any]:
        return _best(rd.ops.maxsim(q, docs, lengths, offsets=offsets), k)

    return _search_shards("maxsim_search", search, q, group, timeout)


def maxsim_pq_search(
    q: Any,
    codes: Any,
    codebook: Any,
    k: int,
    lengths: Any = None,
    *,
    offsets: Any = None,
    group: Any = None,
    timeout: float = 60,
) -> tuple[Any, Any]:
    """The same by `rd.ops.maxsim_pq`. Each rank may have its own codebook."""

    def search() -> tuple[int, Any, Any]:
        return _best(rd.ops.maxsim_pq(q, codes, codebook, lengths, offsets=offsets), k)

    return _search_shards("maxsim_pq_search", search, q, group, timeout)
