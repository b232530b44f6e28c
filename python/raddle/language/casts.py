"""Constants, and conversions between element types."""

from __future__ import annotations

import math

from raddle import dtypes
from raddle.dtypes import DType
from raddle.language import checks
from raddle.language.builder import emit
from raddle.language.errors import CompileError
from raddle.language.ir import Value
from raddle.language.tile import Number, Operand, Shape, Tile, element_type, squeezed, value_type

_FRACTION_BITS = {"float8_e4m3fn": 3, "float8_e5m2": 2, "float16": 10, "bfloat16": 7}
_FRACTION_BITS |= {"float32": 23, "float64": 52}
# In these the bits of -0 are the only NaN.
_UNSIGNED_ZERO = (dtypes.float8_e4m3fnuz, dtypes.float8_e5m2fnuz)


def constant(number: Number, dtype: DType, shape: Shape = ()) -> Tile:
    """A tile whose elements are all `number`, cast to `dtype`."""
    number = _converted(number, dtype)
    type_ = value_type(shape, element_type(dtype))
    text = _spelled(number, dtype)
    if squeezed(shape):
        text = f"dense<{text}>"
    suffix = "" if type_ == "i1" else f" : {type_}"
    tile = Tile(emit(f"arith.constant {text}{suffix}", type_), dtype, shape)
    tile.literal = number
    return tile


def _converted(number: Number, dtype: DType) -> Number:
    if dtype is dtypes.bool:
        return bool(number)
    if dtype.is_float8 or (dtype.is_integer and isinstance(number, float)):
        if math.isnan(number):
            return number if dtype.is_float else 0
        number = min(max(number, dtype.min), dtype.max)
    if dtype.is_float:
        return 0.0 if number == 0 and dtype in _UNSIGNED_ZERO else float(number)
    if not dtypes.int64.min <= number <= dtypes.uint64.max:
        raise CompileError(f"{number} does not fit in 64 bits")
    low = int(dtype.min)
    return (int(number) - low) % (1 << dtype.bits) + low


def _spelled(number: Number, dtype: DType) -> str:
    if dtype is dtypes.bool:
        return "true" if number else "false"
    if dtype.is_integer:
        return str(_converted(number, dtypes.integer(dtype.bits, signed=True)))
    if math.isfinite(number):
        mantissa, e, exponent = repr(number).partition("e")
        return f"{mantissa}{'' if '.' in mantissa else '.0'}{e}{exponent}"
    # MLIR reads infinities and NaN only as bits.
    if dtype in _UNSIGNED_ZERO:
        return "0x80"
    sign, fraction = 1 << (dtype.bits - 1), 1 << _FRACTION_BITS[dtype.name]
    bits = sign - 1 if math.isnan(number) else sign - fraction + (sign if number < 0 else 0)
    return f"0x{bits:X}"


def as_tile(x: Operand) -> Tile:
    """A Python number as a scalar of its own type."""
    if isinstance(x, Tile):
        return x
    tile = constant(x, dtypes.as_dtype(type(x)))
    tile.weak = isinstance(x, float)
    return tile


def cast(value: object, dtype: DType) -> Tile:
    x = checks.operand(value, "a cast")
    if not isinstance(x, Tile):
        return constant(x, dtype)
    source = x.dtype
    if source is dtype:
        return Tile(x.value, dtype, x.shape) if x.weak else x
    # A float literal has not been rounded to its type, so only the compiler may convert it.
    if x.literal is not None and (not source.is_float or x.literal == 0):
        return constant(x.literal, dtype, x.shape)
    if _passes_through_float32(source, dtype):
        is_double = source is dtypes.float64
        return cast(_rounded_to_odd(x) if is_double else cast(x, dtypes.float32), dtype)
    if dtype is dtypes.bool:
        return x != 0
    if source.is_float and dtype.is_float:
        return convert("extf" if dtype.bits > source.bits else "truncf", x, dtype)
    if source.is_float:
        return convert("fptosi" if dtype.signed else "fptoui", x, dtype)
    if dtype.is_float:
        return convert("sitofp" if source.signed else "uitofp", x, dtype)
    if dtypes.int64 in (source, dtype):
        op = "index_cast" if source.signed else "index_castui"
        return Tile(_conversion(op, x.value, x.shape, element_type(dtype)), dtype, x.shape)
    if source.bits == dtype.bits:
        return Tile(x.value, dtype, x.shape)
    widen = "extsi" if source.signed else "extui"
    return convert(widen if dtype.bits > source.bits else "trunci", x, dtype)


def _passes_through_float32(a: DType, b: DType) -> bool:
    if a.is_float and b.is_float:
        return a.bits == b.bits or {a.bits, b.bits} == {8, 64}
    return a.is_float8 or b.is_float8


def _rounded_to_odd(x: Tile) -> Tile:
    """A float32 that a much shorter float rounds as it would the float64 `x`."""
    near = cast(x, dtypes.float32)
    back = cast(near, x.dtype)
    bits = convert("bitcast", near, dtypes.int32) - (abs(back) > abs(x))
    return convert("bitcast", bits | (back != x), dtypes.float32)


def convert(op: str, x: Tile, dtype: DType) -> Tile:
    """Applies a conversion of `arith` that does not know `index`."""
    return from_stored(_conversion(op, stored(x), x.shape, dtype.mlir), dtype, x.shape)


def stored(x: Tile) -> Value:
    """The tile's value with elements as an array holds them."""
    if x.dtype is dtypes.int64:
        return _conversion("index_cast", x.value, x.shape, "i64")
    return x.value


def from_stored(value: Value, dtype: DType, shape: Shape) -> Tile:
    if dtype is dtypes.int64:
        value = _conversion("index_cast", value, shape, "index")
    return Tile(value, dtype, shape)


def _conversion(op: str, value: Value, shape: Shape, element: str) -> Value:
    type_ = value_type(shape, element)
    return emit(f"arith.{op} {value} : {value.type} to {type_}", type_)
