"""Searches documents that are spread over the ranks of a process group."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import raddle as rd
from raddle.distributed._link import Link, fingerprint, untraced
from raddle.sparse._devices import to_host
from raddle.sparse._queries import as_arrays

# Searches this rank's documents. It gives their number, scores, ids with -1 for none, and by name
# the arrays that must be the same on all ranks.
_LocalSearch = Callable[[], tuple[int, Any, Any, dict[str, Any]]]

_MOST_SCORES = 2**24  # that MaxSim holds at a time, unless one batch of queries has more
_BATCH = 8  # the most queries that MaxSim scores together


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Ties the merged scores to this rank's own, so that a backward pass fails."""

    @staticmethod
    def forward(ctx: Any, merged: Any, own: Any) -> Any:
        return merged.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        raise NotImplementedError(
            "a sharded search has no gradient. Call it under torch.no_grad(), or detach its inputs"
        )


def _merge(scores: Any, ids: Any, k: int) -> tuple[Any, Any]:
    """Equal scores have rising ids along a row, so stable sorts keep the order of ties."""
    # An empty place must also lose to a document that scores -inf.
    order = (ids < 0).byte().argsort(dim=1, stable=True)
    keys = scores.gather(1, order)
    order = order.gather(1, keys.argsort(dim=1, descending=True, stable=True)[:, :k])
    return scores.gather(1, order), ids.gather(1, order)


@untraced
def _search_shards(
    call: str, search: _LocalSearch, device: Any, group: Any, timeout: float
) -> tuple[Any, Any]:
    link = Link(group, device, timeout)
    with link.agree(call) as agreement:
        documents, own, ids, shared = search()
        k = own.shape[1]
        agreement.same = {"`k`": k}
        for name, array in shared.items():
            agreement.same[name] = f"shape {array.shape} and {fingerprint(array)}"
        agreement.mine = np.array([documents], np.int64)
    first = sum(int(count) for [count] in agreement.by_rank[: link.rank])
    scores, ids = torch.as_tensor(own).detach(), torch.as_tensor(ids).long()
    mine = torch.stack((scores.view(torch.int32).long(), torch.where(ids < 0, -1, ids + first)))
    mine = mine.to(link.device)
    both = mine.new_empty((link.size, *mine.shape))
    link.exchange([mine] * link.size, list(both))
    bits, ids = both.permute(1, 2, 0, 3).flatten(2)
    scores, ids = _merge(bits.int().view(torch.float32), ids, k)
    if not isinstance(own, torch.Tensor):
        return scores.cpu().numpy(), ids.cpu().numpy()
    return _NoGradient.apply(scores, own), ids


def sparse_search(
    index: rd.SparseIndex,
    terms: Any,
    weights: Any = None,
    k: int = 10,
    *,
    check: bool = True,
    group: Any = None,
    timeout: float = 60,
) -> tuple[Any, Any]:
    """`index.search` over the shards of all ranks, each of which gets the whole result.

    Every rank passes its own shard and the same queries. The ids are int64, and count through the
    shards in the order of their ranks.
    """

    def search() -> tuple[int, Any, Any, dict[str, Any]]:
        scores, ids = index.search(terms, weights, k, check=check)
        words, factors = map(to_host, as_arrays(terms, weights, index.shape[1]))
        factors = np.where(words == -1, 0, factors.astype(np.float32))  # padding may hold anything
        shared = {"the queries' terms": words.astype(np.int64), "the queries' weights": factors}
        return index.shape[0], scores, ids, shared

    device = getattr(terms if isinstance(terms, torch.Tensor) else index, "device", "cpu")
    return _search_shards("sparse_search", search, device, group, timeout)


def _search_densely(
    call: str, score: Callable[[Any], Any], q: Any, k: int, group: Any, timeout: float
) -> tuple[Any, Any]:
    """Scores some queries at a time, and keeps only their best."""
    is_tensor = isinstance(q, torch.Tensor)

    def search() -> tuple[int, Any, Any, dict[str, Any]]:
        if operator.index(k) < 0:
            raise ValueError(f"`k` is {k}, but must not be negative")
        count = len(q) if getattr(q, "ndim", 0) == 3 else 0  # else `score` says what is wrong
        pieces: list[list[Any]] = []
        start, step = 0, _BATCH
        while not pieces or start < count:
            # Every piece has a whole batch, so one kernel gives all ranks the same bits.
            first = max(min(start, count - _BATCH), 0)
            scores = score(q[first : start + step] if count else q)
            documents = scores.shape[1]
            best = rd.ops.topk(scores, min(k, documents))
            pieces.append([torch.as_tensor(each)[start - first :] for each in best])
            del scores
            start += step
            step = max(_MOST_SCORES // max(documents, 1) // _BATCH, 1) * _BATCH
        scores, ids = (
            torch.nn.functional.pad(torch.cat(each), (0, max(k - documents, 0)), value=empty)
            for each, empty in zip(zip(*pieces, strict=True), (-np.inf, -1), strict=True)
        )
        shared = {"the queries": to_host(q).astype(np.float32)}
        return documents, scores if is_tensor else to_host(scores), ids, shared

    return _search_shards(call, search, q.device if is_tensor else "cpu", group, timeout)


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

    def score(some: Any) -> Any:
        return rd.ops.maxsim(some, docs, lengths, offsets=offsets)

    return _search_densely("maxsim_search", score, q, k, group, timeout)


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

    def score(some: Any) -> Any:
        return rd.ops.maxsim_pq(some, codes, codebook, lengths, offsets=offsets)

    return _search_densely("maxsim_pq_search", score, q, k, group, timeout)
