"""The kernels that take tokens to the ranks of their experts, and add up what comes back.

A token goes to a rank once, however many of its experts are there. `places[r, t]` is the row of
token t among those for rank r, or -1.
"""

from __future__ import annotations

import raddle as rd


@rd.kernel
def place_tokens(
    weights: rd.Array,
    ids: rd.Array,
    places: rd.Array,
    counts: rd.Array,
    routes: rd.Array,
    experts: int,
    K: rd.Const,
    BT: rd.Const = 128,
) -> None:
    """Each rank has `experts`. `routes[r, row]` gets the ids as r counts, and the weights' bits."""
    for rank in rd.grid(places.shape[0]):
        count = rd.int32(0)
        for t in range(0, ids.shape[0], BT):
            local = ids.load((t, 0), (BT, K), pad=-1).astype(rd.int64) - rank * experts
            there = (local >= 0) & (local < experts)
            goes = rd.max(there.astype(rd.int32), 1)
            rows = rd.where(goes, count + rd.cumsum(goes) - 1, -1)
            places[rank].store(t, rows)
            factors = weights.load((t, 0), (BT, K)).astype(rd.float32)
            at = rows[:, None], rd.arange(K)
            routes[rank, :, 0].scatter(at, rd.where(there, local, -1))
            routes[rank, :, 1].scatter(at, rd.bitcast(factors, rd.int32))
            count += rd.sum(goes)
        counts[rank] = count
        for row in range(count, routes.shape[1], BT):
            routes[rank, :, 0].store((row, 0), rd.full((BT, K), -1, rd.int32))


@rd.kernel
def dispatch_tokens(
    x: rd.Array, places: rd.Array, wire: rd.Array, BT: rd.Const = 8, BH: rd.Const = 256
) -> None:
    for t, h in rd.grid(x.shape, step=(BT, BH)):
        tile = x.load((t, h), (BT, BH))
        for rank in range(places.shape[0]):
            rows = places[rank].load(t, BT, pad=-1)
            wire[rank].scatter((rows[:, None], h + rd.arange(BH)), tile)


@rd.kernel
def combine_tokens(
    wire: rd.Array, places: rd.Array, y: rd.Array, BT: rd.Const = 8, BH: rd.Const = 256
) -> None:
    """Adds in float32 and in the order of the ranks."""
    for t, h in rd.grid(y.shape, step=(BT, BH)):
        total = rd.zeros((BT, BH), rd.float32)
        for rank in range(places.shape[0]):
            rows = places[rank].load(t, BT, pad=-1)
            total += wire[rank].gather((rows[:, None], h + rd.arange(BH)))
        y.store((t, h), total)
