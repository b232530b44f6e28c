"""The product of 8-bit floats, with a scale for each tensor, each line or each block."""

from __future__ import annotations

from typing import Any

import raddle as rd
from raddle.ops import _microscaling
from raddle.ops._arguments import FLOAT8, SCALE_BLOCK, check_axes, check_dtype, check_vector
from raddle.ops._epilogue import find_activation, finish, result_dtype
from raddle.ops._matmul import check_precision, product_shape
from raddle.ops._splitting import Tile, bounds_of_part, choose_tile, launch_product


@rd.kernel
def scaled_tiles(
    a: rd.Array,
    b: rd.Array,
    a_scale: rd.Array,
    b_scale: rd.Array,
    c: rd.Array,
    bias: rd.Array | None,
    ACTIVATION: rd.Const,
    TILE: rd.Const,
    SPLIT: rd.Const,
    PRECISION: rd.Const,
) -> None:
    """A scale has rank 0 for the tensor, 1 for each line and 2 for each block.

    A step's product is added to the sum by threads, a block of columns at a time, so that it needs
    only half as many registers as the sum.
    """
    BM, BN, BK = TILE
    in_blocks = 2 in (a_scale.ndim, b_scale.ndim)
    width = BN if PRECISION and not in_blocks else SCALE_BLOCK
    starts = tuple(rd.static_range(0, BN, width))

    def load_scales(m: Any, n: Any, k: Any) -> tuple[Any, list[Any]]:
        step, blocks = k // SCALE_BLOCK, [(n + start) // SCALE_BLOCK for start in starts]
        of_rows = a_scale.load((m, step), (BM, 1)) if a_scale.ndim == 2 else 1.0
        return of_rows, [b_scale[step, block] if b_scale.ndim == 2 else 1.0 for block in blocks]

    for *outer, m, n in rd.grid(c.shape, step=(*[1] * (c.ndim - 2), BM, BN)):
        sums = [rd.zeros((BM, width)) for _ in starts]
        first, *rest = bounds_of_part(c, outer, a.shape[1], BK, SPLIT)
        coming = load_scales(m, n, first)
        for k in range(first, *rest):
            x = a.load((m, k), (BM, BK))
            # Scales are read a step early, because nothing else hides the wait for them.
            (of_rows, of_blocks), coming = coming, load_scales(m, n, k + BK)
            for i, start in enumerate(starts):
                product = rd.dot(x, b.load((k, n + start), (BK, width)), precision=PRECISION)
                if in_blocks:
                    sums[i] = rd.fma(product, of_rows * of_blocks[i], sums[i])
                else:
                    sums[i] += product

        for start, total in zip(starts, sums, strict=True):
            if a_scale.ndim < 2:
                total *= a_scale.load(m, BM)[:, None] if a_scale.ndim else a_scale[()]
            if b_scale.ndim < 2:
                total *= b_scale.load(n + start, width) if b_scale.ndim else b_scale[()]
            finish(c, (*outer, m, n + start), total, bias, ACTIVATION)


def _as_scale(name: str, scale: Any, lines: tuple[Any, Any], blocks: tuple[Any, Any]) -> Any:
    """A view whose rank tells what the scale is for. Shapes that coincide mean the same."""
    check_dtype(name, scale, [rd.float32])
    if scale.size == 1:
        return scale.reshape(())
    if scale.shape in (lines, (lines[0] * lines[1],)):
        return scale.reshape((scale.size,))
    if scale.shape != blocks:
        other = "" if blocks == lines else f", or shape {blocks} with one for each block"
        raise ValueError(
            f"`{name}` has shape {scale.shape}, but needs one element, or shape {lines} with a "
            f"scale for each line{other}"
        )
    return scale


def _list_tiles(a: Any, b: Any, split_k: int | None) -> list[Tile]:
    if not rd.target().multiplies_float8(a.dtype, b.dtype):  # its operands become twice as large
        return [(height, SCALE_BLOCK, SCALE_BLOCK // 2) for height in (128, 64)]
    narrow = [(height, SCALE_BLOCK, SCALE_BLOCK) for height in (128, 64)]
    # A wide tile lacks the registers to transpose an operand, or to be split.
    is_light = rd.target().has_roles and a.strides[1] == 1 and b.strides[0] == 1
    tiles = rd.cdiv(a.shape[0], 128) * rd.cdiv(b.shape[1], 2 * SCALE_BLOCK)
    is_whole = split_k in (None, 1) and 2 * tiles > rd.target().processors
    return [(128, 2 * SCALE_BLOCK, SCALE_BLOCK), *narrow] if is_light and is_whole else narrow


@rd.function
def scaled_matmul(
    a: rd.Array,
    b: rd.Array,
    a_scale: rd.Array,
    b_scale: rd.Array,
    *,
    bias: rd.Array | None = None,
    activation: str | None = None,
    out_dtype: rd.DType | None = None,
    precision: str | None = None,
    split_k: int | None = None,
) -> rd.Array:
    """`matmul(a * a_scale, b * b_scale)`, with the same options, for fp8 `a[M, K]` and `b[K, N]`.

    A scale has one element, one for each row of `a` or column of `b`, or one for each block. A
    block of `a` is 1 by 128, and one of `b` is 128 by 128.

    Scales of one byte, `[M, blocks]` and `[blocks, N]`, choose MXFP8, MXFP4 or NVFP4. A uint8 scale
    is an E8M0 for 32 elements along K, and a float8_e4m3fn one is for 16. A uint8 operand has two
    E2M1 floats in each byte along K.
    """
    is_micro = a_scale.dtype in _microscaling.SCALES
    check_dtype("a", a, (*FLOAT8, rd.uint8) if is_micro else FLOAT8)
    check_axes("a", a, M=None, K=None)
    check_axes("b", b, K=None, N=None)
    rows, columns = product_shape(a, b)
    check_vector("bias", bias, columns)
    check_precision(precision, a.dtype)
    function = find_activation(activation)

    c: rd.Array = rd.empty((rows, columns), result_dtype(out_dtype, rd.bfloat16), like=a)
    if is_micro:
        operands, tile, options = _microscaling.prepare(a, b, a_scale, b_scale)
        kernel = _microscaling.microscaled_tiles
    else:
        check_dtype("b", b, FLOAT8)
        steps, blocks = rd.cdiv(a.shape[1], SCALE_BLOCK), rd.cdiv(columns, SCALE_BLOCK)
        a_scale = _as_scale("a_scale", a_scale, (rows, 1), (rows, steps))
        b_scale = _as_scale("b_scale", b_scale, (1, columns), (steps, blocks))
        with rd.tuning():
            tiles = _list_tiles(a, b, split_k)
        tile = choose_tile(tiles, a, c, split_k)
        kernel, operands, options = scaled_tiles, (a, b, a_scale, b_scale), {"PRECISION": precision}
    launch_product(kernel, operands, c, bias, function, tile, split_k, **options)
    return c
