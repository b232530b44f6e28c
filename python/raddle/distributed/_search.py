"""Searches documents that are spread over the ranks of a process group."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

import raddle as rd
from raddle.ops._selection import best_documents

# Searches this rank's documents. It gives their number, and scores and ids with -1 for none.
_LocalSearch = Callable[[], tuple[int, Any, Any]]


def _gather(tensor: Any, group: Any) -> Any:
    """Stacks the tensor of every rank."""
    stack = tensor.new_empty((dist.get_world_size(group), *tensor.shape))
    if tensor.numel():
        dist.all_gather(list(stack), tensor.contiguous(), group)
    return stack


def _search_and_agree(search: _LocalSearch, device: Any, group: Any) -> tuple[Any, Any, int]:
    """This rank's results, and its first document's id. If one rank fails, all raise."""
    try:
        documents, scores, ids = search()
    except Exception:
        _gather(torch.full((3,), -1, device=device), group)
        raise
    facts = _gather(torch.tensor([documents, *scores.shape], device=device), group).tolist()
    if failed := [rank for rank, (count, *_) in enumerate(facts) if count < 0]:
        raise RuntimeError(f"the search failed on rank {failed[0]} of the group; see its error")
    for rank, (_, queries, k) in enumerate(facts):
        if [queries, k] != facts[0][1:]:
            raise ValueError(
                f"every rank must pass the same queries and `k`, but rank {rank} has {queries} "
                f"queries and k={k}, and rank 0 has {facts[0][1]} and k={facts[0][2]}"
            )
    first = sum(count for count, *_ in facts[: dist.get_rank(group)])
    return torch.as_tensor(scores), torch.as_tensor(ids), first


def _search_shards(search: _LocalSearch, queries: Any, group: Any) -> tuple[Any, Any]:
    if dist.get_rank(group) < 0:
        raise ValueError("this process is not in `group`")
    is_tensor = isinstance(queries, torch.Tensor)
    scores, ids, first = _search_and_agree(search, queries.device if is_tensor else "cpu", group)
    ids = torch.where(ids < 0, -1, ids.long() + first)
    # One message carries both. Side by side in the order of the ranks, equal scores have rising
    # ids, so stable sorts keep the order of ties.
    both = _gather(torch.stack((scores.view(torch.int32).long(), ids)), group)
    bits, ids = both.permute(1, 2, 0, 3).flatten(2)
    k, scores = scores.shape[1], bits.int().view(torch.float32)
    # An empty place must also lose to a document that scores -inf.
    order = (ids < 0).byte().argsort(dim=1, stable=True)
    # With its sign bit set, a NaN would come last in PyTorch's sort on a GPU.
    keys = torch.where(scores.isnan(), torch.nan, scores).gather(1, order)
    order = order.gather(1, keys.argsort(dim=1, descending=True, stable=True)[:, :k])
    scores, ids = scores.gather(1, order), ids.gather(1, order)
    return (scores, ids) if is_tensor else (scores.numpy(), ids.numpy())


def sparse_search(
    index: rd.SparseIndex,
    terms: Any,
    weights: Any,
    k: int,
    *,
    check: bool = True,
    group: Any = None,
) -> tuple[Any, Any]:
    """`index.search` over the shards of all ranks, each of which gets the whole result.

    Every rank passes its own shard and the same queries. The ids are int64, and count through the
    shards in the order of their ranks.
    """

    def search() -> tuple[int, Any, Any]:
        return index.shape[0], *index.search(terms, weights, k, check=check)

    return _search_shards(search, terms, group)


def _search_scores(score: Callable[[], Any], q: Any, k: int, group: Any) -> tuple[Any, Any]:
    def search() -> tuple[int, Any, Any]:
        scores = score()
        return scores.shape[1], *best_documents(scores, k)

    return _search_shards(search, q, group)


def maxsim_search(
    q: Any, docs: Any, k: int, lengths: Any = None, *, offsets: Any = None, group: Any = None
) -> tuple[Any, Any]:
    """The best `k` by `rd.ops.maxsim` over the documents of all ranks, as in `sparse_search`."""
    return _search_scores(lambda: rd.ops.maxsim(q, docs, lengths, offsets=offsets), q, k, group)


def maxsim_pq_search(
    q: Any,
    codes: Any,
    codebook: Any,
    k: int,
    lengths: Any = None,
    *,
    offsets: Any = None,
    group: Any = None,
) -> tuple[Any, Any]:
    """The same by `rd.ops.maxsim_pq`. Each rank may have its own codebook."""

    def score() -> Any:
        return rd.ops.maxsim_pq(q, codes, codebook, lengths, offsets=offsets)

    return _search_scores(score, q, k, group)
