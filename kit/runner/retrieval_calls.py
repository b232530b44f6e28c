"""MaxSim, dense and from codes, beside cuBLAS's product and PyTorch's reductions.

A shape is the queries, the documents, their tokens and D. A query has 32 tokens, and a code stands
for 8 elements. Inputs are small integers, whose sums are exact, so no error is allowed.
"""

import functools
from collections.abc import Callable
from typing import Any

from runner.trials import LibraryCall, Trial

QUERY_TOKENS, WIDTH = 32, 8
# Elements of the documents that the reference and the baseline take at once.
_CHUNK = 2**27
# TileMaxSim's.
_HEADLINE = (1, 100_000, 128, 128)
_H100_TERABYTES = 3.35


def _compile(
    form: str, rd: Any, target: str, queries: int, count: int, tokens: int, size: int
) -> None:
    q = rd.Spec((queries, QUERY_TOKENS, size), rd.float16)
    if form == "codes":
        codebook = rd.Spec((size // WIDTH, 256, WIDTH), rd.float16)
        codes = rd.Spec((count, tokens, size // WIDTH), rd.uint8)
        rd.compile(rd.ops.maxsim_pq, q, codes, codebook, target=target)
    else:
        lengths = rd.Spec((count,), rd.int64) if form == "lengths" else None
        docs = rd.Spec((count, tokens, size), rd.float16)
        rd.compile(rd.ops.maxsim, q, docs, lengths, target=target)


def _prepare(
    form: str, torch: Any, rd: Any, device: str, queries: int, count: int, tokens: int, size: int
) -> Trial:
    def draw(*shape: int) -> Any:
        return torch.empty(shape, dtype=torch.float16, device=device).random_(-7, 8)

    q, lengths = draw(queries, QUERY_TOKENS, size), None
    if form == "codes":
        codebook, parts = (
            draw(size // WIDTH, 256, WIDTH),
            torch.arange(size // WIDTH, device=device),
        )
        stored = torch.randint(256, (count, tokens, len(parts)), dtype=torch.uint8, device=device)
        run, work = functools.partial(rd.ops.maxsim_pq, q, stored, codebook), count / 1e6
    else:
        stored = draw(count, tokens, size)
        if form == "lengths":
            lengths = torch.randint(1, tokens + 1, (count,), device=device)
        live = count * tokens if lengths is None else int(lengths.sum())
        run, work = functools.partial(rd.ops.maxsim, q, stored, lengths), 2 * live * size / 1e12

    def score(dtype: Any) -> Any:
        columns, step, scores = q.flatten(0, 1).T.to(dtype), max(_CHUNK // (tokens * size), 1), []
        for start in range(0, count, step):
            docs = stored[start : start + step]
            docs = codebook[parts, docs.long()].flatten(2) if form == "codes" else docs
            products = docs.to(dtype) @ columns
            if lengths is not None:
                padding = torch.arange(tokens, device=device) >= lengths[start : start + step, None]
                products.masked_fill_(padding[..., None], -torch.inf)
            scores.append(products.amax(1).unflatten(1, q.shape[:2]).float().sum(2))
        return torch.cat(scores).T

    def measure(scores: Any) -> tuple[float, float]:
        return float((scores - score(torch.float64)).abs().max()), 0.0

    def baseline() -> Callable[[], object]:
        return lambda: score(torch.float16)

    return Trial(run, measure, baseline, work)


def _call(name: str, form: str, baseline_name: str, unit: str, **shapes: Any) -> LibraryCall:
    steps = functools.partial(_compile, form), functools.partial(_prepare, form)
    return LibraryCall(name, *steps, baseline_name, unit, checked=[(1, 19, 100, 128)], **shapes)


CALLS = [
    _call(
        "maxsim",
        "whole",
        "cuBLAS+amax+sum",
        "TB/s",
        timed={_HEADLINE: None, (8, 100_000, 128, 128): None, (1, 16_000, 128, 768): None},
        floors={_HEADLINE: 0.85 * _H100_TERABYTES},
    ),
    _call(
        "maxsim_lengths", "lengths", "cuBLAS+amax+sum", "TB/s", timed={(1, 100_000, 220, 128): None}
    ),
    _call(
        "maxsim_pq",
        "codes",
        "decode+cuBLAS+amax+sum",
        "M documents/s",
        timed={_HEADLINE: None},
        floors={_HEADLINE: 50},
    ),
]
