"""The kernel language: its types and builtins. `raddle.translator` reads kernels that use them."""

from typing import TYPE_CHECKING, Any, TypeAlias

from raddle.dtypes import (
    DType,
    bfloat16,
    bool,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from raddle.language import arrays as arrays
from raddle.language import casts as casts
from raddle.language import checks as checks
from raddle.language import elementwise as elementwise
from raddle.language import operators as operators
from raddle.language import products as products
from raddle.language import reductions as reductions
from raddle.language import shapes as shapes
from raddle.language.arrays import Array, local
from raddle.language.bits import bitcast, unpack
from raddle.language.creation import arange, full, zeros
from raddle.language.derivatives import derivative
from raddle.language.elementwise import (
    abs,
    cdiv,
    ceil,
    erf,
    exp,
    exp2,
    floor,
    fma,
    inf,
    log,
    log2,
    maximum,
    minimum,
    nan,
    reciprocal,
    round,
    rsqrt,
    sqrt,
    tanh,
    where,
)
from raddle.language.errors import CompileError
from raddle.language.iteration import grid, static_range
from raddle.language.products import dot
from raddle.language.reductions import argmax, argmin, argsort, cumsum, max, min, sort, sum, topk
from raddle.language.shapes import broadcast_to, concatenate, take_along_axis
from raddle.language.tile import Tile

if TYPE_CHECKING:
    Const: TypeAlias = Any
else:

    class Const:
        """Annotates a kernel's parameter whose value is known at compile time."""


__all__ = [
    "Array", "CompileError", "Const", "DType", "Tile",
    "abs", "arange", "argmax", "argmin", "argsort", "bfloat16", "bitcast", "bool", "broadcast_to",
    "cdiv", "ceil", "concatenate", "cumsum", "derivative", "dot", "erf", "exp", "exp2",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float16", "float32",
    "float64", "floor", "fma", "full", "grid", "inf", "int8", "int16", "int32", "int64", "local",
    "log", "log2", "max", "maximum", "min", "minimum", "nan", "reciprocal", "round", "rsqrt",
    "sort", "sqrt", "static_range", "sum", "take_along_axis", "tanh", "topk", "uint8", "uint16",
    "uint32", "uint64", "unpack", "where", "zeros",
]  # fmt: skip
