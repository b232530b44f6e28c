"""The product with weights of a few bits, which are decoded in registers."""

from __future__ import annotations

import raddle as rd
from raddle.ops._arguments import FLOATS, as_rows, check_dtype, check_rank, check_vector
from raddle.ops._epilogue import find_activation, finish, result_dtype
from raddle.ops._matmul import pick_matrix, product_shape
from raddle.ops._quantize import QuantizedWeights, check_weights
from raddle.ops._splitting import Tile, bounds_of_part, choose_tile, launch_product
from raddle.ops._weights import BLOCK, WeightFormat, load_weights


@rd.kernel
def quantized_tiles(
    x: rd.Array,
    codes: rd.Array,
    scales: rd.Array,
    c: rd.Array,
    bias: rd.Array | None,
    ACTIVATION: rd.Const,
    TILE: rd.Const,
    SPLIT: rd.Const,
    FORMAT: rd.Const,
) -> None:
    """Computes the transpose, because the matrix unit takes only its left operand from registers.

    That also puts the few rows of `x` where its instructions can be narrow.
    """
    BM, BN, BK = TILE
    for *outer, m, n in rd.grid(c.shape, step=(*[1] * (c.ndim - 2), BM, BN)):
        rows, packed = pick_matrix(x, outer), [pick_matrix(y, outer) for y in (codes, scales)]
        acc = rd.zeros((BN, BM))
        for k in range(*bounds_of_part(c, outer, x.shape[-1], BK, SPLIT)):
            weights = load_weights(packed[0], packed[1], FORMAT, (k, n), (BK, BN), x.dtype)
            acc += weights @ rows.load((m, k), (BM, BK)).T
        finish(c, (*outer, m, n), acc.T, bias, ACTIVATION)


def _list_tiles(dtype: rd.DType, format: WeightFormat) -> list[Tile]:
    if dtype is rd.float32:
        return [(32, 64, BLOCK)]
    if not rd.target().has_roles:
        # With more rows, two warps would want the same weights.
        return [(64, 128, BLOCK), (16, 128, BLOCK)]
    # Two blocks in a step halve what is spent on barriers, if their scales fit in registers.
    pairs = 32 <= format.group_size <= BLOCK or format.group_size % (2 * BLOCK) == 0
    return [(rows, 128, BLOCK * (1 + (pairs and rows <= 32))) for rows in (128, 64, 32, 16)]


@rd.function
def quantized_matmul(
    x: rd.Array,
    qw: QuantizedWeights,
    *,
    bias: rd.Array | None = None,
    activation: str | None = None,
    out_dtype: rd.DType | None = None,
    split_k: int | None = None,
) -> rd.Array:
    """`matmul(x, qw.dequantize())`, with the same options, for `x[..., M, K]`."""
    check_dtype("x", x, FLOATS)
    check_rank("x", x, 2)
    format = check_weights("qw", qw)
    shape = product_shape(x, qw, ("x", "qw"))
    check_vector("bias", bias, shape[-1])
    function = find_activation(activation)

    c: rd.Array = rd.empty(shape, result_dtype(out_dtype, x.dtype), like=x)
    rows, result = as_rows(x, c) if qw.codes.ndim == 2 else (x, c)
    tile = choose_tile(_list_tiles(x.dtype, format), rows, result, split_k, (), format.bits)
    operands = rows, qw.codes, qw.scales
    launch_product(quantized_tiles, operands, result, bias, function, tile, split_k, FORMAT=format)
    return c
