"""Shares the keys of a batch evenly among workers, and joins the pieces of sequences that are cut.

The steps of all sequences lie end to end, and each worker takes about an equal stretch of that
line. So a worker has some whole sequences, and at most two pieces: one at each end of its stretch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import raddle as rd

# What it costs to start and finish a sequence, in steps.
_OVERHEAD = 2
# The sequences, and the pieces, that are read at a time.
_SEQUENCES, _PIECES = 256, 16


class Cuts(NamedTuple):
    places: Any  # the sequence at which each worker starts, and the step in it; then the end
    results: Any  # [2 * workers, Sq, H, D]: a piece's own attention, in float32
    weights: Any  # [2 * workers, H, Sq]: its log-sum-exp

    @staticmethod
    def allocate(workers: Any, q: Any) -> Cuts:
        _, queries, heads, size = q.shape
        return Cuts(
            rd.empty((workers + 1, 2), rd.int32, like=q),
            rd.empty((2 * workers, queries, heads, rd.cdiv(size, 4) * 4), rd.float32, like=q),
            rd.empty((2 * workers, heads, queries), rd.float32, like=q),
        )

    def read(self, worker: Any) -> tuple[Any, Any]:
        return rd.int64(self.places[worker, 0]), rd.int64(self.places[worker, 1])


def slot_of(worker: Any, starts_sequence: Any) -> Any:
    return 2 * worker + rd.int64(starts_sequence)


def place_cuts(places: rd.Array, count_steps: Callable[[Any], Any], batch: Any, least: Any) -> None:
    """A kernel's body. No piece has fewer than `least` steps, so a worker may get nothing."""
    workers = places.shape[0] - 1

    def cost(first: Any) -> Any:
        b = first + rd.arange(_SEQUENCES)
        return rd.where(b < batch, count_steps(b) + _OVERHEAD, 0)

    for worker in rd.grid(workers + 1):
        total = rd.int64(0)
        for first in range(0, batch, _SEQUENCES):
            total += rd.sum(cost(first))
        at = worker * total // workers
        passed = sequence = start = rd.int64(0)
        for first in range(0, batch, _SEQUENCES):
            costs = cost(first)
            is_before = (passed + rd.cumsum(costs) <= at) & (costs > 0)
            sequence += rd.sum(is_before)
            start += rd.sum(rd.where(is_before, costs, 0))
            passed += rd.sum(costs)
        # The cut moves to the nearest border between equal parts of its sequence.
        steps = count_steps(sequence)
        parts = max(steps // least, 1)
        part = (2 * (at - start) * parts + steps + _OVERHEAD) // (2 * (steps + _OVERHEAD))
        places[worker, 0] = sequence + rd.int64(part == parts)
        places[worker, 1] = part % parts * steps // parts


@rd.kernel
def join_pieces(arrays: tuple[Any, ...], o: rd.Array, lse: rd.Array | None, D: rd.Const) -> None:
    """The worker with the first piece of a sequence takes the others', in their order."""
    places, results, weights = arrays
    for worker, i, h in rd.grid((places.shape[0] - 1, o.shape[1], o.shape[2])):
        if places[worker + 1, 1] == 0:
            continue
        b = places[worker + 1, 0]
        if places[worker, 0] == b and places[worker, 1] > 0:
            continue
        peak, total, acc = rd.float32(-rd.inf), rd.float32(0), rd.zeros((_PIECES, D))
        first = worker
        while first == worker or places.gather((first, 0), -1) == b:
            each = first + rd.arange(_PIECES)
            is_inside = places.gather((each, 0), -1) == b
            goes_on = places.gather((each + 1, 0), -1) != b
            has_steps = goes_on | (places.gather((each, 1)) < places.gather((each + 1, 1)))
            is_piece = (each == worker) | (is_inside & has_steps)
            slots = rd.where(is_piece, slot_of(each, each == worker), -1)
            logs = weights.gather((slots, h, i), -rd.inf)
            top = rd.maximum(peak, rd.max(logs))
            shift = rd.where(top == -rd.inf, 0, top)
            shares, decay = rd.exp(logs - shift), rd.exp(peak - shift)
            pieces = results.gather((slots[:, None], i, h, rd.arange(D)))
            acc = acc * decay + shares[:, None] * pieces
            peak, total, first = top, total * decay + rd.sum(shares), first + _PIECES
        o[b, i, h].store(0, rd.sum(acc, 0) * rd.where(total == 0, 0, 1 / total))
        if lse is not None:
            lse[b, h, i] = peak + rd.log(total)
