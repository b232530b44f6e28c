"""The MoE layer under expert parallelism and under tensor parallelism."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

import raddle as rd
from raddle.distributed._dispatch import combine_tokens, dispatch_tokens, place_tokens
from raddle.distributed._link import Integers, Link

Matrices = dict[str, Any]  # the arguments of `rd.ops.moe` that are weights and scales

_VECTOR = 16  # bytes


def tensor_parallel(
    link: Link,
    x: torch.Tensor,
    matrices: Matrices,
    weights: torch.Tensor,
    ids: torch.Tensor,
    wait: bool,
) -> torch.Tensor:
    total = rd.ops.moe(x, weights=weights, ids=ids, **matrices).float()
    link.add_up(total, wait)
    return total.to(x.dtype)


class Dispatch:
    """A rank's tokens, packed for the ranks of their experts.

    A token's row holds its activations, ids and weights, so that one message carries them all.
    """

    def __init__(
        self,
        link: Link,
        x: torch.Tensor,
        weights: torch.Tensor,
        ids: torch.Tensor,
        experts: int,
        room: int,
    ) -> None:
        self._link, self._x, self._k = link, x, ids.shape[1]
        self._routes_at = rd.cdiv(x.shape[1] * x.itemsize, _VECTOR) * _VECTOR
        width = self._routes_at + rd.cdiv(8 * self._k, _VECTOR) * _VECTOR
        self._rows = x.new_empty((link.size, room, width), dtype=torch.uint8)
        self._places = x.new_empty((link.size, len(x)), dtype=torch.int32)
        self.counts = x.new_empty(link.size, dtype=torch.int64)  # tokens for each rank
        tokens, routes = self._split(self._rows)
        place_tokens(weights, ids, self._places, self.counts, routes, experts, self._k)
        dispatch_tokens(x, self._places, tokens)

    def _split(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        routes = rows.view(torch.int32)[..., self._routes_at // 4 :][..., : 2 * self._k]
        return rows.view(self._x.dtype)[..., : self._x.shape[1]], routes.unflatten(-1, (2, self._k))

    def _answer(self, rows: torch.Tensor, matrices: Matrices) -> torch.Tensor:
        tokens, routes = self._split(rows)
        weights = routes[:, 1].view(torch.float32)
        return rd.ops.moe(tokens, weights=weights, ids=routes[:, 0], **matrices)

    def _combine(self, answers: torch.Tensor) -> torch.Tensor:
        y = self._x.new_empty(self._x.shape)
        combine_tokens(answers, self._places, y)
        return y

    def run_exact(self, matrices: Matrices, counts: Sequence[Integers]) -> torch.Tensor:
        """Sends only the rows in use. `counts` has those of every rank."""
        link = self._link
        out, back = counts[link.rank].tolist(), [int(each[link.rank]) for each in counts]
        arrived = self._rows.new_empty((sum(back), self._rows.shape[2]))
        link.exchange(
            [rows[:n] for rows, n in zip(self._rows, out, strict=True)], arrived.split(back)
        )
        answered = self._answer(arrived, matrices)
        answers = self._x.new_empty((link.size, *self._x.shape))
        link.exchange(
            answered.split(back), [rows[:n] for rows, n in zip(answers, out, strict=True)]
        )
        return self._combine(answers)

    def run_padded(self, matrices: Matrices) -> torch.Tensor:
        """Sends every row, so that the host needs no count. Spare rows choose no expert."""
        answered = self._answer(self._link.transpose(self._rows).flatten(0, 1), matrices)
        return self._combine(self._link.transpose(answered.unflatten(0, self._rows.shape[:2])))
