"""Matrix products in which each group of rows has weights of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import raddle as rd
from raddle.ops._arguments import FLOATS, INTEGERS, SCALE_BLOCK, check_axes, check_dtype
from raddle.ops._expert_tiles import Blocking, choose_blocking, choose_height
from raddle.ops._expert_weights import Form, Matrices, describe_packed
from raddle.ops._grouping import Tiles, tiles_of_offsets
from raddle.ops._mixed_weights import MixedWeights
from raddle.ops._quantize import QuantizedWeights


class Rows(NamedTuple):
    """In a kernel: the rows of one tile, which are those of `x` at `picks` if there are any."""

    x: Any
    scales: Any  # of fp8 rows, one for each 128 elements
    picks: Any = None

    def load(self, k: Any, shape: tuple[int, int]) -> Any:
        if self.picks is None:
            return self.x.load((0, k), shape)
        return self.x.gather((self.picks[:, None], k + rd.arange(shape[1])))

    def load_scales(self, block: Any, height: int) -> Any:
        if self.picks is None:
            return self.scales.gather((rd.arange(height), block))
        # Otherwise each row's address stays in two registers, which the sums cannot spare.
        moving = rd.where(block < self.scales.shape[1], self.picks, -1)
        return self.scales.gather((moving, block))


def multiply(
    rows: Rows, e: Any, weights: Sequence[tuple[Any, Any]], form: Form, blocking: Blocking
) -> list[Any]:
    """In a kernel: the rows times expert `e`, for each pair of arrays and a first column."""
    (BM, BN, BK, is_turned, _), depth = blocking, rows.x.shape[1]

    def product(x: Any, k: Any, w: Any, n: Any) -> Any:
        tile = form.load(w, e, (k, n), (BK, BN), depth, x.dtype)
        return tile @ x.T if is_turned else x @ tile.T

    def load_scales(block: Any) -> tuple[Any, list[Any]]:
        own = [
            w[1][e, n // SCALE_BLOCK, block] if form.scaling == "block" else 1.0 for w, n in weights
        ]
        return rows.load_scales(block, BM), own

    sums = [rd.zeros((BN, BM) if is_turned else (BM, BN)) for _ in weights]
    coming = load_scales(0) if form.scaling else None
    for k in range(0, depth, BK):
        x = rows.load(k, (BM, BK))
        if coming is None:
            sums = [total + product(x, k, *w) for total, w in zip(sums, weights, strict=True)]
        else:
            # Scales are read a step early, because nothing else hides the wait for them.
            (of_rows, of_weights), coming = coming, load_scales((k + BK) // SCALE_BLOCK)
            of_rows = of_rows[None] if is_turned else of_rows[:, None]
            sums = [
                rd.fma(product(x, k, *w), of_rows * scale, total)
                for total, w, scale in zip(sums, weights, of_weights, strict=True)
            ]

    def finish(total: Any, w: Any, n: Any) -> Any:
        total = total.T if is_turned else total
        if form.scaling == "row":
            return total * w[1][e].load(n, BN)
        return total * w[1][e] if form.scaling == "expert" else total

    return [finish(total, *w) for total, w in zip(sums, weights, strict=True)]


@rd.kernel
def grouped_tiles(
    x: rd.Array,
    x_scales: rd.Array | None,
    w: tuple[Any, ...],
    y: rd.Array,
    tiles: tuple[Any, ...],
    FORM: rd.Const,
    BLOCKING: rd.Const,
) -> None:
    """The rows of a tile of expert -1 come out as zeros."""
    listed, width = Tiles(*tiles), BLOCKING.columns
    for i, n in rd.grid((listed.count[0], y.shape[1]), step=(1, BLOCKING.parts * width)):
        e, rows = listed.read(i)
        own = slice(rows.start, rows.stop if e >= 0 else 0)
        operand = Rows(x[own], None if x_scales is None else x_scales[own])
        parts = [(w, n + part * width) for part in rd.static_range(BLOCKING.parts)]
        for part, product in enumerate(multiply(operand, e, parts, FORM, BLOCKING)):
            y[rows].store((0, n + part * width), product)


@rd.function
def grouped_matmul(
    x: rd.Array, w: rd.Array | QuantizedWeights | MixedWeights, offsets: rd.Array
) -> rd.Array:
    """Multiplies rows `offsets[e]` to `offsets[e + 1]` of `x[T, K]` by `w[e]`, for `w[E, K, N]`.

    Rows in no group come out as zeros. An offset below an earlier one counts as that one.
    """
    check_dtype("x", x, FLOATS)
    check_axes("x", x, T=None, K=None)
    if not (matrices := describe_packed("w", w)):
        check_dtype("w", w, (x.dtype,))
        check_axes("w", w, E=None, K=None, N=None)
        turned = cast(Any, w).mT
        matrices = Matrices((turned,), Form(), turned.shape)
    experts, columns, depth = matrices.shape
    if depth != x.shape[1]:
        raise ValueError(f"`w` has shape {w.shape}, but `x` has {x.shape[1]} columns")
    check_dtype("offsets", offsets, INTEGERS)
    check_axes("offsets", offsets, **{"E + 1": experts + 1})

    y: rd.Array = rd.empty((x.shape[0], columns), x.dtype, like=x)
    height = choose_height(x.shape[0], experts, x.dtype, matrices.form)
    tiles = tiles_of_offsets(offsets, x.shape[0], height)
    blocking = choose_blocking(height, matrices, x.dtype, matrices=1)
    grouped_tiles(x, None, matrices.arrays, y, tiles, matrices.form, blocking)
    return y
