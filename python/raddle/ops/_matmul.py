"""The matrix product, with a fused bias and activation."""

from __future__ import annotations

import itertools
from typing import Any

import raddle as rd
from raddle.ops._arguments import FLOAT8, FLOATS, as_rows, check_dtype, check_rank, check_vector
from raddle.ops._epilogue import find_activation, finish, result_dtype
from raddle.ops._splitting import Tile, bounds_of_part, choose_tile, launch_product

# The result's type for each type of operand.
_RESULTS = {dtype: dtype for dtype in FLOATS}
_RESULTS |= dict.fromkeys(FLOAT8, rd.bfloat16)
_RESULTS |= {rd.int8: rd.int32, rd.uint8: rd.int32}


def pick_matrix(x: rd.Array, batch: list[rd.Tile]) -> Any:
    """The matrix of `x` for one of the result. Axes that it lacks, or has one of, broadcast."""
    own = batch[len(batch) - (x.ndim - 2) :]
    return x[*(min(i, extent - 1) for i, extent in zip(own, x.shape, strict=False))]


@rd.kernel
def matmul_tiles(
    a: rd.Array,
    b: rd.Array,
    c: rd.Array,
    bias: rd.Array | None,
    ACTIVATION: rd.Const,
    TILE: rd.Const,
    SPLIT: rd.Const,
    PRECISION: rd.Const,
) -> None:
    BM, BN, BK = TILE
    for *outer, m, n in rd.grid(c.shape, step=(*[1] * (c.ndim - 2), BM, BN)):
        left, right = pick_matrix(a, outer), pick_matrix(b, outer)
        acc = rd.zeros((BM, BN), rd.float32 if a.dtype.is_float else rd.int32)
        for k in range(*bounds_of_part(c, outer, a.shape[-1], BK, SPLIT)):
            x, y = left.load((m, k), (BM, BK)), right.load((k, n), (BK, BN))
            acc += rd.dot(x, y, precision=PRECISION)
        finish(c, (*outer, m, n), acc, bias, ACTIVATION)


def _is_heavy(a: Any, b: Any, precision: str | None) -> bool:
    """Whether the loop needs many registers beside its sum: for a second sum, or to move a tile."""
    if a.dtype.itemsize == 2:
        return False
    if a.dtype.is_float8 and not (precision and rd.target().multiplies_float8(a.dtype, b.dtype)):
        return True
    if a.dtype.itemsize == 1 and rd.target().copies_through_registers:
        return True
    if rd.uint8 in (a.dtype, b.dtype):  # which some matrix units leave to threads
        return True
    return bool(a.strides[-1] != 1 or b.strides[-2] != 1)


def _list_tiles(a: Any, b: Any, c: Any, precision: str | None, activates: bool) -> list[Tile]:
    """Those that fit the registers."""
    widens = a.dtype.is_float8 and not rd.target().multiplies_float8(a.dtype, b.dtype)
    depth = 128 // (2 if widens else a.dtype.itemsize)  # one swizzled row of shared memory
    if a.dtype is rd.float32 and precision is None:
        return [(64, 64, depth)]
    # The sum takes up to half of a processor's registers. An activation takes some too.
    most = 128 * 256 if activates else rd.target().registers // 2
    if _is_heavy(a, b, precision) or (activates and c.dtype.itemsize > 2):
        most = 128 * 128
    sides = (256, 256), (128, 256), (128, 128), (64, 128)
    return [(rows, columns, depth) for rows, columns in sides if rows * columns <= most]


def _check_stays_whole(bias: Any, activation: Any) -> None:
    """A product of integers drops no fraction unless `out_dtype` says so."""
    if bias is not None and bias.dtype.is_float:
        cause = f"`bias` is {bias.dtype}"
    elif activation not in (None, "relu"):
        cause = f"`activation` is {activation!r}"
    else:
        return
    raise TypeError(f"{cause}, but the result would be int32; pass `out_dtype`, such as float32")


def check_precision(precision: str | None, dtype: rd.DType) -> None:
    allowed = "tf32" if dtype is rd.float32 else "fast" if dtype.is_float8 else None
    if precision not in (None, allowed):
        choices = f"None or {allowed!r}" if allowed else "None"
        raise ValueError(f"`precision` is {precision!r}, but for {dtype} must be {choices}")


def product_shape(a: Any, b: Any, names: tuple[str, str] = ("a", "b")) -> tuple[Any, ...]:
    def shapes() -> str:  # showing an extent ties the trace to it
        return f"`{names[0]}` has shape {a.shape} and `{names[1]}` has shape {b.shape}"

    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"{shapes()}: {a.shape[-1]} columns meet {b.shape[-2]} rows")
    batch = []
    for left, right in itertools.zip_longest(a.shape[-3::-1], b.shape[-3::-1], fillvalue=1):
        if left != right and left != 1 and right != 1:
            raise ValueError(f"{shapes()}, whose leading axes do not broadcast")
        batch.append(right if left != right and left == 1 else left)
    return (*reversed(batch), a.shape[-2], b.shape[-1])


@rd.function
def matmul(
    a: rd.Array,
    b: rd.Array,
    *,
    bias: rd.Array | None = None,
    activation: str | None = None,
    out_dtype: rd.DType | None = None,
    precision: str | None = None,
    split_k: int | None = None,
) -> rd.Array:
    """`activation(a @ b + bias)` for `a[..., M, K]`, `b[..., K, N]` and `bias[N]`.

    `activation` is a name or a function of a tile, and `precision` is that of `rd.dot`. K is cut
    into `split_k` parts, by default as many as fill the chip.
    """
    check_dtype("a", a, tuple(_RESULTS))
    alike = [t for t in _RESULTS if t is a.dtype or t.bits == a.dtype.bits == 8]
    check_dtype("b", b, [t for t in alike if t.kind == a.dtype.kind])
    check_rank("a", a, 2)
    check_rank("b", b, 2)
    shape = product_shape(a, b)
    check_vector("bias", bias, shape[-1], FLOATS if a.dtype.is_float else (*FLOATS, rd.int32))
    check_precision(precision, a.dtype)
    function = find_activation(activation)

    c: rd.Array = rd.empty(shape, result_dtype(out_dtype, _RESULTS[a.dtype]), like=a)
    if not (a.dtype.is_float or c.dtype.is_float or out_dtype is not None):
        _check_stays_whole(bias, activation)
    left, result = as_rows(a, c) if b.ndim == 2 else (a, c)
    with rd.tuning():
        tiles = _list_tiles(a, b, result, precision, function is not None)
    depth = tiles[0][2]
    others = itertools.product((64, 128, 192, 256), (64, 128, 192, 256), (depth, 2 * depth))
    tile = choose_tile(tiles, left, result, split_k, list(others))
    operands = left, b
    launch_product(
        matmul_tiles, operands, result, bias, function, tile, split_k, PRECISION=precision
    )
    return c
