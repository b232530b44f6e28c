"""Chooses each token's experts from the router's logits."""

from __future__ import annotations

from typing import Any

import raddle as rd
from raddle.ops._arguments import FLOATS, check_axes, check_dtype, check_vector
from raddle.ops._epilogue import sigmoid
from raddle.ops._grouping import expert_class
from raddle.ops._rows import size_class

_SCORINGS = ("softmax", "sigmoid")
_KEPT = (8, 64, 256, 1024, 4096)  # `k` is rounded up to one of these


def _in_best_groups(merit: rd.Tile, groups: int, top_groups: Any) -> Any:
    """Whether each expert's group is among the best, going by the sum of its two best experts."""
    rows, width = merit.shape[0], merit.shape[1] // groups
    best, _ = rd.topk(merit.reshape((rows * groups, width)), min(width, 2))
    worth = rd.sum(best, -1).reshape((rows, groups))
    rank = rd.argsort(rd.argsort(worth, descending=True))
    return rd.broadcast_to((rank < top_groups)[:, :, None], (rows, groups, width))


@rd.kernel
def route_tokens(
    logits: rd.Array,
    bias: rd.Array | None,
    weights: rd.Array,
    ids: rd.Array,
    scale: float,
    top_groups: int | None,
    SCORING: rd.Const,
    RENORMALIZE: rd.Const,
    TILE: rd.Const,
) -> None:
    ROWS, GROUPS, WIDTH, K = TILE
    size = logits.shape[1] // GROUPS

    def expert(column: Any) -> Any:
        """Each group is padded to WIDTH columns."""
        return rd.where(column % WIDTH < size, column // WIDTH * size + column % WIDTH, -1)

    for row in rd.grid(logits.shape[0], step=ROWS):
        experts = expert(rd.arange(GROUPS * WIDTH))
        x = logits.gather((row + rd.arange(ROWS)[:, None], experts), -rd.inf).astype(rd.float32)
        if SCORING == "softmax":
            scores = rd.exp(x - rd.max(x, -1, keepdims=True))
            scores /= rd.sum(scores, -1, keepdims=True)
        else:
            scores = sigmoid(x)

        # Scores can round to ties where their logits differ.
        merit = x if bias is None and top_groups is None else scores
        if bias is not None:
            merit += bias.gather(experts)
        # Only what must not be chosen is -inf.
        merit = rd.where(experts >= 0, rd.maximum(merit, rd.float32.min), -rd.inf)
        if top_groups is not None:
            allowed = _in_best_groups(merit, GROUPS, top_groups)
            merit = rd.where(allowed.reshape(merit.shape), merit, -rd.inf)

        _, picks = rd.topk(merit, K)
        chosen = rd.where(rd.arange(K) < ids.shape[1], rd.take_along_axis(scores, picks), 0)
        if RENORMALIZE:
            total = rd.sum(chosen, -1, keepdims=True)
            chosen /= rd.where(total == 0, 1, total)
        weights.store((row, 0), chosen * scale)
        ids.store((row, 0), expert(picks))


def _check_groups(experts: Any, groups: Any, top_groups: Any) -> None:
    if (groups is None) != (top_groups is None):
        raise ValueError("`groups` and `top_groups` must be given together")
    if groups is None:
        return
    if groups < 1 or experts % groups != 0 or experts < groups:
        raise ValueError(f"`groups` is {groups}, but must divide the {experts} experts")
    if not 1 <= top_groups <= groups:
        raise ValueError(f"`top_groups` is {top_groups}, but must be from 1 to {groups}")


@rd.function
def moe_route(
    logits: rd.Array,
    k: int,
    *,
    renormalize: bool = True,
    scoring: str = "softmax",
    bias: rd.Array | None = None,
    groups: int | None = None,
    top_groups: int | None = None,
    scale: float = 1.0,
) -> tuple[rd.Array, rd.Array]:
    """The float32 weights and the int32 ids of each token's `k` best experts, for `logits[T, E]`.

    `scoring` is "softmax" or "sigmoid". `bias[E]` is added to the scores for the choice alone. With
    `groups`, only experts in the `top_groups` best are chosen. `scale` multiplies the weights last.
    """
    check_dtype("logits", logits, FLOATS)
    check_axes("logits", logits, T=None, E=None)
    tokens, experts = logits.shape
    check_vector("bias", bias, experts)
    if scoring not in _SCORINGS:
        raise ValueError(f"`scoring` is {scoring!r}, but must be one of {', '.join(_SCORINGS)}")
    if renormalize not in (False, True):
        raise TypeError(f"`renormalize` is {renormalize!r}, but must be True or False")
    _check_groups(experts, groups, top_groups)
    eligible = experts if groups is None else experts // groups * top_groups
    if not 0 <= k <= eligible:
        raise ValueError(f"`k` is {k}, but must be from 0 to the {eligible} experts to choose from")

    count, width = 1, expert_class("logits", experts)
    if groups is not None:
        count, width = int(groups), 1 << (int(experts // groups) - 1).bit_length()
    columns = count * width
    tile = max(1024 // columns, 1), count, width, min(size_class(k, _KEPT) or columns, columns)
    weights = rd.empty((tokens, k), rd.float32, like=logits)
    ids = rd.empty((tokens, k), rd.int32, like=logits)
    route_tokens(logits, bias, weights, ids, scale, top_groups, scoring, renormalize, tile)
    return weights, ids
