"""A mixture of SwiGLU experts: a sort, two grouped products and a weighted sum."""

from __future__ import annotations

from typing import Any

import raddle as rd
from raddle.ops._arguments import FLOATS, INTEGERS, check_axes, check_dtype
from raddle.ops._grouped_matmul import choose_blocking, choose_height, grouped_tiles, multiply
from raddle.ops._grouping import Tiles, sort_by_expert


def silu(x: rd.Tile) -> Any:
    """Through `tanh`, because an exact division branches for each element."""
    half = x * 0.5
    return rd.fma(half, rd.tanh(half), half)


@rd.kernel
def gated_tiles(
    x: rd.Array,
    tokens: rd.Array,
    gates: rd.Array,
    ups: rd.Array,
    hidden: rd.Array,
    tiles: tuple[Any, ...],
    BLOCKING: rd.Const,
) -> None:
    """`silu(gate) * up` for each row, which is read from its token's place in `x`."""
    BM, BN, BK = BLOCKING
    listed = Tiles(*tiles)
    for i, n in rd.grid((listed.count[0], hidden.shape[1]), step=(1, BN)):
        e, rows = listed.read(i)
        own = tokens[rows].load(0, BM, pad=-1)[:, None]
        gate, up = multiply(
            lambda k, own=own: x.gather((own, k + rd.arange(BK))),
            [gates[e], ups[e]],
            x.shape[1],
            n,
            BLOCKING,
        )
        hidden[rows].store((0, n), silu(gate) * up)


@rd.kernel
def combine_rows(
    outputs: rd.Array, rows: rd.Array, weights: rd.Array, y: rd.Array, TILE: rd.Const
) -> None:
    """Sums each token's rows in the order of its slots. A few are read at once."""
    SLOTS, COLUMNS = TILE
    for token, n in rd.grid(y.shape, step=(1, COLUMNS)):
        total = rd.zeros(COLUMNS)
        for first in range(0, rows.shape[1], SLOTS):
            for slot in (first + j for j in rd.static_range(SLOTS)):
                row = rows.gather((token, slot), pad=-1)
                weight = rd.where(row >= 0, rd.float32(weights[token, slot]), 0)
                total = rd.fma(outputs[row].load(n, COLUMNS).astype(rd.float32), weight, total)
        y[token].store(n, total)


def _rows(count: Any, width: Any, like: Any) -> Any:
    """Workspace, whose rows start at multiples of 16 bytes."""
    return rd.empty((count, rd.cdiv(width, 8) * 8), like.dtype, like=like)


@rd.function
def moe(x: rd.Array, w1: rd.Array, w2: rd.Array, weights: rd.Array, ids: rd.Array) -> rd.Array:
    """The sum of `weights[t, j] * expert(ids[t, j], x[t])` over `j`, for `x[T, H]`.

    An expert gives `w2[e] @ (silu(gate) * up)`, where `gate` and `up` are the halves of
    `w1[e] @ x[t]`, for `w1[E, 2I, H]` and `w2[E, H, I]`. An id that names no expert is skipped.
    """
    check_dtype("x", x, FLOATS)
    check_dtype("w1", w1, (x.dtype,))
    check_dtype("w2", w2, (x.dtype,))
    check_dtype("weights", weights, FLOATS)
    check_dtype("ids", ids, INTEGERS)
    check_axes("x", x, T=None, H=None)
    check_axes("w2", w2, E=None, H=x.shape[1], I=None)
    experts, size, inner = w2.shape
    check_axes("w1", w1, **{"E": experts, "2I": 2 * inner, "H": size})
    check_axes("ids", ids, T=x.shape[0], k=None)
    check_axes("weights", weights, T=x.shape[0], k=ids.shape[1])

    y: rd.Array = rd.empty(x.shape, x.dtype, like=x)
    slots = ids.shape[0] * ids.shape[1]
    height = choose_height(slots, experts, x.dtype)
    tokens, rows, tiles = sort_by_expert(ids, experts, height)
    hidden, outputs = _rows(slots, inner, x), _rows(slots, size, x)
    gated_tiles(
        x,
        tokens,
        w1[:, :inner],
        w1[:, inner:],
        hidden,
        tiles,
        choose_blocking(height, x.dtype, matrices=2),
    )
    down = choose_blocking(height, x.dtype, matrices=1)
    grouped_tiles(hidden[:, :inner], w2, outputs, tiles, down)
    with rd.tuning():
        at_once = 2 if ids.shape[1] <= 2 else 8
    combine_rows(outputs, rows, weights, y, (at_once, 1024))
    return y
