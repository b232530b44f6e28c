"""The matrix product."""

from __future__ import annotations

from raddle import dtypes
from raddle.dtypes import DType
from raddle.language import checks, promotion
from raddle.language.builder import builtin, emit
from raddle.language.casts import cast, constant
from raddle.language.errors import CompileError
from raddle.language.ir import Value
from raddle.language.shapes import as_tensor, from_tensor
from raddle.language.tile import Tile


@builtin
def dot(
    a: Tile, b: Tile, *, precision: str | None = None, scales: tuple[Tile, Tile] | None = None
) -> Tile:
    """`a @ b` for tiles of rank 2, accumulated in float32, or in int32 for integers.

    `precision="tf32"` lets float32 operands be rounded to 10 bits of fraction, for the tensor
    cores. `precision="fast"` lets fp8 operands be summed in the tensor cores' narrow accumulator.

    `scales`, of `[M, S]` and `[S, N]`, multiply each of S blocks of K. Both are uint8 (E8M0), or
    both float8_e4m3fn. The operands are then fp8, or uint8 with two E2M1 floats in each byte.
    """
    a, b = checks.tile(a, "`@`"), checks.tile(b, "`@`")
    if a.ndim != 2 or b.ndim != 2:
        raise CompileError(
            f"`@` needs tiles of rank 2, but has shapes {a.shape} and {b.shape}",
            "make a vector a column with x[:, None], or drop an axis by loading from a view",
        )
    if a.shape[1] != b.shape[0]:
        raise CompileError(
            f"cannot multiply shapes {a.shape} and {b.shape}: "
            f"{a.shape[1]} columns meet {b.shape[0]} rows",
            "transpose the second with .T" if a.shape[1] == b.shape[1] else "",
        )
    if precision not in (None, "tf32", "fast"):
        raise CompileError(f"precision must be None, 'tf32' or 'fast', but is {precision!r}")
    if scales is not None:
        return _scaled_dot(a, b, scales)

    left, right = _operand_types(a.dtype, b.dtype)
    x, y = _matrix(cast(a, left)), _matrix(cast(b, right))
    total, shape = _accumulator_type(left), checks.shape_of((a.shape[0], b.shape[1]))
    zero = _matrix(constant(0, total, shape))
    fast = left is dtypes.float32 if precision == "tf32" else precision == "fast" and left.is_float8
    unsigned = [f"unsigned{n}" for n, t in (("A", left), ("B", right)) if t is dtypes.uint8]
    attributes = f" {{{', '.join(unsigned)}}}" if unsigned else ""
    text = f"tile.dot {'fast ' if fast else ''}{x}, {y}, {zero}{attributes}"
    result = emit(f"{text} : {x.type}, {y.type} -> {zero.type}", zero.type)
    return cast(from_tensor(result, _as_operand(total), shape), total)


def _scaled_dot(a: Tile, b: Tile, scales: object) -> Tile:
    if not isinstance(scales, tuple | list) or len(scales) != 2:
        raise CompileError("`scales` must be a pair of tiles, one for each operand")
    of_a, of_b = (checks.tile(each, "`scales`") for each in scales)
    if not ((a.dtype.is_float8 and b.dtype.is_float8) or a.dtype is b.dtype is dtypes.uint8):
        raise CompileError(
            f"operands with scales must both be fp8 or both uint8, but are {a.dtype} and {b.dtype}"
        )
    if of_a.dtype is not of_b.dtype or of_a.dtype not in (dtypes.uint8, dtypes.float8_e4m3fn):
        raise CompileError(
            "scales must both be uint8 or both float8_e4m3fn, but are "
            f"{of_a.dtype} and {of_b.dtype}"
        )
    shape, blocks = (a.shape[0], b.shape[1]), of_a.shape[-1] if of_a.shape else 1
    if (of_a.shape, of_b.shape) != ((shape[0], blocks), (blocks, shape[1])) or a.shape[1] % blocks:
        raise CompileError(
            f"the scales have shapes {of_a.shape} and {of_b.shape}, but need ({shape[0]}, S) and "
            f"(S, {shape[1]}), where S divides {a.shape[1]}"
        )
    x, y, s, t = map(_matrix, (a, b, of_a, of_b.T))
    zero = _matrix(constant(0, dtypes.float32, checks.shape_of(shape)))
    text = f"tile.dot {x}, {y}, {zero} scaled({s}, {t} : {s.type}, {t.type})"
    result = emit(f"{text} : {x.type}, {y.type} -> {zero.type}", zero.type)
    return from_tensor(result, dtypes.float32, shape)


def _as_operand(dtype: DType) -> DType:
    """`tile.dot` takes `i64` and no `index`. The sign does not change a product that wraps."""
    return dtypes.uint64 if dtype is dtypes.int64 else dtype


def _matrix(x: Tile) -> Value:
    return as_tensor(cast(x, _as_operand(x.dtype)), x.shape)


def _operand_types(a: DType, b: DType) -> tuple[DType, DType]:
    a, b = (dtypes.int8 if dtype is dtypes.bool else dtype for dtype in (a, b))
    if a.bits == b.bits == 8 and a.kind == b.kind:
        return a, b
    if a.is_float8 or b.is_float8:
        other = b if a.is_float8 else a
        common = other if other.is_float else dtypes.float32  # either holds every fp8 value
    else:
        common = promotion.promote(a, b)
    if common.is_integer:
        common = _accumulator_type(common)
    return common, common


def _accumulator_type(operand: DType) -> DType:
    if operand.bits == 64:
        return operand
    return dtypes.float32 if operand.is_float else dtypes.int32
