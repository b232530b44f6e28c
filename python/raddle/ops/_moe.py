"""A mixture of SwiGLU experts: a sort, two grouped products and a weighted sum."""

from __future__ import annotations

from typing import Any

import raddle as rd
from raddle.ops._arguments import FLOATS, INTEGERS, SCALE_BLOCK, check_axes, check_dtype
from raddle.ops._epilogue import silu
from raddle.ops._expert_tiles import choose_blocking, choose_height
from raddle.ops._expert_weights import Matrices, describe
from raddle.ops._grouped_matmul import Rows, grouped_tiles, multiply
from raddle.ops._grouping import Tiles, sort_by_expert
from raddle.ops._mixed_weights import MixedWeights
from raddle.ops._quantize import QuantizedWeights
from raddle.ops._rows import size_class


def _store_scaled(narrow: Any, scales: Any, m: Any, k: Any, values: Any) -> None:
    """Rounds 128 elements of each row to fp8, with a scale for each row."""
    values = values.astype(rd.float32)
    scale = rd.maximum(rd.max(rd.abs(values), 1), 1e-30) * (1 / narrow.dtype.max)
    narrow.store((m, k), values * (1 / scale)[:, None])
    scales[:, k // SCALE_BLOCK].store(m, scale)


@rd.kernel
def gated_tiles(
    x: rd.Array,
    x_scales: rd.Array | None,
    tokens: rd.Array,
    gates: tuple[Any, ...],
    ups: tuple[Any, ...],
    hidden: rd.Array,
    hidden_scales: rd.Array | None,
    tiles: tuple[Any, ...],
    FORM: rd.Const,
    BLOCKING: rd.Const,
    DTYPE: rd.Const,
) -> None:
    """`silu(gate) * up` for each row, which is read from its token's place in `x`."""
    listed = Tiles(*tiles)
    for i, n in rd.grid((listed.count[0], hidden.shape[1]), step=(1, BLOCKING.columns)):
        e, rows = listed.read(i)
        operand = Rows(x, x_scales, picks=tokens[rows].load(0, BLOCKING.rows, pad=-1))
        gate, up = multiply(operand, e, [(gates, n), (ups, n)], FORM, BLOCKING)
        # Also on the way to fp8, so that a row's bits do not depend on which kernel scales it.
        values = (silu(gate) * up).astype(DTYPE)
        if hidden_scales is None:
            hidden[rows].store((0, n), values)
        else:
            _store_scaled(hidden[rows], hidden_scales[rows], 0, n, values)


@rd.kernel
def scale_rows(x: rd.Array, narrow: rd.Array, scales: rd.Array, ROWS: rd.Const = 16) -> None:
    for m, k in rd.grid(narrow.shape, step=(ROWS, SCALE_BLOCK)):
        _store_scaled(narrow, scales, m, k, x.load((m, k), (ROWS, SCALE_BLOCK)))


@rd.kernel
def combine_rows(
    outputs: rd.Array, rows: rd.Array, weights: rd.Array, y: rd.Array, TILE: rd.Const
) -> None:
    """Sums each token's rows in the order of its slots. A few are read at once."""
    SLOTS, COLUMNS = TILE
    chunk = 16 // outputs.dtype.itemsize
    padded = outputs[:, : outputs.shape[1] // chunk * chunk]  # shows that no vector is cut short
    for token, n in rd.grid(y.shape, step=(1, COLUMNS)):
        total = rd.zeros(COLUMNS)
        for first in range(0, rows.shape[1], SLOTS):
            own = [rows.gather((token, first + j), pad=-1) for j in rd.static_range(SLOTS)]
            terms = [padded[row].load(n, COLUMNS) for row in own]
            for j, (row, term) in enumerate(zip(own, terms, strict=True)):
                weight = rd.where(row >= 0, rd.float32(weights[token, first + j]), 0)
                total = rd.fma(term.astype(rd.float32), weight, total)
        y[token].store(n, total)


def _allocate_rows(count: Any, width: Any, dtype: rd.DType, like: Any) -> Any:
    """Workspace, whose rows are padded to multiples of 16 bytes."""
    chunk = 16 // dtype.itemsize
    return rd.empty((count, rd.cdiv(width, chunk) * chunk), dtype, like=like)


def _allocate_scaled(count: Any, width: Any, w: Matrices, like: Any) -> tuple[Any, Any]:
    """Rows for fp8 weights, and their scales."""
    scales = _allocate_rows(count, rd.cdiv(width, SCALE_BLOCK), rd.float32, like)
    return _allocate_rows(count, width, w.arrays[0].dtype, like), scales


def _as_operand(x: Any, w: Matrices) -> tuple[Any, Any]:
    """The rows in the type that meets these weights, and their scales if they need any."""
    if not w.form.scaling:
        return x, None
    narrow, scales = _allocate_scaled(x.shape[0], x.shape[1], w, like=x)
    scale_rows(x, narrow, scales)
    return narrow[:, : x.shape[1]], scales


def _check_experts(x: Any, first: Matrices, second: Matrices) -> None:
    def refuse(name: str, w: Matrices, *needed: str) -> ValueError:
        if w.form.packing:
            shape, axes = (w.shape[0], w.shape[2], w.shape[1]), (needed[0], needed[2], needed[1])
            return ValueError(
                f"`{name}` has shape {shape}, but needs the axes [{', '.join(axes)}]: "
                f"quantize `{name}.mT`"
            )
        return ValueError(f"`{name}` has shape {w.shape}, but needs the axes [{', '.join(needed)}]")

    (experts, size, inner), wanted = second.shape, x.shape[1]
    if size != wanted:
        raise refuse("w2", second, "E", f"H = {wanted}", "I")
    if first.shape != (experts, 2 * inner, size):
        raise refuse("w1", first, f"E = {experts}", f"2I = {2 * inner}", f"H = {size}")
    if first.form.scaling == "block" and inner % SCALE_BLOCK != 0:
        raise ValueError(
            f"`w1_scale` has blocks, so I must be a multiple of {SCALE_BLOCK}, not {inner}"
        )


def _run_experts(x: Any, first: Matrices, second: Matrices, ids: Any) -> tuple[Any, Any]:
    """What its expert gives for each slot, sorted by expert, and the row of each slot there."""
    (experts, size, inner), slots = second.shape, ids.shape[0] * ids.shape[1]
    height = choose_height(slots, experts, x.dtype, first.form, second.form)
    tokens, rows, tiles = sort_by_expert(ids, experts, height)

    blocking = choose_blocking(height, first, x.dtype, matrices=2)
    # A tile that has all the elements of a scale rounds them to fp8 itself.
    if second.form.scaling and blocking.columns == SCALE_BLOCK:
        hidden, scales = _allocate_scaled(slots, inner, second, like=x)
    else:
        hidden, scales = _allocate_rows(slots, inner, x.dtype, like=x), None
    halves = first.take(0, inner), first.take(inner, 2 * inner)
    gated_tiles(
        *_as_operand(x, first),
        tokens,
        *halves,
        hidden,
        scales,
        tiles,
        first.form,
        blocking,
        x.dtype,
    )

    hidden = hidden[:, :inner]
    operand = _as_operand(hidden, second) if scales is None else (hidden, scales)
    outputs = _allocate_rows(slots, size, x.dtype, like=x)
    blocking = choose_blocking(height, second, x.dtype, matrices=1)
    grouped_tiles(*operand, second.arrays, outputs, tiles, second.form, blocking)
    return outputs, rows


@rd.function
def moe(
    x: rd.Array,
    w1: rd.Array | QuantizedWeights | MixedWeights,
    w2: rd.Array | QuantizedWeights | MixedWeights,
    weights: rd.Array,
    ids: rd.Array,
    *,
    w1_scale: rd.Array | None = None,
    w2_scale: rd.Array | None = None,
) -> rd.Array:
    """The sum of `weights[t, j] * expert(ids[t, j], x[t])` over `j`, for `x[T, H]`.

    An expert gives `w2[e] @ (silu(gate) * up)`, where `gate` and `up` are the halves of
    `w1[e] @ x[t]`, for `w1[E, 2I, H]` and `w2[E, H, I]`. An id that names no expert is skipped.
    The weights may be fp8 with scales, or what `quantize_experts` gives.
    """
    check_dtype("x", x, FLOATS)
    check_axes("x", x, T=None, H=None)
    first, second = describe("w1", w1, w1_scale, x.dtype), describe("w2", w2, w2_scale, x.dtype)
    _check_experts(x, first, second)
    check_dtype("weights", weights, FLOATS)
    check_dtype("ids", ids, INTEGERS)
    check_axes("ids", ids, T=x.shape[0], k=None)
    check_axes("weights", weights, T=x.shape[0], k=ids.shape[1])

    y: rd.Array = rd.empty(x.shape, x.dtype, like=x)
    if size_class(x.shape[0], (0,)) is not None:  # empty arrays would compile the slow variants
        return y
    outputs, rows = _run_experts(x, first, second, ids)
    with rd.tuning():
        at_once = 2 if ids.shape[1] <= 2 else 8
    combine_rows(outputs, rows, weights, y, (at_once, 1024))
    return y
