"""The type and shape in which operands meet: PyTorch's promotion, NumPy's broadcasting."""

from __future__ import annotations

import math
from functools import reduce
from itertools import zip_longest

from raddle import dtypes
from raddle.dtypes import DType
from raddle.language import checks
from raddle.language.errors import CompileError
from raddle.language.tile import Operand, Shape, Tile


def dtype_of(x: Operand) -> DType:
    return x.dtype if isinstance(x, Tile) else dtypes.as_dtype(type(x))


def is_weak(x: Operand) -> bool:
    return not isinstance(x, Tile) or x.weak


def promote(a: DType, b: DType) -> DType:
    """The type for two operands of equal standing."""
    if a is b:
        return a
    if a.is_float8 or b.is_float8:
        raise CompileError(f"{a} and {b} have no common type", "cast one with .astype")
    if a.kind != b.kind:
        return a if a.kind > b.kind else b
    if a.is_float and a.bits == b.bits:
        return dtypes.float32
    if a.signed == b.signed:
        return a if a.bits > b.bits else b
    signed, unsigned = (a, b) if a.signed else (b, a)
    if unsigned.bits == 64:
        raise CompileError(f"no integer type holds both {a} and {b}", "cast one with .astype")
    return dtypes.integer(max(signed.bits, 2 * unsigned.bits), signed=True)


def result_type(*operands: Operand) -> DType:
    """Tiles with axes outrank scalars, and those outrank Python numbers.

    A lower rank decides the type only if it is of a higher kind.
    """
    ranks: list[list[DType]] = [[], [], []]
    for x in operands:
        rank = 2 if not isinstance(x, Tile) or x.weak else 0 if x.shape else 1
        ranks[rank].append(dtype_of(x))
    types = [reduce(promote, rank) for rank in ranks if rank]
    return reduce(lambda high, low: low if low.kind > high.kind else high, types)


def arithmetic_type(result: DType, *operands: Operand) -> DType:
    """A scalar is not rounded to a float of 16 bits before it is used."""

    def is_held(x: Operand) -> bool:
        if isinstance(x, Tile):
            return bool(x.shape) or x.dtype is result or x.dtype.bits <= 8
        return not math.isfinite(x) or (abs(x) <= result.max and float(result.numpy.type(x)) == x)

    is_half = result.is_float and result.bits == 16
    return dtypes.float32 if is_half and not all(map(is_held, operands)) else result


def comparison_type(a: Operand, b: Operand) -> DType:
    """As `result_type`, but wide enough that integers compare by their true values."""
    dtype = result_type(a, b)
    if not dtype.is_integer or dtype is dtypes.uint64:
        return dtype
    for x in (a, b):
        if isinstance(x, Tile):
            dtype = dtype if x.dtype is dtypes.uint64 else promote(dtype, x.dtype)
        elif not dtype.min <= x <= dtype.max:
            dtype = dtypes.int64
    return dtype


def result_shape(*operands: Operand) -> Shape:
    shapes = [x.shape for x in operands if isinstance(x, Tile)]
    result = []
    for extents in zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(set(extents) - {1}) > 1:
            raise CompileError(
                f"shapes {' and '.join(str(shape) for shape in shapes if shape)} do not broadcast",
                "shapes line up at their last axes; add an axis with x[:, None] or keepdims=True",
            )
        result.append(max(extents))
    return checks.shape_of(result[::-1])
