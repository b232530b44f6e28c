"""MaxSim: the sum, over a query's tokens, of the best product with any token of a document."""

from __future__ import annotations

from typing import Any

import raddle as rd
from raddle.ops._arguments import check_dtype
from raddle.ops._late_interaction import (
    Documents,
    check_queries,
    choose_mapping,
    choose_run,
    choose_tiling,
    make_scores,
    score_runs,
)
from raddle.ops._rows import size_class


@rd.kernel
def maxsim_runs(
    q: rd.Array,
    docs: rd.Array,
    lengths: rd.Array | None,
    offsets: rd.Array | None,
    candidates: rd.Array | None,
    scores: rd.Array,
    run: int,
    TILING: rd.Const,
) -> None:
    def read(document: Any, n: Any, k: Any) -> Any:
        return document.load((n, k), (TILING.tokens, TILING.depth))

    score_runs(q, Documents(docs, lengths, offsets, candidates), scores, run, TILING, lambda: read)


@rd.function
def maxsim(
    q: rd.Array,
    docs: rd.Array,
    lengths: rd.Array | None = None,
    *,
    offsets: rd.Array | None = None,
    candidates: rd.Array | None = None,
) -> rd.Array:
    """The float32 scores `[Q, N]` of queries `q[Q, Lq, D]` against `docs[N, Ld, D]`.

    Document `n` is `docs[n, :lengths[n]]`, or `docs[offsets[n]:offsets[n + 1]]` of a packed
    `docs[T, D]`. With `candidates[Q, C]`, each query scores only the documents that its row names,
    and the result is `[Q, C]`. An empty document, or an id out of range, scores -inf.
    """
    check_queries(q)
    check_dtype("docs", docs, (q.dtype,))
    documents = Documents(docs, lengths, offsets, candidates)
    scores = make_scores(q, "docs", documents)
    if docs.shape[-1] != q.shape[2]:
        raise ValueError(
            f"`docs` has shape {docs.shape} and `q` has shape {q.shape}, but their last axes "
            "must agree"
        )
    depths = [32, 64] if q.dtype is rd.float32 else [64, 96, 128, 192, 256]
    if q.dtype is not rd.float32 and rd.target().has_roles:
        # Elsewhere so deep a product would pass the queries through registers for too few tokens.
        depths += [384, 512, 768, 1024]
    tiling = choose_tiling(q, documents, size_class(q.shape[2], depths), 128 // q.dtype.itemsize)
    run = choose_run(q, documents, scores, tiling)
    maxsim_runs(q, *documents, scores, run, tiling, mapping=choose_mapping(tiling))
    return scores
